//! The least and the greatest value of a number, read as unsigned and as signed.

use super::Bits;

/// Bounds on a number of `WIDTH` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds<const WIDTH: u32> {
    pub umin: u64,
    pub umax: u64,
    pub smin: i64,
    pub smax: i64,
}

/// The numbers from `start` to `start + len`, which may wrap round to zero.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u64,
    pub len: u64,
}

impl Span {
    /// Shrinks the span until the bits under `mask` at both its ends are within `allowed`.
    fn trim(self, mask: u64, allowed: Span) -> Option<Span> {
        let place = |number: u64| number.wrapping_sub(allowed.start) & mask;
        let (first, last) = (place(self.start), place(self.start.wrapping_add(self.len)));
        let front = if first > allowed.len { mask - first + 1 } else { 0 };
        let len = self.len.checked_sub(front)?.checked_sub(last.saturating_sub(allowed.len))?;
        Some(Span { start: self.start.wrapping_add(front), len })
    }
}

impl<const WIDTH: u32> Bounds<WIDTH> {
    pub const MASK: u64 = u64::MAX >> (64 - WIDTH);
    const SIGN: u64 = 1 << (WIDTH - 1);
    pub const ANY: Self = Bounds {
        umin: 0,
        umax: Self::MASK,
        smin: Self::extend(Self::SIGN),
        smax: Self::extend(Self::SIGN - 1),
    };

    /// The low bits of a number, read as signed.
    pub const fn extend(number: u64) -> i64 {
        (number << (64 - WIDTH)) as i64 >> (64 - WIDTH)
    }

    pub const fn exactly(number: u64) -> Self {
        let (unsigned, signed) = (number & Self::MASK, Self::extend(number));
        Bounds { umin: unsigned, umax: unsigned, smin: signed, smax: signed }
    }

    pub fn unsigned(umin: u64, umax: u64) -> Self {
        Bounds { umin, umax, ..Self::ANY }
    }

    pub fn signed(smin: i64, smax: i64) -> Self {
        Bounds { smin, smax, ..Self::ANY }
    }

    /// Bounds on the low bits of the numbers in a span.
    pub fn of_span(Span { start, len }: Span) -> Self {
        let (mut bounds, end) = (Self::ANY, start.wrapping_add(len));
        if len <= Self::MASK && start & Self::MASK <= end & Self::MASK {
            (bounds.umin, bounds.umax) = (start & Self::MASK, end & Self::MASK);
        }
        if len <= Self::MASK && Self::extend(start) <= Self::extend(end) {
            (bounds.smin, bounds.smax) = (Self::extend(start), Self::extend(end));
        }
        bounds
    }

    pub fn of_bits(bits: Bits) -> Self {
        let (least, greatest, sign) = (bits.ones, bits.possible(), bits.unknown & Self::SIGN);
        Bounds {
            umin: least & Self::MASK,
            umax: greatest & Self::MASK,
            smin: Self::extend(least | sign),
            smax: Self::extend(greatest & !sign),
        }
    }

    /// The unsigned and the signed range.
    pub fn spans(self) -> [Span; 2] {
        [
            Span { start: self.umin, len: self.umax.wrapping_sub(self.umin) },
            Span { start: self.smin as u64, len: self.smax.wrapping_sub(self.smin) as u64 },
        ]
    }

    pub fn constant(self) -> Option<u64> {
        (self.umin == self.umax).then_some(self.umin)
    }

    /// The tighter of each pair of bounds. The result may be empty.
    pub fn and(self, other: Self) -> Self {
        Bounds {
            umin: self.umin.max(other.umin),
            umax: self.umax.min(other.umax),
            smin: self.smin.max(other.smin),
            smax: self.smax.min(other.smax),
        }
    }

    pub fn join(self, other: Self) -> Self {
        Bounds {
            umin: self.umin.min(other.umin),
            umax: self.umax.max(other.umax),
            smin: self.smin.min(other.smin),
            smax: self.smax.max(other.smax),
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.umin <= other.umin
            && self.umax >= other.umax
            && self.smin <= other.smin
            && self.smax >= other.smax
    }

    /// Tightens the bounds, given that the low bits under `mask` are within `allowed`.
    pub fn with_low_bits(self, mask: u64, allowed: Span) -> Option<Self> {
        if allowed.len >= mask {
            return Some(self);
        }
        let [unsigned, signed] = self.spans();
        let (unsigned, signed) = (unsigned.trim(mask, allowed)?, signed.trim(mask, allowed)?);
        Some(Bounds {
            umin: unsigned.start,
            umax: unsigned.start + unsigned.len,
            smin: signed.start as i64,
            smax: signed.start.wrapping_add(signed.len) as i64,
        })
    }

    /// Lets the signed and the unsigned bounds tighten each other.
    pub fn reconciled(self) -> Option<Self> {
        if self.umin > self.umax || self.smin > self.smax {
            return None;
        }
        let [unsigned, signed] = self.spans();
        self.with_low_bits(Self::MASK, unsigned)?.with_low_bits(Self::MASK, signed)
    }
}
