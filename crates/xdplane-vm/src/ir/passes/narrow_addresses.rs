//! Makes a sum in 32 bits if it is used only as an address in the arena, which saves truncating it.

use super::Context;
use crate::ir::{Function, Op};
use crate::isa::{AluOp, mask};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let (order, mut needs_high_half) = (function.order(), function.per_value(false));
    for &block in &order {
        for inst in function[block].insts.iter().map(|&value| &function[value]) {
            let has_base = inst.op.memory().is_some_and(|memory| memory.space.is_in_arena());
            inst.args[usize::from(has_base)..].iter().for_each(|&arg| needs_high_half[arg] = true);
        }
        function[block].exit.uses().for_each(|arg| needs_high_half[arg] = true);
    }
    for block in order {
        for value in function[block].insts.clone() {
            let inst = &mut function[value];
            if matches!(inst.op, Op::Alu(AluOp::Add, true))
                && inst.bits > mask(32)
                && !needs_high_half[value]
            {
                inst.op = Op::Alu(AluOp::Add, false);
            }
        }
    }
}
