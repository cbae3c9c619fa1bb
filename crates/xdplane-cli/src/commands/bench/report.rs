//! Prints each section as it is measured, or all of them as one JSON object at the end.

use anyhow::Result;
use serde_json::{Value, json};
use xdplane::bench::Machine;

use super::{Effort, Section};
use crate::process::console;

pub struct Report {
    /// The name of the table that is being measured.
    pub table: String,
    as_json: bool,
    machine: Machine,
    sections: Vec<Value>,
    skipped: Vec<Value>,
    warnings: Vec<String>,
}

impl Report {
    pub fn start(as_json: bool, effort: Effort) -> Result<Self> {
        let machine = Machine::this();
        let warnings = machine.warnings();
        warnings.iter().for_each(console::warn);
        if !as_json {
            console::print(&format!(
                "{machine}\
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
            warnings,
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

    /// Says that the figures may mislead.
    pub fn warn(&mut self, warning: String) {
        console::warn(&warning);
        self.warnings.push(warning);
    }

    pub fn finish(self) -> Result<()> {
        let all = json!({
            "format": 1,
            "machine": self.machine.json(),
            "debug_build": cfg!(debug_assertions),
            "warnings": self.warnings,
            "sections": self.sections,
            "skipped": self.skipped,
        });
        if self.as_json { console::print(&(console::json(&all) + "\n")) } else { Ok(()) }
    }
}
