//! Large tables outside the arena.

use std::ops::{Deref, Range};
use std::sync::atomic::AtomicU64;

use crate::Error;
use crate::low_mapping::LowMapping;
use crate::pages::{self, HUGE_PAGE, Pages, is_worth_huge_pages};

/// Zeroed atomic words at a fixed host address, which cost memory only where they are touched.
#[derive(Debug)]
pub struct Words {
    mapping: LowMapping,
    /// The bytes before the first word, which starts a huge page if there are many.
    skipped: usize,
    len: usize,
}

impl Words {
    /// Reserves `count` words.
    pub fn new(count: u64) -> Result<Self, Error> {
        let (bytes, page) = (count.saturating_mul(8), HUGE_PAGE as usize);
        let is_long = is_worth_huge_pages(bytes);
        let mapping = LowMapping::new(bytes.saturating_add(u64::from(is_long) * 2 * page as u64))?;
        let skipped = if is_long { mapping.start().addr().wrapping_neg() % page } else { 0 };
        let words = Self { mapping, skipped, len: count as usize };
        if is_long {
            pages::advise(words.host_range(), Pages::Small);
        }
        Ok(words)
    }

    /// Moves to huge pages if the first `touched` words, which are in use, deserve them.
    pub fn grow_to(&self, touched: usize) {
        if is_worth_huge_pages(8 * touched.min(self.len) as u64) {
            let all = self.host_range();
            let in_use = all.start..all.start.wrapping_add(8 * touched);
            pages::use_huge_pages(all, [in_use].into_iter());
        }
    }

    fn host_range(&self) -> Range<*mut u8> {
        let start = self.mapping.start();
        start.wrapping_add(self.skipped)..start.wrapping_add(self.mapping.len())
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the words start a page and end within the mapping, which starts as zeroes and is
        // reached only through here.
        unsafe {
            std::slice::from_raw_parts(self.mapping.start().add(self.skipped).cast(), self.len)
        }
    }
}
