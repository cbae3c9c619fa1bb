//! The programs of a chain, each with its own counts.

use xdplane::Verdict;
use xdplane::unstable::supervisor::counters::{ProgramCounters, VERDICTS};

use crate::format::Table;
use crate::format::numbers::grouped;

/// It has a column for each verdict that any program has returned.
pub fn table(programs: &[ProgramCounters]) -> Table {
    let is_given = |name: &&str| programs.iter().any(|program| program.verdicts.get(name) > 0);
    let verdicts: Vec<_> = VERDICTS.map(Verdict::name).into_iter().filter(is_given).collect();
    let row = |ProgramCounters { name, priority, chain_on, packets, verdicts: counts, .. }: &_| {
        let chain_on = if chain_on.is_empty() { "none".into() } else { chain_on.join(",") };
        let mut row = vec![name.clone(), priority.to_string(), chain_on, grouped(*packets)];
        row.extend(verdicts.iter().map(|name| grouped(counts.get(name))));
        row
    };
    let heading = ["Program", "Priority", "Chains on", "Packets"].into_iter();
    Table::new(heading.chain(verdicts.iter().copied()), programs.iter().map(row))
}
