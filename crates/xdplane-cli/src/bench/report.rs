//! Prints each section as it is measured, or all of them as one JSON object at the end.

use anyhow::Result;
use serde_json::{Value, json};

use super::machine::Machine;
use super::{Effort, Section};
use crate::console;

pub struct Report {
    /// The name of the table that is being measured.
    pub table: String,
    as_json: bool,
    machine: Machine,
    sections: Vec<Value>,
    skipped: Vec<Value>,
}

impl Report {
    pub fn start(as_json: bool, effort: Effort) -> Result<Self> {
        let machine = Machine::this();
        let Machine { cpu, cores, kernel, spectre_v2 } = &machine;
        if !as_json {
            console::print(&format!(
                "CPU:        {cpu}, {cores} cores\nKernel:     {kernel}\nSpectre v2: {spectre_v2}\n\
                 Contenders take turns. A figure is a median, ± half the width of the middle half.\n{}",
                if effort.rounds < Effort::FULL.rounds {
                    "A quick run has too few to trust.\n"
                } else {
                    ""
                }
            ))?;
        }
        Ok(Self {
            table: String::new(),
            as_json,
            machine,
            sections: Vec::new(),
            skipped: Vec::new(),
        })
    }

    /// A section without rows has been skipped, and is left out.
    pub fn add(&mut self, section: &Section) -> Result<()> {
        if section.is_empty() {
            return Ok(());
        }
        self.sections.push(section.json(&self.table));
        if self.as_json { Ok(()) } else { console::print(&format!("\n{}", section.text())) }
    }

    /// Says that something was not measured, and what it would take.
    pub fn skip(&mut self, what: &str, why: impl std::fmt::Display) {
        console::warn(format_args!("{}: skipped {what}: {why}", self.table));
        self.skipped.push(json!({ "table": self.table, "what": what, "why": why.to_string() }));
    }

    pub fn finish(self) -> Result<()> {
        let Machine { cpu, cores, kernel, spectre_v2 } = self.machine;
        let all = json!({
            "format": 1,
            "machine": { "cpu": cpu, "cores": cores, "kernel": kernel, "spectre_v2": spectre_v2 },
            "debug_build": cfg!(debug_assertions),
            "sections": self.sections,
            "skipped": self.skipped,
        });
        if self.as_json { console::print(&(console::json(&all) + "\n")) } else { Ok(()) }
    }
}
