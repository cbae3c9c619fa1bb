//! Removes a block that only passes one jump on to another.
//!
//! Blocks with instructions stay apart. Joining them changes where Cranelift splits live ranges, and
//! made real programs up to a tenth slower.

use super::Context;
use crate::ir::{Function, Terminator};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let order = function.order();
    let predecessors = function.predecessors(&order);
    for block in order {
        while function[block].exit.op == Terminator::Jump
            && let next = function[block].exit.edges[0].to
            && let (data, [_]) = (&function[next], &predecessors[next][..])
            && data.parameters.is_empty()
            && data.insts.is_empty()
            && data.exit.op == Terminator::Jump
            && data.is_cold == function[block].is_cold
        {
            function[block].exit = std::mem::take(&mut function[next].exit);
        }
    }
}
