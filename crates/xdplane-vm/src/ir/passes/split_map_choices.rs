//! Gives each of a few maps its own call, where a program chooses among them as it runs.
//!
//! The analysis knows only the shape of such a map. The candidates are the maps of that shape whose
//! handles the function keeps for later, and a comparison tells which it is. The passes that follow
//! then see calls with known maps.

use std::collections::BTreeSet;
use std::rc::Rc;

use xdplane_abi::helper::Intrinsic;

use super::Context;
use crate::ir::{Call, CallSite, Fact, Function, Op};
use crate::isa::Cond;
use crate::pointer;
use crate::runtime::Shape;

/// With more, the comparisons and the copies would cost more than the directory does.
const MOST_CANDIDATES: usize = 4;

pub(super) fn run(function: &mut Function, Context { resources, .. }: Context<'_>) {
    if !function.insts().any(|inst| chosen_shape(&inst.op).is_some()) {
        return;
    }
    let (kept, used) = handles(function);
    let definition = |index: u32| resources.map(index).map(|map| map.definition());
    let has_inner_maps =
        kept.union(&used).filter_map(|&index| definition(index)).any(|map| map.kind.holds_maps());
    function.replace_calls(|site @ CallSite { b, args, call }| {
        let shape = shape_of(call)?;
        let fits = |index: &u32| definition(*index).map(Shape::of) == Some(shape);
        let candidates: Vec<_> = kept.iter().copied().filter(fits).collect();
        (1..=MOST_CANDIDATES).contains(&candidates.len()).then_some(())?;
        let done = b.block();
        for (nth, &index) in (1..).zip(&candidates) {
            let is_last = nth == candidates.len() && !has_inner_maps;
            let other = if is_last { b.cold_block() } else { b.block() };
            let (mut call, mut known) = (call.clone(), args.to_vec());
            (call.facts[0], known[0]) = (Fact::Map(index), b.constant(pointer::map_handle(index)));
            b.guard(b.compare(Cond::Eq, args[0], known[0]), other);
            b.jump(done.with(&[b.emit(Op::Call(Rc::new(call)), &known)]));
            b.enter(other);
        }
        b.jump(done.with(&[match has_inner_maps {
            true => b.emit(Op::Call(Rc::new(call.clone())), args),
            false => site.call_helper(),
        }]));
        b.enter(done);
        Some(b.parameter(done))
    });
}

fn chosen_shape(op: &Op) -> Option<Shape> {
    if let Op::Call(call) = op { shape_of(call) } else { None }
}

/// The shape of an uncertain map, if the call would gain from a known one.
fn shape_of(call: &Call) -> Option<Shape> {
    use Intrinsic::{MapCall, MapLookup, MapLookupPerCpu};
    match (call.helper.intrinsic?, call.facts.first()?) {
        (MapLookup | MapLookupPerCpu | MapCall, &Fact::MapOf(shape)) => Some(shape),
        _ => None,
    }
}

/// The maps whose handles some block makes and does not use up itself, and those that calls name.
fn handles(function: &Function) -> (BTreeSet<u32>, BTreeSet<u32>) {
    let (mut kept, mut used) = (BTreeSet::new(), BTreeSet::new());
    for block in function.order() {
        let mut made = BTreeSet::new();
        for inst in function[block].insts.iter().map(|&value| &function[value]) {
            let constants = inst.args.iter().filter_map(|&arg| function.as_constant(arg));
            made.extend(constants.filter_map(pointer::map_index));
            let Op::Call(call) = &inst.op else { continue };
            for fact in &call.facts {
                if let &Fact::Map(index) = fact {
                    made.remove(&index);
                    used.insert(index);
                }
            }
        }
        kept.append(&mut made);
    }
    (kept, used)
}
