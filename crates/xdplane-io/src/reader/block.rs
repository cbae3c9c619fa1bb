//! Lets several threads read a file for one [`Reader`](super::Reader).
//!
//! Copying a capture out of the page cache takes longer than finding its packets, and only the latter
//! has to happen in order. A block is a guess at what the reader will want. The reader ignores one
//! that is wrong, so no result depends on it.

use std::fs::File;
use std::sync::Arc;

use crate::MIN_CHUNK_LEN;
use crate::chunk::FILL_LEN;

/// Where a block goes in a buffer. The bytes before it take the record that the last one cut in two.
pub(super) const BLOCK_START: usize = 256 * 1024;

const _: () = assert!(BLOCK_START + FILL_LEN <= MIN_CHUNK_LEN);

/// The part of a file that makes one chunk.
#[derive(Clone, Debug)]
pub struct Block {
    pub(super) file: Arc<File>,
    pub(super) offset: u64,
}

/// A block that is in a buffer, for [`Reader::next_chunk_from`](super::Reader::next_chunk_from).
#[derive(Debug)]
pub struct Fetched {
    block: Block,
    len: usize,
}

impl Block {
    /// The block that comes this many later.
    #[must_use]
    pub fn later(&self, blocks: usize) -> Self {
        Self { file: Arc::clone(&self.file), offset: self.offset + (blocks * FILL_LEN) as u64 }
    }

    /// Reads it into a chunk's buffer. The end of the file and any error are left to the reader.
    pub fn fetch(self, buffer: &mut [u8]) -> Option<Fetched> {
        let room = buffer.get_mut(BLOCK_START..BLOCK_START + FILL_LEN)?;
        let len = read_at(&self.file, room, self.offset)?;
        (len > 0).then_some(Fetched { block: self, len })
    }
}

impl Fetched {
    /// Its length, if it is the `wanted` block.
    pub(super) fn len_of(&self, wanted: &Block) -> Option<usize> {
        let Block { file, offset } = &self.block;
        (Arc::ptr_eq(file, &wanted.file) && *offset == wanted.offset).then_some(self.len)
    }
}

#[cfg(unix)]
fn read_at(file: &File, room: &mut [u8], offset: u64) -> Option<usize> {
    std::os::unix::fs::FileExt::read_at(file, room, offset).ok()
}

/// Elsewhere such a read would move the reader's own position.
#[cfg(not(unix))]
fn read_at(_: &File, _: &mut [u8], _: u64) -> Option<usize> {
    None
}
