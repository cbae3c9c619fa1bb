//! Feeds a capture, once or pass after pass.

use xdplane_io::{Block, CHUNK_LEN, Record};

use super::recording::Recording;
use super::{Chunk, Feed, Sequence};
use crate::Result;
use crate::packet::PassOffset;

pub(in crate::replay) struct CaptureFeed {
    capture: Sequence,
    passes: u64,
    /// From 0.
    pass: u64,
    packets_left: u64,
    first_pass: Extent,
    /// The first pass, while it is small enough and others are to follow.
    recording: Option<Recording>,
}

impl CaptureFeed {
    pub fn new(capture: Sequence, passes: u64, limit: u64) -> Self {
        let (first_pass, recording) = (Extent::EMPTY, (passes > 1).then(Recording::default));
        Self { capture, passes, pass: 0, packets_left: limit, first_pass, recording }
    }

    fn read(&mut self, chunk: &mut Chunk) -> Result<()> {
        let Some(lead) = self.capture.read(chunk)? else {
            self.pass = if self.first_pass.last_number == 0 { self.passes } else { self.pass + 1 };
            self.capture.rewind();
            return Ok(());
        };
        chunk.shift =
            PassOffset { nanos: chunk.shift.nanos.saturating_add(lead), lead, ..chunk.shift };
        if self.pass == 0 && self.passes > 1 {
            self.remember(chunk);
        }
        Ok(())
    }

    fn remember(&mut self, chunk: &Chunk) {
        // A recording is one chunk, so all its packets must have the same offset.
        self.recording.take_if(|_| chunk.shift.lead > 0);
        for record in &chunk.records {
            self.first_pass.include(record, chunk.shift);
            self.recording.take_if(|recording| !recording.push(&chunk.buffer, record));
        }
    }
}

impl Feed for CaptureFeed {
    fn buffer_len(&self) -> usize {
        if self.recording.is_some() { Recording::MAX_BYTES } else { CHUNK_LEN }
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if self.packets_left == 0 || self.pass == self.passes {
            return self.capture.unusable.take().map_or(Ok(false), Err);
        }
        chunk.shift = self.first_pass.stride().times(self.pass);
        match &self.recording {
            Some(recording) if self.pass > 0 => {
                recording.load(chunk);
                self.pass += 1;
            }
            _ => self.read(chunk)?,
        }
        chunk.len = self.packets_left.min(chunk.records.len() as u64) as usize;
        self.packets_left -= chunk.len as u64;
        Ok(true)
    }

    fn next_block(&self) -> Option<Block> {
        self.capture.next_block()
    }

    fn suits_reading_ahead(&self) -> bool {
        const SHORTEST: u64 = 8 << 20;
        self.recording.is_none() && self.capture.len() >= Some(SHORTEST)
    }

    fn fraction_read(&self) -> Option<f64> {
        let of_this_pass = match self.recording {
            Some(_) => 0.0,
            None => self.capture.bytes_consumed() as f64 / self.capture.len()?.max(1) as f64,
        };
        Some((self.pass as f64 + of_this_pass) / self.passes as f64)
    }
}

/// The numbers and times that one pass covers.
struct Extent {
    last_number: u64,
    earliest: u64,
    latest: u64,
}

impl Extent {
    const EMPTY: Self = Self { last_number: 0, earliest: u64::MAX, latest: 0 };

    fn include(&mut self, record: &Record, shift: PassOffset) {
        self.last_number = record.number;
        self.earliest = self.earliest.min(shift.timestamp(record));
        self.latest = self.latest.max(shift.timestamp(record));
    }

    /// The offset from one pass to the next. The pause between passes is the mean gap between
    /// packets, which keeps the rate. It is rounded to microseconds, so that any pcap file can hold
    /// it.
    fn stride(&self) -> PassOffset {
        const MICROSECOND: u64 = 1000;
        let span = self.latest.saturating_sub(self.earliest);
        let mean_gap = span.checked_div(self.last_number.saturating_sub(1)).unwrap_or(0);
        let pause = (mean_gap / MICROSECOND).max(1) * MICROSECOND;
        PassOffset { number: self.last_number, nanos: span.saturating_add(pause), lead: 0 }
    }
}
