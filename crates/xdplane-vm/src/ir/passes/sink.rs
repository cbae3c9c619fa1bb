//! Moves arithmetic down to the paths that use it, such as a pointer that only a cold call needs.

use super::Context;
use crate::ir::{Block, Flow, Frequencies, Function, Loops, Op, Table, Terminator, Value};

/// An instruction with several operands keeps them all alive when it moves, so it must save this much.
const WORTH_MOVING: f32 = 0.6;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    // What only one edge of a branch takes along needs a block there.
    for block in function.order() {
        for index in [0, 1] {
            if function[block].exit.op == Terminator::Branch
                && !function.edge((block, index)).args.is_empty()
            {
                function.split_edge((block, index));
            }
        }
    }
    let flow = Flow::of(function);
    let loops = Loops::of(function, &flow);
    let frequencies = Frequencies::of(function, &flow, &loops);
    // For each value, the last block that dominates all its uses.
    let (mut latest, mut arrivals) = (function.per_value(None), function.per_block(Vec::new()));
    let note_use = |latest: &mut Table<Value, Option<Block>>, value: Value, block: Block| {
        let common = latest[value].get_or_insert(block);
        while !flow.dominates(*common, block) {
            *common = flow.dominator[*common];
        }
    };
    for &block in flow.order.iter().rev() {
        function[block].exit.uses().for_each(|value| note_use(&mut latest, value, block));
        let mut insts = std::mem::take(&mut function[block].insts);
        insts.reverse();
        insts.retain(|&value| {
            let inst = &function[value];
            let variables = inst
                .args
                .iter()
                .filter(|&&it| !matches!(function[it].op, Op::Constant(_) | Op::HostAddress(_)));
            let share = if variables.clone().count() <= 1 || matches!(inst.op, Op::Compare(..)) {
                1.001
            } else {
                WORTH_MOVING
            };
            let path = std::iter::successors(latest[value].filter(|_| inst.op.is_pure()), |&it| {
                Some(flow.dominator[it])
            });
            let is_better = |&it: &Block| {
                frequencies.of_block(it) < share * frequencies.of_block(block)
                    && loops.innermost(it).is_none_or(|index| loops.contains(index, block))
            };
            let best = path.take_while(|&it| it != block).find(is_better);
            variables.for_each(|&arg| note_use(&mut latest, arg, best.unwrap_or(block)));
            best.inspect(|&best| arrivals[best].push(value)).is_none()
        });
        insts.reverse();
        function[block].insts = insts;
    }
    for block in flow.order {
        function[block].insts.splice(..0, arrivals[block].drain(..).rev());
    }
}
