//! Numbers of which some bits are known.

/// The numbers that equal `ones` in every bit outside `unknown`. The two have no bit in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    pub ones: u64,
    pub unknown: u64,
}

impl Bits {
    pub const ANY: Bits = Bits { ones: 0, unknown: u64::MAX };

    pub const fn exactly(ones: u64) -> Bits {
        Bits { ones, unknown: 0 }
    }

    fn new(ones: u64, unknown: u64) -> Bits {
        Bits { ones: ones & !unknown, unknown }
    }

    /// The leading bits that all numbers from `min` to `max` share.
    pub fn between(min: u64, max: u64) -> Bits {
        Bits::new(min, u64::MAX.checked_shr((min ^ max).leading_zeros()).unwrap_or(0))
    }

    /// The bits that may be set.
    pub fn possible(self) -> u64 {
        self.ones | self.unknown
    }

    /// Moves or drops bits by a function that never combines two of them.
    pub fn map(self, rearrange: impl Fn(u64) -> u64) -> Bits {
        Bits { ones: rearrange(self.ones), unknown: rearrange(self.unknown) }
    }

    /// Forgets the bits outside a mask.
    pub fn only(self, mask: u64) -> Bits {
        Bits::new(self.ones, self.unknown | !mask)
    }

    pub fn meet(self, other: Bits) -> Option<Bits> {
        let agree = (self.ones ^ other.ones) & !(self.unknown | other.unknown) == 0;
        agree
            .then_some(Bits { ones: self.ones | other.ones, unknown: self.unknown & other.unknown })
    }

    pub fn join(self, other: Bits) -> Bits {
        Bits::new(self.ones, self.unknown | other.unknown | (self.ones ^ other.ones))
    }

    pub fn covers(self, other: Bits) -> bool {
        self.join(other) == self
    }

    /// A carry into a bit is known if it is the same for the least and the greatest operands.
    pub fn add(self, other: Bits) -> Bits {
        let least = self.ones.wrapping_add(other.ones);
        let greatest = self.possible().wrapping_add(other.possible());
        Bits::new(least, self.unknown | other.unknown | (least ^ greatest))
    }

    pub fn sub(self, other: Bits) -> Bits {
        self.not().add(other).not()
    }

    pub fn not(self) -> Bits {
        Bits::new(!self.ones, self.unknown)
    }

    pub fn and(self, other: Bits) -> Bits {
        let ones = self.ones & other.ones;
        Bits { ones, unknown: self.possible() & other.possible() & !ones }
    }

    pub fn or(self, other: Bits) -> Bits {
        self.not().and(other.not()).not()
    }

    pub fn xor(self, other: Bits) -> Bits {
        Bits::new(self.ones ^ other.ones, self.unknown | other.unknown)
    }

    /// Long multiplication.
    pub fn mul(self, other: Bits) -> Bits {
        let (mut sum, mut rest) = (Bits::exactly(0), other.possible());
        while rest != 0 {
            let place = rest.trailing_zeros();
            let with = sum.add(self.map(|bits| bits << place));
            sum = if other.ones >> place & 1 == 1 { with } else { with.join(sum) };
            rest &= rest - 1;
        }
        sum
    }
}
