//! Replaces `bpf_map_lookup_elem` and `bpf_map_lookup_percpu_elem` with a search on a key that is in
//! registers.
//!
//! The search does what the map's own reader does. It leaves to the helper whatever is unusual, such
//! as a key that is out of bounds, or a writer at work in a trie.

pub(super) mod directory;
pub(super) mod hash;
mod trie;

use xdplane_abi::helper::Intrinsic;
use xdplane_maps::{Inline, Map, SlabLayout};

use super::Context;
use crate::ir::{Address, Block, Builder, CallSite, Fact, Function, Input, Op, Order, Value};
use crate::isa::{AccessKind, AluOp, Cond};
use crate::pointer;
use crate::runtime::{Resources, Shape};
use hash::HashTable;

/// Which of the helper's arguments they are.
pub(super) const KEY: usize = 1;
const WORKER: usize = 2;

/// Where a search goes unless it finds the key.
#[derive(Clone, Copy)]
struct Exits {
    miss: Block,
    /// Calls the helper.
    unsure: Block,
}

enum Searched<'a> {
    Known(u32, &'a Map),
    /// A map that is chosen as the program runs, and the host address of the directory.
    Listed(Shape, usize),
}

pub(super) fn run(function: &mut Function, Context { resources, .. }: Context<'_>) {
    function.replace_calls(|site| {
        let is_lookup = site.is(Intrinsic::MapLookup) || site.is(Intrinsic::MapLookupPerCpu);
        is_lookup.then(|| look_up(site, resources))?
    });
}

fn look_up(site: CallSite<'_>, resources: &Resources) -> Option<Value> {
    let (b, pointer) = (site.b, site.args[KEY]);
    let (searched, key_size) = match (site.map(resources), site.call.facts[0]) {
        (Some((index, map)), _) if map.inline().is_some() => {
            (Searched::Known(index, map), map.definition().key_size)
        }
        (_, Fact::MapOf(shape))
            if site.is(Intrinsic::MapLookup) && (shape.readable || shape.writable) =>
        {
            (Searched::Listed(shape, resources.directory.address()?), shape.key_size)
        }
        _ => return None,
    };
    let is_valid = match site.call.facts[KEY] {
        Fact::Stack(_) | Fact::ValidPacket | Fact::ValidValue => None,
        Fact::ValidOrNull => Some(pointer),
        Fact::Packet => Some(b.is_in_packet(pointer, key_size)),
        Fact::Value => Some(b.is_in_value(pointer, key_size, AccessKind::Read)),
        _ => return None,
    };
    site.call.facts[KEY].stack().inspect(|&slot| _ = b.emit(Op::Key(slot), &[]));
    let (hit, done, exits) =
        (b.block(), b.block(), Exits { miss: b.block(), unsure: b.cold_block() });
    is_valid.inspect(|&is_valid| b.guard(is_valid, exits.unsure));

    let found = match searched {
        Searched::Known(index, map) if site.is(Intrinsic::MapLookupPerCpu) => {
            // An entry counts as used even if there is no such worker.
            let worker = b.truncate(site.args[WORKER], 32);
            let found = search(site, resources, (index, map), worker, exits);
            b.guard(b.compare(Cond::Lt, worker, map.copies()), exits.miss);
            found
        }
        Searched::Known(index, map) => {
            search(site, resources, (index, map), b.input(Input::Worker), exits)
        }
        Searched::Listed(shape, address) => {
            directory::search(site, resources, (address, shape), exits)
        }
    };
    b.jump(hit.with(&[found]));
    b.enter(exits.unsure);
    let result = site.call_helper();
    b.branch(result, hit.with(&[b.truncate(result, 32)]), exits.miss);

    b.enter(hit);
    let found = b.parameter(hit);
    b.jump(done.with(&[match searched {
        Searched::Known(_, map) if map.definition().kind.holds_maps() => {
            b.or(found, pointer::map_handle(0))
        }
        _ => b.value_pointer(found),
    }]));
    b.enter(exits.miss);
    b.jump(done.with(&[b.constant(0)]));
    b.enter(done);
    Some(b.parameter(done))
}

