//! Turns an input into chunks of packets in the arena, pass after pass, up to a limit.

mod capture;
mod directed;
mod file;
mod filtered;
mod generator;
mod read_ahead;
mod recording;
mod sequence;

pub(super) use capture::CaptureFeed;
pub(super) use directed::DirectedFeed;
pub(super) use file::CaptureFile;
pub(super) use filtered::FilteredFeed;
pub(super) use generator::GeneratorFeed;
pub(super) use read_ahead::ReadAhead;
pub(super) use sequence::Sequence;
use xdplane_arena::Buffer;
use xdplane_io::{Block, Fetched, Record};
use xdplane_vm::Environment;

use super::steering::Steering;
use crate::packet::PassOffset;
use crate::{Error, Result};

pub(super) trait Feed {
    /// The size of buffer that [`fill`](Self::fill) needs.
    fn buffer_len(&self) -> usize;

    /// Puts the next packets in `chunk`, or returns false at the end. A silent pipe gives none.
    fn fill(&mut self, chunk: &mut Chunk) -> Result<bool>;

    /// What the next [`fill`](Self::fill) will read, if any thread can [fetch](Chunk::fetch) that.
    fn next_block(&self) -> Option<Block> {
        None
    }

    fn steering(&self, workers: usize) -> Steering {
        Steering::Equal(workers)
    }

    /// Whether it is long, takes time to read, and never waits for a writer.
    fn suits_reading_ahead(&self) -> bool {
        false
    }

    /// How much of the input has been read, from 0 to 1, where only the feed can tell.
    fn fraction_read(&self) -> Option<f64> {
        None
    }
}

/// Packets that lie in the arena, where a program can run on them.
pub(super) struct Chunk {
    pub buffer: Buffer,
    records: Vec<Record>,
    /// How many of the records are to run.
    len: usize,
    pub shift: PassOffset,
    /// Whether the buffer still holds the feed's recording unchanged, so that no copy is needed.
    holds_recording: bool,
    fetched: Option<Fetched>,
}

impl Chunk {
    pub fn new(environment: &Environment, feed: &dyn Feed) -> Result<Self> {
        #[expect(unsafe_code)]
        // SAFETY: the whole buffer is borrowed only before its packets are handed to workers, and
        // after they have replied. In between, a worker borrows only its own packets, between runs.
        let buffer = unsafe { Buffer::new(&environment.arena, feed.buffer_len()) };
        Ok(Self {
            buffer: buffer.map_err(Error::from_arena)?,
            records: Vec::new(),
            len: 0,
            shift: PassOffset::default(),
            holds_recording: false,
            fetched: None,
        })
    }

    /// Reads a block into the buffer, so that filling the chunk need not.
    pub fn fetch(&mut self, block: Block) {
        (self.fetched, self.holds_recording) = (block.fetch(&mut self.buffer), false);
    }

    pub fn records(&self) -> &[Record] {
        &self.records[..self.len]
    }

    /// Whether its packets would fill less than half of a pipe.
    pub fn is_short(&self) -> bool {
        const HALF_A_PIPE: usize = 32 << 10;
        let mut lengths = self.records().iter().map(|record| record.range().len());
        lengths.try_fold(HALF_A_PIPE, usize::checked_sub).is_some()
    }

    /// Notes that a program has changed the packets in place.
    pub fn mark_modified(&mut self) {
        self.holds_recording = false;
    }
}
