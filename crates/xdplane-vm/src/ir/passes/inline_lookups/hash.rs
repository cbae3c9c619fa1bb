//! The search of a hash table. The table's own module, in `xdplane-maps`, says why it is right.

use xdplane_maps::{HashLayout, Seeds};

use super::directory::DirectoryRecord;
use super::{Exits, element, is_still, part_of_map};
use crate::ir::{Address, Builder, Memory, Op, Order, Space, Value};
use crate::isa::Cond;
use crate::runtime::directory::Part;

#[derive(Clone, Copy)]
pub(super) enum HashTable<'a> {
    /// That of the map with this index.
    Known(u32, &'a HashLayout),
    Listed(DirectoryRecord),
}

impl HashTable<'_> {
    /// Continues with the entry's link, and with what `value` made of the link before the bucket
    /// was checked again. Where keys lie beside values, that must be the value's address.
    pub(super) fn search(
        self,
        b: &Builder,
        key: &[Value],
        Exits { miss, unsure }: Exits,
        value: impl FnOnce(Value) -> Value,
    ) -> (Value, Value) {
        let (compare, absent, found, different) = (b.block(), b.block(), b.block(), b.cold_block());
        let (hash, masks) = (self.hash(b, key), self.masks(b));
        let mask = b.load_shared(Order::Atomic, (masks, 0));
        let bucket = (self.bucket(b, b.and(hash, mask)), 0);
        let seen = b.load_shared(Order::Atomic, bucket);
        let first = b.truncate(seen, 32);
        b.branch(first, compare.with(&[first]), absent);

        b.enter(compare);
        let link = b.parameter(compare);
        let value = value(link);
        let (space, (base, start)) = self.stored_key(b, link, value, key.len() as i32);
        for (offset, &word) in (start..).step_by(8).zip(key) {
            let stored =
                b.emit(Op::Load(Memory { space, order: Order::Ordered, size: 8, offset }), &[base]);
            b.guard(b.compare(Cond::Eq, stored, word), different);
        }
        b.branch(is_still(b, bucket, seen), found, unsure);

        b.enter(different);
        let next = b.truncate(b.load_shared(Order::Atomic, (self.node(b, link), 0)), 32);
        b.guard(is_still(b, bucket, seen), unsure);
        b.branch(next, compare.with(&[next]), absent);

        b.enter(absent);
        b.branch(is_still(b, (masks, 8), mask), miss, unsure);

        b.enter(found);
        (link, value)
    }

    /// The seeds are loaded. As constants they would keep a key's products alive until its next
    /// lookup.
    pub(super) fn hash(self, b: &Builder, key: &[Value]) -> Value {
        let masks = self.masks(b);
        let products = key.chunks(2).zip((16..).step_by(16)).map(|(pair, seeds)| {
            let factors = [0, 1].map(|half| {
                let seed = b.load(Space::Host, (masks, seeds + 8 * half as i32), 8);
                pair.get(half).map_or(seed, |&word| b.xor(word, seed))
            });
            b.emit(Op::FoldedMultiply, &factors)
        });
        let sum = products.reduce(|sum, product| b.xor(sum, product)).unwrap_or(b.constant(0));
        b.emit(Op::FoldedMultiply, &[sum, b.constant(Seeds::FINISH)])
    }

    fn masks(self, b: &Builder) -> Value {
        match self {
            Self::Known(map, layout) => part_of_map(b, map, "masks", layout.masks),
            Self::Listed(record) => record.part(b, Part::Masks),
        }
    }

    fn bucket(self, b: &Builder, index: Value) -> Value {
        let buckets = match self {
            Self::Known(map, layout) => part_of_map(b, map, "buckets", layout.buckets),
            Self::Listed(record) => record.part(b, Part::Buckets),
        };
        element(b, buckets, index, 8)
    }

    fn node(self, b: &Builder, link: Value) -> Value {
        match self {
            Self::Known(map, layout) => {
                element(b, part_of_map(b, map, "nodes", layout.nodes), link, layout.node_size)
            }
            Self::Listed(record) => record.element(b, [Part::Nodes, Part::NodeSize], link),
        }
    }

    fn stored_key(self, b: &Builder, link: Value, value: Value, words: i32) -> (Space, Address) {
        match self {
            Self::Known(_, HashLayout { keys_are_beside_values: true, .. }) => {
                (Space::Value, (value, -8 * words))
            }
            Self::Known(..) => (Space::Host, (self.node(b, link), 8)),
            Self::Listed(record) => {
                (Space::Host, (record.element(b, [Part::Keys, Part::KeyStride], link), 0))
            }
        }
    }
}

/// Sets an LRU entry's mark. It stores only if it must, so that workers keep sharing the cache line.
pub(super) fn mark_used(b: &Builder, mark: Value) {
    let is_unmarked = b.compare(Cond::Eq, b.load(Space::Host, (mark, 0), 1), 0);
    b.rarely(is_unmarked, || b.store(Space::Host, (mark, 0), 1, b.constant(1)));
}
