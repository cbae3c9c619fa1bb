//! Each worker's pool: its free slots, its share of the map's room, and its hand for eviction.
//!
//! A worker leases its pool for a batch, so it writes with no shared lock or counter. The host uses
//! the first worker's pool. A pool takes room a chunk at a time from what has never been given out,
//! or else from another pool. So the map holds exactly `max_entries`, whichever workers fill it.
//!
//! The slot that was freed last is used first, as in Linux, and fresh slots are used in order.
//!
//! A thread locks several pools in the order of their workers, and never while it holds a bucket.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use xdplane_arena::BatchGuard;
use xdplane_arena::sync::{AtomicU64, spin_loop};

use super::{Control, HashLayout, HashTable, PoolWord};

/// How many slots a worker takes at a time, to fill or to sweep. Their marks fill a cache line.
const CHUNK: u32 = if cfg!(loom) { 1 } else { 64 };
/// A worker waits while another takes slots from its pool.
const MOST_STOLEN: u32 = 16 * CHUNK;

/// A locked pool.
pub(crate) struct Pool<'a> {
    table: &'a HashTable,
    words: &'a [AtomicU64],
    _lock: BatchGuard<'a, ()>,
}

impl HashTable {
    pub(super) fn set_up_pools(&self) {
        self.control(Control::Sources).store(1, Relaxed);
        for (worker, lock) in self.pool_locks.iter().enumerate() {
            let lease = &self.pool_words(worker)[PoolWord::Lease as usize];
            lease.store(lock.state_address() as u64, Relaxed);
        }
    }

    #[inline]
    fn pool_words(&self, worker: usize) -> &[AtomicU64] {
        let start = Control::Pools as usize + worker * HashLayout::POOL_WORDS;
        &self.control[start..][..HashLayout::POOL_WORDS]
    }

    /// One word of each pool, which its worker may be changing.
    fn peek(&self, word: PoolWord) -> impl Iterator<Item = u64> {
        (0..self.pool_locks.len()).map(move |it| self.pool_words(it)[word as usize].load(Relaxed))
    }

    /// The pool of the worker that this thread runs.
    #[inline(always)]
    pub(super) fn own_pool(&self, worker: usize) -> Pool<'_> {
        Pool { table: self, words: self.pool_words(worker), _lock: self.pool_locks[worker].lock() }
    }

    fn visit_pool(&self, worker: usize) -> Pool<'_> {
        let lock = self.pool_locks[worker].lock_briefly();
        Pool { table: self, words: self.pool_words(worker), _lock: lock }
    }

    /// Keeps every other writer out of the table.
    pub(super) fn lock_all_pools(&self) -> Vec<Pool<'_>> {
        (0..self.pool_locks.len()).map(|worker| self.visit_pool(worker)).collect()
    }

    pub(crate) fn len(&self) -> u32 {
        let pools = self.lock_all_pools();
        self.room_given() - pools.iter().map(Pool::room).sum::<u32>()
    }

    pub(crate) fn evictions(&self) -> u64 {
        self.peek(PoolWord::Evictions).sum()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.control(Control::Sources).load(Acquire) == 0
    }

    fn room_given(&self) -> u32 {
        (self.control(Control::Given).load(Acquire) >> 32) as u32
    }

    /// No slot from this one on has held an entry.
    #[inline]
    pub(crate) fn slots_used(&self) -> u32 {
        self.control(Control::Given).load(Acquire) as u32
    }

    /// Whether a worker seems to have changed the table since it last asked.
    pub(super) fn has_written_lately(&self, worker: usize) -> bool {
        let word = |word: PoolWord| &self.pool_words(worker)[word as usize];
        let now = word(PoolWord::Free).load(Relaxed) << 32 | word(PoolWord::Hand).load(Relaxed);
        let before = word(PoolWord::Prefetched).load(Relaxed);
        word(PoolWord::Prefetched).store(now, Relaxed);
        now != before
    }

    /// Moves room to a worker from the pool that has most, if any has some. The thread must hold no
    /// pool.
    #[cold]
    pub(super) fn steal_room(&self, worker: usize) {
        let others = self.peek(PoolWord::Room).zip(0..).filter(|&(_, other)| other != worker);
        let Some((1.., richest)) = others.max() else { return spin_loop() };
        let pools = [worker.min(richest), worker.max(richest)].map(|it| self.visit_pool(it));
        let (own, other) =
            (&pools[usize::from(worker > richest)], &pools[usize::from(worker < richest)]);
        let count = other.room().div_ceil(2).min(MOST_STOLEN);
        (0..count).for_each(|_| own.push(other.pop()));
        // In this order, the map never seems full meanwhile.
        own.set_room(own.room() + count);
        other.set_room(other.room() - count);
    }
}

