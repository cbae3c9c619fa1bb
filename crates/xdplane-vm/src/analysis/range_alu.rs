//! Arithmetic on ranges: each result holds every number that the instruction could produce.

use super::Range;
use crate::isa::{AluOp, mask};

impl Range {
    pub(super) fn apply(op: AluOp, wide: bool, dst: Self, src: Self) -> Self {
        let dst = if op.reads_dst() { dst } else { Self::exactly(0) };
        let bits = if wide { 64 } else { 32 };
        let (a, b) = (dst.truncate(bits), src.truncate(bits));
        if let (Some(a), Some(b)) = (a.constant(), b.constant()) {
            return Self::exactly(op.apply(wide, a, b));
        }
        let shift = b.constant().map(|amount| amount as u32 % bits);
        let signed = a.sign_extend(bits);
        let is_natural = signed.smin >= 0 && b.sign_extend(bits).smin >= 0;
        let result = match (op, shift) {
            (AluOp::Add, _) => a.add(b),
            (AluOp::Sub, _) => a.sub(b),
            (AluOp::Neg, _) => Self::exactly(0).sub(a),
            (AluOp::Mul, _) => a.mul(b),
            (AluOp::SignedDiv | AluOp::SignedMod, _) if !is_natural => Self::ANY,
            (AluOp::Div | AluOp::SignedDiv, _) => Self::unsigned(0, a.umax / b.umin.max(1)),
            (AluOp::Mod | AluOp::SignedMod, _) => {
                Self::unsigned(0, if b.umin == 0 { a.umax } else { a.umax.min(b.umax - 1) })
            }
            (AluOp::And, _) => Self::below(a.umax.min(b.umax), a.zeros.max(b.zeros)),
            (AluOp::Or | AluOp::Xor, _) => {
                let all_ones = mask((a.umax | b.umax | 1).ilog2() + 1);
                Self::below(all_ones.min(a.umax.saturating_add(b.umax)), a.zeros.min(b.zeros))
            }
            (AluOp::Shl, Some(shift)) => a.mul(Self::exactly(1 << shift)),
            (AluOp::Shl, None) if b.umax < bits.into() => {
                Self { zeros: a.zeros, ..a.mul(Self::unsigned(1 << b.umin, 1 << b.umax)) }.tidy()
            }
            (AluOp::Shl, None) => Self::ANY,
            (AluOp::Shr, Some(shift)) => {
                let zeros = a.zeros.saturating_sub(shift as u8);
                Self { umin: a.umin >> shift, umax: a.umax >> shift, zeros, ..Self::ANY }.tidy()
            }
            (AluOp::Shr, None) => Self::unsigned(0, a.umax),
            (AluOp::SignedShr, Some(shift)) => {
                let (smin, smax) = (signed.smin >> shift, signed.smax >> shift);
                Self { smin, smax, zeros: a.zeros.saturating_sub(shift as u8), ..Self::ANY }.tidy()
            }
            (AluOp::SignedShr, None) => Self::signed(signed.smin.min(0), signed.smax.max(0)),
            (AluOp::Mov, _) => b,
            (AluOp::SignExtend(from), _) => b.sign_extend(from.into()),
            (AluOp::Truncate(to), _) => a.truncate(to.into()),
            (AluOp::Swap(width), _) => Self::of_bits(width.into()),
        };
        result.truncate(bits).linked(op, wide, dst, src)
    }

    fn below(umax: u64, zeros: u8) -> Self {
        Self { umax, zeros, ..Self::ANY }.tidy()
    }

    /// Builds a range from exact bounds, dropping an interval that wraps around inside.
    fn wrapped(unsigned: [i128; 2], signed: [i128; 2], zeros: u8) -> Self {
        let mut range = Self { zeros: zeros.min(63), ..Self::ANY };
        if unsigned[0] >> 64 == unsigned[1] >> 64 {
            [range.umin, range.umax] = unsigned.map(|bound| bound as u64);
        }
        if signed.iter().all(|&bound| i64::try_from(bound).is_ok()) {
            [range.smin, range.smax] = signed.map(|bound| bound as i64);
        }
        range.tidy()
    }

    fn bounds(self) -> ([i128; 2], [i128; 2]) {
        ([self.umin.into(), self.umax.into()], [self.smin.into(), self.smax.into()])
    }

