//! Applies the identities of `ir::algebra`, and resolves checks and branches whose outcome is known.

use super::Context;
use crate::ir::{Exit, Function, Input, Inst, Op, Rewrite, Terminator};

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    function.refresh_bits();
    let is_wanted = |function: &Function, inst: &Inst| match inst.op {
        Op::Require => function.is_nonzero(inst.args[0]) == Some(true),
        Op::Input(Input::Worker) => context.resources.workers == 1,
        _ => function.can_simplify(&inst.op, &inst.args),
    };
    function.rewrite(is_wanted, |b, inst| match inst.op {
        Op::Require => Rewrite::Remove,
        Op::Input(_) => Rewrite::With(b.constant(0)),
        _ => Rewrite::With(b.folded(inst.op.clone(), &inst.args)),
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
