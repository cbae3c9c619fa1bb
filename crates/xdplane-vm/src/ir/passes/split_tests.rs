//! Branches twice where the program combines two comparisons and tests the result. That takes fewer
//! instructions than making a number of each, and lets other passes see each comparison.

use super::Context;
use crate::ir::{Block, Exit, Function, Op, Table, Terminator, Value};
use crate::isa::{AluOp, Cond};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let mut pending = function.order();
    let uses = function.use_counts(&pending);
    while let Some(block) = pending.pop() {
        pending.extend(
            split(function, block, &uses).map(|second| [block, second]).into_iter().flatten(),
        );
    }
}

/// Returns the block that makes the second test.
fn split(function: &mut Function, block: Block, uses: &Table<Value, u32>) -> Option<Block> {
    let mut exit = Some(&function[block].exit).filter(|it| it.op == Terminator::Branch)?.clone();
    let (mut test, is_boolean) = (exit.args[0], |it: Value| function[it].bits <= 1);
    if let (&Op::Compare(cond @ (Cond::Eq | Cond::Ne), _), &[left, right]) =
        (&function[test].op, &function[test].args[..])
    {
        let number = function.as_constant(right).filter(|&it| it <= 1 && uses[test] == 1)?;
        if (cond == Cond::Eq) == (number == 0) {
            exit.edges.swap(0, 1);
        }
        test = left;
    }
    let (&Op::Alu(op @ (AluOp::And | AluOp::Or), _), &[first, second]) =
        (&function[test].op, &function[test].args[..])
    else {
        return None;
    };
    (uses[test] == 1 && is_boolean(first) && is_boolean(second)).then_some(())?;
    let next = function.add_block();
    function[next].is_cold = function[block].is_cold;
    function[next].exit = Exit { args: [second][..].into(), ..exit.clone() };
    (exit.args[0], exit.edges[usize::from(op == AluOp::Or)]) = (first, next.into());
    function[block].exit = exit;
    Some(next)
}
