//! The programs of a chain, each with its own counts.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xdplane::{Stage, Verdict};

use super::{Tallies, VERDICTS};
use crate::format::Table;
use crate::format::numbers::grouped;
use crate::process::console::escape;

#[derive(Clone, Serialize, Deserialize)]
pub struct StageRow {
    pub name: String,
    pub object: String,
    pub priority: u32,
    pub chain_on: Vec<String>,
    pub packets: u64,
    pub verdicts: Tallies,
}

impl StageRow {
    pub fn new(stage: &Stage) -> Self {
        Self {
            name: stage.name().into(),
            object: stage.object().into(),
            priority: stage.priority(),
            chain_on: stage.chain_on().map(|verdict| verdict.name().into()).collect(),
            packets: stage.packets(),
            verdicts: VERDICTS.iter().map(|&verdict| (verdict, stage.verdict(verdict))).collect(),
        }
    }
}

pub fn table(stages: &[Stage]) -> Table {
    table_of(&stages.iter().map(StageRow::new).collect::<Vec<_>>())
}

/// It has a column for each verdict that any program has given.
pub fn table_of(stages: &[StageRow]) -> Table {
    let is_given = |name: &&str| stages.iter().any(|stage| stage.verdicts.get(name) > 0);
    let verdicts: Vec<_> = VERDICTS.map(Verdict::name).into_iter().filter(is_given).collect();
    let row = |stage: &StageRow| {
        let actions = escape(&stage.chain_on.join(","));
        let actions = if actions.is_empty() { "none".into() } else { actions };
        let about = [escape(&stage.name), stage.priority.to_string(), actions];
        let counts = verdicts.iter().map(|name| stage.verdicts.get(name));
        about
            .into_iter()
            .chain([stage.packets].into_iter().chain(counts).map(grouped))
            .collect::<Vec<_>>()
    };
    let heading = ["Program", "Priority", "Chains on", "Packets"].into_iter();
    Table::new(heading.chain(verdicts.iter().copied()), stages.iter().map(row))
}

pub fn json(stages: &[Stage]) -> Value {
    stages.iter().map(|stage| json!(StageRow::new(stage))).collect()
}
