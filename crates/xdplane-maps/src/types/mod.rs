//! The map types. Each file implements [`Store`] for one type, or for a family of them.

mod array;
mod bloom;
mod events;
mod hash;
mod local_storage;
mod lpm;
mod lru;
mod queue;
mod redirect;
mod references;
mod user_ring;

use std::sync::Arc;

use xdplane_abi::MapType as T;
use xdplane_arena::Arena;

use crate::store::Store;
use crate::{CreateError, Definition, UserRing};

/// An empty map of a definition that has been checked.
pub(crate) fn create(
    arena: &Arc<Arena>,
    map: &Definition,
    workers: u32,
) -> Result<Box<dyn Store>, CreateError> {
    Ok(match map.kind {
        T::ARRAY | T::PERCPU_ARRAY => Box::new(array::Array::new(arena, map, workers)?),
        T::HASH | T::PERCPU_HASH => Box::new(hash::Hash::new(arena, map, workers)?),
        T::LRU_HASH | T::LRU_PERCPU_HASH => Box::new(lru::Lru::new(arena, map, workers)?),
        T::LPM_TRIE => Box::new(lpm::Lpm::new(arena, map, workers)?),
        T::PROG_ARRAY | T::ARRAY_OF_MAPS => Box::new(references::ByIndex::new(map)?),
        T::HASH_OF_MAPS => Box::new(references::ByKey::new(map, workers)?),
        T::DEVMAP | T::CPUMAP | T::XSKMAP => Box::new(redirect::ByIndex::new(arena, map)?),
        T::DEVMAP_HASH => Box::new(redirect::ByKey::new(arena, map, workers)?),
        T::QUEUE | T::STACK => Box::new(queue::Queue::new(arena, map, workers)),
        T::BLOOM_FILTER => Box::new(bloom::Bloom::new(arena, map)?),
        T::RINGBUF | T::PERF_EVENT_ARRAY => Box::new(events::Events),
        T::USER_RINGBUF => Box::new(user_ring::Samples(UserRing::new(arena, map.max_entries)?)),
        T::CGROUP_STORAGE | T::PERCPU_CGROUP_STORAGE | T::SK_STORAGE => {
            Box::new(local_storage::Storage::new(arena, map, workers)?)
        }
        other => return Err(CreateError::Unsupported(other)),
    })
}
