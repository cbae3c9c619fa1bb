//! The writers' side of the table: locking a bucket and changing its chain.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use xdplane_abi::Errno;
use xdplane_arena::sync::{AtomicU64, fence, spin_loop, yield_now};

use super::{HashLayout, HashTable, Pool, key_word};

const LINK: u64 = u32::MAX as u64;

/// A bucket that only its holder changes. Dropping it gives it a new version.
struct BucketGuard<'a>(&'a AtomicU64);

impl Drop for BucketGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        let next = self.0.load(Relaxed).wrapping_add(HashLayout::VERSION);
        self.0.store(next & !HashLayout::LOCKED, Release);
    }
}

/// Makes the readers of a bucket start again.
pub(super) fn bump_version(bucket: &AtomicU64) {
    bucket.store(bucket.load(Relaxed).wrapping_add(HashLayout::VERSION), Release);
}

/// Points a bucket or a node somewhere else. The caller holds the lock.
pub(super) fn set_link(word: &AtomicU64, link: u32) {
    word.store(word.load(Relaxed) & !LINK | u64::from(link), Release);
}

/// A key's place in the table, present or not, with its bucket locked. Its methods are always
/// inlined, which keeps it in registers.
pub(crate) struct LockedEntry<'a> {
    table: &'a HashTable,
    pool: &'a Pool<'a>,
    key: &'a [u8],
    hash: u64,
    bucket: BucketGuard<'a>,
    /// The word that links to the key's node, or ends the chain.
    before: &'a AtomicU64,
    link: u32,
}

impl HashTable {
    /// Calls `attempt` with the key's entry until it gives a result.
    #[inline(always)]
    pub(crate) fn change<T>(
        &self,
        key: &[u8],
        worker: u32,
        attempt: impl Fn(LockedEntry<'_>) -> Result<Option<T>, Errno>,
    ) -> Result<T, Errno> {
        let (hash, worker) = (self.hash(key), (worker as usize).min(self.pool_locks.len() - 1));
        if worker != 0 && !self.has_several_writers() {
            self.has_several_writers.store(true, Relaxed);
        }
        loop {
            let pool = self.own_pool(worker);
            let bucket = self.lock(self.bucket(hash, self.shift()));
            let (before, link) = self.find_link(&bucket, |link| self.holds(link, key));
            let entry = LockedEntry { table: self, pool: &pool, key, hash, bucket, before, link };
            let result = attempt(entry)?;
            drop(pool);
            if let Some(result) = result {
                self.double_if_crowded();
                return Ok(result);
            }
            self.steal_room(worker);
        }
    }

    pub(crate) fn remove(&self, key: &[u8], worker: u32) -> Result<(), Errno> {
        self.remove_with(key, worker, |_| ())
    }

    /// `leaving` is given the entry's slot before another key can have it.
    pub(crate) fn remove_with(
        &self,
        key: &[u8],
        worker: u32,
        leaving: impl Fn(u32),
    ) -> Result<(), Errno> {
        self.change(key, worker, |entry| {
            leaving(entry.slot().ok_or(Errno::ENOENT)?);
            let (pool, next) = (entry.pool, self.next(entry.link));
            entry.relink(next);
            pool.set_room(pool.room() + 1);
            Ok(Some(()))
        })
    }

    #[inline]
    fn try_lock<'a>(&self, bucket: &'a AtomicU64) -> Option<BucketGuard<'a>> {
        let lock = |word| (word & HashLayout::LOCKED == 0).then_some(word | HashLayout::LOCKED);
        let is_ours = !self.is_shared() || bucket.fetch_update(Acquire, Relaxed, lock).is_ok();
        is_ours.then(|| BucketGuard(bucket))
    }

    #[inline]
    fn lock<'a>(&self, bucket: &'a AtomicU64) -> BucketGuard<'a> {
        const SPINS_BEFORE_YIELD: u32 = 100;
        let mut spins = 0;
        loop {
            match self.try_lock(bucket) {
                Some(guard) => return guard,
                None if spins < SPINS_BEFORE_YIELD => {
                    spins += 1;
                    spin_loop();
                }
                None => yield_now(),
            }
        }
    }

    /// The first link in a chain that `matches`, or zero, and the word that holds it.
    #[inline(always)]
    fn find_link<'a>(
        &'a self,
        bucket: &BucketGuard<'a>,
        matches: impl Fn(u32) -> bool,
    ) -> (&'a AtomicU64, u32) {
        let (mut before, mut link) = (bucket.0, bucket.0.load(Relaxed) as u32);
        while link != 0 && !matches(link) {
            (before, link) = (self.node(link), self.next(link));
        }
        (before, link)
    }
}

impl LockedEntry<'_> {
    #[inline]
    pub(crate) fn slot(&self) -> Option<u32> {
        self.table.links.number(self.link).checked_sub(1)
    }

    /// Gives the key a new slot, which `fill` prepares before any reader can find it, and frees
    /// the old one if there was one. If the map is full, `victim` may name a slot to evict.
    ///
    /// Returns the new slot, or `None` if the caller must try again.
    #[inline(always)]
    pub(crate) fn put(
        mut self,
        victim: impl FnOnce(&Pool<'_>) -> Option<u32>,
        fill: impl FnOnce(u32),
    ) -> Result<Option<u32>, Errno> {
        let Self { table, pool, .. } = self;
        let needs_room = self.link == 0 && pool.room() == 0;
        if needs_room && !table.is_full() && !pool.take_fresh_chunk() {
            return Ok(None);
        }
        let link = match pool.room() {
            _ if self.link != 0 => pool.pop(),
            0 => match table.links.to(victim(pool).ok_or(Errno::E2BIG)?) {
                link if self.evict(link) => link,
                _ => return Ok(None),
            },
            room => {
                pool.set_room(room - 1);
                pool.pop()
            }
        };
        let slot = table.links.slot(link);
        // Whoever sees the new value must also see that the slot's last key has left its bucket.
        fence(Release);
        fill(slot);
        for (word, bytes) in table.key(link).iter().zip(self.key.chunks(8)) {
            word.store(key_word(bytes), Release);
        }
        // A new key goes first, since an eviction may have changed the end of the chain.
        let successor = if self.link == 0 {
            self.before = self.bucket.0;
            self.before.load(Relaxed) as u32
        } else {
            table.next(self.link)
        };
        let node = self.hash & HashLayout::HASH | HashLayout::LIVE | u64::from(successor);
        table.node(link).store(node, Release);
        self.relink(link);
        Ok(Some(slot))
    }

    /// Takes another entry out of its chain, unless the slot holds none or its bucket is busy. To
    /// wait for a second bucket could deadlock.
    fn evict(&self, victim: u32) -> bool {
        let table = self.table;
        let bucket = table.bucket(table.node(victim).load(Acquire), table.shift());
        let is_own = std::ptr::eq(bucket, self.bucket.0);
        let other = if is_own { None } else { table.try_lock(bucket) };
        let Some(bucket) = other.as_ref().or(is_own.then_some(&self.bucket)) else { return false };
        let (before, link) = table.find_link(bucket, |link| link == victim);
        if link == victim {
            set_link(before, table.next(victim));
            bump_version(bucket.0);
            self.pool.count_eviction();
        }
        link == victim
    }

    /// Puts `link` in the place of the key's node, unlocks, and only then frees that node.
    #[inline(always)]
    fn relink(self, link: u32) {
        set_link(self.before, link);
        drop(self.bucket);
        if self.link != 0 {
            self.pool.push(self.link);
        }
    }
}