    pub(super) fn add(self, other: Self) -> Self {
        let sum = |a: [i128; 2], b: [i128; 2]| [a[0] + b[0], a[1] + b[1]];
        let (a, b) = (self.bounds(), other.bounds());
        Self::wrapped(sum(a.0, b.0), sum(a.1, b.1), self.zeros.min(other.zeros))
    }

    pub(super) fn sub(self, other: Self) -> Self {
        let difference = |a: [i128; 2], b: [i128; 2]| [a[0] - b[1], a[1] - b[0]];
        let (a, b) = (self.bounds(), other.bounds());
        Self::wrapped(difference(a.0, b.0), difference(a.1, b.1), self.zeros.min(other.zeros))
    }

    fn mul(self, other: Self) -> Self {
        let (a, b) = (self.bounds(), other.bounds());
        let unsigned = match self.umax.checked_mul(other.umax) {
            Some(max) => [a.0[0] * b.0[0], max.into()],
            None => Self::ANY.bounds().0,
        };
        let mut corners = [a.1[0] * b.1[0], a.1[0] * b.1[1], a.1[1] * b.1[0], a.1[1] * b.1[1]];
        corners.sort_unstable();
        Self::wrapped(unsigned, [corners[0], corners[3]], self.zeros + other.zeros)
    }

    /// The low `bits` bits.
    pub(super) fn truncate(self, bits: u32) -> Self {
        let low = mask(bits);
        if self.umax <= low {
            self
        } else if self.umin & !low == self.umax & !low {
            Self { umin: self.umin & low, umax: self.umax & low, zeros: self.zeros, ..Self::ANY }
                .tidy()
        } else {
            Self::below(low, self.zeros)
        }
    }

    /// The low `bits` bits, as a signed number.
    pub(super) fn sign_extend(self, bits: u32) -> Self {
        let most = (mask(bits) >> 1) as i64;
        if self.smin >= !most && self.smax <= most {
            return self;
        }
        let low = self.truncate(bits);
        if low.smax <= most {
            low
        } else if low.smin > most {
            low.add(Self::exactly(!mask(bits)))
        } else {
            Self { smin: !most, smax: most, zeros: low.zeros, ..Self::ANY }.tidy()
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::isa::Cond;

    fn number(rng: &mut Rng) -> u64 {
        let near = [0, 1 << 7, 1 << 15, 1 << 31, 1 << 32, 1 << 63, rng.u64(..)][rng.usize(..7)];
        near.wrapping_add_signed(rng.i64(-3..=3) << [0, 0, 2, 20][rng.usize(..4)])
    }

    /// A number, and a range that holds it.
    fn sample(rng: &mut Rng) -> (u64, Range) {
        let member = number(rng);
        let others = (0..rng.u8(..3)).map(|_| Range::exactly(number(rng)));
        (member, others.fold(Range::exactly(member), Range::join))
    }

    #[test]
    fn results_hold_every_possible_number() {
        use AluOp::*;
        let ops =
            [Add, Sub, Mul, Div, SignedDiv, Mod, SignedMod, Or, And, Xor, Shl, Shr, SignedShr];
        let unary = [Neg, Mov, SignExtend(8), SignExtend(16), Truncate(16), Truncate(32), Swap(16)];
        let mut rng = Rng::with_seed(1);
        for op in ops.into_iter().chain(unary).cycle().take(400_000) {
            let ((a, dst), (b, src), wide) = (sample(&mut rng), sample(&mut rng), rng.bool());
            let range = Range::apply(op, wide, dst, src);
            assert!(range.contains(op.apply(wide, a, b)), "{op:?} {wide} {a} {b} {dst:?} {src:?}");
        }
    }

    #[test]
    fn a_test_never_rules_out_numbers_that_pass_it() {
        use Cond::*;
        let mut rng = Rng::with_seed(2);
        for cond in [Eq, Lt, Gt, SignedLt, SignedGt, Overlap].into_iter().cycle().take(200_000) {
            let ((a, left), (b, right), wide) = (sample(&mut rng), sample(&mut rng), rng.bool());
            let cond = if cond.holds(wide, a, b) { cond } else { cond.negated() };
            let kept = Range::assume(cond, wide, left, right);
            assert!(
                kept.is_some_and(|(left, right)| left.contains(a) && right.contains(b)),
                "{cond:?} {wide} {a} {b} {left:?} {right:?}"
            );
        }
    }
}
