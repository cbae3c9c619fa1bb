//! Leaves out the packets of another feed that do not match a tcpdump expression.

use xdplane_cbpf::Program;
use xdplane_io::{Block, Record, Skip};

use super::{Chunk, Feed};
use crate::Result;
use crate::replay::steering::Steering;

pub(in crate::replay) struct FilteredFeed {
    pub feed: Box<dyn Feed + Send>,
    /// `None` for a capture, whose reader has marked the packets.
    pub program: Option<Program>,
    pub packets_left: u64,
}

impl Feed for FilteredFeed {
    fn buffer_len(&self) -> usize {
        self.feed.buffer_len()
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if self.packets_left == 0 || !self.feed.fill(chunk)? {
            return Ok(false);
        }
        let Chunk { buffer, records, len, .. } = chunk;
        let matches = |record: &Record| match &self.program {
            Some(program) => program.matches(&buffer[record.range()], record.original_len),
            None => record.skip() != Some(Skip::Unmatched),
        };
        // A recording may have more records than are to run now, and needs them for its next pass.
        let last = records[..*len].last().map_or(0, |last| last.number);
        records.retain(matches);
        let due = records.partition_point(|record| record.number <= last);
        *len = self.packets_left.min(due as u64) as usize;
        self.packets_left -= *len as u64;
        Ok(true)
    }

    fn next_block(&self) -> Option<Block> {
        self.feed.next_block()
    }

    fn steering(&self, workers: usize) -> Steering {
        self.feed.steering(workers)
    }

    fn suits_reading_ahead(&self) -> bool {
        self.feed.suits_reading_ahead()
    }

    fn fraction_read(&self) -> Option<f64> {
        self.feed.fraction_read()
    }
}
