//! Writes to a user ring buffer, and reads the samples that no program has drained yet.

use std::sync::{Mutex, PoisonError};

use xdplane_abi::map_type::room_in_ring;

use super::Map;
use crate::sys::{self, Mapping};
use crate::{Errno, Result};

const HEADER_BYTES: usize = 8;
/// The top bits of a sample's length, which say that it is unfinished or discarded.
const NOT_READY: u32 = 3 << 30;

/// Linux leaves it to the writers to take turns.
static WRITING: Mutex<()> = Mutex::new(());

struct UserRing {
    /// A page that starts with the kernel's position.
    reader: Mapping,
    /// A page that starts with our position, then the data twice over, so that no sample wraps.
    writer: Mapping,
    page: usize,
    size: u64,
}

impl UserRing {
    fn open(map: &Map) -> Result<Self> {
        let (page, size) = (sys::page_size(), map.spec().max_entries as usize);
        let failed = |errno| map.failed("share the memory of", errno);
        let reader = Mapping::new(map.raw().fd(), 0, page, false).map_err(failed)?;
        let writer = Mapping::new(map.raw().fd(), page, page + 2 * size, true).map_err(failed)?;
        Ok(Self { reader, writer, page, size: size as u64 })
    }

    /// Where the header at a position is. Another writer may have left one that is not aligned.
    fn offset(&self, position: u64) -> usize {
        self.page + ((position % self.size) & !7) as usize
    }
}

impl Map {
    pub(super) fn push_sample(&self, sample: &[u8]) -> Result<()> {
        let _turn = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut ring = UserRing::open(self)?;
        let (start, room) = (ring.writer.load(0), room_in_ring(sample.len() as u64));
        if start.wrapping_sub(ring.reader.load(0)).saturating_add(room) > ring.size {
            return Err(self.failed("push to", Errno::ENOSPC));
        }
        let header = ring.offset(start);
        ring.writer.store(header, sample.len() as u64);
        for (at, bytes) in (header + HEADER_BYTES..).step_by(8).zip(sample.chunks(8)) {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            ring.writer.store(at, u64::from_ne_bytes(word));
        }
        ring.writer.store(0, start.wrapping_add(room));
        Ok(())
    }

    pub(super) fn samples(&self) -> Result<Vec<Vec<u8>>> {
        let (ring, mut samples) = (UserRing::open(self)?, Vec::new());
        let mut position = ring.reader.load(0);
        let mut left = ring.writer.load(0).saturating_sub(position).min(ring.size);
        loop {
            let header = ring.writer.load(ring.offset(position)) as u32;
            let (len, start) = (header & !NOT_READY, ring.offset(position) + HEADER_BYTES);
            let room = room_in_ring(len.into());
            let Some(rest) = left.checked_sub(room) else { return Ok(samples) };
            if header == len {
                ring.writer.append_to(samples.push_mut(Vec::new()), start, len as usize);
            }
            (position, left) = (position + room, rest);
        }
    }
}
