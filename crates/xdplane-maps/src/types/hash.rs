//! `hash` and `percpu_hash`.
//!
//! As in Linux, updating a shared value puts it in a new slot and frees the old one for reuse at
//! once, so a reader never sees half of an update. A per-CPU value changes in place.

use std::sync::Arc;

use xdplane_abi::Errno;
use xdplane_abi::map_type::update;
use xdplane_arena::Arena;

use crate::containers::growth::Growth;
use crate::containers::hash_table::{HashTable, Pool};
use crate::containers::slab::Slab;
use crate::store::{self, Keys, Store, check_flags, check_presence};
use crate::{CreateError, Definition, Footprint, Inline, Source};

#[derive(Debug)]
pub(crate) struct Hash {
    pub(crate) table: HashTable,
    pub(crate) slab: Slab,
    in_place: bool,
    growth: Growth,
}

impl Hash {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let slots = HashTable::slots_for(definition, workers);
        let (table, slab) = match Slab::with_keys(arena, definition, slots, workers) {
            Some(slab) => (HashTable::beside(arena, slab.layout(), definition, workers)?, slab),
            None => {
                let slab = Slab::growing(arena, definition, slots, workers)?;
                (HashTable::new(definition, workers)?, slab)
            }
        };
        Ok(Self {
            table,
            slab,
            in_place: definition.kind.is_per_cpu(),
            growth: Growth::new(definition),
        })
    }

    /// For values of one word, which no reader can see half written.
    pub(crate) fn replacing_in_place(self) -> Self {
        Self { in_place: true, ..self }
    }

    /// Updates `key`, whose bucket stays locked while `written` gets its slot and whether the key
    /// was present. If the map is full, `victim` may name a slot to evict.
    #[inline]
    pub(crate) fn put(
        &self,
        key: &[u8],
        value: Source<'_>,
        flags: u64,
        victim: impl Fn(&Pool<'_>) -> Option<u32>,
        written: impl Fn(u32, bool),
    ) -> Result<(), Errno> {
        let slot = self.table.change(key, value.worker(), |entry| {
            let old = entry.slot();
            check_presence(flags, old.is_some())?;
            match old {
                Some(slot) if flags & update::LOCK != 0 => self.slab.write_locked(slot, value)?,
                Some(slot) if self.in_place => self.slab.write(slot, value),
                _ => {
                    return entry.put(&victim, |slot| {
                        self.slab.initialise(slot, value);
                        old.inspect(|&old| self.slab.free_timer(old));
                        written(slot, old.is_some());
                    });
                }
            }
            Ok(old.inspect(|&slot| written(slot, true)))
        })?;
        if self.growth.has_grown_with(slot) {
            self.table.grow();
            self.slab.grow_to(slot + 1);
        }
        Ok(())
    }
}

impl Store for Hash {
    fn slab(&self) -> Option<&Slab> {
        Some(&self.slab)
    }

    fn len(&self) -> u32 {
        self.table.len()
    }

    #[inline]
    fn find(&self, key: &[u8]) -> Option<u32> {
        self.table.find(key)
    }

    fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.table.read(key, |slot| self.slab.read(slot))
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        check_flags(if self.slab.has_lock() { flags & !update::LOCK } else { flags })?;
        self.put(key, value, flags, |_| None, |_, _| ())
    }

    fn delete(&self, key: &[u8], worker: u32) -> Result<(), Errno> {
        self.table.remove_with(key, worker, |slot| self.slab.free_timer(slot))
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        self.table.next_entry(slot, key)
    }

    fn keys(&self, key_size: usize) -> Keys<'_> {
        Box::new(self.table.keys(key_size))
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::Hash(self.table.layout(), self.slab.layout()))
    }

    fn footprint(&self) -> Footprint {
        match self.growth.footprint() {
            Footprint::StillSmall if self.table.has_several_writers() => Footprint::Large,
            footprint => footprint,
        }
    }

    fn prefetch(&self, hints: &[u8], worker: u32) {
        self.table.prefetch(store::words(hints), worker, |slot, writes| {
            self.slab.prefetch_for(slot, worker, writes)
        });
    }
}
