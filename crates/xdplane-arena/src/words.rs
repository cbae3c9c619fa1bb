//! Large tables outside the arena.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

use crate::{Error, HUGE_PAGE, hints};

/// Zeroed atomic words at a fixed host address, which cost memory only where they are touched.
#[derive(Debug)]
pub struct Words {
    mapping: MmapRaw,
    /// The bytes before the first word, which starts a huge page if there are many.
    skipped: usize,
    len: usize,
}

impl Words {
    /// Reserves `count` words.
    pub fn new(count: u64) -> Result<Self, Error> {
        let (bytes, page) = (count.saturating_mul(8), HUGE_PAGE as usize);
        let is_long = bytes >= u64::from(HUGE_PAGE / 8);
        let mapping = crate::reserve(bytes.saturating_add(u64::from(is_long) * 2 * page as u64))?;
        let skipped = if is_long { mapping.as_ptr().addr().wrapping_neg() % page } else { 0 };
        Ok(Self { mapping, skipped, len: count as usize })
    }

    /// Moves to huge pages where the system has them. The first `touched` words are in use.
    pub fn use_huge_pages(&self, touched: usize) {
        let start = self.mapping.as_mut_ptr().wrapping_add(self.skipped);
        let end = self.mapping.as_mut_ptr().wrapping_add(self.mapping.len());
        hints::use_huge_pages(start..end, [start..start.wrapping_add(8 * touched)].into_iter());
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the words start a page and end within the mapping, which starts as zeroes and is
        // reached only through here.
        unsafe {
            std::slice::from_raw_parts(self.mapping.as_ptr().add(self.skipped).cast(), self.len)
        }
    }
}
