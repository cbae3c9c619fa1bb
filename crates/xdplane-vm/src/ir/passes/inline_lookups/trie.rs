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
    b.guard(b.compare(Cond::Le, len, 8 * (map.definition().key_size - LENGTH_SIZE)), exits.miss);
    let data: Vec<_> = data.iter().map(|&word| b.alu(AluOp::Swap(64), true, word, 0)).collect();
    let version = (part("version", trie.version), 0);
    let seen = b.load_shared(Order::Atomic, version);
    let [at_cell, not_next, at_leaf, at_far, down, done] = [(); 6].map(|()| b.block());
    let cell = element(b, part("root", trie.root), b.shr(data[0], 64 - trie.root_bits), 8);
    b.jump(at_cell.with(&[cell, b.constant(trie.root_bits), b.constant(0)]));

    b.enter(at_cell);
    let [cell, end, best] = [(); 3].map(|()| b.parameter(at_cell));
    // A key that ends within a node must search the cell's chain.
    b.guard(b.compare(Cond::Ge, len, end), exits.unsure);
    let cell = b.load_shared(Order::Ordered, (cell, 0));
    let (cover, low) = (b.shr(cell, 32), b.truncate(cell, 32));
    let (best, number, below) = (b.select(cover, cover, best), b.shr(low, 2), b.and(low, 3));
    b.branch(b.compare(Cond::Eq, below, TrieLayout::NEXT), down.with(&[end]), not_next);

    b.enter(not_next);
    b.branch(b.compare(Cond::Eq, below, TrieLayout::FAR), at_far, at_leaf);

    // An empty cell has number 0, whose record is blank. That costs less than a wrong guess.
    b.enter(at_leaf);
    let (_, matches) = compare_record(b, part("entries", trie.entries), number, len, &data);
    b.jump(done.with(&[b.select(matches, b.select(number, number, best), best)]));

    b.enter(at_far);
    let (start, matches) = compare_record(b, part("labels", trie.labels), number, len, &data);
    let goes_on = b.and(matches, b.compare(Cond::Gt, start, end));
    b.branch(goes_on, down.with(&[start]), done.with(&[best]));

    b.enter(down);
    let start = b.parameter(down);
    b.guard(b.compare(Cond::Gt, len, start), done.with(&[best]));
    let position = cell_index(b, &data, start);
    let cell = element(
        b,
        part("nodes", trie.nodes),
        b.add(b.shl(number, TrieLayout::STRIDE), position),
        8,
    );
    b.jump(at_cell.with(&[cell, b.add(start, TrieLayout::STRIDE), best]));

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

/// A record's prefix length, and whether the key matches the record.
fn compare_record(
    b: &Builder,
    records: Value,
    number: Value,
    len: Value,
    data: &[Value],
) -> (Value, Value) {
    let record = element(b, records, number, 8 * (1 + data.len() as u32));
    let own = b.truncate(b.load_shared(Order::Ordered, (record, 0)), 16);
    let mut common = None;
    for (nth, &word) in data.iter().enumerate().rev() {
        let difference = b.xor(b.load_shared(Order::Ordered, (record, 8 + 8 * nth as i32)), word);
        let here = b.add(b.emit(Op::LeadingZeros, &[difference]), 64 * nth as u32);
        common = Some(common.map_or(here, |later| b.select(difference, here, later)));
    }
    (own, b.compare(Cond::Le, own, common.map_or(len, |common| b.min(common, len))))
}
