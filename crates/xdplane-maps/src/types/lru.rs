//! `lru_hash` and `lru_percpu_hash`: a hash map that makes room by dropping an entry.
//!
//! The victim is chosen by CLOCK. A program's lookup or a replacement marks the entry's slot; a
//! hand goes round the slots, clears the marks that it passes and evicts the first unmarked entry.
//! The newcomer takes that slot, just behind the hand, so it has a whole lap in which to be used.
//! Slots do not depend on the hash's seed, so the same operations always evict the same keys.
//!
//! Only a full map evicts. Linux frees entries in batches for each CPU, and so evicts earlier.
//!
//! Each worker has a hand of its own, which takes the next few slots to sweep from a shared one.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use xdplane_abi::Errno;
use xdplane_arena::sync::AtomicU64;
use xdplane_arena::{Arena, Words, prefetch};

use super::hash::Hash;
use crate::containers::hash_table::{HashTable, Pool};
use crate::store::{self, Store, check_flags, forward_to};
use crate::{CreateError, Definition, Footprint, Inline, Source};

/// One byte for each slot, so that generated code marks with a plain store.
#[derive(Debug)]
struct Marks {
    words: Words,
    /// Then only the host can race with the worker, and a mark lost to that does no harm.
    has_one_worker: bool,
}

impl Marks {
    /// The word that holds a slot's mark, and the mark's bit.
    #[inline]
    fn place(&self, slot: u32) -> (&AtomicU64, u64) {
        (&self.words[slot as usize / 8], (1_u64 << (slot % 8 * 8)).to_le())
    }

    #[inline]
    fn is_set(&self, slot: u32) -> bool {
        let (word, bit) = self.place(slot);
        word.load(Relaxed) & bit != 0
    }

    /// Returns whether the slot was marked. Writes only to change it, as most calls do not.
    #[inline]
    fn replace(&self, slot: u32, marked: bool) -> bool {
        let (word, bit) = self.place(slot);
        let seen = word.load(Relaxed);
        let was_marked = seen & bit != 0;
        match marked {
            _ if marked == was_marked => {}
            _ if self.has_one_worker => word.store(seen ^ bit, Relaxed),
            true => _ = word.fetch_or(bit, Relaxed),
            false => _ = word.fetch_and(!bit, Relaxed),
        }
        was_marked
    }
}

#[derive(Debug)]
pub(crate) struct Lru {
    hash: Hash,
    marks: Marks,
}

impl Lru {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let hash = Hash::new(arena, definition, workers)?;
        let words = Words::new(HashTable::slots_for(definition, workers).div_ceil(8))?;
        let marks = Marks { words, has_one_worker: workers == 1 };
        Ok(Self { hash, marks })
    }

    /// Advances the hand to an unmarked slot. Other workers may mark slots as fast as it clears
    /// them, so after a whole lap any slot will do.
    fn choose_victim(&self, pool: &Pool<'_>, worker: u32) -> u32 {
        let advance = || pool.advance_hand(|slots| self.prefetch_victims(slots, worker));
        let mut lap = (0..self.hash.table.slots_used()).map(|_| advance());
        lap.find(|&slot| !self.marks.replace(slot, false)).unwrap_or_else(advance)
    }

    /// Their cache lines are in memory if the map is large, or else often with another worker.
    fn prefetch_victims(&self, slots: Range<u32>, worker: u32) {
        if self.hash.table.is_shared() || self.footprint() == Footprint::Large {
            let victims = slots.filter(|&slot| !self.marks.is_set(slot));
            victims.clone().for_each(|slot| self.hash.slab.prefetch_for(slot, worker, true));
            self.hash.table.prefetch_victims(victims);
        }
    }
}

impl Store for Lru {
    forward_to!(hash);

    fn lookup(&self, key: &[u8]) -> Option<u32> {
        let slot = self.hash.find(key)?;
        self.marks.replace(slot, true);
        Some(slot)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        check_flags(flags)?;
        let mark_if_replaced = |slot, replaced| _ = self.marks.replace(slot, replaced);
        let victim = |pool: &Pool<'_>| Some(self.choose_victim(pool, value.worker()));
        self.hash.put(key, value, flags, victim, mark_if_replaced)
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        self.hash.next_entry(slot, key)
    }

    fn inline(&self) -> Option<Inline> {
        let marks = self.marks.words.as_ptr().expose_provenance();
        Some(Inline::Lru(self.hash.table.layout(), self.hash.slab.layout(), marks))
    }

    fn footprint(&self) -> Footprint {
        self.hash.footprint()
    }

    fn prefetch(&self, hints: &[u8], worker: u32) {
        self.hash.table.prefetch(store::words(hints), worker, |slot, writes| {
            self.hash.slab.prefetch_for(slot, worker, writes);
            prefetch(self.marks.words.as_ptr().wrapping_add(slot as usize / 8));
        });
    }

    fn evictions(&self) -> u64 {
        self.hash.table.evictions()
    }
}
