//! Packets kept in memory, so that a repeated pass needs no reading or generating.

use xdplane_io::Record;

use super::Chunk;

const CACHE_LINE: usize = 64;

#[derive(Default)]
pub(super) struct Recording {
    bytes: Vec<u8>,
    records: Vec<Record>,
}

impl Recording {
    /// Beyond this, packets no longer stay in the cache, and making them afresh is as fast.
    pub const MAX_BYTES: usize = 4 << 20;

    /// Adds the packet that `record` finds in `buffer`, and returns whether there was room.
    pub fn push(&mut self, buffer: &[u8], record: &Record) -> bool {
        let offset = self.bytes.len();
        // A skipped packet has no bytes, but takes room so that the records are bounded too.
        let end = offset + (record.len as usize).max(1).next_multiple_of(CACHE_LINE);
        if end > Self::MAX_BYTES {
            return false;
        }
        self.bytes.extend_from_slice(&buffer[record.range()]);
        self.bytes.resize(end, 0);
        self.records.push(Record { offset: offset as u32, ..*record });
        true
    }

    pub fn frames(&self) -> impl Iterator<Item = &[u8]> {
        self.records.iter().map(|record| &self.bytes[record.range()])
    }

    /// The packets that `wanted` chooses by their bytes.
    pub fn filter(&self, wanted: impl Fn(&[u8]) -> bool) -> Self {
        let mut part = Self::default();
        for record in self.records.iter().filter(|record| wanted(&self.bytes[record.range()])) {
            part.push(&self.bytes, record);
        }
        part
    }

    pub fn buffer_len(&self) -> usize {
        self.bytes.len()
    }

    /// Makes `chunk` hold the whole recording. It is copied only if it is not there already.
    pub fn load(&self, chunk: &mut Chunk) {
        if !chunk.holds_recording {
            chunk.buffer[..self.bytes.len()].copy_from_slice(&self.bytes);
            chunk.records.clone_from(&self.records);
            chunk.holds_recording = true;
        }
    }
}
