//! The programs of a chain, each with its own counts.

use serde_json::{Value, json};
use xdplane::{Stage, Verdict};

use super::json::counters;
use super::{Table, VERDICTS};
use crate::console::harmless;
use crate::numbers::grouped;

/// It has a column for each verdict that any program has given.
pub fn table(stages: &[Stage]) -> Table {
    let is_given = |&verdict: &Verdict| stages.iter().any(|stage| stage.verdict(verdict) > 0);
    let verdicts: Vec<_> = VERDICTS.into_iter().filter(is_given).collect();
    let row = |stage: &Stage| {
        let actions = actions(stage).join(",");
        let actions = if actions.is_empty() { "none".into() } else { actions };
        let about = [harmless(stage.name()).to_string(), stage.priority().to_string(), actions];
        let counts = verdicts.iter().map(|&verdict| stage.verdict(verdict));
        about
            .into_iter()
            .chain([stage.packets()].into_iter().chain(counts).map(grouped))
            .collect::<Vec<_>>()
    };
    let heading = ["Program", "Priority", "Chains on", "Packets"].into_iter();
    Table::new(heading.chain(verdicts.iter().map(|verdict| verdict.name())), stages.iter().map(row))
}

pub fn json(stages: &[Stage]) -> Value {
    let describe = |stage: &Stage| {
        json!({
            "name": stage.name(),
            "object": stage.object(),
            "priority": stage.priority(),
            "chain_on": actions(stage),
            "packets": stage.packets(),
            "verdicts": counters(VERDICTS.map(|verdict| (verdict, stage.verdict(verdict)))),
        })
    };
    stages.iter().map(describe).collect()
}

fn actions(stage: &Stage) -> Vec<&'static str> {
    stage.chain_on().map(Verdict::name).collect()
}
