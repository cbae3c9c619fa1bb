//! What arithmetic does to the bytes of a register.

use super::origin::Byte;
use crate::analysis::bytewise::Fact;
use crate::isa::AluOp;

/// From the lowest byte up.
pub(super) type Word = [Byte; 8];

pub(super) fn constant(number: u64) -> Word {
    number.to_le_bytes().map(|byte| if byte == 0 { Byte::Zero } else { Byte::Other })
}

/// `by` is the source operand, if that is a constant.
pub(super) fn result(op: AluOp, wide: bool, dst: &Word, src: &Word, by: Option<u64>) -> Word {
    let width = if wide { 8 } else { 4 };
    let shift = by.map(|by| by as usize % (8 * width)).filter(|by| by % 8 == 0).map(|by| by / 8);
    let is_zero = |word: &Word| word[..width].iter().all(|byte| *byte == Byte::Zero);
    // A sum that starts at zero is still a sum, and not a copy of its first term.
    let is_assembled = !is_zero(dst)
        && !is_zero(src)
        && (0..width).all(|at| dst[at] == Byte::Zero || src[at] == Byte::Zero);
    let sign = |top: &Byte| if *top == Byte::Zero { Byte::Zero } else { Byte::Other };
    let byte = |at: usize| match (op, shift, &dst[at], &src[at]) {
        _ if at >= width => Byte::Zero,
        (AluOp::Mov, _, _, src) => src.clone(),
        (AluOp::SignExtend(bits), ..) if at >= usize::from(bits / 8) => {
            sign(&src[usize::from(bits / 8) - 1])
        }
        (AluOp::SignExtend(_), _, _, src) => src.clone(),
        (AluOp::Truncate(bits) | AluOp::Swap(bits), ..) if at >= usize::from(bits / 8) => {
            Byte::Zero
        }
        (AluOp::Truncate(_), _, dst, _) => dst.clone(),
        (AluOp::Swap(bits), ..) => dst[usize::from(bits / 8) - 1 - at].clone(),
        (AluOp::Shl, Some(by), ..) => at.checked_sub(by).map_or(Byte::Zero, |at| dst[at].clone()),
        (AluOp::Shr | AluOp::SignedShr, Some(by), ..) if at + by < width => dst[at + by].clone(),
        (AluOp::Shr, Some(_), ..) => Byte::Zero,
        (AluOp::SignedShr, Some(_), ..) => sign(&dst[width - 1]),
        (AluOp::And, _, Byte::Zero, _) | (AluOp::And, _, _, Byte::Zero) => Byte::Zero,
        (AluOp::Or, _, Byte::From(_), Byte::From(_)) => Byte::Other,
        (AluOp::And | AluOp::Or, _, dst, src) => dst.join(src),
        (AluOp::Add | AluOp::Xor, _, dst, src) if is_assembled => dst.join(src),
        _ => Byte::Other,
    };
    std::array::from_fn(byte)
}
