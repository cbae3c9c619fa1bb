//! What the name of a section says about the programs in it.

use xdplane_abi::Hook;
use xdplane_abi::program_type::{Buffer, ProgramType, is_unsupported_section};

use crate::{ProgramKind, XdpAttach};

/// The type of the programs in a section.
pub fn program_kind(section: &str) -> ProgramKind {
    // A leading `?` only tells libbpf not to load the program unasked.
    let section = section.strip_prefix('?').unwrap_or(section);
    let mut components = section.split('/');
    let (head, detail) = (components.next().unwrap_or(""), components.next().unwrap_or(""));
    match ProgramType::of_section(section) {
        Some(program_type) if program_type.buffer == Buffer::Xdp => {
            ProgramKind::Xdp { frags: head == "xdp.frags", attach: xdp_attach(head, detail) }
        }
        Some(program_type) => ProgramKind::Skb { program_type, egress: detail == "egress" },
        _ if is_unsupported_section(section) => ProgramKind::Other,
        _ => ProgramKind::Unknown,
    }
}

/// The hook that a tc program's section names, as `tcx/egress` does.
pub fn tc_hook(section: &str) -> Option<Hook> {
    ProgramType::of_section(section.strip_prefix('?').unwrap_or(section))?;
    match section.split('/').nth(1)? {
        "ingress" => Some(Hook::TcIngress),
        "egress" => Some(Hook::TcEgress),
        _ => None,
    }
}

fn xdp_attach(head: &str, detail: &str) -> XdpAttach {
    match (head, detail) {
        ("xdp_devmap", _) | (_, "devmap") => XdpAttach::Devmap,
        ("xdp_cpumap", _) | (_, "cpumap") => XdpAttach::Cpumap,
        _ => XdpAttach::Device,
    }
}

/// Whether a section is where the compiler puts functions that name no section.
pub fn is_text(section: &str) -> bool {
    is_in_family(section, ".text")
}

/// Whether a section is `family` itself, or `family.something`.
pub fn is_in_family(section: &str, family: &str) -> bool {
    section.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use XdpAttach::{Cpumap, Device, Devmap};

    #[test]
    fn names_old_and_new_give_their_types() {
        let xdp = |frags, attach| ProgramKind::Xdp { frags, attach };
        let cgroup = |egress| ProgramKind::Skb {
            program_type: &xdplane_abi::program_type::CGROUP_SKB,
            egress,
        };
        let cases = [
            ("xdp", xdp(false, Device)),
            ("?xdp", xdp(false, Device)),
            ("xdp_prog", xdp(false, Device)),
            ("xdp/filter", xdp(false, Device)),
            ("xdp.frags", xdp(true, Device)),
            ("xdp/devmap", xdp(false, Devmap)),
            ("xdp_devmap/egress", xdp(false, Devmap)),
            ("xdp_cpumap/x", xdp(false, Cpumap)),
            ("xdp.frags/cpumap", xdp(true, Cpumap)),
            ("cgroup_skb/egress", cgroup(true)),
            ("cgroup_skb/ingress", cgroup(false)),
            ("cgroup/skb", cgroup(false)),
            ("cgroup/connect4", ProgramKind::Other),
            ("tc", ProgramKind::TC),
            ("tp_btf/xdp_exception", ProgramKind::Other),
            ("uprobe.multi.s/bin:main", ProgramKind::Other),
            ("tcp_filter", ProgramKind::Unknown),
            ("prog", ProgramKind::Unknown),
            (".text", ProgramKind::Unknown),
        ];
        for (section, kind) in cases {
            assert_eq!(program_kind(section), kind, "{section}");
        }
    }

    #[test]
    fn only_some_tc_sections_give_a_direction() {
        let cases = [
            ("tc", None),
            ("?tc", None),
            ("classifier", None),
            ("classifier/filter", None),
            ("tc/ingress", Some(Hook::TcIngress)),
            ("tc/egress", Some(Hook::TcEgress)),
            ("tcx/ingress", Some(Hook::TcIngress)),
            ("?tcx/egress", Some(Hook::TcEgress)),
        ];
        for (section, hook) in cases {
            assert!(program_kind(section).is_tc(), "{section}");
            assert_eq!(tc_hook(section), hook, "{section}");
        }
        assert_eq!(tc_hook("firewall/egress"), None);
    }
}