/// Continues with the arena address of the worker's value, or the inner map's index.
fn search(
    site: CallSite<'_>,
    resources: &Resources,
    (index, map): (u32, &Map),
    worker: Value,
    exits: Exits,
) -> Value {
    let (b, key) = (site.b, || site.load_words(KEY, 0, map.definition().key_size));
    let part = |name, address| part_of_map(b, index, name, address);
    let check_index =
        |key| b.guard(b.compare(Cond::Lt, key, map.definition().max_entries), exits.miss);
    let sparse_word = |words, key| {
        check_index(key);
        let word = b.load_shared(Order::Atomic, (element(b, part("words", words), key, 8), 0));
        b.guard(word, exits.miss);
        word
    };
    match map.inline().expect("the caller has checked") {
        Inline::Array(slab) => {
            let key = key()[0];
            if !site.call.never_null {
                check_index(key);
            }
            slot_address(b, slab, key, worker)
        }
        Inline::Sparse(slab, present) => {
            let key = key()[0];
            sparse_word(present, key);
            slot_address(b, slab, key, worker)
        }
        inline @ (Inline::Hash(layout, slab) | Inline::Lru(layout, slab, _)) => {
            let link = HashTable::Known(index, &layout).search(b, resources, &key(), exits.miss);
            if let Inline::Lru(.., marks) = inline {
                let mark = hash::mark_address(b, index, (&layout, marks), link);
                hash::mark_used(b, resources.workers, mark);
            }
            hash::value_address(b, (&layout, slab), link, worker)
        }
        Inline::Trie(layout, slab) => {
            slot_address(b, slab.by_link(), trie::search(site, index, map, &layout, exits), worker)
        }
        Inline::IdByIndex(words) => b.truncate(sparse_word(words, key()[0]), 32),
        Inline::IdByKey(layout, ids) => {
            let ids = part("ids", layout.links.bias(ids, 8));
            let id = |link| b.load_shared(Order::Atomic, (element(b, ids, link, 8), 0));
            HashTable::Known(index, &layout).read(b, &key(), exits.miss, true, id)
        }
    }
}

/// The key of a lookup in the form that [`Map::prefetch`] takes.
pub(super) fn prefetch_hint(site: CallSite<'_>, map: &Map) -> Vec<Value> {
    let (b, definition) = (site.b, map.definition());
    let key = || site.load_words(KEY, 0, definition.key_size);
    match map.inline() {
        Some(Inline::Array(_)) => vec![b.min(key()[0], definition.max_entries - 1)],
        Some(Inline::Hash(..) | Inline::Lru(..)) => vec![hash::hash(b, &key())],
        Some(Inline::Trie(..)) => {
            let (len, data) = trie::load_prefix(site, map);
            [vec![b.shl(len, 32)], data].concat()
        }
        _ => Vec::new(),
    }
}

/// The arena address of a worker's copy of a value.
pub(super) fn slot_address(b: &Builder, slab: SlabLayout, slot: Value, worker: Value) -> Value {
    let start = match slab.worker_stride {
        0 => b.constant(slab.start),
        stride => b.add(b.mul(worker, stride), slab.start),
    };
    // In 32 bits, so that the address needs no truncation later.
    b.alu(AluOp::Add, false, b.alu(AluOp::Mul, false, slot, slab.stride), start)
}

pub(super) fn part_of_map(b: &Builder, index: u32, part: &str, address: usize) -> Value {
    b.host_address(format!("map{index}.{part}"), address)
}

pub(super) fn element(b: &Builder, array: Value, index: Value, size: u32) -> Value {
    b.add(b.mul(index, size), array)
}

fn is_still(b: &Builder, address: Address, seen: Value) -> Value {
    b.compare(Cond::Eq, b.load_shared(Order::Atomic, address), seen)
}
