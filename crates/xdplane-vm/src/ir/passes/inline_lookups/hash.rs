//! The search of a hash table. The table's own module, in `xdplane-maps`, says why it is right.
//!
//! The usual path looks only at the first entry of a chain. If that has another key, a cold copy of
//! the table's whole reader starts again from the bucket.

use xdplane_maps::{Control, HashLayout, Seeds, SlabLayout};

use super::directory::DirectoryRecord;
use super::{element, is_still, part_of_map, slot_address};
use crate::ir::{Address, Block, Builder, Memory, Op, Order, Space, Value};
use crate::isa::Cond;
use crate::runtime::Resources;
use crate::runtime::directory::Part;

#[derive(Clone, Copy)]
pub(in crate::ir::passes) enum HashTable<'a> {
    /// That of the map with this index.
    Known(u32, &'a HashLayout),
    Listed(DirectoryRecord),
}

pub(in crate::ir::passes) fn hash(b: &Builder, key: &[Value]) -> Value {
    let products = key.chunks(2).zip(Seeds::get().0).map(|(pair, seeds)| {
        let factor = |half: usize| match pair.get(half) {
            Some(&word) => b.xor(word, seeds[half]),
            None => b.constant(seeds[half]),
        };
        b.emit(Op::FoldedMultiply, &[factor(0), factor(1)])
    });
    let sum = products.reduce(|sum, product| b.xor(sum, product)).unwrap_or(b.constant(0));
    b.mul(sum, Seeds::FINISH)
}

/// Loads the low half of a bucket or a node.
pub(in crate::ir::passes) fn load_link(b: &Builder, word: Value) -> Value {
    let memory = Memory { space: Space::Host, order: Order::Ordered, size: 4, offset: 0 };
    b.emit(Op::Load(memory), &[word])
}

