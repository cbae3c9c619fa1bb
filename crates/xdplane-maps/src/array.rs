//! `array` and `percpu_array`: every index always exists, and updates happen in place.

use std::sync::Arc;

use xdplane_arena::Arena;

use crate::slab::Slab;
use crate::store::Store;
use crate::{CreateError, Definition, Errno, Inline, Source, flags, update};

#[derive(Debug)]
pub(crate) struct Array {
    slab: Slab,
    len: u32,
}

impl Array {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let shared_only = flags::MMAPABLE | flags::INNER_MAP;
        definition.check_index_key()?;
        definition.check(if definition.kind.is_per_cpu() { 0 } else { shared_only })?;
        let len = definition.max_entries;
        Ok(Self { slab: Slab::new(arena, definition, len.into(), workers)?, len })
    }
}

impl Store for Array {
    fn slab(&self) -> Option<&Slab> {
        Some(&self.slab)
    }

    fn find(&self, key: &[u8]) -> Option<u32> {
        Some(u32::from_le_bytes(*key.first_chunk()?)).filter(|&index| index < self.len)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        if flags > update::EXIST {
            return Err(Errno::Invalid);
        }
        let index = self.find(key).ok_or(Errno::TooBig)?;
        if flags == update::NO_EXIST {
            return Err(Errno::Exists);
        }
        self.slab.write(index, value);
        Ok(())
    }

    fn delete(&self, _: &[u8]) -> Result<(), Errno> {
        Err(Errno::Invalid)
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        key.copy_from_slice(&slot.to_le_bytes());
        (slot < self.len).then_some(slot)
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::Array(self.slab.layout()))
    }
}
