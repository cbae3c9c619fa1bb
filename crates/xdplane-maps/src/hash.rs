//! `hash` and `percpu_hash`.
//!
//! As in Linux, updating a shared value puts it in a new slot and frees the old one for reuse at
//! once, so a reader never sees half of an update. A per-CPU value changes in place.

use std::sync::Arc;

use xdplane_arena::Arena;

use crate::slab::Slab;
use crate::store::Store;
use crate::table::Table;
use crate::{CreateError, Definition, Errno, Inline, Source, flags, update};

#[derive(Debug)]
pub(crate) struct Hash {
    table: Table,
    slab: Slab,
    in_place: bool,
}

impl Hash {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        definition.check(flags::NO_PREALLOC | flags::ZERO_SEED)?;
        // Each worker and the host can replace an entry of a full map at the same time.
        let slots = u64::from(definition.max_entries) + u64::from(workers) + 1;
        let slab = Slab::new(arena, definition, slots, workers)?;
        let table = Table::new(definition.key_size, definition.max_entries, slots as u32)?;
        Ok(Self { table, slab, in_place: definition.kind.is_per_cpu() })
    }
}

impl Store for Hash {
    fn slab(&self) -> Option<&Slab> {
        Some(&self.slab)
    }

    #[inline]
    fn find(&self, key: &[u8]) -> Option<u32> {
        self.table.find(key)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        if flags > update::EXIST {
            return Err(Errno::Invalid);
        }
        let entry = self.table.lock(key);
        let fill = |slot| self.slab.initialise(slot, value);
        match (entry.slot(), flags) {
            (Some(_), update::NO_EXIST) => return Err(Errno::Exists),
            (None, update::EXIST) => return Err(Errno::NoEntry),
            (Some(slot), _) if self.in_place => self.slab.write(slot, value),
            _ => entry.put(fill).ok_or(Errno::TooBig)?,
        }
        Ok(())
    }

    fn delete(&self, key: &[u8]) -> Result<(), Errno> {
        self.table.lock(key).remove().ok_or(Errno::NoEntry)
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        self.table.next_entry(slot, key)
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::Hash(self.table.layout(), self.slab.layout()))
    }
}
