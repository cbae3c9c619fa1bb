//! What a run says at its end.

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
    /// Shows itself, then what went wrong, and says how the command ended.
    pub fn conclude(&self, as_json: bool, plan: &Plan, mut errors: Vec<Error>) -> Exit {
        errors.extend(self.show(as_json, plan.takes_stdout()).err());
        errors.iter().for_each(console::error);
        match (errors.len(), self.report.faults() + self.report.unknown()) {
            (0, 0) => Exit::Done,
            (0, _) => Exit::Finding,
            _ => Exit::Failed,
        }
    }

    /// On standard output; where that is taken or has failed, on standard error.
    fn show(&self, as_json: bool, stdout_is_taken: bool) -> Result<()> {
        let summary = if as_json { json::render(self)?.to_string() } else { text::render(self)? };
        if stdout_is_taken {
            console::say(summary);
            return Ok(());
        }
        console::print(&format!("{summary}\n")).inspect_err(|_| console::say(summary))
    }
}
