//! `cgroup_storage`, `percpu_cgroup_storage` and `sk_storage`: a value for each group or socket.
//!
//! In Linux these have no size, since each value hangs from its owner. Here they are hash tables
//! of a fixed size, in which a value stays where it is.

use std::sync::Arc;

use xdplane_arena::{Addr, Arena};

use crate::hash::Hash;
use crate::lru::Lru;
use crate::slab::Slab;
use crate::store::{Keys, Store};
use crate::{CreateError, Definition, Errno, Kind, Map, Source, update};

/// A map has room for this many owners, or for fewer if their values would pass `MOST_BYTES`.
const MOST_OWNERS: u64 = 1 << 16;
const MOST_BYTES: u64 = 64 << 20;
const FEWEST_OWNERS: u64 = 16;

/// Sockets go by their cookie, not by the descriptor that the definition speaks of.
pub(crate) const SOCKET_KEY_SIZE: u32 = 8;

/// A group's key: its id, and if the key has room the direction, which then has a value of its own.
pub fn group_key(definition: &Definition, group: u64, egress: bool) -> Vec<u8> {
    whole_key(group, egress)[..definition.key_size as usize].to_vec()
}

fn whole_key(group: u64, egress: bool) -> [u8; 16] {
    (u128::from(egress) << 64 | u128::from(group)).to_le_bytes()
}

/// Where a group's value is. It starts as zeroes. `None` if the map is full.
#[inline]
pub fn of_group(map: &Map, group: u64, egress: bool, worker: u32) -> Option<Addr> {
    let key = &whole_key(group, egress)[..map.definition().key_size as usize];
    find_or_add(map, key, None, worker)
}

/// Where a key's value is. A new one is a copy of what is at `first`, or zeroes.
#[inline]
pub fn find_or_add(map: &Map, key: &[u8], first: Option<Addr>, worker: u32) -> Option<Addr> {
    map.lookup(key, worker).or_else(|| {
        let value = first.map_or(Source::Host(&[]), |addr| Source::Program { addr, worker });
        // If another worker was quicker, its value stands.
        let _ = map.update(key, value, update::NO_EXIST);
        map.lookup(key, worker)
    })
}

/// A table that generated code does not look into, as `bpf_map_lookup_elem` must be refused.
#[derive(Debug)]
pub(crate) struct Storage(Box<dyn Store>);

impl Storage {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let copies = if definition.kind.is_per_cpu() { workers } else { 1 };
        let fitting = MOST_BYTES / (u64::from(definition.value_size) * u64::from(copies));
        let max_entries = fitting.clamp(FEWEST_OWNERS, MOST_OWNERS) as u32;
        let table = Definition { max_entries, ..definition.clone() };
        Ok(Self(match definition.kind {
            // No packet says that its socket is gone, so the one that has been idle longest goes.
            Kind::SK_STORAGE => {
                let table = Definition { key_size: SOCKET_KEY_SIZE, ..table };
                Box::new(Lru::new(arena, &table, workers)?)
            }
            _ => Box::new(Hash::new(arena, &table, workers)?.replacing_in_place()),
        }))
    }
}

impl Store for Storage {
    fn slab(&self) -> Option<&Slab> {
        self.0.slab()
    }

    fn len(&self) -> u32 {
        self.0.len()
    }

    fn find(&self, key: &[u8]) -> Option<u32> {
        self.0.find(key)
    }

    fn lookup(&self, key: &[u8]) -> Option<u32> {
        self.0.lookup(key)
    }

    fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.0.read(key)
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        self.0.update(key, value, flags)
    }

    fn delete(&self, key: &[u8]) -> Result<(), Errno> {
        self.0.delete(key)
    }

    fn keys(&self, key_size: usize) -> Keys<'_> {
        self.0.keys(key_size)
    }
}
