//! Owned parts of an arena.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::pages::{self, HUGE_PAGE, Pages};
use crate::{Addr, Arena, Bounds, Error, GRANULE_SHIFT};

/// Zeroed arena memory that any worker may touch, through [`Arena`]'s methods. Freed on drop.
#[derive(Debug)]
pub struct Block {
    arena: Arc<Arena>,
    granules: Range<u32>,
    start: Addr,
}

impl Block {
    /// Allocates `len` bytes that start on a cache line.
    pub fn new(arena: &Arc<Arena>, len: u64) -> Result<Self, Error> {
        const STAGGER_LIMIT: u32 = 4096;
        let count = len.saturating_add(STAGGER_LIMIT.into()).div_ceil(1 << GRANULE_SHIFT);
        let mut free = arena.granules();
        let granules = u32::try_from(count).ok().and_then(|count| free.take(count));
        let granules = granules.ok_or_else(|| Error::Full {
            needed: len,
            free: u64::from(free.free()) << GRANULE_SHIFT,
        })?;
        // Small maps that all began on a granule would compete for the same few cache sets.
        let stagger = granules.start * 5 * 64 % STAGGER_LIMIT;
        let start = (granules.start << GRANULE_SHIFT) + stagger;
        Ok(Self { arena: Arc::clone(arena), granules, start })
    }

    /// Allocates `len` bytes whose host address is a multiple of `alignment`.
    pub fn aligned(arena: &Arc<Arena>, len: u64, alignment: u32) -> Result<Self, Error> {
        let mut block = Self::new(arena, len.saturating_add(alignment.into()))?;
        let host = arena.at(block.start).addr();
        block.start += (host.next_multiple_of(alignment as usize) - host) as u32;
        Ok(block)
    }

    /// Asks for transparent huge pages, where the pages have yet to be touched.
    #[cfg(target_os = "linux")]
    pub fn prefer_huge_pages(&self) -> std::io::Result<()> {
        let start = (self.granules.start << GRANULE_SHIFT) as usize;
        let offset = start + crate::BOUNDS_TABLE.unsigned_abs() as usize;
        let len = self.granules.len() << GRANULE_SHIFT;
        self.arena.mapping.advise_range(memmap2::Advice::HugePage, offset, len)
    }

    /// Allocates `len` bytes that the caller can do without, aligned for huge pages if they are
    /// worth it. `None` unless the arena has [room to spare](Arena::keep_free).
    pub fn spare(arena: &Arc<Arena>, len: u64) -> Option<Self> {
        let free = u64::from(arena.granules().free()) << GRANULE_SHIFT;
        let spare = free.saturating_sub(arena.kept_free.load(Ordering::Relaxed));
        if len > spare {
            return None;
        } else if !pages::is_worth_huge_pages(len) {
            return Self::new(arena, len).ok();
        }
        let block = Self::aligned(arena, len.next_multiple_of(HUGE_PAGE.into()), HUGE_PAGE).ok()?;
        pages::advise(block.host_range(), Pages::Small);
        Some(block)
    }

    /// Moves to huge pages where the system has them, with the parts that are already in use.
    pub fn use_huge_pages(&self, touched: impl Iterator<Item = Range<Addr>>) {
        let host = |range: Range<Addr>| self.arena.at(range.start)..self.arena.at(range.end);
        pages::use_huge_pages(self.host_range(), touched.map(host));
    }

    fn host_range(&self) -> Range<*mut u8> {
        let at = |granule: u32| self.arena.at(granule << GRANULE_SHIFT);
        at(self.granules.start)..at(self.granules.end)
    }

    /// The first byte's address.
    #[inline]
    pub fn start(&self) -> Addr {
        self.start
    }

    /// The arena that holds this block.
    #[inline]
    pub fn arena(&self) -> &Arena {
        &self.arena
    }

    /// Declares that the block holds values with these bounds.
    pub fn set_bounds(&self, bounds: Bounds) {
        for granule in self.granules.clone() {
            let [readable, writable] = self.arena.bounds_entry(granule);
            readable.store(bounds.readable, Ordering::Relaxed);
            writable.store(bounds.writable, Ordering::Relaxed);
        }
    }

