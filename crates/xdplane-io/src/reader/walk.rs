//! What the walkers of the two formats share.

use super::pcap::Pcap;
use super::pcapng::PcapNg;
use crate::{Damage, Direction, Filter, MAX_FRAME_LEN, Record};

/// The most that a walker waits to see of one record: the longest frame and its wrapping fit.
/// Judging records against this, not the buffer, makes the outcome independent of chunk sizes.
pub(super) const WINDOW: usize = MAX_FRAME_LEN + 7 * 1024;

/// No real record is longer, so a greater length is damage rather than something to skip.
pub(super) const MAX_RECORD_LEN: u32 = 256 * 1024 * 1024;

/// Free bytes needed before a chunk's first record. A simple packet block's header is two bytes
/// shorter than the Ethernet header that may replace it; later blocks borrow from a trailer.
pub(super) const HEADROOM: usize = 2;

/// Progress through the bytes of one chunk.
pub(super) struct Walk<'a> {
    /// Ends where the data does.
    pub buffer: &'a mut [u8],
    /// The start of the first record not yet dealt with.
    pub at: usize,
    /// The number of the last frame dealt with.
    pub frames: u64,
    /// Packets that are marked as going the other way are skipped.
    pub wanted: Option<Direction>,
    pub filter: Option<&'a Filter>,
    pub records: &'a mut Vec<Record>,
}

/// Why a walker stopped, at `Walk::at`.
pub(super) enum Pause {
    /// The next record is not all there yet.
    Incomplete,
    /// The next record is longer than [`WINDOW`], and is to be streamed past.
    Oversized(Oversized),
}

pub(super) struct Oversized {
    /// The record's whole length, trailer included.
    pub len: u32,
    /// The bytes with which it must end.
    pub trailer: Option<[u8; 4]>,
    /// Whether it takes a frame number once it has proved whole.
    pub numbered: bool,
    /// The skipped packet to report then.
    pub packet: Option<Record>,
}

pub(super) enum Walker {
    Pcap(Pcap),
    PcapNg(PcapNg),
}

impl Walker {
    pub fn walk(&mut self, walk: &mut Walk) -> Result<Pause, Damage> {
        match self {
            Self::Pcap(pcap) => pcap.walk(walk),
            Self::PcapNg(pcapng) => pcapng.walk(walk),
        }
    }

    /// Walks to the end of the bytes, past any oversized records.
    pub fn walk_all(
        &mut self,
        walk: &mut Walk,
        discard: &mut Option<Discard>,
    ) -> Result<(), Damage> {
        loop {
            if let Some(oversized) = discard {
                if !oversized.advance(walk)? {
                    return Ok(());
                }
                *discard = None;
            }
            match self.walk(walk)? {
                Pause::Incomplete => return Ok(()),
                Pause::Oversized(record) => *discard = Some(Discard::new(record)),
            }
        }
    }
}

/// Steps over an [`Oversized`] record, chunk by chunk.
pub(super) struct Discard {
    record: Oversized,
    /// How many of its bytes have gone by.
    pub passed: u32,
}

impl Discard {
    pub fn new(record: Oversized) -> Self {
        Self { record, passed: 0 }
    }

    /// Returns whether the record has ended.
    pub fn advance(&mut self, walk: &mut Walk) -> Result<bool, Damage> {
        let trailer = self.record.trailer.as_ref().map_or(&[][..], |trailer| trailer);
        let body_left = (self.record.len - self.passed) as usize - trailer.len();
        let step = body_left.min(walk.buffer.len() - walk.at);
        walk.at += step;
        self.passed += step as u32;
        let rest = &walk.buffer[walk.at..];
        if step < body_left || rest.len() < trailer.len() {
            return Ok(false);
        }
        if !rest.starts_with(trailer) {
            return Err(Damage::BlockEnd(self.record.len));
        }
        walk.at += trailer.len();
        walk.frames += u64::from(self.record.numbered);
        walk.records.extend(self.record.packet);
        Ok(true)
    }
}
