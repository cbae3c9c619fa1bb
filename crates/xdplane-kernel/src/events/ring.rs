//! Reads a BPF ring buffer.

use super::EventBuffer;
use crate::sys::{self, Mapping};
use crate::{Map, Result};

const HEADER_BYTES: usize = 8;
/// The top bits of a record's length.
const UNFINISHED: u32 = 1 << 31;
const DISCARDED: u32 = 1 << 30;

#[derive(Debug)]
pub struct Ring {
    /// A page that starts with our position.
    reader: Mapping,
    /// A page that starts with the kernel's position, then the data twice over, so that no record
    /// wraps.
    writer: Mapping,
    page: usize,
    size: usize,
}

impl Ring {
    pub fn open(map: &Map) -> Result<Ring> {
        let (page, size) = (sys::page_size(), map.spec().max_entries as usize);
        let failed = |errno| map.failed("share the memory of", errno);
        let reader = Mapping::new(map.raw().fd(), 0, page, true).map_err(failed)?;
        let writer = Mapping::new(map.raw().fd(), page, page + 2 * size, false).map_err(failed)?;
        Ok(Ring { reader, writer, page, size })
    }

    pub(super) fn drain(&mut self, channel: usize, records: &mut EventBuffer) {
        let (mut position, end) = (self.reader.load(0), self.writer.load(0));
        while position < end {
            let at = self.page + position as usize % self.size;
            let header = self.writer.load(at) as u32;
            if header & UNFINISHED != 0 {
                break;
            }
            let len = (header & !DISCARDED) as usize;
            if header & DISCARDED == 0 {
                records.add(channel, |out| self.writer.append_to(out, at + HEADER_BYTES, len));
            }
            position += (HEADER_BYTES + len).next_multiple_of(8) as u64;
        }
        self.reader.store(0, position);
    }
}
