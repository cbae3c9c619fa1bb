//! Reads the files of a capture one after another, as one stream of packets.

use xdplane_io::{Block, CHUNK_LEN, Direction, Filter, Reader, Record, Skip};

use super::{CaptureFile, Chunk};
use crate::replay::skipped;
use crate::{Error, Result};

pub(in crate::replay) struct Sequence {
    files: Vec<CaptureFile>,
    wanted: Option<Direction>,
    filter: Option<Filter>,
    /// The length of all the files, unless one is a pipe.
    len: Option<u64>,
    /// The program's clock before the first packet.
    start: u64,
    position: Position,
    /// The error for the first file in which no packet could run. The other files still run.
    pub unusable: Option<Error>,
}

#[derive(Default)]
struct Position {
    /// How many files are done, and their bytes and frames.
    files: usize,
    bytes: u64,
    frames: u64,
    /// The program's clock after the latest packet.
    clock: u64,
    current: Option<Current>,
}

struct Current {
    reader: Reader,
    last_number: u64,
    /// How far the program's clock is ahead of this file's timestamps, once it has shown one.
    lead: Option<u64>,
    /// Whether a packet was readable, and otherwise why the first was not.
    usable: Option<Result<(), Skip>>,
}

impl Sequence {
    pub fn new(
        files: Vec<CaptureFile>,
        wanted: Option<Direction>,
        filter: Option<Filter>,
        start: u64,
    ) -> Self {
        let len = files.iter().map(|file| file.len).sum();
        let position = Position { clock: start, ..Position::default() };
        Self { files, wanted, filter, len, start, position, unusable: None }
    }

    /// Reads once, and returns how far the program's clock is ahead of the packets' timestamps.
    /// `None` is the end.
    pub fn read(&mut self, chunk: &mut Chunk) -> Result<Option<u64>> {
        let (keeps_own_time, position) =
            (self.files.len() == 1 && self.start == 0, &mut self.position);
        let fetched = chunk.fetched.take();
        chunk.records.clear();
        let Some(file) = self.files.get_mut(position.files) else { return Ok(None) };
        let current = match &mut position.current {
            Some(current) => current,
            empty => empty.insert(Current::new(file.start()?, self.wanted, self.filter.clone())),
        };
        let buffer = &mut chunk.buffer[..CHUNK_LEN];
        let more = current.reader.next_chunk_from(fetched, buffer, &mut chunk.records);
        if !more.map_err(|error| file.error(error))? {
            if let Some(Err(reason)) = current.usable {
                self.unusable.get_or_insert_with(|| skipped::nothing_ran(reason).about(&file.name));
            }
            position.frames += current.last_number;
            position.bytes += file.len.unwrap_or(0);
            (position.files, position.current) = (position.files + 1, None);
            return Ok(Some(0));
        }
        current.note(&chunk.records);
        if keeps_own_time {
            return Ok(Some(0));
        }
        // The clock cannot go backwards. If it stood still during an older file, no timeout in the
        // program would expire. So it continues from its present value, with that file's gaps.
        let first =
            chunk.records.first().map(|first| position.clock.saturating_sub(first.timestamp));
        current.lead = current.lead.or(first);
        let lead = current.lead.unwrap_or(0);
        for record in &mut chunk.records {
            record.number += position.frames;
            position.clock = position.clock.max(record.timestamp.saturating_add(lead));
        }
        Ok(Some(lead))
    }

    pub fn next_block(&self) -> Option<Block> {
        self.position.current.as_ref()?.reader.next_block()
    }

    pub fn rewind(&mut self) {
        self.position = Position { clock: self.start, ..Position::default() };
    }

    pub fn len(&self) -> Option<u64> {
        self.len
    }

    pub fn bytes_consumed(&self) -> u64 {
        let Position { bytes, current, .. } = &self.position;
        bytes + current.as_ref().map_or(0, |current| current.reader.bytes_consumed())
    }
}

impl Current {
    fn new(mut reader: Reader, wanted: Option<Direction>, filter: Option<Filter>) -> Self {
        reader.only(wanted);
        reader.filter(filter);
        Self { reader, last_number: 0, lead: None, usable: None }
    }

    fn note(&mut self, records: &[Record]) {
        self.last_number = records.last().map_or(self.last_number, |last| last.number);
        // Among rotated files, one may well hold only outgoing packets.
        let is_readable = |record: &Record| {
            matches!(record.skip(), None | Some(Skip::Direction(_) | Skip::Unmatched))
        };
        if records.iter().any(is_readable) {
            self.usable = Some(Ok(()));
        }
        self.usable = self.usable.or(records.first().and_then(|first| first.skip()).map(Err));
    }
}
