//! Joins a block to the one that jumps to it, if no other block leads there.

use super::Context;
use crate::ir::{Function, Terminator};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let order = function.order();
    let predecessors = function.predecessors(&order);
    for block in order {
        while function[block].exit.op == Terminator::Jump
            && let next = function[block].exit.edges[0].to
            && predecessors[next].len() == 1
            && function[next].parameters.is_empty()
            && function[next].is_cold == function[block].is_cold
        {
            let merged = std::mem::take(&mut function[next]);
            function[block].insts.extend(merged.insts);
            function[block].exit = merged.exit;
        }
    }
}
