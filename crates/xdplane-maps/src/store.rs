//! The interface between [`Map`](crate::Map) and the map types.

use std::sync::Arc;

use xdplane_arena::{Addr, Arena};

use crate::slab::Slab;
use crate::{CreateError, Definition, Errno, Inline, Kind, Size, Source, Target};
use crate::{array, bloom, events, hash, lpm, lru, queue, redirect, references, rules, storage};

/// What each map type does in its own way. Keys have the map's key size. The defaults are those
/// of a type that lacks the operation.
pub(crate) trait Store: std::fmt::Debug + Send + Sync {
    /// The values that programs can address.
    fn slab(&self) -> Option<&Slab> {
        None
    }

    fn len(&self) -> u32 {
        0
    }

    /// The key's slot. Changes nothing.
    fn find(&self, _key: &[u8]) -> Option<u32> {
        None
    }

    /// As `find`, but counts as a use of the entry.
    fn lookup(&self, key: &[u8]) -> Option<u32> {
        self.find(key)
    }

    /// A type that reuses slots must override this, or it could return another key's value.
    fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        Some(self.slab()?.read(self.find(key)?))
    }

    fn reference(&self, _key: &[u8]) -> Option<u32> {
        None
    }

    fn target(&self, _key: u32) -> Target {
        Target::default()
    }

    fn targets(&self) -> Option<usize> {
        None
    }

    fn update(&self, _key: &[u8], _value: Source<'_>, _flags: u64) -> Result<(), Errno> {
        Err(Errno::EINVAL)
    }

    fn delete(&self, _key: &[u8]) -> Result<(), Errno> {
        Err(Errno::EINVAL)
    }

    /// The first entry at or after `slot`, with its key written to `key`.
    fn next_entry(&self, _slot: u32, _key: &mut [u8]) -> Option<u32> {
        None
    }

    /// A type whose entries move between slots must override this, or it could miss some.
    fn keys(&self, key_size: usize) -> Keys<'_> {
        let mut slot = 0;
        Box::new(std::iter::from_fn(move || {
            let mut key = vec![0; key_size];
            slot = self.next_entry(slot, &mut key)? + 1;
            Some(key)
        }))
    }

    fn inline(&self) -> Option<Inline> {
        None
    }

    fn size(&self) -> Size {
        Size::Small
    }

    fn prefetch(&self, _hints: &[u8], _worker: u32) {}

    fn evictions(&self) -> u64 {
        0
    }

    fn push(&self, _value: Source<'_>, _flags: u64) -> Result<(), Errno> {
        Err(Errno::EINVAL)
    }

    fn pop(&self, _to: Addr) -> Result<(), Errno> {
        Err(Errno::EINVAL)
    }

    fn peek(&self, _at: Addr) -> Result<(), Errno> {
        Err(Errno::EINVAL)
    }

    fn items(&self) -> Vec<Vec<u8>> {
        Vec::new()
    }

    fn bloom_bits(&self) -> Option<Vec<u8>> {
        None
    }

    fn restore_bloom_bits(&self, _bits: &[u8]) -> Result<(), Errno> {
        Err(Errno::EINVAL)
    }
}

pub(crate) type Keys<'a> = Box<dyn Iterator<Item = Vec<u8>> + 'a>;

pub(crate) fn create(
    arena: &Arc<Arena>,
    definition: &Definition,
    workers: u32,
) -> Result<Box<dyn Store>, CreateError> {
    rules::check(definition)?;
    Ok(match definition.kind {
        Kind::ARRAY | Kind::PERCPU_ARRAY => {
            Box::new(array::Array::new(arena, definition, workers)?)
        }
        Kind::HASH | Kind::PERCPU_HASH => Box::new(hash::Hash::new(arena, definition, workers)?),
        Kind::LRU_HASH | Kind::LRU_PERCPU_HASH => {
            Box::new(lru::Lru::new(arena, definition, workers)?)
        }
        Kind::LPM_TRIE => Box::new(lpm::Lpm::new(arena, definition, workers)?),
        Kind::PROG_ARRAY | Kind::ARRAY_OF_MAPS => Box::new(references::ByIndex::new(definition)?),
        Kind::HASH_OF_MAPS => Box::new(references::ByKey::new(definition, workers)?),
        Kind::DEVMAP | Kind::CPUMAP | Kind::XSKMAP => {
            Box::new(redirect::ByIndex::new(arena, definition)?)
        }
        Kind::DEVMAP_HASH => Box::new(redirect::ByKey::new(arena, definition, workers)?),
        Kind::QUEUE | Kind::STACK => Box::new(queue::Queue::new(arena, definition, workers)),
        Kind::BLOOM_FILTER => Box::new(bloom::Bloom::new(arena, definition)?),
        Kind::RINGBUF | Kind::PERF_EVENT_ARRAY => Box::new(events::Events),
        kind if kind.is_storage() => Box::new(storage::Storage::new(arena, definition, workers)?),
        other => return Err(CreateError::Unsupported(other)),
    })
}

/// The key of an array-like map as an index, if it is below `len`.
#[inline]
pub(crate) fn index(key: &[u8], len: u32) -> Option<u32> {
    Some(u32::from_le_bytes(*key.first_chunk()?)).filter(|&index| index < len)
}

/// Hints of one word each.
#[inline]
pub(crate) fn words(hints: &[u8]) -> impl Iterator<Item = u64> + Clone {
    hints.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}
