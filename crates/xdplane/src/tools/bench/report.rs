//! Prints each section as it is measured, and collects all of them as JSON.

use std::fmt::Display;

use anyhow::Result;
use serde_json::{Value, json};

use super::machine::Machine;
use super::sampling::Sampling;
use super::section::Section;

/// The results of a benchmark run.
#[derive(Debug)]
pub struct Report {
    /// The name of the table that is being measured.
    pub table: &'static str,
    /// How each table is to take its samples.
    pub sampling: Sampling,
    print: fn(&str) -> Result<()>,
    warn: fn(&str),
    machine: Machine,
    sections: Vec<Value>,
    skipped: Vec<Value>,
    warnings: Vec<String>,
}

impl Report {
    /// Describes the machine. The text of the report goes to `print`, and each warning to `warn`.
    pub fn start(
        sampling: Sampling,
        print: fn(&str) -> Result<()>,
        warn: fn(&str),
    ) -> Result<Self> {
        let machine = Machine::this();
        let warnings = machine.warnings();
        warnings.iter().for_each(|warning| warn(warning));
        let caveat = if sampling.is_quick() { "A quick run has too few to trust.\n" } else { "" };
        print(&format!(
            "{machine}Each figure is the median of interleaved samples, ± half their \
             interquartile range.\n{caveat}"
        ))?;
        let (table, sections, skipped) = Default::default();
        Ok(Self { table, sampling, print, warn, machine, sections, skipped, warnings })
    }

    /// Prints a section, unless all of its rows were skipped.
    pub fn add(&mut self, section: &Section) -> Result<()> {
        if section.rows.is_empty() {
            return Ok(());
        }
        self.sections.push(section.json(self.table));
        (self.print)(&format!("\n{section}"))
    }

    /// Says that something was not measured, and why.
    pub fn skip(&mut self, what: &str, why: impl Display) {
        (self.warn)(&format!("{}: skipped {what}: {why:#}", self.table));
        self.skipped.push(json!({ "table": self.table, "what": what, "why": format!("{why:#}") }));
    }

    /// Says that the figures may mislead.
    pub fn warn(&mut self, warning: impl Display) {
        (self.warn)(&warning.to_string());
        self.warnings.push(warning.to_string());
    }

    /// Everything that has been reported.
    pub fn json(&self) -> Value {
        json!({
            "format": 1,
            "machine": self.machine.json(),
            "debug_build": cfg!(debug_assertions),
            "warnings": self.warnings,
            "sections": self.sections,
            "skipped": self.skipped,
        })
    }
}
