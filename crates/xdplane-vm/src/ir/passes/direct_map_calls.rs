//! Calls a map directly for an update, a deletion, a push, a pop or a peek whose arguments need no
//! check. An array's update needs no call at all.

use xdplane_abi::Errno;
use xdplane_abi::helper::Intrinsic;
use xdplane_abi::map_type::{Operation, update};
use xdplane_maps::{Inline, Map, SlabLayout};

use super::Context;
use super::inline_lookups::slot_address;
use crate::ir::{CallSite, Fact, Function, Op, Space, Value};
use crate::isa::Cond;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    function.replace_calls(|site @ CallSite { b, args, call }| {
        let operation = call.helper.map_operation.filter(|_| site.is(Intrinsic::MapCall))?;
        let (index, map) = site.map(context.resources)?;
        let (key_size, value_size) = (map.definition().key_size, map.definition().value_size);
        // The environment keeps its maps where they are, and outlives its code.
        let call_map = |value, flags, key: &[Value]| {
            let map =
                b.host_address(format!("map{index}"), std::ptr::from_ref(map).expose_provenance());
            b.emit(Op::MapCall(operation), &[&[map, value, flags], key].concat())
        };
        let zero = b.constant(0);
        match (operation, call.facts.get(1)?) {
            (Operation::Delete, _) if site.can_load(1, key_size) => {
                Some(call_map(zero, zero, &site.load_words(1, 0, key_size)))
            }
            (Operation::Update, _)
                if site.can_load(1, key_size) && site.can_load(2, value_size) =>
            {
                let key = site.load_words(1, 0, key_size);
                let only_copies = matches!(site.constant(3), Some(update::ANY | update::EXIST))
                    && map.definition().spin_lock.is_none();
                if let (Some(Inline::Array(slab)), true) = (map.inline(), only_copies) {
                    return Some(update_array(site, map, slab, key[0]));
                }
                call.facts[2].stack().inspect(|&slot| _ = b.emit(Op::Spill(slot), &[]));
                Some(call_map(args[2], args[3], &key))
            }
            (Operation::Push | Operation::Pop | Operation::Peek, &Fact::Stack(item)) => {
                b.emit(Op::Spill(item), &[]);
                let result = call_map(args[1], args.get(2).copied().unwrap_or(zero), &[]);
                if operation != Operation::Push {
                    b.emit(Op::Reload(item), &[]);
                }
                Some(result)
            }
            _ => None,
        }
    });
}

fn update_array(
    site @ CallSite { b, .. }: CallSite<'_>,
    map: &Map,
    slab: SlabLayout,
    index: Value,
) -> Value {
    let (size, beyond, done) = (map.definition().value_size, b.cold_block(), b.block());
    let value = site.load_words(2, 0, size);
    b.guard(b.compare(Cond::Lt, index, map.definition().max_entries), beyond);
    b.store_words(Space::Value, slot_address(b, slab, index), size, &value);
    b.jump(done.with(&[b.constant(0)]));
    b.enter(beyond);
    b.jump(done.with(&[b.constant(Errno::E2BIG.negated())]));
    b.enter(done);
    b.parameter(done)
}
