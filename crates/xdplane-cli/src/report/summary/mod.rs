//! The summary at the end of a run.

mod json;
mod text;

use anyhow::{Error, Result};
use xdplane::Engine;
use xdplane::replay::Report;
use xdplane::unstable::supervisor::counters::LiveTotals;

use crate::output::Plan;
use crate::process::{Exit, console};

pub struct Summary<'a> {
    /// What the heading calls the programs.
    pub label: String,
    /// A capture may have none.
    pub engine: Option<&'a Engine>,
    /// On an interface, the kernel has none.
    pub workers: Option<usize>,
    pub report: &'a Report,
    pub live: Option<LiveTotals>,
    pub writes_events: bool,
}

impl Summary<'_> {
    /// Prints the summary and then the errors, and returns the exit code.
    pub fn conclude(&self, as_json: bool, plan: &Plan, mut errors: Vec<Error>) -> Exit {
        errors.extend(self.show(as_json, plan.takes_stdout()).err());
        errors.iter().for_each(console::error);
        match (errors.len(), self.report.faults() + self.report.unknown()) {
            (0, 0) => Exit::Done,
            (0, _) => Exit::Finding,
            _ => Exit::Failed,
        }
    }

    /// Prints to standard output, or to standard error if standard output is in use or fails.
    fn show(&self, as_json: bool, stdout_is_taken: bool) -> Result<()> {
        let summary = if as_json { json::render(self)?.to_string() } else { text::render(self)? };
        if stdout_is_taken {
            console::say(summary);
            return Ok(());
        }
        console::print(&format!("{summary}\n")).inspect_err(|_| console::say(summary))
    }
}
