//! eBPF maps, with Linux's behaviour, for any number of workers.
//!
//! Values live in the arena, where programs address them directly. Buckets, links and free lists
//! live outside it, so no program can corrupt them. "Per-CPU" means one copy for each worker.
//!
//! From the top down: a [`Map`] wraps one of the `types`, which implement the trait in `store` with
//! the data structures in `containers`.

#![forbid(unsafe_code)]

mod containers;
mod definition;
mod error;
pub mod local_storage;
mod map;
pub mod spin_lock;
mod store;
mod target;
mod timers;
mod types;

pub use containers::growth::Footprint;
pub use containers::hash_table::{Control, HashLayout, Links, PoolWord, Seeds};
pub use containers::slab::{SlabLayout, Source};
pub use containers::trie::TrieLayout;
pub use containers::user_ring::UserRing;
pub use definition::Definition;
pub use error::{CreateError, describe};
pub use map::Map;
pub use store::Inline;
pub use target::{Destination, Target};
pub use timers::{Alarm, Timers};
