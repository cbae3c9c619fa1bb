//! The data structures that map types are built from.

pub(crate) mod growth;
pub(crate) mod hash_table;
pub(crate) mod slab;
pub(crate) mod sparse;
pub(crate) mod trie;
pub(crate) mod user_ring;
