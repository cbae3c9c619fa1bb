//! `array` and `percpu_array`: every index always exists, and updates happen in place.

use std::sync::Arc;

use xdplane_arena::Arena;

use crate::slab::Slab;
use crate::store::{self, Store};
use crate::{CreateError, Definition, Errno, Inline, Size, Source, update};

#[derive(Debug)]
pub(crate) struct Array {
    slab: Slab,
    len: u32,
    size: Size,
}

impl Array {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let (len, size) = (definition.max_entries, Size::of_array(definition));
        Ok(Self { slab: Slab::new(arena, definition, len.into(), workers)?, len, size })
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
        store::index(key, self.len)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        update::check_known(flags & !update::LOCK)?;
        let index = self.find(key).ok_or(Errno::E2BIG)?;
        update::check_presence(flags, true)?;
        if flags & update::LOCK != 0 {
            return self.slab.write_locked(index, value);
        }
        self.slab.write(index, value);
        Ok(())
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        key.copy_from_slice(&slot.to_le_bytes());
        (slot < self.len).then_some(slot)
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::Array(self.slab.layout()))
    }

    fn size(&self) -> Size {
        self.size
    }

    fn prefetch(&self, hints: &[u8], worker: u32) {
        store::words(hints).for_each(|index| self.slab.prefetch(index as u32, worker));
    }
}