impl HashTable<'_> {
    /// Continues with the link to the key's entry.
    pub(super) fn search(
        self,
        b: &Builder,
        resources: &Resources,
        key: &[Value],
        miss: Block,
    ) -> Value {
        // A slot that is being reused can have words of two keys, which together may equal a third.
        let may_be_torn = key.len() > 1 && !resources.has_exclusive_access();
        self.read(b, key, miss, may_be_torn, |link| link)
    }

    /// Continues with what `read` made of the link to the key's entry. With `confirms`, the slot has
    /// had no other key meanwhile.
    pub(super) fn read(
        self,
        b: &Builder,
        key: &[Value],
        miss: Block,
        confirms: bool,
        read: impl Fn(Value) -> Value,
    ) -> Value {
        let (empty, found, again) = (b.block(), b.block(), b.cold_block());
        let (hash, shift) = (hash(b, key), self.shift(b));
        let bucket = self.bucket(b, hash, shift);
        let seen = confirms.then(|| b.load_shared(Order::Atomic, (bucket, 0)));
        let link = seen.map_or_else(|| load_link(b, bucket), |seen| b.truncate(seen, 32));
        b.guard(link, empty);
        self.compare_key(b, link, key, again);
        let result = read(link);
        seen.inspect(|&seen| b.guard(is_still(b, (bucket, 0), seen), again));
        b.jump(found.with(&[result]));

        b.enter(empty);
        self.confirm_miss(b, shift, miss, again);

        b.enter(again);
        let [walk, compare, next, end] = [(); 4].map(|()| b.cold_block());
        let shift = self.shift(b);
        let bucket =
            if self.fixed_shift().is_some() { bucket } else { self.bucket(b, hash, shift) };
        let seen = b.load_shared(Order::Atomic, (bucket, 0));
        b.jump(walk.with(&[seen]));
        b.enter(walk);
        let link = b.truncate(b.parameter(walk), 32);
        b.branch(link, compare, end);

        b.enter(compare);
        let differences = self.load_key(b, link, key).map(|(stored, word)| b.xor(stored, word));
        let difference = differences.reduce(|all, it| b.or(all, it)).unwrap_or(b.constant(0));
        let (result, node) = (read(link), b.load_shared(Order::Ordered, (self.node(b, link), 0)));
        b.branch(is_still(b, (bucket, 0), seen), next, again);
        b.enter(next);
        b.branch(difference, walk.with(&[node]), found.with(&[result]));

        b.enter(end);
        self.confirm_miss(b, shift, miss, again);
        b.enter(found);
        b.parameter(found)
    }

    fn confirm_miss(self, b: &Builder, shift: Value, miss: Block, again: Block) {
        match self.fixed_shift() {
            Some(_) => b.jump(miss),
            None => {
                b.branch(is_still(b, self.control(b, Control::SettledShift), shift), miss, again)
            }
        }
    }

    /// Continues if the entry has this key.
    pub(in crate::ir::passes) fn compare_key(
        self,
        b: &Builder,
        link: Value,
        key: &[Value],
        different: Block,
    ) {
        for (stored, word) in self.load_key(b, link, key) {
            b.guard(b.compare(Cond::Eq, stored, word), different);
        }
    }

    /// Loads each word of an entry's key when it is asked for, and pairs it with that of `key`.
    fn load_key(
        self,
        b: &Builder,
        link: Value,
        key: &[Value],
    ) -> impl Iterator<Item = (Value, Value)> {
        let (space, (base, start)) = self.key_address(b, link, key.len());
        (start..).step_by(8).zip(key).map(move |(offset, &word)| {
            let memory = Memory { space, order: Order::Ordered, size: 8, offset };
            (b.emit(Op::Load(memory), &[base]), word)
        })
    }

    fn fixed_shift(self) -> Option<u32> {
        if let Self::Known(_, layout) = self { layout.fixed_shift } else { None }
    }

    pub(in crate::ir::passes) fn shift(self, b: &Builder) -> Value {
        match self.fixed_shift() {
            Some(shift) => b.constant(shift),
            None => b.load_shared(Order::Atomic, self.control(b, Control::Shift)),
        }
    }

    pub(in crate::ir::passes) fn control(self, b: &Builder, word: Control) -> Address {
        let words = match self {
            Self::Known(map, layout) => part_of_map(b, map, "control", layout.control),
            Self::Listed(record) => record.part(b, Part::Control),
        };
        (words, 8 * word as i32)
    }

    /// No hash can lead outside the buckets, since the shift is the table's own.
    pub(in crate::ir::passes) fn bucket(self, b: &Builder, hash: Value, shift: Value) -> Value {
        let buckets = match self {
            Self::Known(map, layout) => part_of_map(b, map, "buckets", layout.buckets),
            Self::Listed(record) => record.part(b, Part::Buckets),
        };
        element(b, buckets, b.shr(hash, shift), 8)
    }

    pub(in crate::ir::passes) fn node(self, b: &Builder, link: Value) -> Value {
        match self {
            Self::Known(map, layout) => {
                let nodes = layout.links.bias(layout.nodes, layout.node_size);
                let index = b.shr(link, layout.links.shift);
                element(b, part_of_map(b, map, "nodes", nodes), index, layout.node_size)
            }
            Self::Listed(record) => {
                let index = b.shr(link, record.part(b, Part::LinkShift));
                record.element(b, [Part::Nodes, Part::NodeSize], index)
            }
        }
    }

    pub(in crate::ir::passes) fn key_address(
        self,
        b: &Builder,
        link: Value,
        words: usize,
    ) -> (Space, Address) {
        match self {
            Self::Known(_, HashLayout { keys_are_beside_values: true, .. }) => {
                (Space::Value, (link, -8 * words as i32))
            }
            Self::Known(..) => (Space::Host, (self.node(b, link), 8)),
            Self::Listed(record) => {
                (Space::Host, (record.element(b, [Part::Keys, Part::KeyStride], link), 0))
            }
        }
    }
}

/// The arena address of a worker's copy of an entry's value.
pub(in crate::ir::passes) fn value_address(
    b: &Builder,
    (table, slab): (&HashLayout, SlabLayout),
    link: Value,
    worker: Value,
) -> Value {
    if table.keys_are_beside_values { link } else { slot_address(b, slab.by_link(), link, worker) }
}

/// The host address of an LRU entry's mark.
pub(in crate::ir::passes) fn mark_address(
    b: &Builder,
    map: u32,
    (table, marks): (&HashLayout, usize),
    link: Value,
) -> Value {
    b.add(b.shr(link, table.links.shift), part_of_map(b, map, "marks", table.links.bias(marks, 1)))
}

/// Sets an LRU entry's mark. Several workers store only if they must, and so keep sharing its cache
/// line.
pub(in crate::ir::passes) fn mark_used(b: &Builder, workers: u32, mark: Value) {
    let set = || b.store(Space::Host, (mark, 0), 1, b.constant(1));
    match workers {
        1 => set(),
        _ => b.rarely(b.compare(Cond::Eq, b.load(Space::Host, (mark, 0), 1), 0), set),
    }
}
