//! Makes the truncation of a pointer to an arena address explicit, so that its accesses can share it.

use xdplane_arena::{OVERRUN, SIZE};

use super::Context;
use crate::ir::{Function, Inst, Rewrite};
use crate::isa::{AluOp, mask};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.update_bits();
    let is_wanted = |function: &Function, inst: &Inst| {
        inst.op.memory().is_some_and(|it| it.space.is_in_arena())
            && function[inst.args[0]].highest >= SIZE + OVERRUN
    };
    function.rewrite(is_wanted, |b, inst| {
        let addr = b.folded_alu(AluOp::And, inst.args[0], mask(32));
        Rewrite::With(b.emit(inst.op.clone(), &[&[addr], &inst.args[1..]].concat()))
    });
}
