//! Large tables outside the arena.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

use crate::Error;

/// Zeroed atomic words at a fixed host address, which cost memory only where they are touched.
#[derive(Debug)]
pub struct Words(MmapRaw);

impl Words {
    /// Reserves `count` words.
    pub fn new(count: u64) -> Result<Self, Error> {
        crate::reserve(count.saturating_mul(8)).map(Self)
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, starts as zeroes, and is reached only through here.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}
