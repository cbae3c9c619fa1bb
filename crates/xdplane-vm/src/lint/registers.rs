//! Which registers hold nothing yet, and which are still needed at each block.

use crate::analysis::Analysis;
use crate::cfg::Exit;
use crate::isa::usage::written_by;
pub(super) use crate::isa::usage::{Set, of, read_by};
use crate::isa::{Op, Reg};

const RESULT: Set = 1;
const ARGUMENTS: Set = 0b11_1110;
const SAVED: Set = 0b11_1100_0000;
pub(super) const UNSET_AT_START: Set = (RESULT | ARGUMENTS | SAVED) & !of(1);
/// The registers of programs, less the frame pointer.
pub(super) const GENERAL: std::ops::Range<Reg> = 0..10;

pub(super) fn unset_after(op: Op, unset: Set) -> Set {
    match op {
        Op::Helper(_) => unset & !RESULT | ARGUMENTS,
        Op::Call { .. } => unset | RESULT | SAVED,
        Op::Exit => unset & !SAVED | ARGUMENTS,
        _ => unset & !written_by(op),
    }
}

/// For each block, the registers whose values on entry may still be used.
pub(super) fn live(analysis: &Analysis<'_>) -> Vec<Set> {
    let Analysis { graph, code, .. } = *analysis;
    let mut live = vec![0; graph.blocks.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &id in graph.order.iter().rev() {
            let block = &graph.blocks[id];
            let after = graph.successors(id).fold(0, |set, to| set | live[to]);
            let at_exit = match block.exit {
                Exit::Branch(..) => after | read_by(code.ops[block.body.end]),
                Exit::Call(_) => after & ARGUMENTS | live[block.next] & SAVED,
                Exit::Return => RESULT,
                _ => after,
            };
            let ops = code.ops[block.body.clone()].iter().rev();
            let before = ops.fold(at_exit, |set, &op| set & !written_by(op) | read_by(op));
            changed |= std::mem::replace(&mut live[id], before) != before;
        }
    }
    live
}
