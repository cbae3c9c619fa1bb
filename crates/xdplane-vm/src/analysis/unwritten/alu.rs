//! Which bits of a result, or whether the outcome of a test, depend on unwritten bits.

use super::Mask;
use crate::isa::{AluOp, Cond, Test};

/// An operand as the program has it, and its shadow.
pub(super) struct Tracked {
    pub value: Mask,
    pub shadow: Mask,
}

pub(super) fn result(op: AluOp, wide: bool, dst: Tracked, src: Tracked) -> Mask {
    let bits = if wide { 64 } else { 32 };
    let (a, b) = (dst.shadow.low(bits), src.shadow.low(bits));
    let constant = Some(src.value.clone().low(bits)).filter(|it| it.may == it.must && b.may == 0);
    let shadow = match (op, constant.map(|it| it.may)) {
        (AluOp::Mov, _) => b,
        (AluOp::SignExtend(_), _) => b.moved(op, 0),
        (AluOp::Truncate(_) | AluOp::Swap(_), _) => a.moved(op, 0),
        (AluOp::Neg, _) => a,
        // Carries are left out: clang also adds fields that cannot overlap.
        (AluOp::Add | AluOp::Sub | AluOp::Xor, _) => a | b,
        // A written zero decides an `and`, and a written one an `or`.
        (AluOp::And, _) => a.clone() & (b.clone() | src.value) | b & dst.value,
        (AluOp::Or, _) => a.clone() & (b.clone() | !src.value) | b & !dst.value,
        (AluOp::SignedShr, Some(by)) if !wide => {
            a.moved(AluOp::SignExtend(32), 0).moved(op, by % 32)
        }
        (AluOp::Shl | AluOp::Shr | AluOp::SignedShr, Some(by)) => a.moved(op, by % u64::from(bits)),
        (AluOp::Mul, Some(by @ 1..)) => a.moved(AluOp::Shl, by.trailing_zeros().into()).spread_up(),
        (AluOp::Div, Some(by @ 1..)) => a.moved(AluOp::Shr, by.ilog2().into()),
        (AluOp::Mod, Some(by @ 2..)) => a.low(by.ilog2()),
        _ => Mask::ZERO,
    };
    shadow.low(bits)
}

/// Not zero if some values of the unwritten bits would make the test hold and others would make it fail.
pub(super) fn outcome(test: Test, left: Tracked, right: Tracked) -> Mask {
    let bits = if test.wide { 64 } else { 32 };
    let sign = Mask::constant(u64::from(test.cond.is_signed()) << (bits - 1));
    let either = (left.shadow.clone() | right.shadow.clone()).low(bits);
    let [(least_a, most_a), (least_b, most_b)] = [left, right].map(|Tracked { value, shadow }| {
        let value = value ^ sign.clone();
        ((value.clone() & !shadow.clone()).low(bits), (value | shadow).low(bits))
    });
    let is_zero = |bits: Mask| bits.below(Mask::constant(1));
    let is_open = match test.cond {
        Cond::Eq | Cond::Ne => is_zero((least_a ^ least_b) & !either.clone()),
        Cond::Overlap | Cond::NoOverlap => is_zero(least_a & least_b) & !is_zero(most_a & most_b),
        Cond::Lt | Cond::Ge | Cond::SignedLt | Cond::SignedGe => {
            least_a.below(most_b) & !most_a.below(least_b)
        }
        Cond::Gt | Cond::Le | Cond::SignedGt | Cond::SignedLe => {
            least_b.below(most_a) & !most_b.below(least_a)
        }
    };
    either & is_open
}
