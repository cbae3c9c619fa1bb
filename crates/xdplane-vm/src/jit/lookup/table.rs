//! A lookup in a hash map.

use cranelift_codegen::ir::types::{I64, I128};
use cranelift_codegen::ir::{InstBuilder, Value, condcodes::IntCC};
use xdplane_maps::{HashLayout, Seeds};

use super::Exits;
use crate::jit::memory::Address;
use crate::jit::translator::Translator;
use crate::machine::directory::Part;

#[derive(Clone, Copy)]
pub(super) enum Table<'a> {
    Known(&'a HashLayout),
    /// The host address of its record in the directory.
    Listed(Value),
}

impl Translator<'_> {
    /// One try of the reader's side of `xdplane_maps::table`, which says why it is right. Continues
    /// with the link, and what `value` made of it before the bucket was checked again. Where keys
    /// are beside values, that must be the value's address.
    pub(super) fn find(
        &mut self,
        table: Table<'_>,
        key: &[Value],
        hash: Value,
        Exits { miss, unsure }: Exits,
        value: impl FnOnce(&mut Self, Value) -> Value,
    ) -> (Value, Value) {
        let [compare, absent, found] = [(); 3].map(|()| self.b.create_block());
        let different = self.cold_block();
        let masks = self.masks(table);
        let mask = self.shared_word((masks, 0));
        let index = self.b.ins().band(hash, mask);
        let bucket = (self.bucket(table, index), 0);
        let seen = self.shared_word(bucket);
        let first = self.truncate(seen, 32);
        self.b.ins().brif(first, compare, &[first.into()], absent, &[]);

        let link = self.b.append_block_param(compare, I64);
        self.b.switch_to_block(compare);
        let value = value(self, link);
        let (base, start) = self.stored_key(table, link, value, key.len());
        for (offset, &word) in (start..).step_by(8).zip(key) {
            let stored = self.ordered_word((base, offset));
            let same = self.b.ins().icmp(IntCC::Equal, stored, word);
            self.go_on_if(same, different);
        }
        let unchanged = self.is_still(bucket, seen);
        self.b.ins().brif(unchanged, found, &[], unsure, &[]);

        self.enter(different);
        let node = self.node(table, link);
        let next = self.shared_word((node, 0));
        let next = self.truncate(next, 32);
        let unchanged = self.is_still(bucket, seen);
        self.go_on_if(unchanged, unsure);
        self.b.ins().brif(next, compare, &[next.into()], absent, &[]);
        self.b.seal_block(compare);

        self.enter(absent);
        let settled = self.is_still((masks, 8), mask);
        self.b.ins().brif(settled, miss, &[], unsure, &[]);

        self.enter(found);
        (link, value)
    }

    fn masks(&mut self, table: Table<'_>) -> Value {
        match table {
            Table::Known(table) => self.constant(table.masks as u64),
            Table::Listed(record) => self.part(record, Part::Masks),
        }
    }

    fn bucket(&mut self, table: Table<'_>, index: Value) -> Value {
        match table {
            Table::Known(table) => self.element(table.buckets, index, 8),
            Table::Listed(record) => {
                let buckets = self.part(record, Part::Buckets);
                let offset = self.b.ins().imul_imm_u(index, 8);
                self.b.ins().iadd(buckets, offset)
            }
        }
    }

    fn node(&mut self, table: Table<'_>, link: Value) -> Value {
        match table {
            Table::Known(table) => self.element(table.nodes, link, table.node_size),
            Table::Listed(record) => {
                self.listed_element(record, [Part::Nodes, Part::NodeSize], link)
            }
        }
    }

    fn stored_key(&mut self, table: Table<'_>, link: Value, addr: Value, words: usize) -> Address {
        match table {
            Table::Known(HashLayout { keys_are_beside_values: true, .. }) => {
                self.in_arena(addr, -8 * words as i16)
            }
            Table::Known(_) => (self.node(table, link), 8),
            Table::Listed(record) => {
                (self.listed_element(record, [Part::Keys, Part::KeyStride], link), 0)
            }
        }
    }

    /// Stores only if it must, so that workers can keep sharing the cache line.
    pub(super) fn mark_used(&mut self, mark: Value) {
        let (unmarked, marked) = (self.cold_block(), self.b.create_block());
        let is_marked = self.read((mark, 0), 1);
        self.b.ins().brif(is_marked, marked, &[], unmarked, &[]);
        self.enter(unmarked);
        let one = self.constant(1);
        self.write((mark, 0), 1, one);
        self.b.ins().jump(marked, &[]);
        self.enter(marked);
    }

    /// With constant seeds, a second lookup of the key would keep the first one's products alive.
    pub(super) fn hash(&mut self, table: Table<'_>, key: &[Value]) -> Value {
        let (mut sum, masks) = (self.constant(0), self.masks(table));
        for (pair, seeds) in key.chunks(2).zip((16..).step_by(16)) {
            let [first, second] = [0, 1].map(|half| {
                let seed = self.read((masks, seeds + 8 * half as i32), 8);
                pair.get(half).map_or(seed, |&word| self.b.ins().bxor(word, seed))
            });
            let product = self.fold(first, second);
            sum = self.b.ins().bxor(sum, product);
        }
        let finish = self.constant(Seeds::FINISH);
        self.fold(sum, finish)
    }

    fn fold(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|factor| self.b.ins().uextend(I128, factor));
        let product = self.b.ins().imul(a, b);
        let (low, high) = self.b.ins().isplit(product);
        self.b.ins().bxor(low, high)
    }
}
