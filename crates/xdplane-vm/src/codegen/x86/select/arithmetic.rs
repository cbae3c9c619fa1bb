//! Arithmetic.

use super::memory::zero_extension;
use super::{Selector, width};
use crate::codegen::x86::code::{Fixed, Operand, Source};
use crate::codegen::x86::encode::Immediate;
use crate::codegen::x86::opcodes::{self, Basic, Condition, Opcode};
use crate::codegen::x86::operands::{Address, RAX, RDX, Reg, RegSet};
use crate::ir::{Inst, Op, Value};
use crate::isa::{AluOp, Cond, mask};

impl Selector<'_> {
    pub(super) fn arithmetic(&mut self, value: Value) -> Reg {
        let Inst { op, args, .. } = &self.function[value];
        match (op, &args[..]) {
            (&Op::Alu(AluOp::SignExtend(bits), wide), &[value]) => {
                self.sign_extend(value, u32::from(bits) / 8, wide)
            }
            (&Op::Alu(AluOp::Swap(bits), _), &[value]) => self.swap(value, u32::from(bits) / 8),
            (&Op::Alu(op, wide), &[left, right]) => self.alu(value, op, wide, [left, right]),
            (Op::Compare(..), _) => self.truth(value),
            (Op::Select, &[test, then, otherwise]) => {
                let (then, otherwise, condition) =
                    (self.reg(then), self.reg(otherwise), self.flags(test));
                self.choose(condition, then, otherwise)
            }
            (Op::Min | Op::Max, &[left, right]) => {
                let (left, right) = (self.reg(left), self.reg(right));
                self.pair(Basic::Cmp.opcode().wide(true), Operand::Use(left), Operand::Any(right));
                self.choose(
                    Condition::of(if matches!(op, Op::Min) { Cond::Lt } else { Cond::Gt }),
                    left,
                    right,
                )
            }
            (Op::LeadingZeros | Op::TrailingZeros, &[value]) => {
                let operand = self.operand(value, 8);
                self.define(
                    if matches!(op, Op::LeadingZeros) { opcodes::LZCNT } else { opcodes::TZCNT },
                    operand,
                )
            }
            (&Op::RotateLeft(by, wide), &[value]) => {
                let (operand, result) = (self.operand(value, width(wide)), self.new_reg());
                self.pair(opcodes::RORX.wide(wide), Operand::Def(result), operand).immediate =
                    Immediate::Number((8 * width(wide) - u32::from(by)).into(), 1);
                result
            }
            (Op::MultiplyHigh, &[left, right]) => self.full_product([left, right])[0],
            (Op::FoldedMultiply, &[left, right]) => {
                let [high, low] = self.full_product([left, right]);
                self.update(Basic::Xor.opcode().wide(true), low, Operand::Any(high))
            }
            _ => unreachable!("the passes have replaced {op:?}"),
        }
    }

    /// Puts second the operand that can be a constant or be in memory.
    fn in_best_order(&self, [left, right]: [Value; 2], wide: bool) -> [Value; 2] {
        let rank = |it| (self.number(it).is_some(), self.absorbable_size(it) >= Some(width(wide)));
        if rank(left) > rank(right) { [right, left] } else { [left, right] }
    }

    fn alu(&mut self, value: Value, op: AluOp, wide: bool, operands: [Value; 2]) -> Reg {
        use AluOp::*;
        match op {
            Shl | Shr | SignedShr => return self.shift(op, wide, operands),
            Div | Mod => {
                return self.divide(
                    op,
                    wide && !operands.iter().all(|&it| self.is_narrow(it)),
                    operands,
                );
            }
            SignedDiv | SignedMod => return self.divide(op, wide, operands),
            _ => {}
        }
        // For the rest, the low half of the result depends only on the operands' low halves.
        let wide = wide && !self.is_narrow(value);
        let [left, right] = if op == Sub { operands } else { self.in_best_order(operands, wide) };
        let number = self.number(right).map(|it| it & mask(8 * width(wide)));
        match (op, number, Basic::of(op)) {
            (Add, ..)
                if self.absorbable_size(right) < Some(width(wide))
                    && self.hoisted[right].is_none() =>
            {
                let sum = self.sum(&[left, right], 0, wide);
                self.define(opcodes::LEA.wide(wide), Operand::Memory(sum))
            }
            (And, Some(kept @ (0xff | 0xffff | 0xffff_ffff)), _) => {
                let operand = self.operand(left, kept.count_ones() / 8);
                self.define(zero_extension(kept.count_ones() / 8), operand)
            }
            (Sub, ..) if self.number(left) == Some(0) => {
                let ((opcode, digit), right) = (opcodes::NEG, self.reg(right));
                self.update_by((opcode.wide(wide), digit, 0), right, 0)
            }
            (_, _, Some(op)) if let Some(number) = self.immediate(right, wide) => {
                let left = self.reg(left);
                self.update_by(op.with_immediate(width(wide), number), left, number as u64)
            }
            (Mul, Some(factor), _) if factor.is_power_of_two() => {
                let left = self.reg(left);
                self.shift_by(Shl, wide, left, factor.ilog2())
            }
            (Mul, Some(factor @ (3 | 5 | 9)), _) => {
                let left = self.reg(left);
                let sum = Address { index: Some((left, factor.ilog2() as u8)), ..left.plus(0) };
                self.define(opcodes::LEA.wide(wide), Operand::Memory(sum))
            }
            (Mul, ..) if let Some(number) = self.immediate(right, wide) => {
                let (operand, result) = (self.operand(left, width(wide)), self.new_reg());
                self.pair(opcodes::IMUL_IMMEDIATE.wide(wide), Operand::Def(result), operand)
                    .immediate = Immediate::Number(number as u64, 4);
                result
            }
            (_, _, basic) => {
                let (left, right) = (self.reg(left), self.operand(right, width(wide)));
                self.update(basic.map_or(opcodes::IMUL, Basic::opcode).wide(wide), left, right)
            }
        }
    }

    fn shift(&mut self, op: AluOp, wide: bool, [left, right]: [Value; 2]) -> Reg {
        if let Some(by) = self.number(right) {
            let left = self.reg(left);
            return self.shift_by(op, wide, left, by as u32 % (8 * width(wide)));
        }
        let (by, left, result) = (self.reg(right), self.operand(left, width(wide)), self.new_reg());
        self.emit(opcodes::shift(op).1.wide(wide), [Operand::Def(result), Operand::Use(by), left]);
        result
    }

    pub(super) fn shift_by(&mut self, op: AluOp, wide: bool, value: Reg, by: u32) -> Reg {
        let ((opcode, digit), _) = opcodes::shift(op);
        match by {
            0 => self.define(opcodes::MOV.wide(wide), Operand::Any(value)),
            _ => self.update_by((opcode.wide(wide), digit, 1), value, by.into()),
        }
    }

    fn sign_extend(&mut self, value: Value, size: u32, wide: bool) -> Reg {
        let opcode = match size {
            1 => opcodes::MOVSX8.wide(wide),
            2 => opcodes::MOVSX16.wide(wide),
            4 if wide => opcodes::MOVSX32,
            _ => opcodes::MOV.wide(wide),
        };
        let operand = self.operand(value, size);
        self.define(opcode, operand)
    }

    fn swap(&mut self, value: Value, size: u32) -> Reg {
        if let Some(address) = self.absorbed_load(value, size.max(4)).filter(|_| size > 2) {
            return self.define(opcodes::MOVBE.wide(size == 8), Operand::Memory(address));
        }
        let (reg, (rotate, digit)) = (self.reg(value), opcodes::ROL);
        if size == 2 && self.function[value].bits <= mask(16) {
            return self.update_by((rotate.sized(2), digit, 1), reg, 8);
        }
        let swapped = self.update_by((opcodes::BSWAP.wide(size == 8), 0, 0), reg, 0);
        if size == 2 { self.shift_by(AluOp::Shr, false, swapped, 16) } else { swapped }
    }

    /// The high half, and the low.
    fn full_product(&mut self, operands: [Value; 2]) -> [Reg; 2] {
        let [left, right] = self.in_best_order(operands, true);
        let (inputs, right) = (vec![(self.source(left), RDX)], self.operand(right, 8));
        let halves = [(); 2].map(|()| self.new_reg());
        self.emit(opcodes::MULX, [Operand::Def(halves[0]), Operand::Def(halves[1]), right]).fixed =
            Some(Fixed { inputs, ..Fixed::default() }.into());
        halves
    }

    /// The processor traps on zero, and on the lowest number over -1. So this divides by one instead,
    /// and then chooses eBPF's result.
    fn divide(&mut self, op: AluOp, wide: bool, [left, right]: [Value; 2]) -> Reg {
        let (is_signed, is_remainder) = (
            matches!(op, AluOp::SignedDiv | AluOp::SignedMod),
            matches!(op, AluOp::Mod | AluOp::SignedMod),
        );
        let all_ones = mask(8 * width(wide));
        let is_safe =
            self.number(right).is_some_and(|it| ![0, all_ones].contains(&(it & all_ones)));
        let [left, right] = [left, right].map(|it| self.reg(it));
        let if_divisor_is = |this: &mut Self, number: i32, then: Reg, otherwise: Reg| {
            if is_safe {
                return otherwise;
            }
            let (opcode, digit, size) = Basic::Cmp.with_immediate(width(wide), number);
            this.pair(opcode, Operand::Digit(digit), Operand::Any(right)).immediate =
                Immediate::Number(number as u64, size);
            this.choose(Condition::of(Cond::Eq), then, otherwise)
        };
        let one = self.constant(1);
        let (mut dividend, mut divisor, mut high) =
            (left, if_divisor_is(self, 0, one, right), Source::Constant(0));
        if is_signed {
            let negated = self.update_by((opcodes::NEG.0.wide(wide), opcodes::NEG.1, 0), left, 0);
            (dividend, divisor) =
                (if_divisor_is(self, -1, negated, left), if_divisor_is(self, -1, one, divisor));
            high =
                Source::Reg(self.shift_by(AluOp::SignedShr, wide, dividend, 8 * width(wide) - 1));
        }
        let ((opcode, digit), result): ((Opcode, _), _) =
            (if is_signed { opcodes::IDIV } else { opcodes::DIV }, self.new_reg());
        let fixed = Fixed {
            inputs: vec![(Source::Reg(dividend), RAX), (high, RDX)],
            outputs: vec![(result, if is_remainder { RDX } else { RAX })],
            clobbered: RegSet::EMPTY.with(RAX).with(RDX),
        };
        self.pair(opcode.wide(wide), Operand::Digit(digit), Operand::Any(divisor)).fixed =
            Some(fixed.into());
        let by_zero = if is_remainder {
            self.define(opcodes::MOV.wide(wide), Operand::Any(left))
        } else {
            self.constant(0)
        };
        if_divisor_is(self, 0, by_zero, result)
    }
}
