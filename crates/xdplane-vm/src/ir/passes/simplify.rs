//! Applies the identities of `ir::algebra`, and resolves checks and branches whose outcome is known.

use super::Context;
use crate::ir::{Exit, Function, Input, Op, Rewrite, Terminator};

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    function.update_bits();
    function.rewrite(|b, inst| match inst.op {
        Op::Require if b.inspect(|it| it.is_nonzero(inst.args[0])) == Some(true) => Rewrite::Remove,
        Op::Input(Input::Worker) if context.resources.workers == 1 => Rewrite::With(b.constant(0)),
        _ => b.simplified(&inst.op, &inst.args).map_or(Rewrite::Keep, Rewrite::With),
    });
    for block in function.order() {
        let exit = &function[block].exit;
        if exit.op == Terminator::Branch
            && let Some(holds) = function.is_nonzero(exit.args[0])
        {
            function[block].exit = Exit::jump(exit.edges[usize::from(!holds)].clone());
        }
    }
}
