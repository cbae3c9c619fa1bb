//! Every map type through the public interface.

mod bloom;
mod definitions;
mod hash;
mod lpm;
mod lru;
mod queue;
mod sharing;
mod spin_locks;
mod targets;

use std::sync::Arc;

use xdplane_abi::map_type::flags;
use xdplane_abi::{Errno, MapType};
use xdplane_arena::Arena;
use xdplane_maps::{Definition, Map, Source};

fn definition(kind: MapType, key_size: u32, value_size: u32, max_entries: u32) -> Definition {
    let flags = if kind == MapType::LPM_TRIE { flags::NO_PREALLOC } else { 0 };
    let inner = kind.holds_maps().then(|| Box::new(definition(MapType::ARRAY, 4, 4, 1)));
    Definition { kind, key_size, value_size, max_entries, flags, inner, ..Definition::default() }
}

fn create(definition: Definition, workers: u32) -> (Arc<Arena>, Map) {
    let arena = Arena::new().unwrap();
    let map = Map::new(&arena, definition, workers).unwrap();
    (arena, map)
}

/// A map with 8-byte values.
fn map(kind: MapType, key_size: u32, max_entries: u32, workers: u32) -> (Arc<Arena>, Map) {
    create(definition(kind, key_size, 8, max_entries), workers)
}

fn put(map: &Map, key: &[u8], value: u64, flags: u64) -> Result<(), Errno> {
    let size = map.definition().value_size as usize;
    map.update(key, Source::Host(&value.to_le_bytes()[..size]), flags)
}

fn get(map: &Map, key: &[u8]) -> Option<u64> {
    let value = map.read(key)?;
    Some(value.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
