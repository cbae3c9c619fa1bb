//! Where each map's parts are, for generated code that is handed a map as it runs.
//!
//! It lies outside the arena, and a record never changes once it has its class.

use std::sync::atomic::Ordering::{Relaxed, Release};

use xdplane_abi::map_type::Operation;
use xdplane_arena::{Arena, Words};
use xdplane_maps::{Definition, HashLayout, Inline, Map, SlabLayout};

/// What helpers need to know of a map. Programs often choose between maps of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub key_size: u32,
    pub value_size: u32,
    /// What programs may do with a value. Neither, where lookups give no values.
    pub readable: bool,
    pub writable: bool,
}

impl Shape {
    pub(crate) fn of(map: &Definition) -> Self {
        let Definition { key_size, value_size, .. } = *map;
        Self {
            key_size,
            value_size,
            readable: map.bounds().readable > 0,
            writable: map.bounds().writable > 0,
        }
    }
}

/// The words of a record. A table's values and keys are indexed by link, and its nodes and marks
/// by the link shifted right.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// Zero for a map that only the helper can search, and otherwise from [`Structure::class`].
    Class,
    /// An array's `max_entries`.
    Len,
    /// An arena address. Each of the others is a host address or a size.
    Values,
    Stride,
    WorkerStride,
    Control,
    Buckets,
    Nodes,
    NodeSize,
    LinkShift,
    Keys,
    KeyStride,
    /// Zero unless it is an LRU map.
    Marks,
    /// The [`Map`] itself.
    Map,
}

/// How a map is searched.
#[derive(Clone, Copy)]
pub(crate) enum Structure {
    Array = 1,
    HashTable = 2,
}

impl Structure {
    /// One word for all that generated code takes for granted.
    pub(crate) fn class(self, Shape { key_size, value_size, readable, writable }: Shape) -> u64 {
        let rights = u64::from(readable) << 2 | u64::from(writable) << 3;
        u64::from(value_size) << 32 | u64::from(key_size) << 4 | rights | self as u64
    }
}

/// Absent if the system has no room for it, which only costs speed.
#[derive(Debug)]
pub(crate) struct Directory(Option<Words>);

impl Directory {
    /// Later maps have no record.
    pub(crate) const MAPS: u32 = 1 << 14;
    pub(crate) const RECORD_SIZE: u32 = 128;
    const RECORD_WORDS: usize = Self::RECORD_SIZE as usize / 8;

    pub(super) fn new() -> Self {
        Self(Words::new(u64::from(Self::MAPS) * Self::RECORD_WORDS as u64).ok())
    }

    /// The host address of the first record.
    pub(crate) fn address(&self) -> Option<usize> {
        self.0.as_ref().map(|words| words.as_ptr().expose_provenance())
    }

    pub(super) fn add(&self, index: u32, map: &Map, arena: &Arena) {
        let mut records = self.0.as_deref().unwrap_or_default().chunks(Self::RECORD_WORDS);
        let (Some(record), true) = (records.nth(index as usize), map.allows(Operation::Lookup))
        else {
            return;
        };
        let definition = map.definition();
        let set = |part: Part, word: usize| record[part as usize].store(word as u64, Relaxed);
        let set_table = |table: HashLayout, slab: SlabLayout| {
            let nodes = table.links.bias(table.nodes, table.node_size);
            let key_len = definition.key_size.next_multiple_of(8) as usize;
            let (values, keys, key_stride) = match table.keys_are_beside_values {
                true => {
                    let keys = arena.base().expose_provenance() - key_len;
                    (SlabLayout { start: 0, stride: 1, ..slab }, keys, 1)
                }
                false => (slab.by_link(), nodes + 8, table.node_size),
            };
            set(Part::Control, table.control);
            set(Part::Buckets, table.buckets);
            set(Part::Nodes, nodes);
            set(Part::LinkShift, table.links.shift as usize);
            set(Part::NodeSize, table.node_size as usize);
            set(Part::Keys, keys);
            set(Part::KeyStride, key_stride as usize);
            (Structure::HashTable, values)
        };
        let (structure, values) = match map.inline() {
            Some(Inline::Array(slab)) => (Structure::Array, slab),
            Some(Inline::Hash(table, slab)) => set_table(table, slab),
            Some(Inline::Lru(table, slab, marks)) => {
                set(Part::Marks, table.links.bias(marks, 1));
                set_table(table, slab)
            }
            _ => return,
        };
        set(Part::Map, std::ptr::from_ref(map).expose_provenance());
        set(Part::Len, definition.max_entries as usize);
        set(Part::Values, values.start as usize);
        set(Part::Stride, values.stride as usize);
        set(Part::WorkerStride, values.worker_stride as usize);
        record[Part::Class as usize].store(structure.class(Shape::of(definition)), Release);
    }
}
