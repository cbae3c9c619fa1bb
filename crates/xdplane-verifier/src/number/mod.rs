//! What is known of a 64-bit number: some of its bits, its bounds, and the bounds of its low half.

mod arithmetic;
mod bits;
mod bounds;
mod compare;
mod inverse;
#[cfg(test)]
mod tests;

pub use arithmetic::{Binary, Operator};
pub use bits::Bits;
pub use bounds::{Bounds, Span};
pub use compare::{Comparison, Condition};

pub const LOW_HALF: u64 = u32::MAX as u64;

/// A set of numbers that is not empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub bits: Bits,
    pub whole: Bounds<64>,
    pub low: Bounds<32>,
}

/// The mask of a number's low bytes.
pub fn mask_of(bytes: u32) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

impl Range {
    pub const ANY: Range = Range { bits: Bits::ANY, whole: Bounds::ANY, low: Bounds::ANY };
    pub const ZERO: Range = Range::exactly(0);

    pub const fn exactly(number: u64) -> Range {
        let (whole, low) = (Bounds::exactly(number), Bounds::exactly(number));
        Range { bits: Bits::exactly(number), whole, low }
    }

    pub fn of_bits(bits: Bits) -> Range {
        Range { bits, whole: Bounds::of_bits(bits), low: Bounds::of_bits(bits) }
    }

    /// Any number that fits in so many bytes.
    pub fn of_bytes(bytes: u32) -> Range {
        Range::of_bits(Bits { ones: 0, unknown: mask_of(bytes) })
    }

    pub fn signed(min: i64, max: i64) -> Range {
        Range { whole: Bounds::signed(min, max), ..Range::ANY }.tightened_or_any()
    }

    pub fn constant(&self) -> Option<u64> {
        (self.bits.unknown == 0).then_some(self.bits.ones)
    }

    pub fn covers(&self, other: &Range) -> bool {
        self.whole.covers(&other.whole)
            && self.bits.covers(other.bits)
            && self.low.covers(&other.low)
    }

    pub fn join(&self, other: &Range) -> Range {
        let (whole, low) = (self.whole.join(other.whole), self.low.join(other.low));
        Range { bits: self.bits.join(other.bits), whole, low }
    }

    pub fn meet(&self, other: &Range) -> Option<Range> {
        let (whole, low) = (self.whole.and(other.whole), self.low.and(other.low));
        Range { bits: self.bits.meet(other.bits)?, whole, low }.tightened()
    }

    /// Keeps the numbers whose low half is that of some number in `other`.
    pub fn meet_low_half(&self, other: &Range) -> Option<Range> {
        self.meet(&Range { bits: other.bits.only(LOW_HALF), whole: Bounds::ANY, low: other.low })
    }

    /// The low bytes, with zeros above them.
    pub fn truncated(&self, bytes: u32) -> Range {
        let mask = mask_of(bytes);
        if self.whole.umax <= mask {
            return *self;
        }
        let (bits, low) = (self.bits.map(|bits| bits & mask), self.low);
        match low.umin & !mask == low.umax & !mask {
            true if bytes == 4 => Range { bits, low, ..Range::ANY },
            true => Range {
                bits,
                whole: Bounds::unsigned(low.umin & mask, low.umax & mask),
                ..Range::ANY
            },
            false => Range::of_bits(bits),
        }
        .tightened_or_any()
    }

    /// The low bytes, with copies of their sign above them.
    pub fn sign_extended(&self, bytes: u32) -> Range {
        let spare = 64 - 8 * bytes;
        let extend = |number: u64| (number << spare) as i64 >> spare;
        let (min, max) = (extend(self.low.smin as u64), extend(self.low.smax as u64));
        let whole = match max - min == self.low.smax - self.low.smin {
            true => Bounds::signed(min, max),
            false => Bounds::signed(i64::MIN >> spare, i64::MAX >> spare),
        };
        Range { bits: self.bits.map(|bits| extend(bits) as u64), whole, ..Range::ANY }
            .tightened_or_any()
    }

    /// Rounds the bounds inwards to numbers that have the known lowest bits.
    pub fn aligned(&self) -> Option<Range> {
        let mask = self.bits.unknown.wrapping_sub(1) & !self.bits.unknown;
        if mask == 0 || self.bits.unknown == 0 {
            return Some(*self);
        }
        let whole = self.whole.with_low_bits(mask, Span { start: self.bits.ones, len: 0 })?;
        Range { whole, ..*self }.tightened()
    }

    /// Lets each part tighten the others. It gives `None` if they contradict each other.
    pub fn tightened(mut self) -> Option<Range> {
        for _ in 0..3 {
            let before = self;
            self.whole = self.whole.and(Bounds::of_bits(self.bits)).reconciled()?;
            let [unsigned, signed] = self.whole.spans().map(Bounds::of_span);
            self.low =
                self.low.and(Bounds::of_bits(self.bits)).and(unsigned).and(signed).reconciled()?;
            for span in self.low.spans() {
                self.whole = self.whole.with_low_bits(LOW_HALF, span)?;
            }
            let of_low = Bits::between(self.low.umin, self.low.umax).only(LOW_HALF);
            self.bits =
                self.bits.meet(Bits::between(self.whole.umin, self.whole.umax))?.meet(of_low)?;
            if self == before {
                break;
            }
        }
        match self.constant() {
            Some(number) => self.covers(&Range::exactly(number)).then(|| Range::exactly(number)),
            None => Some(self),
        }
    }

    /// For the result of an operation, which is empty only if an operand was so unnoticed.
    fn tightened_or_any(self) -> Range {
        self.tightened().unwrap_or(Range::ANY)
    }

    /// A range that covers both, where each bound that has moved since `self` goes on to the next
    /// of the sorted `steps`. Doing so again and again therefore soon changes nothing.
    pub fn widened(&self, newer: &Range, steps: &[i64]) -> Range {
        fn widen<const WIDTH: u32>(
            old: Bounds<WIDTH>,
            both: Bounds<WIDTH>,
            steps: &[i64],
        ) -> Bounds<WIDTH> {
            let any = Bounds::<WIDTH>::ANY;
            let below =
                steps.iter().rev().find(|&&step| step <= both.smin).map_or(any.smin, |&it| it);
            let above = steps.iter().find(|&&step| step >= both.smax).map_or(any.smax, |&it| it);
            let min = if both.smin < old.smin { below } else { old.smin };
            any.and(Bounds::signed(min, if both.smax > old.smax { above } else { old.smax }))
        }
        if self.covers(newer) {
            return *self;
        }
        let both = self.join(newer);
        // The bits from the lowest unknown one upwards would otherwise change one at a time.
        let bits = both.bits.only(both.bits.unknown.wrapping_sub(1) & !both.bits.unknown);
        let (whole, low) = (widen(self.whole, both.whole, steps), widen(self.low, both.low, steps));
        Range { bits, whole, low }.tightened_or_any()
    }
}
