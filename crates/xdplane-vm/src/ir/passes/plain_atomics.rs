//! Turns atomic operations into a load and a store where nothing can race with the program.

use super::Context;
use crate::ir::{Function, Op, Rewrite};

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    if !context.resources.has_exclusive_access() {
        return;
    }
    function.rewrite(
        |_, inst| matches!(inst.op, Op::Atomic(..)),
        |b, inst| {
            let Op::Atomic(op, memory) = inst.op else { return Rewrite::Keep };
            let (base, operands) = (inst.args[0], &inst.args[1..]);
            let old = b.emit(Op::Load(memory), &[base]);
            b.emit(Op::Store(memory), &[base, b.updated(op, memory.size, old, operands)]);
            Rewrite::With(old)
        },
    );
}
