//! What libbpf asks of an object beyond what Linux does.

use xdplane_abi::remedy::Remedy;
use xdplane_object::{KconfigState, Object, ProgramKind, ProgramSpec};

use super::{Diagnostic, Level, maps};
use crate::types::list;

/// The sections from which libbpf takes a program's type.
const SECTIONS: &str = "xdp xdp/devmap xdp/cpumap xdp.frags xdp.frags/devmap xdp.frags/cpumap tc \
    classifier tc/ingress tc/egress tcx/ingress tcx/egress netkit/primary netkit/peer \
    cgroup_skb/ingress cgroup_skb/egress cgroup/skb";

/// libbpf wants a value for each option that is not weak, even if no program reaches its use.
pub(super) fn missing_options(object: &Object) -> impl Iterator<Item = Diagnostic> {
    let missing = object.kconfig().iter().filter(|it| it.state == KconfigState::Absent && !it.weak);
    missing.map(|option| {
        let message = format!("this host's kernel has no option `{}`", option.name);
        let remedy = Remedy::Set.with(&option.name).with("VALUE");
        let help = Some(format!("declare it __weak, or give it a value with {remedy}"));
        Diagnostic { help, ..Diagnostic::new(Level::Refused, "extern", "", message) }
    })
}

/// What other loaders accept, and libbpf does not, or only with help from the code that calls it.
pub(super) fn notes(object: &Object) -> Vec<String> {
    let programs = || object.programs.iter().filter(|it| it.kind != ProgramKind::Other);
    let is_known = |program: &&ProgramSpec| {
        SECTIONS.split_whitespace().any(|known| known == program.section.trim_start_matches('?'))
    };
    let untyped = programs().filter(|program| !is_known(program)).map(|it| it.name.as_str());
    let statics = programs().filter(|program| program.is_static).map(|it| it.name.as_str());
    let events = object.maps.iter().filter(|spec| maps::names_its_records(object, spec));
    let notes: [(Vec<_>, _); 3] = [
        (
            untyped.collect(),
            "libbpf 1 needs the type of a program in such a section from its loader",
        ),
        (statics.collect(), "libbpf refuses a static program, though some other loaders take it"),
        (
            events.map(|spec| spec.name.as_str()).collect(),
            "libbpf refuses an event map with a type for its records, though some other loaders take it",
        ),
    ];
    let notes = notes.into_iter().filter(|(names, _)| !names.is_empty());
    notes.map(|(names, note)| format!("{note}: {}", list(names.into_iter()))).collect()
}
