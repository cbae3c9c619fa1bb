//! The programs of a chain, each with its own counts.

use xdplane::Verdict;
use xdplane::unstable::supervisor::counters::{ProgramCounters, VERDICTS};

use crate::format::Table;
use crate::format::numbers::grouped;

/// It has a column for each verdict that any program has returned.
pub fn table(programs: &[ProgramCounters]) -> Table {
    let is_given = |name: &&str| programs.iter().any(|program| program.verdicts.get(name) > 0);
    let verdicts: Vec<_> = VERDICTS.map(Verdict::name).into_iter().filter(is_given).collect();
    let row = |program: &ProgramCounters| {
        let ProgramCounters { name, hook, priority, chain_on, packets, .. } = program;
        let chain_on = match hook.as_deref() {
            Some(hook) if hook != "xdp" => "-1".into(),
            _ if chain_on.is_empty() => "none".into(),
            _ => chain_on.join(","),
        };
        let mut row = vec![name.clone()];
        row.extend(hook.clone());
        row.extend([priority.to_string(), chain_on, grouped(*packets)]);
        row.extend(verdicts.iter().map(|name| grouped(program.verdicts.get(name))));
        row
    };
    let hook = programs.iter().any(|program| program.hook.is_some()).then_some("Hook");
    let heading = ["Program"].into_iter().chain(hook).chain(["Priority", "Chains on", "Packets"]);
    Table::new(heading.chain(verdicts.iter().copied()), programs.iter().map(row))
}
