//! Which bits of each value may be set.
//!
//! This looks only at the instructions that make a value, and never at the analysis. Code generation
//! relies on it to keep a program within the arena, so it must hold whatever the program does.

use super::{Function, Input, Memory, Op, Value, VectorOp};
use crate::isa::{AluOp, mask};

/// The bits of every number up to `greatest`. `None` stands for an overflow.
pub(super) fn up_to(greatest: Option<u64>) -> u64 {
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
            Op::LeadingZeros | Op::TrailingZeros => 127,
            Op::RotateLeft(_, false) | Op::Vector(VectorOp::SignBits, _) => mask(32),
            Op::MultiplyHigh => up_to(Some(((u128::from(of(0)) * u128::from(of(1))) >> 64) as u64)),
            Op::Read(field) => mask(8 * field.layout().1),
            Op::Load(memory) | Op::Atomic(_, memory) => mask(8 * memory.size.min(8)),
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
            AluOp::Shl => shift().map_or_else(
                || up_to(of(0).checked_mul(1 << (of(1) & u64::from(width - 1)))),
                |by| of(0) << by,
            ),
            AluOp::Shr => shift().map_or(up_to(Some(of(0))), |by| of(0) >> by),
            AluOp::Mod
                if let Some(divisor @ 1..) =
                    self.as_constant(args[1]).map(|it| it & mask(width)) =>
            {
                up_to(Some(of(0).min(divisor - 1)))
            }
            AluOp::Div | AluOp::Mod => up_to(Some(of(0))),
            AluOp::Swap(bits) => mask(bits.into()),
            _ => u64::MAX,
        };
        bits & mask(width)
    }

    /// False for a value that is hardly worth a guess.
    fn may_be_narrow(&self, value: Value) -> bool {
        !matches!(
            self[value].op,
            Op::Alu(AluOp::Add | AluOp::Sub | AluOp::Mul, true)
                | Op::Load(Memory { size: 8.., .. })
                | Op::Vector(..)
        ) || self[value].bits <= mask(32)
    }

    /// Works them out again if parameters have come or gone, since a new one may have any.
    pub(crate) fn refresh_bits(&mut self) {
        if self.has_new_parameters {
            self.update_bits();
        }
    }

    /// Works out every value's bits afresh.
    ///
    /// A parameter of a loop's head that starts within 32 bits is taken to stay so. If one does not,
    /// everything is worked out again without that guess.
    pub(crate) fn update_bits(&mut self) {
        const GUESSING_ROUNDS: u32 = 3;
        self.has_new_parameters = false;
        let order = self.order();
        let (predecessors, mut is_wide) = (self.predecessors(&order), self.per_value(false));
        for round in 0.. {
            let (mut is_done, mut guesses) = (self.per_block(false), Vec::new());
            for &block in &order {
                let is_head = predecessors[block].iter().any(|edge| !is_done[edge.0]);
                for index in 0..self[block].parameters.len() {
                    let edges = predecessors[block].iter().filter(|edge| is_done[edge.0]);
                    let known =
                        edges.fold(0, |all, &edge| all | self[self.edge(edge).args[index]].bits);
                    let parameter = self[block].parameters[index];
                    let is_guessed = is_head
                        && known <= mask(32)
                        && predecessors[block]
                            .iter()
                            .all(|&edge| self.may_be_narrow(self.edge(edge).args[index]))
                        && !is_wide[parameter]
                        && round < GUESSING_ROUNDS;
                    guesses.extend(is_guessed.then_some((block, index)));
                    self[parameter].bits =
                        if is_head { mask(if is_guessed { 32 } else { 64 }) } else { known };
                    let highest = predecessors[block]
                        .iter()
                        .map(|&edge| self[self.edge(edge).args[index]].highest)
                        .max();
                    self[parameter].highest =
                        highest.filter(|_| !is_head).unwrap_or(self[parameter].bits);
                }
                for index in 0..self[block].insts.len() {
                    let value = self[block].insts[index];
                    let (bits, addends) = (
                        self.possible_bits(&self[value].op, &self[value].args),
                        self.operands_of(value, AluOp::Add),
                    );
                    let sum = addends.and_then(|(left, right)| {
                        self[left].highest.checked_add(self[right].highest)
                    });
                    (self[value].bits, self[value].highest) = (bits, sum.unwrap_or(bits).min(bits));
                }
                is_done[block] = true;
            }
            guesses.retain(|&(block, index)| {
                predecessors[block]
                    .iter()
                    .any(|&edge| self[self.edge(edge).args[index]].bits > mask(32))
            });
            if guesses.is_empty() {
                break;
            }
            guesses
                .into_iter()
                .for_each(|(block, index)| is_wide[self[block].parameters[index]] = true);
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
