//! The search of an LPM trie. The trie's own module, in `xdplane-maps`, says why it is right.

use xdplane_maps::{Map, TrieLayout};

use super::{Exits, KEY, element, is_still, part_of_map};
use crate::ir::{Builder, CallSite, Op, Order, Value};
use crate::isa::{AluOp, Cond};

const LENGTH_SIZE: u32 = 4;

/// The key's prefix length, and its data in little-endian words.
pub(super) fn load_prefix(site: CallSite<'_>, map: &Map) -> (Value, Vec<Value>) {
    let len = site.load_words(KEY, 0, LENGTH_SIZE)[0];
    (len, site.load_words(KEY, LENGTH_SIZE, map.definition().key_size - LENGTH_SIZE))
}

/// Continues with the number of the entry that has the longest match.
pub(super) fn search(
    site: CallSite<'_>,
    index: u32,
    map: &Map,
    trie: &TrieLayout,
    exits: Exits,
) -> Value {
    let (b, (len, data)) = (site.b, load_prefix(site, map));
    let part = |name, address| part_of_map(b, index, name, address);
    let bits = 8 * (map.definition().key_size - LENGTH_SIZE);
    b.guard(b.compare(Cond::Le, len, bits), exits.miss);
    // A key that ends within a node must search the cell's chain.
    b.guard(b.compare(Cond::Ge, len, trie.root_bits), exits.unsure);
    let version = (part("version", trie.version), 0);
    let seen = b.load_shared(Order::Atomic, version);
    let position = match trie.root_bits {
        8 => b.truncate(data[0], 8),
        _ => b.alu(AluOp::Swap(16), true, data[0], 0),
    };
    let cell = b.load_shared(Order::Ordered, (element(b, part("root", trie.root), position, 8), 0));
    // Most of a small trie's root is empty. One load shows that, so no writer can spoil it.
    b.guard(cell, exits.miss);

    let data: Vec<_> = data.iter().map(|&word| b.alu(AluOp::Swap(64), true, word, 0)).collect();
    let key = Key { len, bits, data };
    let [at_node, at_leaf, at_far, down, done] = [(); 5].map(|()| b.block());
    let follow = |cell, end, best| {
        let is_node = b.compare(Cond::Overlap, cell, TrieLayout::NEXT & TrieLayout::FAR);
        b.branch(is_node, at_node.with(&[cell, end, best]), at_leaf.with(&[cell, best]));
    };
    let child = |cell| b.alu(AluOp::Shr, false, cell, 2);
    follow(cell, b.constant(trie.root_bits), b.shr(cell, 32));

    // An empty cell has number 0, whose record is blank. That costs less than a wrong guess.
    b.enter(at_leaf);
    let (number, best) = (child(b.parameter(at_leaf)), b.parameter(at_leaf));
    let (_, matches) = key.compare_record(b, part("entries", trie.entries), number);
    b.jump(done.with(&[b.select(matches, b.select(number, number, best), best)]));

    b.enter(at_node);
    let [cell, end, best] = [(); 3].map(|()| b.parameter(at_node));
    let is_far = b.compare(Cond::Overlap, cell, TrieLayout::NEXT ^ TrieLayout::FAR);
    let number = child(cell);
    b.branch(is_far, at_far, down.with(&[end]));

    b.enter(at_far);
    let (start, matches) = key.compare_record(b, part("labels", trie.labels), number);
    let goes_on = b.and(matches, b.compare(Cond::Gt, start, end));
    b.branch(goes_on, down.with(&[start]), done.with(&[best]));

    b.enter(down);
    let (start, ends_here) = (b.parameter(down), b.block());
    let end = b.add(start, TrieLayout::STRIDE);
    b.guard(b.compare(Cond::Le, end, len), ends_here);
    let position = b.add(b.shl(number, TrieLayout::STRIDE), cell_index(b, &key.data, start));
    let cell = element(b, part("nodes", trie.nodes), position, 8);
    let cell = b.load_shared(Order::Ordered, (cell, 0));
    let cover = b.shr(cell, 32);
    follow(cell, end, b.select(cover, cover, best));

    b.enter(ends_here);
    b.branch(b.compare(Cond::Gt, len, start), exits.unsure, done.with(&[best]));

    b.enter(done);
    let entry = b.parameter(done);
    b.guard(is_still(b, version, seen), exits.unsure);
    b.guard(entry, exits.miss);
    entry
}

/// The bits of the key that choose a cell of a node which starts at bit `start`.
fn cell_index(b: &Builder, data: &[Value], start: Value) -> Value {
    let word = (0..).step_by(64).zip(data).skip(1).fold(data[0], |earlier, (first, &word)| {
        b.select(b.compare(Cond::Ge, start, first), word, earlier)
    });
    // The shift is by the remainder of 64.
    b.shr(b.shl(word, start), 64 - TrieLayout::STRIDE)
}

/// The prefix that is looked up.
struct Key {
    len: Value,
    /// The greatest length that the trie allows.
    bits: u32,
    /// Big-endian words.
    data: Vec<Value>,
}

impl Key {
    /// A record's prefix length, and whether the key matches the record.
    fn compare_record(&self, b: &Builder, records: Value, number: Value) -> (Value, Value) {
        let record = element(b, records, number, 8 * (1 + self.data.len() as u32));
        let own = b.truncate(b.load_shared(Order::Ordered, (record, 0)), 16);
        let mut common = None;
        for (nth, &word) in self.data.iter().enumerate().rev() {
            let stored = b.load_shared(Order::Ordered, (record, 8 + 8 * nth as i32));
            let difference = b.xor(stored, word);
            let here = b.add(b.emit(Op::LeadingZeros, &[difference]), 64 * nth as u32);
            common = Some(common.map_or(here, |later| b.select(difference, here, later)));
        }
        let common = common.unwrap_or(self.len);
        // The length is nearly always a constant, and no record is longer than a whole address.
        let is_whole = b.compare(Cond::Eq, self.len, self.bits);
        (own, b.compare(Cond::Le, own, b.select(is_whole, common, b.min(common, self.len))))
    }
}
