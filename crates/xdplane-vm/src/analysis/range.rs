//! Sets of 64-bit numbers, and what comparisons reveal about them.

use super::link::Link;
use crate::isa::{Cond, mask};

/// The numbers within both an unsigned and a signed interval whose low `zeros` bits are clear.
/// Never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub umin: u64,
    pub umax: u64,
    pub smin: i64,
    pub smax: i64,
    /// At most 63. This lets a loop that counts in fours stop at `!= 64`.
    pub zeros: u8,
    /// It belongs to the number, so only what keeps the number as it is keeps its link.
    pub link: Option<Link>,
}

impl Range {
    pub(crate) const ANY: Self =
        Self { umin: 0, umax: u64::MAX, smin: i64::MIN, smax: i64::MAX, zeros: 0, link: None };

    pub(crate) fn exactly(number: u64) -> Self {
        let zeros = number.trailing_zeros().min(63) as u8;
        Self {
            umin: number,
            umax: number,
            smin: number as i64,
            smax: number as i64,
            zeros,
            link: None,
        }
    }

    pub(crate) fn unsigned(umin: u64, umax: u64) -> Self {
        Self { umin, umax, ..Self::ANY }.tidy()
    }

    pub(crate) fn signed(smin: i64, smax: i64) -> Self {
        Self { smin, smax, ..Self::ANY }.tidy()
    }

    /// Any number of that many bits.
    pub(crate) fn of_bits(bits: u32) -> Self {
        Self::unsigned(0, mask(bits))
    }

    pub(crate) fn constant(self) -> Option<u64> {
        (self.umin == self.umax).then_some(self.umin)
    }

    pub(crate) fn contains(self, number: u64) -> bool {
        (self.umin..=self.umax).contains(&number)
            && (self.smin..=self.smax).contains(&(number as i64))
            && number.trailing_zeros() >= self.zeros.into()
    }

    /// Tightens bounds that are known to hold some number.
    pub(super) fn tidy(self) -> Self {
        self.tightened().unwrap_or(Self::ANY)
    }

    /// Lets each bound inform the others. `None` if no number is left.
    fn tightened(self) -> Option<Self> {
        let low_bits = (1 << self.zeros) - 1;
        // Within one sign the two orders agree, so treat each half as an unsigned interval.
        let half = |smin: i64, smax: i64| {
            let min = self.umin.max(smin as u64).checked_add(low_bits)? & !low_bits;
            let max = self.umax.min(smax as u64) & !low_bits;
            (smin <= smax && min <= max).then_some((min, max))
        };
        let positive = half(self.smin.max(0), self.smax);
        let negative = half(self.smin, self.smax.min(-1));
        let (first, last) = (positive.or(negative)?, negative.or(positive)?);
        if first.0 == last.1 {
            return Some(Self::exactly(first.0));
        }
        let (smin, smax) = (last.0 as i64, first.1 as i64);
        Some(Self { umin: first.0, umax: last.1, smin, smax, ..self })
    }

    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            umin: self.umin.min(other.umin),
            umax: self.umax.max(other.umax),
            smin: self.smin.min(other.smin),
            smax: self.smax.max(other.smax),
            zeros: self.zeros.min(other.zeros),
            link: None,
        }
    }

    pub(crate) fn meet(self, other: Self) -> Option<Self> {
        let both = Self {
            umin: self.umin.max(other.umin),
            umax: self.umax.min(other.umax),
            smin: self.smin.max(other.smin),
            smax: self.smax.min(other.smax),
            zeros: self.zeros.max(other.zeros),
            link: self.link,
        };
        both.tightened()
    }

    /// What is left of two operands where `left cond right` holds; `None` if it cannot.
    pub(super) fn assume(cond: Cond, wide: bool, left: Self, right: Self) -> Option<(Self, Self)> {
        if wide {
            return Self::assume_wide(cond, left, right);
        }
        let view =
            |range: Self| if cond.is_signed() { range.sign_extend(32) } else { range.truncate(32) };
        let (low_left, low_right) = Self::assume_wide(cond, view(left), view(right))?;
        // The test says nothing of a number whose upper half is in doubt.
        let restore = |range: Self, low: Self| match range.umax <= mask(32) {
            true => range.meet(low.truncate(32)),
            false => Some(range),
        };
        Some((restore(left, low_left)?, restore(right, low_right)?))
    }

    fn assume_wide(cond: Cond, left: Self, right: Self) -> Option<(Self, Self)> {
        if let (Some(a), Some(b)) = (left.constant(), right.constant()) {
            return cond.holds(true, a, b).then_some((left, right));
        }
        Some((left.such_that(cond, right)?, right.such_that(cond.mirrored(), left)?))
    }

    /// The numbers for which `self cond other` can hold.
    fn such_that(self, cond: Cond, other: Self) -> Option<Self> {
        self.meet(match cond {
            Cond::Eq => other,
            Cond::Ne => return other.constant().map_or(Some(self), |number| self.without(number)),
            Cond::Lt => Self { umax: other.umax.checked_sub(1)?, ..Self::ANY },
            Cond::Le => Self { umax: other.umax, ..Self::ANY },
            Cond::Gt => Self { umin: other.umin.checked_add(1)?, ..Self::ANY },
            Cond::Ge => Self { umin: other.umin, ..Self::ANY },
            Cond::SignedLt => Self { smax: other.smax.checked_sub(1)?, ..Self::ANY },
            Cond::SignedLe => Self { smax: other.smax, ..Self::ANY },
            Cond::SignedGt => Self { smin: other.smin.checked_add(1)?, ..Self::ANY },
            Cond::SignedGe => Self { smin: other.smin, ..Self::ANY },
            Cond::Overlap => Self { umin: 1, ..Self::ANY },
            Cond::NoOverlap => Self::ANY,
        })
    }

    fn without(mut self, number: u64) -> Option<Self> {
        if self.constant() == Some(number) {
            return None;
        }
        self.umin += u64::from(self.umin == number);
        self.umax -= u64::from(self.umax == number);
        self.smin += i64::from(self.smin == number as i64);
        self.smax -= i64::from(self.smax == number as i64);
        self.tightened()
    }
}
