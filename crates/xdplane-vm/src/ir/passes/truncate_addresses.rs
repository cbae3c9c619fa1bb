//! Makes the truncation of a pointer to an arena address explicit, so that its accesses can share it.

use xdplane_arena::{OVERRUN, SIZE};

use super::Context;
use crate::ir::{Function, Rewrite};
use crate::isa::{AluOp, mask};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.update_bits();
    function.rewrite(|b, inst| match inst.op.memory() {
        Some(memory)
            if memory.space.is_in_arena() && b.inst(inst.args[0]).highest >= SIZE + OVERRUN =>
        {
            let addr = b.folded_alu(AluOp::And, inst.args[0], mask(32));
            Rewrite::With(b.emit(inst.op.clone(), &[&[addr], &inst.args[1..]].concat()))
        }
        _ => Rewrite::Keep,
    });
}
