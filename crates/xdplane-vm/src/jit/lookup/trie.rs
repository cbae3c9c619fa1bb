//! A lookup in an LPM trie: one try of its reader, whose module says why that is right.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Value, condcodes::IntCC};
use xdplane_maps::TrieLayout;

use super::Exits;
use crate::analysis::State;
use crate::isa::Place;
use crate::jit::runtime::Site;
use crate::jit::translator::Translator;

const LENGTH_SIZE: u32 = 4;

/// A trie's key.
pub(super) struct Prefix {
    len: Value,
    /// In little-endian words.
    data: Vec<Value>,
    most_bits: u32,
}

impl Translator<'_> {
    pub(super) fn prefix(&mut self, state: &State, site: Site, key: Place) -> Prefix {
        let data = Place { offset: LENGTH_SIZE as i16, size: key.size - LENGTH_SIZE, ..key };
        Prefix {
            len: self.words(state, site, Place { size: LENGTH_SIZE, ..key })[0],
            data: self.words(state, site, data),
            most_bits: 8 * data.size,
        }
    }

    pub(super) fn as_hint(&mut self, key: &Prefix) -> Vec<Value> {
        [&[self.b.ins().ishl_imm_u(key.len, 32)], &key.data[..]].concat()
    }

    /// Continues with the entry's number.
    pub(super) fn longest_match(&mut self, trie: &TrieLayout, key: &Prefix, exits: Exits) -> Value {
        let Prefix { len, most_bits, .. } = *key;
        let is_valid =
            self.b.ins().icmp_imm_u(IntCC::UnsignedLessThanOrEqual, len, i64::from(most_bits));
        self.go_on_if(is_valid, exits.miss);
        let data: Vec<_> = key.data.iter().map(|&word| self.b.ins().bswap(word)).collect();
        let version = (self.constant(trie.version as u64), 0);
        let seen = self.shared_word(version);
        let [at_cell, not_next, at_leaf, at_far, down, done] =
            [(); 6].map(|()| self.b.create_block());
        let index = self.b.ins().ushr_imm_u(data[0], i64::from(64 - trie.root_bits));
        let cell = self.element(trie.root, index, 8);
        let (end, none) = (self.constant(trie.root_bits.into()), self.constant(0));
        self.b.ins().jump(at_cell, &[cell.into(), end.into(), none.into()]);

        let [cell, end, best] = self.parameters(at_cell);
        self.b.switch_to_block(at_cell);
        // A key that ends within a node must search the cell's chain.
        let passes = self.b.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, len, end);
        self.go_on_if(passes, exits.unsure);
        let cell = self.ordered_word((cell, 0));
        let cover = self.b.ins().ushr_imm_u(cell, 32);
        let best = self.b.ins().select(cover, cover, best);
        let low = self.truncate(cell, 32);
        let (number, below) = (self.b.ins().ushr_imm_u(low, 2), self.b.ins().band_imm_u(low, 3));
        let is_next = self.b.ins().icmp_imm_u(IntCC::Equal, below, i64::from(TrieLayout::NEXT));
        self.b.ins().brif(is_next, down, &[end.into()], not_next, &[]);

        self.enter(not_next);
        let is_far = self.b.ins().icmp_imm_u(IntCC::Equal, below, i64::from(TrieLayout::FAR));
        self.b.ins().brif(is_far, at_far, &[], at_leaf, &[]);

        // An empty cell has number 0, whose record is blank. That costs less than a wrong guess.
        self.enter(at_leaf);
        let (_, contains) = self.record(trie.entries, number, len, &data);
        let leaf = self.b.ins().select(number, number, best);
        let entry = self.b.ins().select(contains, leaf, best);
        self.b.ins().jump(done, &[entry.into()]);

        self.enter(at_far);
        let (start, contains) = self.record(trie.labels, number, len, &data);
        let is_later = self.b.ins().icmp(IntCC::UnsignedGreaterThan, start, end);
        let goes_on = self.b.ins().band(contains, is_later);
        self.b.ins().brif(goes_on, down, &[start.into()], done, &[best.into()]);

        let [start] = self.parameters(down);
        self.enter(down);
        let (goes_on, deeper) =
            (self.b.ins().icmp(IntCC::UnsignedGreaterThan, len, start), self.b.create_block());
        self.b.ins().brif(goes_on, deeper, &[], done, &[best.into()]);
        self.enter(deeper);
        let index = self.cell_index(&data, start);
        let first = self.b.ins().ishl_imm_u(number, i64::from(TrieLayout::STRIDE));
        let index = self.b.ins().iadd(first, index);
        let cell = self.element(trie.nodes, index, 8);
        let end = self.b.ins().iadd_imm_u(start, i64::from(TrieLayout::STRIDE));
        self.b.ins().jump(at_cell, &[cell.into(), end.into(), best.into()]);
        self.b.seal_block(at_cell);

        let [entry] = self.parameters(done);
        self.enter(done);
        let unchanged = self.is_still(version, seen);
        self.go_on_if(unchanged, exits.unsure);
        self.go_on_if(entry, exits.miss);
        entry
    }

    fn parameters<const COUNT: usize>(&mut self, block: Block) -> [Value; COUNT] {
        [(); COUNT].map(|()| self.b.append_block_param(block, I64))
    }

    /// The bits that choose a cell of a node that starts at bit `start`.
    fn cell_index(&mut self, data: &[Value], start: Value) -> Value {
        let word = (0..).step_by(64).zip(data).skip(1).fold(data[0], |earlier, (first, &word)| {
            let is_reached =
                self.b.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, start, first);
            self.b.ins().select(is_reached, word, earlier)
        });
        // The shift is by the remainder of 64.
        let rest = self.b.ins().ishl(word, start);
        self.b.ins().ushr_imm_u(rest, i64::from(64 - TrieLayout::STRIDE))
    }

    /// A record's length, and whether a lookup of the key matches it.
    fn record(
        &mut self,
        records: usize,
        number: Value,
        len: Value,
        data: &[Value],
    ) -> (Value, Value) {
        let record = self.element(records, number, 8 * (1 + data.len() as u32));
        let own = self.ordered_word((record, 0));
        let own = self.truncate(own, 16);
        let mut common = None;
        for (nth, &word) in data.iter().enumerate().rev() {
            let stored = self.ordered_word((record, 8 + 8 * nth as i32));
            let difference = self.b.ins().bxor(stored, word);
            let here = self.b.ins().clz(difference);
            let here = self.b.ins().iadd_imm_u(here, 64 * nth as i64);
            common =
                Some(common.map_or(here, |later| self.b.ins().select(difference, here, later)));
        }
        let common = common.map_or(len, |common| self.b.ins().umin(common, len));
        (own, self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, own, common))
    }
}
