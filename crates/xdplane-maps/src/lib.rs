//! eBPF maps, with Linux's behaviour, for any number of workers.
//!
//! Values live in the arena, where programs address them directly. Keys, buckets and free lists
//! live outside it, so no program can corrupt them. "Per-CPU" means one copy for each worker.
//!
//! To add a map type, implement `Store` in a module of its own and name it in `create_store`.

#![forbid(unsafe_code)]

mod array;
mod definition;
mod error;
mod hash;
mod kind;
mod slab;
pub mod table;

use std::sync::Arc;

use xdplane_arena::{Addr, Arena};

pub use definition::{Definition, MAX_KEY_SIZE, flags};
pub use error::{CreateError, Errno};
pub use kind::Kind;
pub use slab::{SlabLayout, Source};

/// The flags of an update.
pub mod update {
    /// Create or replace.
    pub const ANY: u64 = 0;
    /// Create only.
    pub const NO_EXIST: u64 = 1;
    /// Replace only.
    pub const EXIST: u64 = 2;
}

/// How generated code can look a key up without a call.
#[derive(Clone, Copy, Debug)]
pub enum Inline {
    /// The key is the slot, if it is below `max_entries`.
    Array(SlabLayout),
    /// A hash table gives the slot.
    Hash(table::Layout, SlabLayout),
}

/// What each map type does in its own way. Keys have the map's key size.
trait Store: std::fmt::Debug + Send + Sync {
    fn slab(&self) -> &slab::Slab;
    fn find(&self, key: &[u8]) -> Option<u32>;
    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno>;
    fn delete(&self, key: &[u8]) -> Result<(), Errno>;
    /// The first entry at or after `slot`, with its key written to `key`.
    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32>;
    fn inline(&self) -> Option<Inline>;
}

fn create_store(
    arena: &Arc<Arena>,
    definition: &Definition,
    workers: u32,
) -> Result<Box<dyn Store>, CreateError> {
    Ok(match definition.kind {
        Kind::ARRAY | Kind::PERCPU_ARRAY => {
            Box::new(array::Array::new(arena, definition, workers)?)
        }
        Kind::HASH | Kind::PERCPU_HASH => Box::new(hash::Hash::new(arena, definition, workers)?),
        other => return Err(CreateError::Unsupported(other)),
    })
}

/// A map of any type. Its methods that take a key panic unless it has the map's key size.
#[derive(Debug)]
pub struct Map {
    definition: Definition,
    store: Box<dyn Store>,
}

impl Map {
    /// Creates an empty map for workers numbered from 0 to `workers - 1`.
    pub fn new(
        arena: &Arc<Arena>,
        definition: Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let store = create_store(arena, &definition, workers)?;
        Ok(Self { definition, store })
    }

    /// What the map was created from.
    #[inline]
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// How many values a key has: the number of workers in a per-CPU map, else one.
    pub fn copies(&self) -> u32 {
        self.store.slab().copies()
    }

    /// Where `worker`'s value for `key` is.
    #[inline]
    pub fn lookup(&self, key: &[u8], worker: u32) -> Option<Addr> {
        let slot = self.store.find(self.sized(key))?;
        Some(self.store.slab().address(slot, worker))
    }

    /// A copy of all the values of `key`, one after another.
    pub fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        let mut slot = self.store.find(self.sized(key))?;
        loop {
            let values = self.store.slab().read(slot);
            // A worker may have given the slot to another key while it was being copied.
            match self.store.find(key)? {
                same if same == slot => return Some(values),
                moved => slot = moved,
            }
        }
    }

    /// Creates or replaces an entry, as `flags` (see [`update`]) allow.
    pub fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        self.store.update(self.sized(key), value, flags)
    }

    /// Removes an entry.
    pub fn delete(&self, key: &[u8]) -> Result<(), Errno> {
        self.store.delete(self.sized(key))
    }

    /// Every key, in an order that depends only on the operations so far.
    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        let mut slot = 0;
        std::iter::from_fn(move || {
            let mut key = vec![0; self.definition.key_size as usize];
            slot = self.store.next_entry(slot, &mut key)? + 1;
            Some(key)
        })
    }

    /// Addresses for generated code, valid while the map lives.
    pub fn inline(&self) -> Option<Inline> {
        self.store.inline()
    }

    #[inline]
    fn sized<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        assert_eq!(key.len(), self.definition.key_size as usize, "a key of the wrong size");
        key
    }
}
