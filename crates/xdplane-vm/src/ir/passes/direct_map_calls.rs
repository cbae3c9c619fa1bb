//! Calls a map directly for an update, a deletion, a push, a pop or a peek whose arguments need no
//! check. An array's update needs no call at all.

use xdplane_abi::Errno;
use xdplane_abi::helper::Intrinsic;
use xdplane_abi::map_type::{Operation, update};
use xdplane_maps::{Inline, Map, SlabLayout};

use super::Context;
use super::inline_lookups::directory::DirectoryRecord;
use super::inline_lookups::{KEY, slot_address};
use crate::ir::{Builder, CallSite, Fact, Function, Input, Op, Space, Value};
use crate::isa::Cond;
use crate::runtime::directory::{Part, Structure};
use crate::runtime::{Resources, Shape};

/// Which of an update's arguments they are.
pub(super) const VALUE: usize = 2;
pub(super) const FLAGS: usize = 3;

pub(super) fn run(function: &mut Function, Context { resources, .. }: Context<'_>) {
    function.replace_calls(|site @ CallSite { b, args, call }| {
        let operation = call.helper.map_operation.filter(|_| site.is(Intrinsic::MapCall))?;
        if let Fact::MapOf(shape) = call.facts[0] {
            return change_listed(site, resources, shape);
        }
        let (index, map) = site.map(resources)?;
        match (operation, call.facts.get(1)?) {
            _ if is_valid_change(site) => {
                let key = load_key(site, map.definition().key_size);
                let only_copies = operation == Operation::Update
                    && matches!(site.constant(FLAGS), Some(update::ANY | update::EXIST))
                    && site.can_load(VALUE, map.definition().value_size)
                    && map.definition().spin_lock.is_none()
                    && map.definition().timer.is_none();
                Some(match map.inline() {
                    Some(Inline::Array(slab)) if only_copies => {
                        update_array(site, map, slab, key[0])
                    }
                    _ => change(site, address_of(b, index, map), &key),
                })
            }
            (Operation::Push | Operation::Pop | Operation::Peek, &Fact::Stack(item)) => {
                b.emit(Op::Spill(item), &[]);
                let flags = args.get(2).copied().unwrap_or(b.constant(0));
                let result =
                    b.emit(Op::MapCall(operation), &[address_of(b, index, map), args[1], flags]);
                if operation != Operation::Push {
                    b.emit(Op::Reload(item), &[]);
                }
                Some(result)
            }
            _ => None,
        }
    });
}

/// Whether the call is an update or a deletion whose key and value need no check.
pub(super) fn is_valid_change(site: CallSite<'_>) -> bool {
    site.is(Intrinsic::MapCall)
        && match site.call.helper.map_operation {
            Some(Operation::Update) => site.is_valid(KEY) && site.is_valid(VALUE),
            Some(Operation::Delete) => site.is_valid(KEY),
            _ => false,
        }
}

pub(super) fn load_key(site: CallSite<'_>, size: u32) -> Vec<Value> {
    site.call.facts[KEY].stack().inspect(|&slot| _ = site.b.emit(Op::Key(slot), &[]));
    site.load_words(KEY, 0, size)
}

/// The environment keeps its maps where they are, and outlives its code.
pub(super) fn address_of(b: &Builder, index: u32, map: &Map) -> Value {
    b.host_address(format!("map{index}"), std::ptr::from_ref(map).expose_provenance())
}

/// Makes a [valid](is_valid_change) update or deletion in the map at a host address.
pub(super) fn change(CallSite { b, args, call }: CallSite<'_>, map: Value, key: &[Value]) -> Value {
    let (operation, operands) = match call.helper.map_operation {
        Some(Operation::Update) => {
            call.facts[VALUE].stack().inspect(|&slot| _ = b.emit(Op::Spill(slot), &[]));
            (Operation::Update, [map, args[VALUE], args[FLAGS]])
        }
        _ => (Operation::Delete, [map, b.constant(0), b.input(Input::Worker)]),
    };
    b.emit(Op::MapCall(operation), &[&operands, key].concat())
}

/// Changes a hash map that is chosen as the program runs. Any other map goes through the helper.
fn change_listed(site: CallSite<'_>, resources: &Resources, shape: Shape) -> Option<Value> {
    let directory =
        resources.directory.address().filter(|_| is_valid_change(site) && shape.writable)?;
    let (b, other, done) = (site.b, site.b.block(), site.b.block());
    let (record, class) = DirectoryRecord::of(b, directory, site.args[0], other);
    b.guard(b.compare(Cond::Eq, class, Structure::HashTable.class(shape)), other);
    b.jump(done.with(&[change(site, record.part(b, Part::Map), &load_key(site, shape.key_size))]));
    b.enter(other);
    b.jump(done.with(&[site.call_helper()]));
    b.enter(done);
    Some(b.parameter(done))
}

fn update_array(
    site @ CallSite { b, .. }: CallSite<'_>,
    map: &Map,
    slab: SlabLayout,
    index: Value,
) -> Value {
    let (size, beyond, done) = (map.definition().value_size, b.cold_block(), b.block());
    let value = site.load_words(VALUE, 0, size);
    b.guard(b.compare(Cond::Lt, index, map.definition().max_entries), beyond);
    b.store_words(Space::Value, slot_address(b, slab, index, b.input(Input::Worker)), size, &value);
    b.jump(done.with(&[b.constant(0)]));
    b.enter(beyond);
    b.jump(done.with(&[b.constant(Errno::E2BIG.negated())]));
    b.enter(done);
    b.parameter(done)
}
