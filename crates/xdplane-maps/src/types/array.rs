//! `array` and `percpu_array`: every index always exists, and updates happen in place.

use std::sync::Arc;

use xdplane_abi::Errno;
use xdplane_abi::map_type::update;
use xdplane_arena::Arena;

use crate::containers::slab::Slab;
use crate::containers::sparse;
use crate::store::{self, Store, check_flags, check_presence};
use crate::{CreateError, Definition, Footprint, Inline, Source};

#[derive(Debug)]
pub(crate) struct Array {
    slab: Slab,
    len: u32,
    footprint: Footprint,
}

impl Array {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let (len, footprint) = (definition.max_entries, Footprint::of_array(definition));
        Ok(Self { slab: Slab::new(arena, definition, len.into(), workers)?, len, footprint })
    }
}

impl Store for Array {
    fn slab(&self) -> Option<&Slab> {
        Some(&self.slab)
    }

    fn len(&self) -> u32 {
        self.len
    }

    fn find(&self, key: &[u8]) -> Option<u32> {
        sparse::index(key, self.len)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        check_flags(flags & !update::LOCK)?;
        let index = self.find(key).ok_or(Errno::E2BIG)?;
        check_presence(flags, true)?;
        if flags & update::LOCK != 0 {
            self.slab.write_locked(index, value)?;
        } else {
            self.slab.write(index, value);
        }
        self.slab.free_timer(index);
        Ok(())
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        key.copy_from_slice(&slot.to_le_bytes());
        (slot < self.len).then_some(slot)
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::Array(self.slab.layout()))
    }

    fn footprint(&self) -> Footprint {
        self.footprint
    }

    fn prefetch(&self, hints: &[u8], worker: u32) {
        store::words(hints).for_each(|index| self.slab.prefetch(index as u32, worker));
    }
}