    /// Returns the pages to the system, which hands back zeroes on the next touch.
    #[cfg(target_os = "linux")]
    fn discard_pages(&self, start: Addr, len: usize) -> bool {
        let offset = start as usize + crate::BOUNDS_TABLE.unsigned_abs() as usize;
        let advice = memmap2::UncheckedAdvice::DontNeed;
        // SAFETY: the range is this block's. No byte slice of it outlives the block, and to any
        // atomic word that does, this is a store of zero.
        unsafe { self.arena.mapping.unchecked_advise_range(advice, offset, len) }.is_ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn discard_pages(&self, _: Addr, _: usize) -> bool {
        false
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.set_bounds(Bounds::default());
        let start = self.granules.start << GRANULE_SHIFT;
        let len = self.granules.len() << GRANULE_SHIFT;
        if !self.discard_pages(start, len) {
            self.arena.zero(start, len as u32);
        }
        self.arena.granules().release(self.granules.clone());
    }
}

/// Arena memory for packets, which its owner sees as a byte slice.
#[derive(Debug)]
pub struct Buffer {
    block: Block,
    len: usize,
}

impl Buffer {
    /// Allocates `len` zeroed bytes.
    ///
    /// # Safety
    /// Programs and [`Arena`]'s methods can reach any address, whatever is borrowed. The caller must
    /// ensure that neither writes to bytes of the buffer while a slice of them lives, nor reads
    /// them while a mutable one does. So safe code cannot write under a slice:
    ///
    /// ```compile_fail,E0133
    /// let arena = xdplane_arena::Arena::new().unwrap();
    /// let buffer = xdplane_arena::Buffer::new(&arena, 1).unwrap();
    /// let bytes: &[u8] = &buffer;
    /// arena.store(buffer.start(), 1, 7);
    /// assert_eq!(bytes, [0]);
    /// ```
    pub unsafe fn new(arena: &Arc<Arena>, len: usize) -> Result<Self, Error> {
        Ok(Self { block: Block::new(arena, len as u64)?, len })
    }

    /// The first byte's address.
    #[inline]
    pub fn start(&self) -> Addr {
        self.block.start
    }

    /// The address just past the last byte.
    #[inline]
    pub fn end(&self) -> Addr {
        self.block.start + self.len as u32
    }

    /// Like indexing, but never borrows the other bytes, which programs may be writing to.
    #[inline]
    pub fn part(&self, Range { start, end }: Range<usize>) -> &[u8] {
        assert!(start <= end && end <= self.len);
        // SAFETY: the range is in the block. The caller of `new` rules out writes to it.
        unsafe {
            std::slice::from_raw_parts(self.block.arena.at(self.start()).add(start), end - start)
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.part(0..self.len)
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `&mut self` rules out any other slice, and the caller of `new` any other access.
        unsafe { std::slice::from_raw_parts_mut(self.block.arena.at(self.start()), self.len) }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_freed_block_comes_back_zeroed_and_without_bounds() {
        let arena = Arena::new().unwrap();
        let block = Block::new(&arena, 100).unwrap();
        let start = block.start();
        block.set_bounds(Bounds { readable: 8, writable: 0 });
        arena.store(start, 8, u64::MAX);
        assert_eq!(arena.bounds(start).readable, 8);
        drop(block);

        assert_eq!(Block::new(&arena, 100).unwrap().start(), start);
        assert_eq!((arena.load(start, 8), arena.bounds(start)), (0, Bounds::default()));
    }

    #[test]
    fn more_than_the_arena_holds_is_refused() {
        let arena = Arena::new().unwrap();
        let _half = Block::new(&arena, 2 << 30).unwrap();
        for len in [2 << 30, u64::MAX] {
            let message = Block::new(&arena, len).unwrap_err().to_string();
            assert!(message.contains("at most 4 GiB"), "{message}");
        }
    }

    #[test]
    fn a_buffer_shows_what_programs_wrote() {
        let arena = Arena::new().unwrap();
        // SAFETY: no slice lives during the store.
        let mut buffer = unsafe { Buffer::new(&arena, 4) }.unwrap();
        buffer[0] = 1;
        arena.store(buffer.start() + 1, 2, 0x0302);
        assert_eq!(*buffer, [1, 2, 3, 0]);
    }
}
