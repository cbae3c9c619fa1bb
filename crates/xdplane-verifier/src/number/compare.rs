//! What the outcome of a comparison shows about its operands.

use super::{Bits, Bounds, LOW_HALF, Range};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    Unequal,
    /// The operands have a set bit in common.
    Overlap,
    Disjoint,
    Less {
        signed: bool,
        or_equal: bool,
    },
    Greater {
        signed: bool,
        or_equal: bool,
    },
}

/// A condition on two whole numbers, or on their low halves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub condition: Condition,
    pub narrow: bool,
}

impl Condition {
    pub fn negated(self) -> Condition {
        match self {
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::Overlap => Self::Disjoint,
            Self::Disjoint => Self::Overlap,
            Self::Less { signed, or_equal } => Self::Greater { signed, or_equal: !or_equal },
            Self::Greater { signed, or_equal } => Self::Less { signed, or_equal: !or_equal },
        }
    }

    /// The same condition with its operands exchanged.
    pub fn mirrored(self) -> Condition {
        match self {
            Self::Less { signed, or_equal } => Self::Greater { signed, or_equal },
            Self::Greater { signed, or_equal } => Self::Less { signed, or_equal },
            other => other,
        }
    }
}

impl Comparison {
    pub fn negated(self) -> Comparison {
        Comparison { condition: self.condition.negated(), ..self }
    }

    pub fn holds(self, a: u64, b: u64) -> bool {
        // With the low halves on top, both orders are the same as for whole numbers.
        let (a, b) = if self.narrow { (a << 32, b << 32) } else { (a, b) };
        let order = |signed| if signed { (a as i64).cmp(&(b as i64)) } else { a.cmp(&b) };
        match self.condition {
            Condition::Equal => a == b,
            Condition::Unequal => a != b,
            Condition::Overlap => a & b != 0,
            Condition::Disjoint => a & b == 0,
            Condition::Less { signed, or_equal } => order(signed).is_lt() || or_equal && a == b,
            Condition::Greater { signed, or_equal } => order(signed).is_gt() || or_equal && a == b,
        }
    }

    /// The operands where the comparison holds, unless it never does.
    pub fn assume(self, a: &Range, b: &Range) -> Option<[Range; 2]> {
        if let (Some(left), Some(right)) = (a.constant(), b.constant()) {
            return self.holds(left, right).then_some([*a, *b]);
        }
        let mirrored = Comparison { condition: self.condition.mirrored(), ..self };
        let left = self.restrict(a, b)?;
        Some([left, if b.constant().is_some() { *b } else { mirrored.restrict(b, a)? }])
    }

    /// The numbers in `a` for which the comparison holds with some number in `b`.
    fn restrict(self, a: &Range, b: &Range) -> Option<Range> {
        let mask = if self.narrow { LOW_HALF } else { u64::MAX };
        let shared = a.bits.possible() & b.bits.possible() & mask;
        let mut result = *a;
        match self.condition {
            Condition::Equal if self.narrow => return a.meet_low_half(b),
            Condition::Equal => return a.meet(b),
            Condition::Overlap if shared == 0 => return None,
            Condition::Overlap if shared.is_power_of_two() => {
                result.bits = a.bits.meet(Bits::exactly(shared).only(shared))?;
            }
            Condition::Overlap => {}
            Condition::Disjoint => {
                result.bits = a.bits.meet(Bits::exactly(0).only(b.bits.ones & mask))?;
            }
            condition if self.narrow => result.low = restrict(condition, a.low, b.low)?,
            condition => result.whole = restrict(condition, a.whole, b.whole)?,
        }
        if result == *a { Some(result) } else { result.tightened() }
    }
}

fn restrict<const WIDTH: u32>(
    condition: Condition,
    mut a: Bounds<WIDTH>,
    b: Bounds<WIDTH>,
) -> Option<Bounds<WIDTH>> {
    match condition {
        Condition::Less { signed: false, or_equal } => {
            a.umax = a.umax.min(b.umax.checked_sub((!or_equal).into())?);
        }
        Condition::Less { or_equal, .. } => {
            a.smax = a.smax.min(b.smax.checked_sub((!or_equal).into())?)
        }
        Condition::Greater { signed: false, or_equal } => {
            a.umin = a.umin.max(b.umin.checked_add((!or_equal).into())?);
        }
        Condition::Greater { or_equal, .. } => {
            a.smin = a.smin.max(b.smin.checked_add((!or_equal).into())?)
        }
        _ if b.constant().is_some() => {
            a = Bounds {
                umin: a.umin.checked_add((a.umin == b.umin).into())?,
                umax: a.umax.checked_sub((a.umax == b.umin).into())?,
                smin: a.smin.checked_add((a.smin == b.smin).into())?,
                smax: a.smax.checked_sub((a.smax == b.smin).into())?,
            };
        }
        _ => {}
    }
    Some(a)
}
