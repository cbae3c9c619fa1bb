//! The programs of a chain, each with its own counts.

use std::time::Duration;

use xdplane::Verdict;
use xdplane::unstable::supervisor::counters::{ProgramCounters, VERDICTS};

use crate::format::Table;
use crate::format::numbers::grouped;

/// It has a column for each verdict that any program has returned.
pub fn table(programs: &[ProgramCounters]) -> Table {
    let is_given = |name: &&str| programs.iter().any(|program| program.verdicts.get(name) > 0);
    let verdicts: Vec<_> = VERDICTS.map(Verdict::name).into_iter().filter(is_given).collect();
    let has_allow = programs.iter().any(|program| program.allowed.is_some());
    let has_added = programs.iter().any(|program| program.added);
    let row = |program: &ProgramCounters| {
        let ProgramCounters { name, hook, priority, chain_on, packets, .. } = program;
        let chain_on = match hook.as_deref() {
            Some(hook) if hook != "xdp" => "-1".into(),
            _ if chain_on.is_empty() => "none".into(),
            _ => chain_on.join(","),
        };
        let priority = if program.added { "-".into() } else { priority.to_string() };
        let mut row = vec![name.clone()];
        row.extend(hook.clone());
        row.extend([priority, chain_on, grouped(*packets)]);
        row.extend(verdicts.iter().map(|name| grouped(program.verdicts.get(name))));
        row.extend(has_allow.then(|| program.allowed.map_or("-".into(), grouped)));
        row.extend(has_added.then(|| added(program)));
        row
    };
    let hook = programs.iter().any(|program| program.hook.is_some()).then_some("Hook");
    let heading = ["Program"].into_iter().chain(hook).chain(["Priority", "Chains on", "Packets"]);
    let rest = has_allow.then_some("Allowed").into_iter().chain(has_added.then_some("Added"));
    Table::new(heading.chain(verdicts.iter().copied()).chain(rest), programs.iter().map(row))
}

fn added(program: &ProgramCounters) -> String {
    match program.seconds_left.map(|seconds| seconds.ceil() as u64) {
        None => if program.added { "yes" } else { "-" }.into(),
        Some(0) => "expired".into(),
        Some(left) => format!("{} left", humantime::format_duration(Duration::from_secs(left))),
    }
}
