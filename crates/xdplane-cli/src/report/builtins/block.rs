//! The counters of `block`.

use anyhow::Result;
use xdplane::{Engine, Map};

use crate::format::Table;

pub struct Block(Map);

impl Block {
    /// `prefix` qualifies its names in a chain.
    pub fn new(engine: &Engine, prefix: &str) -> Result<Self> {
        Ok(Self(engine.map(&format!("{prefix}reasons"))?))
    }

    /// Each reason for a verdict, with its packets.
    pub fn reasons(&self) -> Vec<(String, u64)> {
        let row = |key: Vec<u8>| Some((self.0.key_text(&key), self.0.sum(key).ok()??));
        self.0.keys().unwrap_or_default().into_iter().filter_map(row).collect()
    }

    pub fn table(&self) -> Table {
        let reasons = self.reasons();
        let all = reasons.iter().map(|(_, packets)| packets).sum();
        Table::of_shares("Reason", reasons, all)
    }
}
