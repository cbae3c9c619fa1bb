//! Arithmetic and comparisons.

use cranelift_codegen::ir::{InstBuilder, Value, condcodes::IntCC};

use super::translator::Translator;
use crate::analysis::State;
use crate::isa::{AluOp, Cond, Operand, Reg, Test, mask};

impl Translator<'_> {
    pub(super) fn alu(
        &mut self,
        state: &State,
        op: AluOp,
        wide: bool,
        dst: Reg,
        src: Operand,
    ) -> Value {
        if let Some(unchanged) = unchanged_operand(state, op, wide, dst, src) {
            return self.operand(state, unchanged);
        }
        let bits = if wide { 64 } else { 32 };
        let b = self.operand(state, src);
        let a = if op.reads_dst() { self.reg(state, dst) } else { b };
        if let (AluOp::Add, true, Some((rest, step)), Some(more)) =
            (op, wide, self.split_sum(a), self.as_constant(b))
        {
            return self.b.ins().iadd_imm_s(rest, step.wrapping_add(more));
        }
        let (a, b) = (self.narrow(a, bits), self.narrow(b, bits));
        let result = self.arithmetic(op, a, b);
        self.widen(result)
    }

    /// `a` and `b` have the same type. The result may be narrower.
    pub(super) fn arithmetic(&mut self, op: AluOp, a: Value, b: Value) -> Value {
        let full = self.b.func.dfg.value_type(a);
        match op {
            AluOp::Add => self.b.ins().iadd(a, b),
            AluOp::Sub => self.b.ins().isub(a, b),
            AluOp::Mul => self.b.ins().imul(a, b),
            AluOp::Div | AluOp::Mod | AluOp::SignedDiv | AluOp::SignedMod => self.divide(op, a, b),
            AluOp::Or => self.b.ins().bor(a, b),
            AluOp::And => self.b.ins().band(a, b),
            AluOp::Xor => self.b.ins().bxor(a, b),
            AluOp::Shl => self.b.ins().ishl(a, b),
            AluOp::Shr => self.b.ins().ushr(a, b),
            AluOp::SignedShr => self.b.ins().sshr(a, b),
            AluOp::Neg => self.b.ins().ineg(a),
            AluOp::Mov => b,
            AluOp::SignExtend(from) => {
                let low = self.narrow(b, from.into());
                self.b.ins().sextend(full, low)
            }
            AluOp::Truncate(to) => self.narrow(a, to.into()),
            AluOp::Swap(width) => {
                let low = self.narrow(a, width.into());
                self.b.ins().bswap(low)
            }
        }
    }

    /// Processors trap on zero, and on the lowest number over -1. Divide by one instead, then
    /// choose eBPF's result. With a constant divisor all of this folds away.
    fn divide(&mut self, op: AluOp, a: Value, b: Value) -> Value {
        let full = self.b.func.dfg.value_type(a);
        let [zero, one] = [0, 1].map(|number| self.b.ins().iconst(full, number));
        let by_zero = self.b.ins().icmp_imm_s(IntCC::Equal, b, 0);
        let (mut dividend, mut divisor) = (a, self.b.ins().select(by_zero, one, b));
        if matches!(op, AluOp::SignedDiv | AluOp::SignedMod) {
            let by_minus_one = self.b.ins().icmp_imm_s(IntCC::Equal, b, -1);
            let negated = self.b.ins().ineg(a);
            dividend = self.b.ins().select(by_minus_one, negated, a);
            divisor = self.b.ins().select(by_minus_one, one, divisor);
        }
        let (result, if_by_zero) = match op {
            AluOp::Div => (self.b.ins().udiv(dividend, divisor), zero),
            AluOp::SignedDiv => (self.b.ins().sdiv(dividend, divisor), zero),
            AluOp::Mod => (self.b.ins().urem(dividend, divisor), a),
            _ => (self.b.ins().srem(dividend, divisor), a),
        };
        self.b.ins().select(by_zero, if_by_zero, result)
    }

    /// Nonzero if the test holds.
    pub(super) fn test(&mut self, state: &State, test: Test) -> Value {
        let bits = if test.wide { 64 } else { 32 };
        let (left, right) = (self.reg(state, test.left), self.operand(state, test.right));
        let (left, right) = (self.narrow(left, bits), self.narrow(right, bits));
        let cc = match test.cond {
            Cond::Eq => IntCC::Equal,
            Cond::Ne => IntCC::NotEqual,
            Cond::Lt => IntCC::UnsignedLessThan,
            Cond::Le => IntCC::UnsignedLessThanOrEqual,
            Cond::Gt => IntCC::UnsignedGreaterThan,
            Cond::Ge => IntCC::UnsignedGreaterThanOrEqual,
            Cond::SignedLt => IntCC::SignedLessThan,
            Cond::SignedLe => IntCC::SignedLessThanOrEqual,
            Cond::SignedGt => IntCC::SignedGreaterThan,
            Cond::SignedGe => IntCC::SignedGreaterThanOrEqual,
            Cond::Overlap | Cond::NoOverlap => {
                let cc = if test.cond == Cond::Overlap { IntCC::NotEqual } else { IntCC::Equal };
                let common = self.b.ins().band(left, right);
                return self.b.ins().icmp_imm_s(cc, common, 0);
            }
        };
        self.b.ins().icmp(cc, left, right)
    }
}

/// The operand that an instruction only copies, where it would clear bits that are already clear.
fn unchanged_operand(
    state: &State,
    op: AluOp,
    wide: bool,
    dst: Reg,
    src: Operand,
) -> Option<Operand> {
    let width = mask(if wide { 64 } else { 32 });
    let (operand, kept) = match op {
        AluOp::Mov => (src, width),
        AluOp::Truncate(bits) => (Operand::Reg(dst), mask(bits.into())),
        AluOp::And => (Operand::Reg(dst), state.operand(src).constant()? & width),
        _ => return None,
    };
    let highest = state.operand(operand).range().umax;
    (highest.leading_zeros() >= 64 - kept.trailing_ones()).then_some(operand)
}
