//! Counts the records that one output of a live run has lost.

use anyhow::{Error, anyhow};

use super::cannot_write;
use crate::format::numbers::counted;
use crate::process::background_writer::BackgroundWriter;
use crate::process::console;

pub struct Backlog {
    writer: BackgroundWriter,
    /// What messages call one of its records.
    unit: &'static str,
    offered: u64,
    accepted: u64,
    marked: Option<u64>,
    has_warned_slow: bool,
    has_warned_failed: bool,
}

impl Backlog {
    pub fn new(writer: BackgroundWriter, unit: &'static str) -> Self {
        let (has_warned_slow, has_warned_failed) = (false, false);
        Self {
            writer,
            unit,
            offered: 0,
            accepted: 0,
            marked: None,
            has_warned_slow,
            has_warned_failed,
        }
    }

    /// Whether there is room for some records. If not, they are lost.
    #[inline]
    pub fn admits(&mut self, records: u64) -> bool {
        let has_room = self.writer.has_room();
        self.offered += records;
        self.accepted += if has_room { records } else { 0 };
        has_room
    }

    /// How many records have been admitted since the last [`mark`](Self::mark).
    pub fn unmarked(&self) -> u64 {
        self.accepted - self.marked.unwrap_or(0)
    }

    /// Whether there has been a mark, which means that the file's header has been written.
    pub fn has_started(&self) -> bool {
        self.marked.is_some()
    }

    /// Call it when the writer has been given every admitted record.
    pub fn mark(&mut self) {
        self.marked = Some(self.accepted);
        self.writer.mark(self.accepted);
    }

    pub fn has_failed(&self) -> bool {
        self.has_warned_failed
    }

    pub fn warn_of_losses(&mut self, name: &str) {
        let unit = self.unit;
        if let Some(why) = self.writer.failure() {
            if !std::mem::replace(&mut self.has_warned_failed, true) {
                console::warn(format_args!("{}: {why}; it is given up", cannot_write(name)));
            }
        } else if self.offered > self.accepted
            && !std::mem::replace(&mut self.has_warned_slow, true)
        {
            console::warn(format_args!("{name} is not keeping up, so {unit}s are left out of it"));
        }
    }

    /// Returns how many records were not written, with the reason.
    pub fn finish(mut self, name: &str) -> Option<(u64, Error)> {
        self.mark();
        let (settled, lost) = (self.writer.drain_queue(), self.offered - self.writer.written());
        let why = settled.err().or_else(|| (lost > 0).then(|| "it did not keep up".into()))?;
        Some((
            lost,
            anyhow!("{}: {why}; it lacks {}", cannot_write(name), counted(lost, self.unit)),
        ))
    }
}
