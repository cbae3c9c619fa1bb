//! Moves before a loop what is the same in each of its rounds.
//!
//! That includes a load from the arena which nothing in the loop can affect, even if some rounds would
//! skip it: no address there can trap.

use super::Context;
use crate::ir::{Function, Op, Value};
use crate::isa::AluOp;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let Some((flow, loops)) = function.prepare_loops() else { return };
    let (mut homes, effects) = (function.homes(&flow.order), loops.effects(function));
    let (mut is_invariant, mut is_wanted) = (function.per_value(None), function.per_value(None));
    for (index, data) in loops.all.iter().enumerate().filter(|(_, it)| !it.is_rare) {
        let (mut invariants, [preheader, _]) =
            (Vec::new(), loops.preheader_and_latch(index, &flow));
        let warm = || data.blocks.iter().filter(|&&it| !function[it].is_cold);
        for &value in warm().flat_map(|&block| &function[block].insts) {
            let (op, args) = (&function[value].op, &function[value].args);
            let read = op.reads(context.resources.has_exclusive_access());
            let can_move = op.is_pure()
                || read.is_some_and(|it| !it.overlaps(effects[index]))
                    && op.memory().is_none_or(|it| it.space.is_in_arena());
            let is_outside = |&arg: &Value| {
                is_invariant[arg] == Some(index)
                    || homes[arg].is_none_or(|home| !loops.contains(index, home))
            };
            if can_move && args.iter().all(is_outside) {
                is_invariant[value] = Some(index);
                invariants.push(value);
            }
        }
        for &value in invariants.iter().rev() {
            if is_wanted[value] == Some(index) || !is_free(function, value) {
                homes[value] = Some(preheader);
                function[value].args.iter().for_each(|&arg| is_wanted[arg] = Some(index));
            }
        }
        invariants.retain(|&value| homes[value] == Some(preheader));
        data.blocks
            .iter()
            .for_each(|&block| function[block].insts.retain(|&it| homes[it] == Some(block)));
        function[preheader].insts.extend(invariants);
    }
}

/// Whether its users are likely to absorb it, where before the loop it would take a register.
fn is_free(function: &Function, value: Value) -> bool {
    matches!(function[value].op, Op::Compare(..))
        || function.with_constant(value, AluOp::Add).is_some()
}
