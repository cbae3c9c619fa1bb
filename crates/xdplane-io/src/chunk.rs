//! What every source of packets hands over: a buffer of frames, and a record for each.

use std::ops::Range;

use crate::{Direction, ReadError, Skip};

/// The shortest frame that Linux runs an XDP program on: an Ethernet header.
pub const MIN_FRAME_LEN: usize = 14;

/// The longest frame: the 512 KiB that Linux's GSO and GRO reach with BIG TCP, and its headers.
pub const MAX_FRAME_LEN: usize = 513 * 1024;

/// The smallest buffer that every [`Source`] accepts. It holds the longest frame with its wrapping.
pub const MIN_CHUNK_LEN: usize = 528 * 1024;

/// A good buffer size. Only very long frames reach beyond the first half of it.
pub const CHUNK_LEN: usize = 768 * 1024;

/// How much a source adds to a chunk: system calls are rare, and the frames stay in the
/// second-level cache.
pub(crate) const FILL_LEN: usize = 256 * 1024;

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Something that yields packets a bufferful at a time.
pub trait Source {
    /// Puts the next packets in `buffer`, and replaces the contents of `records` with their places.
    ///
    /// Returns `false`, with no records, at the end. `true` may also come with no records, as when
    /// a pipe has been silent for a tenth of a second: that is the caller's chance to stop.
    ///
    /// Frames do not overlap, and may be changed in place; they have no room to grow. Nothing in
    /// the buffer is needed afterwards, so each call may bring a different one. Align it to 64
    /// bytes for the fastest copy.
    ///
    /// # Errors
    /// An error comes with no records, after every packet that precedes the trouble. It ends the
    /// source.
    ///
    /// # Panics
    /// It may, if `buffer` is shorter than [`MIN_CHUNK_LEN`].
    fn next_chunk(
        &mut self,
        buffer: &mut [u8],
        records: &mut Vec<Record>,
    ) -> Result<bool, ReadError>;
}

/// The part of a caller's buffer that a record's 32-bit offset can reach.
pub(crate) fn usable(buffer: &mut [u8], least: usize) -> &mut [u8] {
    assert!(buffer.len() >= least, "a chunk buffer needs {least} bytes or more");
    let len = buffer.len().min(u32::MAX as usize);
    &mut buffer[..len]
}

/// One packet of a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// Wireshark's frame number, from 1. It jumps where a pcapng file holds something that
    /// Wireshark lists but that is not a packet: a custom block, a journal entry or a system call.
    pub number: u64,
    /// Nanoseconds since 1970. A packet stored without a time gets that of the packet before it.
    pub timestamp: u64,
    /// Where the Ethernet frame starts in the buffer.
    pub offset: u32,
    /// How many of the frame's bytes are in the buffer; 0 if the packet is skipped.
    pub len: u32,
    /// The frame's length before any snap length cut it. Never less than `len`.
    pub original_len: u32,
    /// Whether a program can run on it, and which way it went.
    pub status: Status,
}

// A larger record would slow every replay.
const _: () = assert!(size_of::<Record>() == 32);

/// What is known of a packet besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Nothing says which way it went.
    Unmarked,
    /// It went this way.
    Marked(Direction),
    /// No program can run on it.
    Skipped(Skip),
}

impl Record {
    /// Why no program can run on this packet, if none can.
    #[inline]
    pub fn skip(&self) -> Option<Skip> {
        if let Status::Skipped(reason) = self.status { Some(reason) } else { None }
    }

    /// Which way it went, if that is known and it is not skipped.
    #[inline]
    pub fn direction(&self) -> Option<Direction> {
        if let Status::Marked(direction) = self.status { Some(direction) } else { None }
    }

    /// The same packet, skipped.
    #[inline]
    pub fn skipped(self, reason: Skip) -> Self {
        Self { offset: 0, len: 0, status: Status::Skipped(reason), ..self }
    }

    /// The frame's place in the buffer.
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + self.len as usize
    }

    /// Whether the frame lacks its end because of the capture's snap length.
    #[inline]
    pub fn is_snapped(&self) -> bool {
        self.skip().is_none() && self.len < self.original_len
    }
}

/// The unit that a source's timestamps need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// Every timestamp is a whole number of microseconds.
    Micro,
    /// Timestamps may be finer.
    Nano,
}
