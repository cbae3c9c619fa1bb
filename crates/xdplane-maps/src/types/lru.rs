//! `lru_hash` and `lru_percpu_hash`: a hash map that makes room by dropping an entry.
//!
//! The victim is chosen by CLOCK. A program's lookup or a replacement marks the entry's slot; a
//! hand goes round the slots, clears the marks that it passes and evicts the first unmarked entry.
//! The newcomer takes that slot, just behind the hand, so it has a whole lap in which to be used.
//! Slots do not depend on the hash's seed, so the same operations always evict the same keys.
//!
//! Only a full map evicts. Linux frees entries in batches for each CPU, and so evicts earlier.
//!
//! A writer never holds two buckets: it lets go of its own, evicts, and starts again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use xdplane_abi::Errno;
use xdplane_arena::sync::{AtomicU32, spin_loop};
use xdplane_arena::{Arena, Words, prefetch};

use super::hash::Hash;
use crate::containers::hash_table::HashTable;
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
    /// Returns whether the slot was marked. Writes only to change it, as most calls do not.
    #[inline]
    fn replace(&self, slot: u32, marked: bool) -> bool {
        let word = &self.words[slot as usize / 8];
        let bit = (1_u64 << (slot % 8 * 8)).to_le();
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

/// The next slot to look at, away from the cache lines that lookups read.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Hand(AtomicU32);

#[derive(Debug)]
pub(crate) struct Lru {
    hash: Hash,
    marks: Marks,
    hand: Hand,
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
        Ok(Self { hash, marks, hand: Hand::default() })
    }

    /// Advances the hand to an unmarked slot. Other workers may mark slots as fast as it clears
    /// them, so after a whole lap any slot will do.
    fn choose_victim(&self) -> u32 {
        let slots = self.hash.table.slots_used();
        let step = |hand| if hand + 1 < slots { hand + 1 } else { 0 };
        let advance = || {
            if !self.marks.has_one_worker {
                return self
                    .hand
                    .0
                    .fetch_update(Relaxed, Relaxed, |hand| Some(step(hand)))
                    .unwrap_or_default();
            }
            let slot = self.hand.0.load(Relaxed);
            self.hand.0.store(step(slot), Relaxed);
            slot
        };
        let unmarked = (0..slots).map(|_| advance()).find(|&slot| !self.marks.replace(slot, false));
        unmarked.unwrap_or_else(advance)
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
        loop {
            match self.hash.put(key, value, flags, mark_if_replaced) {
                Err(Errno::E2BIG) if self.hash.table.evict(self.choose_victim()) => {}
                // The slot is a spare, or another writer is changing it.
                Err(Errno::E2BIG) => spin_loop(),
                result => return result,
            }
        }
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
        self.hash.table.prefetch(store::words(hints), |slot| {
            self.hash.slab.prefetch(slot, worker);
            prefetch(self.marks.words.as_ptr().wrapping_add(slot as usize / 8));
        });
    }

    fn evictions(&self) -> u64 {
        self.hash.table.evictions()
    }
}
