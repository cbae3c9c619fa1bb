//! Prepares the calls of helpers that remain. What a helper is given on the stack goes to memory
//! before the call, and what it may write there is loaded again afterwards.

use super::Context;
use crate::ir::{Function, Op, Rewrite, Var};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.rewrite(
        |_, inst| matches!(inst.op, Op::Call(_)),
        |b, inst| {
            let Op::Call(call) = &inst.op else { return Rewrite::Keep };
            let args = || call.facts.iter().zip(call.helper.args);
            let on_stack = || args().filter_map(|(fact, arg)| Some((fact.stack()?, arg)));
            // Output buffers too, since a helper that fails may leave them as they were.
            on_stack().for_each(|(slot, _)| _ = b.emit(Op::Spill(slot), &[]));
            if call.helper.needs_cleanup {
                b.set(Var::NeedsCleanup, 1);
            }
            let result = b.emit(inst.op.clone(), &inst.args);
            let written = on_stack().filter(|(_, arg)| arg.is_output());
            written.for_each(|(slot, _)| _ = b.emit(Op::Reload(slot), &[]));
            Rewrite::With(result)
        },
    );
}
