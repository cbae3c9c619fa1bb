//! `prog_array`, `array_of_maps` and `hash_of_maps`: keys to the ids of programs or maps.
//!
//! Only the host writes an id, and ids live outside the arena, so whoever follows one can trust it.

use std::sync::atomic::Ordering::{Acquire, Release};

use xdplane_abi::Errno;
use xdplane_abi::map_type::update;
use xdplane_arena::Words;

use crate::containers::hash_table::HashTable;
use crate::containers::sparse::Sparse;
use crate::store::{Keys, Store, check_flags, check_presence};
use crate::{CreateError, Definition, Inline, Source};

fn id(value: Source<'_>) -> Result<u32, Errno> {
    match value {
        Source::Host(&[a, b, c, d]) => Ok(u32::from_le_bytes([a, b, c, d])),
        _ => Err(Errno::EINVAL),
    }
}

/// `prog_array` and `array_of_maps`.
#[derive(Debug)]
pub(crate) struct ByIndex(Sparse);

impl ByIndex {
    pub(crate) fn new(definition: &Definition) -> Result<Self, CreateError> {
        Sparse::new(definition.max_entries).map(Self)
    }
}

impl Store for ByIndex {
    fn len(&self) -> u32 {
        self.0.len()
    }

    fn find(&self, key: &[u8]) -> Option<u32> {
        self.0.index(key).filter(|&index| self.0.get(index).is_some())
    }

    fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        Some(self.reference(key)?.to_le_bytes().into())
    }

    fn reference(&self, key: &[u8]) -> Option<u32> {
        self.0.get(self.0.index(key)?)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        if flags != update::ANY {
            return Err(Errno::EINVAL);
        }
        self.0.replace(self.0.index(key).ok_or(Errno::E2BIG)?, Some(id(value)?));
        Ok(())
    }

    fn delete(&self, key: &[u8], _worker: u32) -> Result<(), Errno> {
        let index = self.0.index(key).ok_or(Errno::E2BIG)?;
        self.0.replace(index, None).map(drop).ok_or(Errno::ENOENT)
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        self.0.next_entry(slot, key)
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::IdByIndex(self.0.address()))
    }
}

/// `hash_of_maps`.
#[derive(Debug)]
pub(crate) struct ByKey {
    table: HashTable,
    /// By slot.
    ids: Words,
}

impl ByKey {
    pub(crate) fn new(definition: &Definition, workers: u32) -> Result<Self, CreateError> {
        let table = HashTable::new(definition, workers)?;
        Ok(Self { table, ids: Words::new(HashTable::slots_for(definition, workers))? })
    }
}

impl Store for ByKey {
    fn len(&self) -> u32 {
        self.table.len()
    }

    fn find(&self, key: &[u8]) -> Option<u32> {
        self.table.find(key)
    }

    fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        Some(self.reference(key)?.to_le_bytes().into())
    }

    fn reference(&self, key: &[u8]) -> Option<u32> {
        self.table.read(key, |slot| self.ids[slot as usize].load(Acquire) as u32)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        let id = id(value)?;
        check_flags(flags)?;
        let fill = |slot: u32| self.ids[slot as usize].store(id.into(), Release);
        let done = self.table.change(key, value.worker(), |entry| {
            check_presence(flags, entry.slot().is_some())?;
            entry.put(|_| None, fill)
        });
        done.map(drop)
    }

    fn delete(&self, key: &[u8], worker: u32) -> Result<(), Errno> {
        self.table.remove(key, worker)
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        self.table.next_entry(slot, key)
    }

    fn keys(&self, key_size: usize) -> Keys<'_> {
        Box::new(self.table.keys(key_size))
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::IdByKey(self.table.layout(), self.ids.as_ptr().expose_provenance()))
    }
}
