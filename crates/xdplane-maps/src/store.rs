//! The interface between [`Map`](crate::Map) and the map types.

use xdplane_abi::Errno;
use xdplane_abi::map_type::update;
use xdplane_arena::Addr;

use crate::containers::slab::Slab;
use crate::{Footprint, HashLayout, SlabLayout, Source, Target, TrieLayout, UserRing};

/// The implementation of a map type. [`Map`](crate::Map) documents the methods, and has checked the
/// size of each key. The defaults are those of a type that lacks the operation.
pub(crate) trait Store: std::fmt::Debug + Send + Sync {
    /// The values that programs can address.
    fn slab(&self) -> Option<&Slab> {
        None
    }

    /// The size of its keys, where that is not the declared one.
    fn key_size(&self) -> Option<u32> {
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

    fn delete(&self, _key: &[u8], _worker: u32) -> Result<(), Errno> {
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

    fn footprint(&self) -> Footprint {
        Footprint::Small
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

    fn user_ring(&self) -> Option<&UserRing> {
        None
    }

    fn bitmap(&self) -> Option<Vec<u8>> {
        None
    }

    fn restore_bitmap(&self, _bits: &[u8]) -> Result<(), Errno> {
        Err(Errno::EINVAL)
    }
}

/// The methods that a type built on another one leaves to it.
macro_rules! forward_to {
    ($inner:ident) => {
        fn slab(&self) -> Option<&$crate::containers::slab::Slab> {
            self.$inner.slab()
        }

        fn len(&self) -> u32 {
            self.$inner.len()
        }

        fn find(&self, key: &[u8]) -> Option<u32> {
            self.$inner.find(key)
        }

        fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
            self.$inner.read(key)
        }

        fn delete(&self, key: &[u8], worker: u32) -> Result<(), Errno> {
            self.$inner.delete(key, worker)
        }

        fn keys(&self, key_size: usize) -> $crate::store::Keys<'_> {
            self.$inner.keys(key_size)
        }
    };
}
pub(crate) use forward_to;

pub(crate) type Keys<'a> = Box<dyn Iterator<Item = Vec<u8>> + 'a>;

/// How generated code can look a key up without a call.
#[derive(Clone, Copy, Debug)]
pub enum Inline {
    /// The key is the slot, if it is below `max_entries`.
    Array(SlabLayout),
    /// As `Array`, but the key is absent while its word, in the array at this host address, is 0.
    Sparse(SlabLayout, usize),
    /// A hash table gives the slot.
    Hash(HashLayout, SlabLayout),
    /// As `Hash`, with the host address of the marks: one byte for each slot, which a hit sets to
    /// 1. Storing only where the byte is 0 keeps the cache line shared between workers.
    Lru(HashLayout, SlabLayout, usize),
    /// A trie gives the slot.
    Trie(TrieLayout, SlabLayout),
    /// The key indexes the words at this host address. One that is not 0 has an id as its low half.
    IdByIndex(usize),
    /// A hash table gives the slot, which indexes the ids at this host address, a word each.
    IdByKey(HashLayout, usize),
}

/// Refuses update flags other than `ANY`, `NO_EXIST` and `EXIST`.
pub(crate) fn check_flags(flags: u64) -> Result<(), Errno> {
    if flags > update::EXIST { Err(Errno::EINVAL) } else { Ok(()) }
}

/// Refuses to replace under `NO_EXIST`, and to create under `EXIST`.
pub(crate) fn check_presence(flags: u64, present: bool) -> Result<(), Errno> {
    match (flags & !update::LOCK, present) {
        (update::NO_EXIST, true) => Err(Errno::EEXIST),
        (update::EXIST, false) => Err(Errno::ENOENT),
        _ => Ok(()),
    }
}

/// Hints of one word each.
#[inline]
pub(crate) fn words(hints: &[u8]) -> impl Iterator<Item = u64> + Clone {
    hints.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}
