//! What a run says at its end.

mod json;
pub mod stages;
mod tallies;
mod text;

use anyhow::{Error, Result};
use xdplane::replay::Report;
use xdplane::{Engine, Loss, Verdict};

use crate::load::program::Program;
use crate::output::Plan;
use crate::process::{Exit, console};
use crate::report::builtins::Insight;

pub use tallies::Tallies;

/// In the order of their return codes.
pub const VERDICTS: [Verdict; 5] =
    [Verdict::Aborted, Verdict::Drop, Verdict::Pass, Verdict::Tx, Verdict::Redirect];

pub struct Summary<'a> {
    pub programs: &'a [Program],
    /// A capture may have none.
    pub engine: Option<(&'a Engine, &'a Insight)>,
    /// On an interface the kernel has none.
    pub workers: Option<usize>,
    pub report: &'a Report,
    pub live: Option<Live>,
    pub writes_events: bool,
}

/// What became of packets on real interfaces.
pub struct Live {
    /// How each interface was used.
    pub modes: Vec<String>,
    /// The kernel does not say.
    pub sent: Option<u64>,
    pub captured: Option<u64>,
    pub lost: Vec<(Loss, u64)>,
    /// The packets and events that an output lacks.
    pub unwritten: u64,
}

impl Live {
    /// Adds packets that were lost outside the plane.
    pub fn lose(&mut self, cause: Loss, packets: u64) {
        match self.lost.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, count)) => *count += packets,
            None => self.lost.extend((packets > 0).then_some((cause, packets))),
        }
    }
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