impl Pool<'_> {
    #[inline]
    fn get(&self, word: PoolWord) -> u32 {
        self.words[word as usize].load(Relaxed) as u32
    }

    #[inline]
    fn set(&self, word: PoolWord, value: u32) {
        self.words[word as usize].store(value.into(), Relaxed);
    }

    #[inline]
    pub(super) fn room(&self) -> u32 {
        self.get(PoolWord::Room)
    }

    #[inline]
    pub(super) fn set_room(&self, room: u32) {
        let sources = self.table.control(Control::Sources);
        match (self.room(), room) {
            (0, 1..) => _ = sources.fetch_add(1, AcqRel),
            (1.., 0) => _ = sources.fetch_sub(1, AcqRel),
            _ => {}
        }
        self.set(PoolWord::Room, room);
    }

    /// The link to a free slot. A pool without room may have to get its spare first.
    #[inline]
    pub(super) fn pop(&self) -> u32 {
        let (table, link) = (self.table, self.get(PoolWord::Free));
        if link == 0 {
            return table.links.to(table.control(Control::Given).fetch_add(1, AcqRel) as u32);
        }
        self.set(PoolWord::Free, table.next(link));
        link
    }

    /// Frees a slot that is in no bucket's chain.
    #[inline]
    pub(super) fn push(&self, link: u32) {
        self.table.node(link).store(self.get(PoolWord::Free).into(), Release);
        self.set(PoolWord::Free, link);
    }

    /// Gives a pool without room some that no pool has had yet, and returns whether it did.
    #[cold]
    pub(super) fn take_fresh_chunk(&self) -> bool {
        let table @ HashTable { max_entries, .. } = self.table;
        // Slots that change hands share cache lines, so fresh ones are better while memory allows.
        let idle = table.peek(PoolWord::Room).sum::<u64>();
        let is_wasteful = idle > u64::from(2 * CHUNK + table.slots_used() / 2);
        if table.room_given() == *max_entries || is_wasteful {
            return false;
        }
        // The pool counts as a source first, or another could take the last chunk and fill the map.
        self.set_room(1);
        let spare = Some(self.get(PoolWord::Free)).filter(|&link| link != 0);
        // A lone worker fills its spare too, so that it uses no more slots than it needs.
        let reused = u32::from(spare.is_some() && !table.is_shared());
        let chunk = |given: u64| {
            let to_end_of_chunk = CHUNK - given as u32 % CHUNK;
            (max_entries - (given >> 32) as u32).min(to_end_of_chunk + reused)
        };
        let fresh = |room: u32| room - reused;
        let taken = table.control(Control::Given).fetch_update(AcqRel, Acquire, |given| {
            let room = Some(chunk(given)).filter(|&room| room > 0)?;
            Some(given + (u64::from(room) << 32 | u64::from(fresh(room))))
        });
        let Ok(given) = taken else {
            self.set_room(0);
            return false;
        };
        let (room, first) = (chunk(given), given as u32);
        if (given >> 32) as u32 + room == *max_entries {
            table.control(Control::Sources).fetch_sub(1, AcqRel);
        }
        self.set(PoolWord::Free, 0);
        (first..first + fresh(room)).rev().for_each(|slot| self.push(table.links.to(slot)));
        spare.into_iter().for_each(|link| self.push(link));
        self.set_room(room);
        true
    }

    pub(super) fn count_eviction(&self) {
        let count = &self.words[PoolWord::Evictions as usize];
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    /// The slot under the worker's hand, which then moves on. The workers take turns at the next
    /// chunk of slots, so together they go round as one hand would. `ahead` gets each new chunk.
    #[inline]
    pub(crate) fn advance_hand(&self, ahead: impl Fn(Range<u32>)) -> u32 {
        if self.get(PoolWord::HandEnd) == 0 {
            ahead(self.take_chunk_to_sweep());
        }
        let links = self.table.links;
        let slot = links.slot(self.get(PoolWord::Hand));
        self.set(PoolWord::Hand, links.to(slot + 1));
        if self.get(PoolWord::Hand) == self.get(PoolWord::HandEnd) {
            ahead(self.take_chunk_to_sweep());
        }
        slot
    }

    fn take_chunk_to_sweep(&self) -> Range<u32> {
        let (table, used) = (self.table, self.table.slots_used());
        // Workers that swept the same slots at once would evict each other's newest entries.
        let len = (used / table.pool_locks.len() as u32).clamp(1, CHUNK);
        let after = |hand: u64| {
            let start = if hand < used.into() { hand as u32 } else { 0 };
            start..used.min(start + len)
        };
        let step = |hand| Some(after(hand).end.into());
        let hand = table.control(Control::Hand).fetch_update(Relaxed, Relaxed, step);
        let slots = after(hand.unwrap_or_default());
        self.set(PoolWord::Hand, table.links.to(slots.start));
        self.set(PoolWord::HandEnd, table.links.to(slots.end));
        slots
    }
}
