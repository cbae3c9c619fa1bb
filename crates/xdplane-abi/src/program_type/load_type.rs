//! What `BPF_PROG_LOAD` is told about a program's type, also for the types that the engine lacks.

/// The type, expected attach type and flags of a program, as Linux numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadType {
    /// A value of `enum bpf_prog_type`.
    pub number: u32,
    /// A value of `enum bpf_attach_type`.
    pub attach_type: u32,
    /// `prog_flags`.
    pub flags: u32,
}

const SLEEPABLE: u32 = 1 << 4;
const TC: u32 = 3;

/// The sections of the types that the engine lacks, each with its type and attach type. A name may
/// continue after a slash. The first match counts.
#[rustfmt::skip]
const SECTIONS: &[(&str, u32, u32)] = &[
    ("socket", 1, 0),
    ("kprobe", 2, 0), ("kretprobe", 2, 0), ("ksyscall", 2, 0), ("kretsyscall", 2, 0),
    ("uprobe", 2, 0), ("uretprobe", 2, 0), ("usdt", 2, 0),
    ("kprobe.multi", 2, 42), ("kretprobe.multi", 2, 42), ("kprobe.session", 2, 56),
    ("uprobe.multi", 2, 48), ("uretprobe.multi", 2, 48), ("uprobe.session", 2, 57),
    ("tc", TC, 0), ("tcx", TC, 0), ("classifier", TC, 0), ("netkit", TC, 0), ("action", 4, 0),
    ("tracepoint", 5, 0), ("tp", 5, 0), ("perf_event", 7, 0),
    ("cgroup/sock", 9, 2), ("cgroup/sock_create", 9, 2), ("cgroup/sock_release", 9, 34),
    ("cgroup/post_bind4", 9, 12), ("cgroup/post_bind6", 9, 13),
    ("lwt_in", 10, 0), ("lwt_out", 11, 0), ("lwt_xmit", 12, 0), ("lwt_seg6local", 19, 0),
    ("sockops", 13, 3),
    ("sk_skb/stream_parser", 14, 4), ("sk_skb/stream_verdict", 14, 5), ("sk_skb/verdict", 14, 38),
    ("sk_skb", 14, 0), ("cgroup/dev", 15, 6), ("sk_msg", 16, 7),
    ("raw_tracepoint", 17, 0), ("raw_tp", 17, 0), ("raw_tracepoint.w", 24, 0), ("raw_tp.w", 24, 0),
    ("cgroup/bind4", 18, 8), ("cgroup/bind6", 18, 9),
    ("cgroup/connect4", 18, 10), ("cgroup/connect6", 18, 11), ("cgroup/connect_unix", 18, 49),
    ("cgroup/sendmsg4", 18, 14), ("cgroup/sendmsg6", 18, 15), ("cgroup/sendmsg_unix", 18, 50),
    ("cgroup/recvmsg4", 18, 19), ("cgroup/recvmsg6", 18, 20), ("cgroup/recvmsg_unix", 18, 51),
    ("cgroup/getpeername4", 18, 29), ("cgroup/getpeername6", 18, 30),
    ("cgroup/getsockname4", 18, 31), ("cgroup/getsockname6", 18, 32),
    ("cgroup/getpeername_unix", 18, 52), ("cgroup/getsockname_unix", 18, 53),
    ("lirc_mode2", 20, 16), ("sk_reuseport/migrate", 21, 40), ("sk_reuseport", 21, 39),
    ("flow_dissector", 22, 17), ("cgroup/sysctl", 23, 18),
    ("cgroup/getsockopt", 25, 21), ("cgroup/setsockopt", 25, 22),
    ("sk_lookup", 30, 36), ("syscall", 31, 0), ("netfilter", 32, 45),
];

/// The sections of the types that can be loaded only with a target in the kernel.
const NEED_TARGETS: &str =
    "fentry fexit fmod_ret freplace fsession iter lsm lsm_cgroup struct_ops tp_btf";

/// Whether a section's name starts like those of some type that the engine lacks.
pub fn is_unsupported_section(section: &str) -> bool {
    fn family(name: &str) -> Option<&str> {
        name.trim_start_matches('?').split(['/', '.']).next()
    }
    let mut known = SECTIONS.iter().map(|(name, ..)| *name).chain(NEED_TARGETS.split(' '));
    known.any(|name| family(name) == family(section))
}

impl LoadType {
    /// The type of a program that the engine cannot run, unless it needs a target to be loaded.
    pub fn of_unsupported(section: &str) -> Option<Self> {
        // Its context is a `__sk_buff` then, and only tc takes a section of any name.
        if !is_unsupported_section(section) {
            return Some(Self { number: TC, attach_type: 0, flags: 0 });
        }
        let section = section.trim_start_matches('?');
        SECTIONS.iter().find_map(|&(name, number, attach_type)| {
            let rest = section.strip_prefix(name)?;
            let (rest, sleeps) = rest.strip_prefix(".s").map_or((rest, false), |rest| (rest, true));
            let flags = if sleeps || name == "syscall" { SLEEPABLE } else { 0 };
            (rest.is_empty() || rest.starts_with('/')).then_some(Self {
                number,
                attach_type,
                flags,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_gives_the_type_whose_whole_name_it_has() {
        let cases = [
            ("tcx/egress", Some((3, 0, 0))),
            ("from-netdev", Some((3, 0, 0))),
            ("cgroup/sock_release", Some((9, 34, 0))),
            ("?uprobe.s/bin:main", Some((2, 0, SLEEPABLE))),
            ("uprobe.session/bin:main", Some((2, 57, 0))),
            ("tp_btf/xdp_exception", None),
            ("fentry/ip_rcv", None),
        ];
        for (section, expected) in cases {
            let found =
                LoadType::of_unsupported(section).map(|it| (it.number, it.attach_type, it.flags));
            assert_eq!(found, expected, "{section}");
        }
    }
}
