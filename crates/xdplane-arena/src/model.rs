//! Small stand-ins for mapped memory under loom, whose atomics cannot be made from raw pages.

use std::ops::Deref;

use crate::sync::AtomicU64;
use crate::{Addr, Error, GRANULE_SHIFT, NULL_ZONE};

const BLOCKS: u32 = 3;
const WORDS_PER_BLOCK: u32 = 16;

/// The first words of an arena's first blocks. Addresses wrap around within a block.
#[derive(Debug)]
pub(crate) struct Memory(Words);

impl Memory {
    pub(crate) fn new() -> Self {
        Self(Words::zeroed((BLOCKS * WORDS_PER_BLOCK).into()))
    }

    pub(crate) fn words(&self, addr: Addr, count: u8) -> &[AtomicU64] {
        let block = (addr - NULL_ZONE) >> GRANULE_SHIFT;
        &self.0[(block * WORDS_PER_BLOCK + addr / 8 % WORDS_PER_BLOCK) as usize..][..count.into()]
    }
}

/// Zeroed atomic words.
#[derive(Debug)]
pub struct Words(Box<[AtomicU64]>);

impl Words {
    /// Allocates `count` words.
    pub fn new(count: u64) -> Result<Self, Error> {
        Ok(Self::zeroed(count))
    }

    fn zeroed(count: u64) -> Self {
        Self((0..count).map(|_| AtomicU64::new(0)).collect())
    }

    /// A model has no huge pages.
    pub fn grow_to(&self, _touched: usize) {}
}

impl Deref for Words {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        &self.0
    }
}
