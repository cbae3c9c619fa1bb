//! Comparisons, and what depends on them.

use super::{Selector, width};
use crate::codegen::x86::code::Operand;
use crate::codegen::x86::encode::Immediate;
use crate::codegen::x86::opcodes::{self, Basic, Condition};
use crate::codegen::x86::operands::Reg;
use crate::ir::{Op, Value};
use crate::isa::{AluOp, Cond, mask};

impl Selector<'_> {
    /// Sets the flags, and returns what they show if `test` is not zero. Only moves may come between
    /// this and the instruction that reads them.
    pub(super) fn flags(&mut self, test: Value) -> Condition {
        let may_absorb = self.uses[test] == 1;
        match (&self.function[test].op, &self.function[test].args[..]) {
            (&Op::Compare(cond, wide), &[left, right]) if self.number(left).is_some() => {
                self.compare(cond.mirrored(), wide, [right, left], may_absorb)
            }
            (&Op::Compare(cond @ (Cond::Eq | Cond::Ne), wide), &[left, right])
                if self.number(right) == Some(0) =>
            {
                self.compare_with_zero(cond, wide, left, may_absorb)
            }
            (&Op::Compare(cond, wide), &[left, right]) => {
                self.compare(cond, wide, [left, right], may_absorb)
            }
            _ => self.compare_with_zero(Cond::Ne, true, test, true),
        }
    }

    fn compare_with_zero(
        &mut self,
        cond: Cond,
        wide: bool,
        value: Value,
        may_absorb: bool,
    ) -> Condition {
        let wide = wide && !self.is_narrow(value);
        match (&self.function[value].op, &self.function[value].args[..]) {
            (Op::Alu(AluOp::And, _), &[left, right]) if may_absorb && self.uses[value] == 1 => {
                let cond = if cond == Cond::Eq { Cond::NoOverlap } else { Cond::Overlap };
                return self.compare(cond, wide, [left, right], true);
            }
            _ if may_absorb && let Some(size) = self.absorbable_size(value) => {
                let size = size.min(width(wide));
                let ((opcode, digit, _), operand) =
                    (Basic::Cmp.with_immediate(size, 0), self.operand(value, size));
                self.pair(opcode, Operand::Digit(digit), operand).immediate =
                    Immediate::Number(0, 1);
            }
            _ => {
                let reg = self.reg(value);
                self.test_reg(reg, wide);
            }
        }
        Condition::of(cond)
    }

    pub(super) fn test_reg(&mut self, reg: Reg, wide: bool) {
        self.pair(opcodes::TEST.wide(wide), Operand::Use(reg), Operand::Use(reg));
    }

    fn compare(
        &mut self,
        mut cond: Cond,
        wide: bool,
        [mut left, mut right]: [Value; 2],
        may_absorb: bool,
    ) -> Condition {
        let is_test = matches!(cond, Cond::Overlap | Cond::NoOverlap);
        if wide
            && may_absorb
            && self.uses[left] == 1
            && let Some(low) = self.extended(left, right, cond)
        {
            return self.compare(cond, false, [low, right], false);
        }
        let [is_left_narrow, is_right_narrow] = [left, right].map(|it| self.is_narrow(it));
        let wide = wide
            && !(is_left_narrow && is_right_narrow && !cond.is_signed()
                || is_test && (is_left_narrow || is_right_narrow));
        let absorbable = |it| self.absorbable_size(it).filter(|_| may_absorb);
        if let Some(number) = self.immediate(right, wide) {
            // A load that is narrower than the comparison will do, if the constant is as narrow.
            let most = |size| if size == 2 { i8::MAX as u64 } else { mask(8 * size) };
            let is_enough = |&size: &u32| {
                size >= width(wide) || !cond.is_signed() && number as u64 <= most(size)
            };
            let size = absorbable(left).filter(is_enough).map(|size| size.min(width(wide)));
            let operand = match size {
                Some(size) => self.operand(left, size),
                None => Operand::Any(self.reg(left)),
            };
            let (size, (test, digit)) = (size.unwrap_or(width(wide)), opcodes::TEST_IMMEDIATE);
            let (opcode, digit, size) = match is_test {
                true if size <= 2 => (test.sized(1), digit, 1),
                true => (test.sized(size), digit, 4),
                false => Basic::Cmp.with_immediate(size, number),
            };
            self.pair(opcode, Operand::Digit(digit), operand).immediate =
                Immediate::Number(number as u64, size);
            return Condition::of(cond);
        }
        // The second operand may be in memory, as a value that was made long ago is likely to be.
        let rank = |it| {
            (
                self.number(it).is_some(),
                absorbable(it) >= Some(width(wide)),
                std::cmp::Reverse(self.regs[it]),
            )
        };
        if rank(left) > rank(right) {
            (cond, left, right) = (cond.mirrored(), right, left);
        }
        let (opcode, left) =
            (if is_test { opcodes::TEST } else { Basic::Cmp.opcode() }, self.reg(left));
        let right = match may_absorb || self.number(right).is_some() {
            true => self.operand(right, width(wide)),
            false => Operand::Any(self.reg(right)),
        };
        self.pair(opcode.wide(wide), Operand::Use(left), right);
        Condition::of(cond)
    }

    /// The value whose low half `left` extends, if comparing the low halves gives the same outcome.
    fn extended(&self, left: Value, right: Value, cond: Cond) -> Option<Value> {
        match self.function[left].op {
            Op::Alu(AluOp::SignExtend(32), true) => {
                self.immediate(right, true).map(|_| self.function[left].args[0])
            }
            _ if cond.is_signed() || !self.is_narrow(right) => None,
            _ => self
                .function
                .with_constant(left, AluOp::And)
                .filter(|it| it.1 == mask(32))
                .map(|it| it.0),
        }
    }

    /// The last instruction has set the flags. Returns a new value, for whose sake it has done so.
    fn result_of_flags(&mut self) -> Reg {
        let result = self.new_reg();
        self.code.blocks[self.label]
            .insts
            .last_mut()
            .into_iter()
            .for_each(|it| it.serves = Some(result));
        result
    }

    /// One or zero.
    pub(super) fn truth(&mut self, test: Value) -> Reg {
        let (condition, byte) = (self.flags(test), self.result_of_flags());
        self.pair(opcodes::SET.on(condition), Operand::Digit(0), Operand::Def(byte));
        self.define(opcodes::MOVZX8, Operand::Any(byte))
    }

    /// Chooses by the flags that the last instruction has set.
    pub(super) fn choose(&mut self, condition: Condition, then: Reg, otherwise: Reg) -> Reg {
        let result = self.result_of_flags();
        self.pair(
            opcodes::CMOV.on(condition).wide(true),
            Operand::Update(otherwise, result),
            Operand::Any(then),
        );
        result
    }
}
