//! The writers' side of the table: locking a bucket, changing its chain, doubling.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use xdplane_abi::Errno;
use xdplane_arena::sync::{AtomicU64, fence, spin_loop, yield_now};

use super::slots::{Removal, Writer};
use super::{BUCKETS_PER_ENTRY, HASH_SHIFT, HashTable, LIVE, MAX_BUCKETS, key_word};

const LINK: u64 = u32::MAX as u64;
const LOCKED: u64 = 1 << 32;
const VERSION: u64 = 1 << 33;

/// A bucket that only its holder changes. Dropping it gives it a new version.
struct BucketGuard<'a>(&'a AtomicU64);

impl Drop for BucketGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        unlock(self.0);
    }
}

#[inline]
fn lock(bucket: &AtomicU64, writer: &Writer<'_>) {
    if !writer.is_exclusive() {
        set_lock_bit(bucket);
    }
}

fn set_lock_bit(bucket: &AtomicU64) {
    const SPINS_BEFORE_YIELD: u32 = 100;
    let try_lock = |word| (word & LOCKED == 0).then_some(word | LOCKED);
    let mut spins = 0;
    while bucket.fetch_update(Acquire, Relaxed, try_lock).is_err() {
        if spins < SPINS_BEFORE_YIELD {
            spins += 1;
            spin_loop();
        } else {
            yield_now();
        }
    }
}

#[inline]
fn unlock(bucket: &AtomicU64) {
    bucket.store(bucket.load(Relaxed).wrapping_add(VERSION) & !LOCKED, Release);
}

/// Points a bucket or a node somewhere else. The caller holds the lock.
fn set_link(word: &AtomicU64, link: u32) {
    word.store(word.load(Relaxed) & !LINK | u64::from(link), Release);
}

/// A key's place in the table, present or not, with its bucket locked. Its methods are always
/// inlined, which keeps it in registers.
pub(crate) struct LockedEntry<'a> {
    table: &'a HashTable,
    key: &'a [u8],
    hash: u64,
    bucket: BucketGuard<'a>,
    /// The word that links to the key's node, or ends the chain.
    before: &'a AtomicU64,
    link: u32,
    /// After `bucket`, so that it is dropped later.
    writer: Writer<'a>,
}

impl HashTable {
    #[inline(always)]
    pub(crate) fn lock<'a>(&'a self, key: &'a [u8]) -> LockedEntry<'a> {
        let hash = self.hash(key);
        let has_hash = |link| self.node(link).load(Relaxed) >> HASH_SHIFT == hash % MAX_BUCKETS;
        self.lock_where(key, hash, |link| has_hash(link) && self.holds(link, key))
    }

    /// Removes the entry in `slot`, unless there is none or another writer changes it first.
    /// Returns whether it did.
    pub(crate) fn evict(&self, slot: u32) -> bool {
        let hash = self.node(slot + 1).load(Acquire) >> HASH_SHIFT;
        self.lock_where(&[], hash, |link| link == slot + 1).unlink(Removal::Evicted).is_ok()
    }

    #[inline(always)]
    fn lock_where<'a>(
        &'a self,
        key: &'a [u8],
        hash: u64,
        matches: impl Fn(u32) -> bool,
    ) -> LockedEntry<'a> {
        let writer = self.slots.writer();
        let bucket = loop {
            let mask = self.masks.current.load(Acquire);
            let bucket = &self.buckets[(hash & mask) as usize];
            lock(bucket, &writer);
            let bucket = BucketGuard(bucket);
            if self.masks.current.load(Acquire) == mask {
                break bucket;
            }
        };
        let mut before = bucket.0;
        let mut link = before.load(Relaxed) as u32;
        while link != 0 && !matches(link) {
            before = self.node(link);
            link = self.next(link);
        }
        LockedEntry { table: self, key, hash, bucket, before, link, writer }
    }

    #[inline]
    fn double_if_crowded(&self, entries: u32, writer: &Writer<'_>) {
        let crowded = |buckets: usize| {
            buckets < self.buckets.len() && u64::from(entries) * BUCKETS_PER_ENTRY > buckets as u64
        };
        let in_use = || self.masks.current.load(Acquire) as usize + 1;
        if crowded(in_use())
            && let Ok(_doubling) = self.doubling.try_lock()
            && crowded(in_use())
        {
            self.double(in_use(), writer);
        }
    }

    #[cold]
    fn double(&self, count: usize, writer: &Writer<'_>) {
        let (old, new) = self.buckets[..2 * count].split_at(count);
        old.iter().for_each(|bucket| lock(bucket, writer));
        self.masks.settled.store(u64::MAX, Release);
        for (low, high) in old.iter().zip(new) {
            self.split(low, high, count as u64);
            // A reader from before now may have strayed into the other chain: make it retry.
            low.store(low.load(Relaxed).wrapping_add(VERSION), Release);
        }
        let mask = 2 * count as u64 - 1;
        self.masks.current.store(mask, Release);
        self.masks.settled.store(mask, Release);
        old.iter().for_each(unlock);
    }

    /// Moves the nodes whose hash has `bit` set from `low` to the empty `high`.
    fn split(&self, low: &AtomicU64, high: &AtomicU64, bit: u64) {
        let mut link = low.load(Relaxed) as u32;
        if link == 0 {
            return;
        }
        let mut tails = [low, high];
        while link != 0 {
            let node = self.node(link);
            let hash = node.load(Relaxed) >> HASH_SHIFT;
            let tail = &mut tails[usize::from(hash & bit != 0)];
            set_link(tail, link);
            *tail = node;
            link = self.next(link);
        }
        tails.into_iter().for_each(|tail| set_link(tail, 0));
    }
}

impl<'a> LockedEntry<'a> {
    pub(crate) fn slot(&self) -> Option<u32> {
        self.link.checked_sub(1)
    }

    /// Gives the key a new slot, which `fill` prepares before any reader can find it, and frees
    /// the old one if there was one. Returns the new one.
    #[inline(always)]
    pub(crate) fn put(mut self, fill: impl FnOnce(u32)) -> Result<u32, Errno> {
        let table = self.table;
        let (slot, entries) = self.writer.take((self.link == 0).into()).ok_or(Errno::E2BIG)?;
        // Whoever sees the new value must also see that the slot's last key has left its bucket.
        fence(Release);
        fill(slot);
        for (word, bytes) in table.key(slot + 1).iter().zip(self.key.chunks(8)) {
            word.store(key_word(bytes), Release);
        }
        // Node 0 is never used, so an absent key's successor is the end of the chain.
        let next = u64::from(table.next(self.link));
        table.node(slot + 1).store(self.hash << HASH_SHIFT | LIVE | next, Release);
        let writer = self.relink(slot + 1, Removal::Replaced);
        table.double_if_crowded(entries, &writer);
        Ok(slot)
    }

    /// Removes the key.
    #[inline(always)]
    pub(crate) fn remove(self) -> Result<(), Errno> {
        self.unlink(Removal::Deleted)
    }

    #[inline(always)]
    fn unlink(self, removal: Removal) -> Result<(), Errno> {
        self.slot().ok_or(Errno::ENOENT)?;
        let next = self.table.next(self.link);
        self.relink(next, removal);
        Ok(())
    }

    /// Puts `link` in the place of the key's node, unlocks, and only then frees that node.
    #[inline(always)]
    fn relink(mut self, link: u32, removal: Removal) -> Writer<'a> {
        let old = self.slot();
        set_link(self.before, link);
        drop(self.bucket);
        if let Some(slot) = old {
            self.table.node(self.link).store(0, Release);
            self.writer.release(slot, removal);
        }
        self.writer
    }
}
