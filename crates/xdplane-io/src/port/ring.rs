//! The rings that an AF_XDP socket shares with the kernel.
//!
//! Each has one producer and one consumer. A side publishes its position with a release store after
//! it has written or read the entries, and reads the other side's with an acquire load.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{marker::PhantomData, slice};

use memmap2::{MmapOptions, MmapRaw};
use rustix::net::xdp::{XdpRingFlags, XdpRingOffset};

/// Our side of a ring of `T`, for which any bytes must be a valid value.
#[derive(Debug)]
pub(super) struct Ring<T> {
    mapping: MmapRaw,
    offsets: XdpRingOffset,
    size: u32,
    /// How many entries we have produced or consumed.
    position: u32,
    /// The kernel's position when it was last read. Reading it costs a cache miss.
    theirs: u32,
    entries: PhantomData<T>,
}

impl<T: Copy> Ring<T> {
    /// Maps a new ring. `size` is the power of two that the socket was given for it.
    pub(super) fn map(
        socket: BorrowedFd<'_>,
        page_offset: u64,
        offsets: XdpRingOffset,
        size: u32,
    ) -> io::Result<Self> {
        let len = offsets.desc as usize + size as usize * size_of::<T>();
        let mapping =
            MmapOptions::new().offset(page_offset).len(len).populate().map_raw(&socket)?;
        Ok(Self { mapping, offsets, size, position: 0, theirs: 0, entries: PhantomData })
    }

    #[inline]
    fn word(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the kernel gave the offset, of an aligned word that precedes the entries.
        unsafe { AtomicU32::from_ptr(self.mapping.as_mut_ptr().add(offset as usize).cast()) }
    }

    /// Our next `count` entries, which must be ours, in two runs since the ring wraps round.
    #[inline]
    fn next_entries(&mut self, count: usize) -> [&mut [T]; 2] {
        let first = (self.position & (self.size - 1)) as usize;
        let count = count.min(self.size as usize);
        let before_end = count.min(self.size as usize - first);
        // SAFETY: both runs lie within the mapping's entries and do not overlap. The kernel leaves
        // them alone until our position moves past them, which needs `self` again.
        unsafe {
            let entries = self.mapping.as_mut_ptr().add(self.offsets.desc as usize).cast::<T>();
            [
                slice::from_raw_parts_mut(entries.add(first), before_end),
                slice::from_raw_parts_mut(entries, count - before_end),
            ]
        }
    }

    /// Whether the driver is asleep, and needs a system call to look at this ring.
    #[inline]
    pub(super) fn needs_wakeup(&self) -> bool {
        let flag = XdpRingFlags::XDP_RING_NEED_WAKEUP.bits();
        self.offsets.flags.is_none_or(|flags| self.word(flags).load(Relaxed) & flag != 0)
    }

    /// For a producer: how many of `wanted` entries there is room for.
    #[inline]
    pub(super) fn room(&mut self, wanted: usize) -> usize {
        let room = |ring: &Self| (ring.size - ring.position.wrapping_sub(ring.theirs)) as usize;
        if room(self) < wanted {
            self.theirs = self.word(self.offsets.consumer).load(Acquire);
        }
        room(self).min(wanted)
    }

    /// Publishes an entry for each item.
    ///
    /// # Panics
    /// If there is no [`room`](Self::room) for them.
    #[inline]
    pub(super) fn produce<I>(&mut self, items: &[I], entry: impl Fn(&I) -> T) {
        assert_eq!(self.room(items.len()), items.len());
        let [first, second] = self.next_entries(items.len());
        let (early, late) = items.split_at(first.len());
        first.iter_mut().zip(early).for_each(|(slot, item)| *slot = entry(item));
        second.iter_mut().zip(late).for_each(|(slot, item)| *slot = entry(item));
        self.position = self.position.wrapping_add(items.len() as u32);
        self.word(self.offsets.producer).store(self.position, Release);
    }

    /// For a consumer: how many of `wanted` entries are there.
    #[inline]
    pub(super) fn waiting(&mut self, wanted: usize) -> usize {
        let waiting = |ring: &Self| ring.theirs.wrapping_sub(ring.position) as usize;
        if waiting(self) < wanted {
            self.theirs = self.word(self.offsets.producer).load(Acquire);
        }
        waiting(self).min(wanted)
    }

    /// Appends an item for each of up to `most` entries, and returns how many that was.
    #[inline]
    pub(super) fn consume<I>(
        &mut self,
        items: &mut Vec<I>,
        most: usize,
        item: impl Fn(&T) -> I,
    ) -> usize {
        let count = self.waiting(most);
        if count > 0 {
            self.next_entries(count).iter().for_each(|run| items.extend(run.iter().map(&item)));
            self.position = self.position.wrapping_add(count as u32);
            self.word(self.offsets.consumer).store(self.position, Release);
        }
        count
    }
}
