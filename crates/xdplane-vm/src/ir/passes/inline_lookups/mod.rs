//! Replaces `bpf_map_lookup_elem` with a search on a key that is in registers.
//!
//! The search makes one attempt at what the map's own reader does. It leaves to the helper whatever
//! is unusual: a key that is out of bounds, or a writer at work.

mod directory;
mod hash;
mod trie;

use xdplane_abi::helper::Intrinsic;
use xdplane_maps::{Inline, Map, SlabLayout};

use super::Context;
use crate::ir::call_site::MOST_BYTES_IN_REGISTERS;
use crate::ir::{Address, Block, Builder, CallSite, Fact, Function, Input, Op, Order, Value};
use crate::isa::{AccessKind, AluOp, Cond};
use crate::pointer;
use crate::runtime::{Resources, Shape};
use hash::HashTable;

/// Which of the helper's arguments it is.
pub(super) const KEY: usize = 1;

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
    function
        .replace_calls(|site| site.is(Intrinsic::MapLookup).then(|| look_up(site, resources))?);
}

fn look_up(site: CallSite<'_>, resources: &Resources) -> Option<Value> {
    let (b, pointer) = (site.b, site.args[KEY]);
    let (searched, key_size) = match (site.map(resources), site.call.facts[0]) {
        (Some((index, map)), _) if map.inline().is_some() => {
            (Searched::Known(index, map), map.definition().key_size)
        }
        (_, Fact::MapOf(shape)) if shape.readable || shape.writable => {
            (Searched::Listed(shape, resources.directory.address()?), shape.key_size)
        }
        _ => return None,
    };
    let is_valid = match site.call.facts[KEY] {
        _ if key_size > MOST_BYTES_IN_REGISTERS => return None,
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
        Searched::Known(index, map) => search(site, index, map, exits),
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

/// Continues with the value's arena address, or the inner map's index.
fn search(site: CallSite<'_>, index: u32, map: &Map, exits: Exits) -> Value {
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
            slot_address(b, slab, key)
        }
        Inline::Sparse(slab, present) => {
            let key = key()[0];
            sparse_word(present, key);
            slot_address(b, slab, key)
        }
        inline @ (Inline::Hash(layout, slab) | Inline::Lru(layout, slab, _)) => {
            let address = |link| slot_address(b, slab.by_link(), link);
            let (link, addr) = HashTable::Known(index, &layout).search(b, &key(), exits, address);
            if let Inline::Lru(.., marks) = inline {
                hash::mark_used(b, b.add(link, part("marks", marks - 1)));
            }
            addr
        }
        Inline::Trie(layout, slab) => {
            slot_address(b, slab.by_link(), trie::search(site, index, map, &layout, exits))
        }
        Inline::IdByIndex(words) => b.truncate(sparse_word(words, key()[0]), 32),
        Inline::IdByKey(layout, ids) => {
            let id =
                |link| b.load_shared(Order::Atomic, (element(b, part("ids", ids - 8), link, 8), 0));
            HashTable::Known(index, &layout).search(b, &key(), exits, id).1
        }
    }
}

/// The key of a lookup in the form that [`Map::prefetch`] takes.
pub(super) fn prefetch_hint(site: CallSite<'_>, index: u32, map: &Map) -> Vec<Value> {
    let (b, definition) = (site.b, map.definition());
    let key = || site.load_words(KEY, 0, definition.key_size);
    match map.inline() {
        Some(Inline::Array(_)) => vec![b.min(key()[0], definition.max_entries - 1)],
        Some(Inline::Hash(layout, _) | Inline::Lru(layout, ..)) => {
            vec![HashTable::Known(index, &layout).hash(b, &key())]
        }
        Some(Inline::Trie(..)) => {
            let (len, data) = trie::load_prefix(site, map);
            [vec![b.shl(len, 32)], data].concat()
        }
        _ => Vec::new(),
    }
}

/// The arena address of the running worker's copy of a value.
pub(super) fn slot_address(b: &Builder, slab: SlabLayout, slot: Value) -> Value {
    let start = match slab.worker_stride {
        0 => b.constant(slab.start),
        stride => b.add(b.mul(b.input(Input::Worker), stride), slab.start),
    };
    // In 32 bits, so that the address needs no truncation later.
    b.alu(AluOp::Add, false, b.alu(AluOp::Mul, false, slot, slab.stride), start)
}

pub(super) fn part_of_map(b: &Builder, index: u32, part: &str, address: usize) -> Value {
    b.host_address(format!("map{index}.{part}"), address)
}

fn element(b: &Builder, array: Value, index: Value, size: u32) -> Value {
    b.add(b.mul(index, size), array)
}

fn is_still(b: &Builder, address: Address, seen: Value) -> Value {
    b.compare(Cond::Eq, b.load_shared(Order::Atomic, address), seen)
}
