//! Makes the usual updates and deletions in a hash or LRU map without a call.
//!
//! The code does what the table's own writer does, in `xdplane-maps`, and leaves each slot, mark and
//! hand exactly as that would. It needs the worker's pool, which the first direct call of a batch
//! leases. Before anything else that is unusual, such as a busy bucket or an empty pool, it calls the
//! map as well, having changed nothing that the map would not.

mod writer;

use xdplane_abi::Errno;
use xdplane_abi::map_type::{Operation, update};
use xdplane_maps::{HashLayout, Inline, PoolWord};

use super::Context;
use super::direct_map_calls::{self, FLAGS, VALUE};
use super::inline_lookups::hash;
use crate::ir::{Block, CallSite, Function, Input, Space, Value};
use crate::isa::Cond;
use crate::runtime::Resources;
use writer::{Entry, Writer};

/// A longer copy is not worth the code that it takes.
const MOST_BYTES: u32 = 256;
/// Each takes as long to compile as a hundred instructions. A program with more uses few for one packet.
const MOST_SITES: u32 = 24;

pub(super) fn run(function: &mut Function, Context { resources, .. }: Context<'_>) {
    let mut count = 0;
    function.replace_calls(|site| {
        let is_wanted = count < MOST_SITES && direct_map_calls::is_valid_change(site);
        is_wanted.then(|| change(site, resources))?.inspect(|_| count += 1)
    });
}

fn change(site @ CallSite { b, call, .. }: CallSite<'_>, resources: &Resources) -> Option<Value> {
    let (index, map) = site.map(resources)?;
    let definition = map.definition();
    let (layout, slab, marks) = match map.inline()? {
        Inline::Hash(layout, slab) => (layout, slab, None),
        Inline::Lru(layout, slab, marks) => (layout, slab, Some(marks)),
        _ => return None,
    };
    let is_plain_copy = definition.spin_lock.is_none()
        && definition.key_size.saturating_add(definition.value_size) <= MOST_BYTES;
    let flags = match call.helper.map_operation? {
        Operation::Delete => None,
        _ => Some(site.constant(FLAGS).filter(|&flags| flags <= update::EXIST && is_plain_copy)?),
    };
    // The worker's number indexes the pools. Only the map can cancel an entry's timer.
    if layout.workers != resources.workers || definition.timer.is_some() {
        return None;
    }

    let key = direct_map_calls::load_key(site, definition.key_size);
    let (by_call, absent, done) = (b.cold_block(), b.block(), b.block());
    let writer = Writer::lock(b, index, (&layout, marks), &key, by_call);
    let change = Change { site, map, slab, layout: &layout, writer: &writer, key: &key, done };
    let entry = writer.find(&key, absent);
    match flags {
        None => change.delete(entry),
        Some(update::NO_EXIST) => change.refuse(Errno::EEXIST),
        Some(_) if definition.kind.is_per_cpu() => change.overwrite(entry),
        Some(_) => change.replace(entry),
    }
    b.enter(absent);
    match flags {
        None | Some(update::EXIST) => change.refuse(Errno::ENOENT),
        // The other workers' copies must be cleared.
        Some(_) if map.copies() > 1 => b.jump(writer.give_up),
        Some(_) => change.insert(),
    }
    b.enter(by_call);
    let map = direct_map_calls::address_of(b, index, map);
    b.jump(done.with(&[direct_map_calls::change(site, map, &key)]));
    b.enter(done);
    Some(b.parameter(done))
}

/// The cases of a change. Each starts with the key's bucket locked, and ends its block.
struct Change<'a> {
    site: CallSite<'a>,
    map: &'a xdplane_maps::Map,
    slab: xdplane_maps::SlabLayout,
    layout: &'a HashLayout,
    writer: &'a Writer<'a>,
    key: &'a [Value],
    /// Takes the helper's result.
    done: Block,
}

impl Change<'_> {
    fn finish(&self, result: u64) {
        self.site.b.jump(self.done.with(&[self.site.b.constant(result)]));
    }

    fn refuse(&self, errno: Errno) {
        self.writer.unlock_unchanged();
        self.finish(errno.negated());
    }

    fn delete(&self, entry: Entry) {
        let (b, writer) = (self.site.b, self.writer);
        writer.relink(entry, writer.next(entry.link));
        writer.free(entry.link, writer.get(PoolWord::Free));
        let room = writer.get(PoolWord::Room);
        writer.set(PoolWord::Room, b.add(room, 1));
        b.rarely(b.compare(Cond::Eq, room, 0), || writer.add_to_sources(1));
        self.finish(0);
    }

    fn overwrite(&self, entry: Entry) {
        self.write_value(entry.link);
        self.writer.mark_used(entry.link);
        self.writer.unlock();
        self.finish(0);
    }

    fn replace(&self, entry: Entry) {
        let (b, writer) = (self.site.b, self.writer);
        let link = writer.get(PoolWord::Free);
        b.guard(link, writer.give_up);
        let other_free = writer.next(link);
        self.write_value(link);
        writer.write_entry(link, self.key, writer.next(entry.link));
        writer.mark_used(link);
        writer.relink(entry, link);
        writer.free(entry.link, other_free);
        self.finish(0);
    }

    fn insert(&self) {
        let (b, writer) = (self.site.b, self.writer);
        let (no_room, has_slot) = (b.block(), b.block());
        let room = writer.get(PoolWord::Room);
        b.guard(room, no_room);
        let link = writer.get(PoolWord::Free);
        writer.set(PoolWord::Free, writer.next(link));
        writer.set(PoolWord::Room, b.sub(room, 1));
        b.rarely(b.compare(Cond::Eq, room, 1), || writer.add_to_sources(-1));
        b.jump(has_slot.with(&[link]));

        b.enter(no_room);
        b.guard(writer.is_full(), writer.give_up);
        match writer.evict() {
            Some(victim) => b.jump(has_slot.with(&[victim])),
            // The map must note that its size has mattered.
            None if self.map.definition().guessed => b.jump(writer.give_up),
            None => self.refuse(Errno::E2BIG),
        }

        b.enter(has_slot);
        let link = b.parameter(has_slot);
        self.write_value(link);
        writer.link_first(link, self.key);
        self.finish(0);
    }

    /// All the words are loaded first, since the source may lie in the slot itself.
    fn write_value(&self, link: Value) {
        let (b, size) = (self.site.b, self.map.definition().value_size);
        let words = self.site.load_words(VALUE, 0, size);
        let addr = hash::value_address(b, (self.layout, self.slab), link, b.input(Input::Worker));
        writer::store_words(b, (Space::Value, (addr, 0)), &words);
    }
}
