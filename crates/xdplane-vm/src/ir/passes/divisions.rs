//! Divides by a constant with a multiplication, by the method of Granlund and Montgomery.

use super::Context;
use crate::ir::{Builder, Function, Op, Rewrite, Value};
use crate::isa::{AluOp, mask};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.rewrite(
        |_, inst| matches!(inst.op, Op::Alu(AluOp::Div | AluOp::Mod, _)),
        |b, inst| {
            let (&Op::Alu(op @ (AluOp::Div | AluOp::Mod), wide), &[left, right]) =
                (&inst.op, &inst.args[..])
            else {
                return Rewrite::Keep;
            };
            let width = mask(if wide { 64 } else { 32 });
            let Some(divisor @ 2..0x8000_0000_0000_0000) =
                b.as_constant(right).map(|it| it & width)
            else {
                return Rewrite::Keep;
            };
            let dividend = b.folded_alu(AluOp::And, left, width);
            let quotient = quotient(b, dividend, divisor);
            Rewrite::With(match op {
                AluOp::Div => quotient,
                _ => b.alu(AluOp::Sub, wide, dividend, b.alu(AluOp::Mul, wide, quotient, divisor)),
            })
        },
    );
}

fn quotient(b: &Builder, dividend: Value, divisor: u64) -> Value {
    let (bits, divisor) = (64 - b.bits(dividend).leading_zeros(), u128::from(divisor));
    // 2^shift / divisor, rounded up, if the error of that cannot add up to a whole one.
    let factor = |shift: u32| {
        Some((1u128 << shift).div_ceil(divisor))
            .filter(|it| it * divisor - (1 << shift) <= 1 << (shift - bits))
    };
    let first_from = |least: u32| {
        (least..128)
            .find_map(|shift| Some((factor(shift)?, shift)))
            .expect("the divisor has fewer than 64 bits")
    };
    let (short, shift) = first_from(bits);
    if short < 1 << (64 - bits) && shift < 64 {
        return b.shr(b.mul(dividend, short as u64), shift);
    }
    let (long, shift) = first_from(64);
    let high = b.emit(Op::MultiplyHigh, &[dividend, b.constant(long as u64)]);
    match u64::try_from(long) {
        Ok(_) => b.shr(high, shift - 64),
        // The factor's 65th bit adds the dividend once more.
        Err(_) => b.shr(b.add(b.shr(b.sub(dividend, high), 1), high), shift - 65),
    }
}
