//! eBPF maps, with Linux's behaviour, for any number of workers.
//!
//! Values live in the arena, where programs address them directly. Buckets, links and free lists
//! live outside it, so no program can corrupt them. "Per-CPU" means one copy for each worker.

#![forbid(unsafe_code)]

mod array;
mod bloom;
mod definition;
mod error;
mod events;
mod growth;
mod hash;
mod lpm;
mod lru;
mod map;
mod queue;
mod redirect;
mod references;
mod rules;
mod slab;
mod sparse;
pub mod spin_lock;
pub mod storage;
mod store;
pub mod table;
mod target;

pub use definition::Definition;
pub use error::{CreateError, describe};
pub use growth::Size;
pub use lpm::TrieLayout;
pub use map::Map;
pub use slab::{SlabLayout, Source};
pub use target::{Destination, Target};
pub use xdplane_abi::map_type::{MAX_KEY_SIZE, Operation, flags};
pub use xdplane_abi::{Errno, MapType as Kind};

/// The flags of an update.
pub mod update {
    pub use xdplane_abi::map_type::update::*;

    use crate::Errno;

    /// Refuses anything but `ANY`, `NO_EXIST` and `EXIST`.
    pub(crate) fn check_known(flags: u64) -> Result<(), Errno> {
        if flags > EXIST { Err(Errno::EINVAL) } else { Ok(()) }
    }

    /// Refuses to replace under `NO_EXIST`, and to create under `EXIST`.
    pub(crate) fn check_presence(flags: u64, present: bool) -> Result<(), Errno> {
        match (flags & !LOCK, present) {
            (NO_EXIST, true) => Err(Errno::EEXIST),
            (EXIST, false) => Err(Errno::ENOENT),
            _ => Ok(()),
        }
    }
}

/// How generated code can look a key up without a call.
#[derive(Clone, Copy, Debug)]
pub enum Inline {
    /// The key is the slot, if it is below `max_entries`.
    Array(SlabLayout),
    /// As `Array`, but the key is absent while its word, in the array at this host address, is 0.
    Sparse(SlabLayout, usize),
    /// A hash table gives the slot.
    Hash(table::Layout, SlabLayout),
    /// As `Hash`, with the host address of the marks: one byte for each slot, which a hit sets to
    /// 1. Storing only where the byte is 0 keeps the cache line shared between workers.
    Lru(table::Layout, SlabLayout, usize),
    /// A trie gives the slot.
    Trie(TrieLayout, SlabLayout),
    /// The key indexes the words at this host address. One that is not 0 has an id as its low half.
    IdByIndex(usize),
    /// A hash table gives the slot, which indexes the ids at this host address, a word each.
    IdByKey(table::Layout, usize),
}
