//! Keeps count of what one output of a live run has lost.

use anyhow::{Error, anyhow};

use super::cannot_write;
use crate::format::numbers::counted;
use crate::process::background_writer::BackgroundWriter;
use crate::process::console;

pub struct Backlog {
    spool: BackgroundWriter,
    /// What its records are called.
    unit: &'static str,
    offered: u64,
    accepted: u64,
    marked: Option<u64>,
    has_said_slow: bool,
    has_said_failed: bool,
}

impl Backlog {
    pub fn new(spool: BackgroundWriter, unit: &'static str) -> Self {
        let (has_said_slow, has_said_failed) = (false, false);
        Self { spool, unit, offered: 0, accepted: 0, marked: None, has_said_slow, has_said_failed }
    }

    /// Whether there is room for some records. If not, they are lost.
    #[inline]
    pub fn admits(&mut self, records: u64) -> bool {
        let has_room = self.spool.has_room();
        self.offered += records;
        self.accepted += if has_room { records } else { 0 };
        has_room
    }

    /// How many records have been admitted since the last [`mark`](Self::mark).
    pub fn unmarked(&self) -> u64 {
        self.accepted - self.marked.unwrap_or(0)
    }

    /// Whether there has been a mark, so that a file's header has gone out.
    pub fn has_started(&self) -> bool {
        self.marked.is_some()
    }

    /// Call it when the spool has been given every admitted record.
    pub fn mark(&mut self) {
        self.marked = Some(self.accepted);
        self.spool.mark(self.accepted);
    }

    pub fn has_failed(&self) -> bool {
        self.has_said_failed
    }

    pub fn warn_of_losses(&mut self, name: &str) {
        let unit = self.unit;
        if let Some(why) = self.spool.failure() {
            if !std::mem::replace(&mut self.has_said_failed, true) {
                console::warn(format_args!("{}: {why}; it is given up", cannot_write(name)));
            }
        } else if self.offered > self.accepted && !std::mem::replace(&mut self.has_said_slow, true)
        {
            console::warn(format_args!("{name} is not keeping up, so {unit}s are left out of it"));
        }
    }

    /// Returns how many records were not written, with the reason.
    pub fn finish(mut self, name: &str) -> Option<(u64, Error)> {
        self.mark();
        let (settled, lost) = (self.spool.settle(), self.offered - self.spool.written());
        let why = settled.err().or_else(|| (lost > 0).then(|| "it did not keep up".into()))?;
        Some((
            lost,
            anyhow!("{}: {why}; it lacks {}", cannot_write(name), counted(lost, self.unit)),
        ))
    }
}
