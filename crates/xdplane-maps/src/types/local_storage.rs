//! `cgroup_storage`, `percpu_cgroup_storage` and `sk_storage`: a value for each cgroup or socket.
//!
//! In Linux these have no size, since each value is stored in its owner. Here they are hash tables
//! of a fixed size, in which a value stays where it is.

use std::sync::Arc;

use xdplane_abi::{Errno, MapType};
use xdplane_arena::Arena;

use super::hash::Hash;
use super::lru::Lru;
use crate::store::{Store, forward_to};
use crate::{CreateError, Definition, Source};

/// A map has room for this many owners, or for fewer if their values would pass `MAX_BYTES`.
const MAX_OWNERS: u64 = 1 << 16;
const MAX_BYTES: u64 = 64 << 20;
const MIN_OWNERS: u64 = 16;

/// The key is a socket's cookie, although the definition declares a file descriptor.
const SOCKET_KEY_SIZE: u32 = 8;

/// A table that generated code does not look into, as `bpf_map_lookup_elem` must be refused.
#[derive(Debug)]
pub(crate) struct Storage {
    table: Box<dyn Store>,
    key_size: u32,
}

impl Storage {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let copies = if definition.kind.is_per_cpu() { workers } else { 1 };
        let fitting = MAX_BYTES / (u64::from(definition.value_size) * u64::from(copies));
        let max_entries = fitting.clamp(MIN_OWNERS, MAX_OWNERS) as u32;
        let is_per_socket = definition.kind == MapType::SK_STORAGE;
        let key_size = if is_per_socket { SOCKET_KEY_SIZE } else { definition.key_size };
        let table = Definition { max_entries, key_size, ..definition.clone() };
        let table: Box<dyn Store> = match is_per_socket {
            // Nothing tells the engine that a socket has closed, so idle ones are evicted.
            true => Box::new(Lru::new(arena, &table, workers)?),
            false => Box::new(Hash::new(arena, &table, workers)?.replacing_in_place()),
        };
        Ok(Self { table, key_size })
    }
}

impl Store for Storage {
    forward_to!(table);

    fn key_size(&self) -> Option<u32> {
        Some(self.key_size)
    }

    fn lookup(&self, key: &[u8]) -> Option<u32> {
        self.table.lookup(key)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        self.table.update(key, value, flags)
    }
}
