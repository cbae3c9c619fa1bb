//! Which bits of each value may be set.
//!
//! This looks only at the instructions that make a value, and never at the analysis. Code generation
//! relies on it to keep a program within the arena, so it must hold whatever the program does.

use super::{Function, Input, Op, Value};
use crate::isa::{AluOp, mask};

/// The bits of every number up to `greatest`. `None` stands for an overflow.
fn up_to(greatest: Option<u64>) -> u64 {
    greatest.map_or(u64::MAX, |it| u64::MAX.unbounded_shr(it.leading_zeros()))
}

impl Function {
    /// The bits that may be set in the result of an operation.
    pub(super) fn possible_bits(&self, op: &Op, args: &[Value]) -> u64 {
        let of = |index: usize| self[args[index]].bits;
        match *op {
            Op::Constant(number) => number,
            Op::Input(Input::Worker | Input::Stack | Input::StackBeneath) | Op::TailCall(_) => {
                mask(32)
            }
            Op::Alu(op, wide) => self.arithmetic_bits(op, if wide { 64 } else { 32 }, args),
            Op::Compare(..) => 1,
            Op::Select => of(1) | of(2),
            Op::Min => up_to(Some(of(0).min(of(1)))),
            Op::Max => of(0) | of(1),
            Op::LeadingZeros => 127,
            Op::Read(field) => mask(8 * field.layout().1),
            Op::Load(memory) | Op::Atomic(_, memory) => mask(8 * memory.size),
            _ => u64::MAX,
        }
    }

    fn arithmetic_bits(&self, op: AluOp, width: u32, args: &[Value]) -> u64 {
        let of = |index: usize| self[args[index]].bits & mask(width);
        let shift = || self.as_constant(args[1]).map(|by| by as u32 % width);
        let bits = match op {
            AluOp::Add => up_to(of(0).checked_add(of(1))),
            AluOp::Mul => up_to(of(0).checked_mul(of(1))),
            AluOp::Or | AluOp::Xor => of(0) | of(1),
            AluOp::And => of(0) & of(1),
            AluOp::Shl => shift().map_or(u64::MAX, |by| of(0) << by),
            AluOp::Shr => shift().map_or(up_to(Some(of(0))), |by| of(0) >> by),
            AluOp::Div | AluOp::Mod => up_to(Some(of(0))),
            AluOp::Swap(bits) => mask(bits.into()),
            _ => u64::MAX,
        };
        bits & mask(width)
    }

    /// Works out every value's bits afresh. The parameters of a loop's head may have any.
    pub(crate) fn update_bits(&mut self) {
        let order = self.order();
        let (predecessors, mut is_done) = (self.predecessors(&order), self.per_block(false));
        for block in order {
            for index in 0..self[block].parameters.len() {
                let incoming = |&edge: &(_, _)| match is_done[edge.0] {
                    true => self[self.edge(edge).args[index]].bits,
                    false => u64::MAX,
                };
                let bits = predecessors[block].iter().map(incoming).fold(0, |all, it| all | it);
                let parameter = self[block].parameters[index];
                self[parameter].bits = bits;
            }
            for index in 0..self[block].insts.len() {
                let value = self[block].insts[index];
                self[value].bits = self.possible_bits(&self[value].op, &self[value].args);
            }
            is_done[block] = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Site;

    #[test]
    fn no_result_has_a_bit_that_was_ruled_out() {
        use AluOp::*;
        let mut rng = fastrand::Rng::with_seed(1);
        let ops = [Add, Sub, Mul, Div, SignedDiv, Mod, SignedMod, Or, And, Xor, Shl, Shr];
        for _ in 0..100_000 {
            let mut function = Function::default();
            let mut operand = || {
                let bits = rng.u64(..) >> rng.u32(..64);
                let value = match rng.bool() {
                    true => return (function.constant(bits), bits),
                    false => function.add_inst(Op::Parameter, &[], Site::default()),
                };
                function[value].bits = bits;
                (value, bits & (rng.u64(..) | rng.u64(..)))
            };
            let ((left, a), (right, b)) = (operand(), operand());
            let (op, wide) = (rng.choice(ops).unwrap(), rng.bool());
            for (op, result) in [
                (Op::Alu(op, wide), op.apply(wide, a, b)),
                (Op::Min, a.min(b)),
                (Op::Max, a.max(b)),
            ] {
                let bits = function.possible_bits(&op, &[left, right]);
                assert_eq!(result & !bits, 0, "{op:?} of {a:#x} and {b:#x}");
            }
        }
    }
}
