//! Arithmetic and comparisons.

use cranelift_codegen::ir::types::I128;
use cranelift_codegen::ir::{self as clif, InstBuilder, condcodes::IntCC};

use super::lowering::{Lowering, integer};
use crate::ir::{Inst, Op, Value};
use crate::isa::{AluOp, Cond};

impl Lowering<'_> {
    pub(super) fn arithmetic(&mut self, Inst { op, args, .. }: &Inst) -> clif::Value {
        match *op {
            Op::Alu(AluOp::And, _) if args.iter().all(|&arg| self.is_boolean(arg)) => {
                let [a, b] = [0, 1].map(|index| self.condition(args[index]));
                return self.cursor.ins().band(a, b);
            }
            Op::Alu(op, wide) => {
                let result = self.alu(op, if wide { 64 } else { 32 }, args);
                return self.resize(result, 64);
            }
            Op::Compare(cond, wide) => return self.compare(cond, if wide { 64 } else { 32 }, args),
            Op::RotateLeft(by, wide) => {
                let value = self.low_bits(args[0], if wide { 64 } else { 32 });
                let rotated = self.cursor.ins().rotl_imm_u(value, i64::from(by));
                return self.resize(rotated, 64);
            }
            _ => {}
        }
        let first =
            if matches!(op, Op::Select) { self.condition(args[0]) } else { self.word(args[0]) };
        match (op, &self.words(&args[1..])[..]) {
            (Op::Select, &[then, otherwise]) => self.cursor.ins().select(first, then, otherwise),
            (Op::Min, &[second]) => self.cursor.ins().umin(first, second),
            (Op::Max, &[second]) => self.cursor.ins().umax(first, second),
            (Op::LeadingZeros, []) => self.cursor.ins().clz(first),
            (Op::TrailingZeros, []) => self.cursor.ins().ctz(first),
            (Op::MultiplyHigh, &[second]) => self.cursor.ins().umulhi(first, second),
            (Op::FoldedMultiply, &[second]) => {
                let [a, b] = [first, second].map(|factor| self.cursor.ins().uextend(I128, factor));
                let product = self.cursor.ins().imul(a, b);
                let (low, high) = self.cursor.ins().isplit(product);
                self.cursor.ins().bxor(low, high)
            }
            _ => unreachable!("the passes have replaced {op:?}"),
        }
    }

    /// The result may be narrower than `bits`.
    fn alu(&mut self, op: AluOp, bits: u32, args: &[Value]) -> clif::Value {
        match (op, args.get(1).and_then(|&arg| self.function.as_constant(arg))) {
            (AluOp::SignExtend(from), _) => {
                let low = self.low_bits(args[0], from.into());
                return self.cursor.ins().sextend(integer(bits), low);
            }
            (AluOp::Swap(width), _) => {
                let low = self.low_bits(args[0], width.into());
                return self.cursor.ins().bswap(low);
            }
            (AluOp::And, Some(kept @ (0xff | 0xffff | 0xffff_ffff))) => {
                return self.low_bits(args[0], kept.count_ones());
            }
            _ => {}
        }
        let [a, b] = [0, 1].map(|index| self.low_bits(args[index], bits));
        match op {
            AluOp::Add => self.cursor.ins().iadd(a, b),
            AluOp::Sub => self.cursor.ins().isub(a, b),
            AluOp::Mul => self.cursor.ins().imul(a, b),
            AluOp::Or => self.cursor.ins().bor(a, b),
            AluOp::And => self.cursor.ins().band(a, b),
            AluOp::Xor => self.cursor.ins().bxor(a, b),
            AluOp::Shl => self.cursor.ins().ishl(a, b),
            AluOp::Shr => self.cursor.ins().ushr(a, b),
            AluOp::SignedShr => self.cursor.ins().sshr(a, b),
            AluOp::Div | AluOp::Mod | AluOp::SignedDiv | AluOp::SignedMod => {
                self.divide(op, bits, a, b)
            }
            _ => unreachable!("the IR has no {op:?}"),
        }
    }

    /// Processors trap on zero, and on the lowest number over -1. Divide by one instead, then choose
    /// eBPF's result. With a constant divisor all of this folds away.
    fn divide(&mut self, op: AluOp, bits: u32, a: clif::Value, b: clif::Value) -> clif::Value {
        let cursor = &mut self.cursor;
        let [zero, one] = [0, 1].map(|number| cursor.ins().iconst(integer(bits), number));
        let by_zero = cursor.ins().icmp_imm_s(IntCC::Equal, b, 0);
        let (mut dividend, mut divisor) = (a, cursor.ins().select(by_zero, one, b));
        if matches!(op, AluOp::SignedDiv | AluOp::SignedMod) {
            let by_minus_one = cursor.ins().icmp_imm_s(IntCC::Equal, b, -1);
            let negated = cursor.ins().ineg(a);
            dividend = cursor.ins().select(by_minus_one, negated, a);
            divisor = cursor.ins().select(by_minus_one, one, divisor);
        }
        let (result, if_by_zero) = match op {
            AluOp::Div => (cursor.ins().udiv(dividend, divisor), zero),
            AluOp::SignedDiv => (cursor.ins().sdiv(dividend, divisor), zero),
            AluOp::Mod => (cursor.ins().urem(dividend, divisor), a),
            _ => (cursor.ins().srem(dividend, divisor), a),
        };
        cursor.ins().select(by_zero, if_by_zero, result)
    }

    fn compare(&mut self, cond: Cond, bits: u32, args: &[Value]) -> clif::Value {
        let [left, right] = [0, 1].map(|index| self.low_bits(args[index], bits));
        let code = match cond {
            Cond::Eq | Cond::NoOverlap => IntCC::Equal,
            Cond::Ne | Cond::Overlap => IntCC::NotEqual,
            Cond::Lt => IntCC::UnsignedLessThan,
            Cond::Le => IntCC::UnsignedLessThanOrEqual,
            Cond::Gt => IntCC::UnsignedGreaterThan,
            Cond::Ge => IntCC::UnsignedGreaterThanOrEqual,
            Cond::SignedLt => IntCC::SignedLessThan,
            Cond::SignedLe => IntCC::SignedLessThanOrEqual,
            Cond::SignedGt => IntCC::SignedGreaterThan,
            Cond::SignedGe => IntCC::SignedGreaterThanOrEqual,
        };
        if matches!(cond, Cond::Overlap | Cond::NoOverlap) {
            let common = self.cursor.ins().band(left, right);
            return self.cursor.ins().icmp_imm_s(code, common, 0);
        }
        self.cursor.ins().icmp(code, left, right)
    }
}
