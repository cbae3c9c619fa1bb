//! eBPF maps, with Linux's behaviour, for any number of workers.
//!
//! Values live in the arena, where programs address them directly. Buckets, links and free lists
//! live outside it, so no program can corrupt them. "Per-CPU" means one copy for each worker.
//!
//! To add a map type, implement `Store` in a module of its own, and name it in `store::create`,
//! `Rules::of`, [`Kind::SUPPORTED`] and [`Definition::allows`].

#![forbid(unsafe_code)]

mod array;
mod bloom;
mod definition;
mod error;
mod events;
mod growth;
mod hash;
mod kind;
mod lpm;
mod lru;
mod map;
mod operation;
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

pub use definition::{Definition, MAX_KEY_SIZE, flags};
pub use error::{CreateError, Errno};
pub use growth::Size;
pub use kind::Kind;
pub use lpm::TrieLayout;
pub use map::Map;
pub use operation::Operation;
pub use slab::{SlabLayout, Source};
pub use target::{Destination, Target};

/// The flags of an update.
pub mod update {
    use crate::Errno;

    /// Create or replace.
    pub const ANY: u64 = 0;
    /// Create only.
    pub const NO_EXIST: u64 = 1;
    /// Replace only. In a push: make room by dropping the oldest item.
    pub const EXIST: u64 = 2;
    /// Added to one of the others: change the value in place, holding its spin lock.
    pub const LOCK: u64 = 4;

    /// Refuses anything but `ANY`, `NO_EXIST` and `EXIST`.
    pub(crate) fn check_known(flags: u64) -> Result<(), Errno> {
        if flags > EXIST { Err(Errno::Invalid) } else { Ok(()) }
    }

    /// Refuses to replace under `NO_EXIST`, and to create under `EXIST`.
    pub(crate) fn check_presence(flags: u64, present: bool) -> Result<(), Errno> {
        match (flags & !LOCK, present) {
            (NO_EXIST, true) => Err(Errno::Exists),
            (EXIST, false) => Err(Errno::NoEntry),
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
