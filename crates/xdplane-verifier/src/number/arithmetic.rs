//! The range of the result of an arithmetic instruction.

use super::{Bits, Bounds, LOW_HALF, Range, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    SignedDiv,
    SignedRem,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    SignedShiftRight,
}

/// An operation on whole numbers, or on their low halves with a result that has zeros above.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binary {
    pub operator: Operator,
    pub narrow: bool,
}

impl Operator {
    pub fn whole(self) -> Binary {
        Binary { operator: self, narrow: false }
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft | Self::ShiftRight | Self::SignedShiftRight)
    }

    pub fn is_division(self) -> bool {
        matches!(self, Self::Div | Self::Rem | Self::SignedDiv | Self::SignedRem)
    }
}

impl Binary {
    pub fn width(self) -> u64 {
        if self.narrow { 32 } else { 64 }
    }

    /// The result for two numbers.
    pub fn evaluate(self, a: u64, b: u64) -> u64 {
        let (mask, extend): (_, fn(u64) -> i64) = match self.narrow {
            true => (LOW_HALF, Bounds::<32>::extend),
            false => (u64::MAX, Bounds::<64>::extend),
        };
        let (a, b, shift) = (a & mask, b & mask, b % self.width());
        mask & match self.operator {
            Operator::Add => a.wrapping_add(b),
            Operator::Sub => a.wrapping_sub(b),
            Operator::Mul => a.wrapping_mul(b),
            Operator::Div | Operator::SignedDiv if b == 0 => 0,
            Operator::Rem | Operator::SignedRem if b == 0 => a,
            Operator::Div => a / b,
            Operator::Rem => a % b,
            Operator::SignedDiv => extend(a).wrapping_div(extend(b)) as u64,
            Operator::SignedRem => extend(a).wrapping_rem(extend(b)) as u64,
            Operator::And => a & b,
            Operator::Or => a | b,
            Operator::Xor => a ^ b,
            Operator::ShiftLeft => a << shift,
            Operator::ShiftRight => a >> shift,
            Operator::SignedShiftRight => (extend(a) >> shift) as u64,
        }
    }

    /// The results for all numbers in two ranges.
    pub fn apply(self, a: &Range, b: &Range) -> Range {
        use Operator::*;
        if let (Some(a), Some(b)) = (a.constant(), b.constant()) {
            return Range::exactly(self.evaluate(a, b));
        }
        let (operator, bits) = (self.operator, self.bits(a, b));
        if self.narrow {
            let (bits, low) = (bits.map(|bits| bits & LOW_HALF), bounds(operator, a.low, b.low));
            return Range { bits, low, ..Range::ANY }.tightened_or_any();
        }
        let mut result = Range { bits, whole: bounds(operator, a.whole, b.whole), ..Range::ANY };
        match (operator, b.constant()) {
            (Add | Sub | Mul | And | Or | Xor, _) => result.low = bounds(operator, a.low, b.low),
            (ShiftLeft, Some(0..32)) => result.low = bounds(operator, a.low, b.low),
            // This is how clang extends a 32-bit number without the instructions of `-mcpu=v3`.
            (ShiftLeft, Some(32)) => {
                let Bounds { umin, umax, smin, smax } = a.low;
                result.whole = Bounds {
                    umin: umin << 32,
                    umax: umax << 32,
                    smin: smin << 32,
                    smax: smax << 32,
                };
            }
            _ => {}
        }
        result.tightened_or_any()
    }

    fn bits(self, left: &Range, right: &Range) -> Bits {
        let (a, b) = (left.bits, right.bits);
        match self.operator {
            Operator::Add => a.add(b),
            Operator::Sub => a.sub(b),
            Operator::Mul => a.mul(b),
            Operator::And => a.and(b),
            Operator::Or => a.or(b),
            Operator::Xor => a.xor(b),
            operator if operator.is_shift() && right.low.umax < self.width() => {
                let by = |shift| a.map(|bits| self.evaluate(bits, shift));
                (right.low.umin..=right.low.umax).map(by).reduce(Bits::join).unwrap_or(Bits::ANY)
            }
            _ => Bits::ANY,
        }
    }
}

fn bounds<const WIDTH: u32>(
    operator: Operator,
    a: Bounds<WIDTH>,
    b: Bounds<WIDTH>,
) -> Bounds<WIDTH> {
    let any = Bounds::<WIDTH>::ANY;
    let corners = |of: fn(i128, i128) -> i128| {
        let all = [(a.smin, b.smin), (a.smin, b.smax), (a.smax, b.smin), (a.smax, b.smax)];
        let all = all.map(|(a, b)| of(a.into(), b.into()));
        let (min, max) =
            all.iter().fold((all[0], all[0]), |(min, max), &n| (min.min(n), max.max(n)));
        let fits = min >= any.smin.into() && max <= any.smax.into();
        if fits { Bounds::signed(min as i64, max as i64) } else { any }
    };
    match operator {
        Operator::Add | Operator::Sub => {
            let combine = |a: Span, b: Span| {
                let start = match operator {
                    Operator::Add => a.start.wrapping_add(b.start),
                    _ => a.start.wrapping_sub(b.start).wrapping_sub(b.len),
                };
                a.len.checked_add(b.len).map_or(any, |len| Bounds::of_span(Span { start, len }))
            };
            let (a, b) = (a.spans(), b.spans());
            combine(a[0], b[0]).and(combine(a[1], b[1]))
        }
        Operator::Mul => {
            let max = a.umax.checked_mul(b.umax).filter(|&max| max <= any.umax);
            max.map_or(any, |max| Bounds::unsigned(a.umin * b.umin, max)).and(corners(|a, b| a * b))
        }
        Operator::Div if b.umin == 0 => Bounds::unsigned(0, a.umax),
        Operator::Div => Bounds::unsigned(a.umin / b.umax, a.umax / b.umin),
        Operator::Rem if a.umax < b.umin => a,
        Operator::Rem => {
            Bounds::unsigned(0, if b.umin == 0 { a.umax } else { a.umax.min(b.umax - 1) })
        }
        Operator::SignedDiv if b.smin > 0 || b.smax < 0 => corners(|a, b| a / b),
        Operator::SignedRem if b.smin > 0 || b.smax < 0 => {
            let most = (b.smin.unsigned_abs().max(b.smax.unsigned_abs()) - 1) as i64;
            Bounds::signed(a.smin.clamp(-most, 0), a.smax.clamp(0, most))
        }
        Operator::And => Bounds::unsigned(0, a.umax.min(b.umax)),
        Operator::Or => Bounds::unsigned(a.umin.max(b.umin), any.umax),
        _ if b.umax >= WIDTH.into() => any,
        Operator::ShiftLeft if a.umax <= any.umax >> b.umax => {
            Bounds::unsigned(a.umin << b.umin, a.umax << b.umax)
        }
        Operator::ShiftRight => Bounds::unsigned(a.umin >> b.umax, a.umax >> b.umin),
        Operator::SignedShiftRight => corners(|a, shift| a >> (shift & 63)),
        _ => any,
    }
}
