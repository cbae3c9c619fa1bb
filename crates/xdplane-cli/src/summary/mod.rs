//! What a run says at its end.

mod json;
pub mod stages;
mod table;
mod tallies;
mod text;

use anyhow::Result;
use xdplane::replay::Report;
use xdplane::{Engine, Verdict};

use crate::builtins::Insight;
use crate::console;
use crate::program::Program;
pub use table::Table;
pub use tallies::Tallies;

/// In the order of their return codes.
pub const VERDICTS: [Verdict; 5] =
    [Verdict::Aborted, Verdict::Drop, Verdict::Pass, Verdict::Tx, Verdict::Redirect];

pub struct Summary<'a> {
    pub programs: &'a [Program],
    pub engine: &'a Engine,
    pub workers: usize,
    pub report: &'a Report,
    pub insight: &'a Insight,
    pub writes_events: bool,
}

impl Summary<'_> {
    /// On standard output; where that is taken or has failed, on standard error.
    pub fn show(&self, as_json: bool, stdout_is_taken: bool) -> Result<()> {
        let summary = if as_json { json::render(self)?.to_string() } else { text::render(self)? };
        if stdout_is_taken {
            console::say(summary);
            return Ok(());
        }
        console::print(&format!("{summary}\n")).inspect_err(|_| console::say(summary))
    }
}
