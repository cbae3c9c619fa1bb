//! What arithmetic and comparisons mean. The interpreter runs these; the analysis folds with them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AluOp {
    Add,
    Sub,
    Mul,
    Div,
    SignedDiv,
    Mod,
    SignedMod,
    Or,
    And,
    Xor,
    Shl,
    Shr,
    SignedShr,
    Neg,
    Mov,
    /// Moves this many low bits of the source, sign-extended.
    SignExtend(u8),
    /// Keeps this many low bits of the destination.
    Truncate(u8),
    /// Keeps this many low bits of the destination, with their bytes reversed.
    Swap(u8),
}

/// The low `bits` (1 to 64) bits set.
pub(crate) fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

pub(crate) fn sign_extend(number: u64, bits: u32) -> i64 {
    (number << (64 - bits)) as i64 >> (64 - bits)
}

impl AluOp {
    #[inline]
    pub(crate) fn apply(self, wide: bool, dst: u64, src: u64) -> u64 {
        let bits = if wide { 64 } else { 32 };
        let (a, b) = (dst & mask(bits), src & mask(bits));
        let signed = |number| sign_extend(number, bits);
        let shift = b as u32 % bits;
        let result = match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div | Self::SignedDiv if b == 0 => 0,
            Self::Mod | Self::SignedMod if b == 0 => a,
            Self::Div => a / b,
            Self::SignedDiv => signed(a).wrapping_div(signed(b)) as u64,
            Self::Mod => a % b,
            Self::SignedMod => signed(a).wrapping_rem(signed(b)) as u64,
            Self::Or => a | b,
            Self::And => a & b,
            Self::Xor => a ^ b,
            Self::Shl => a << shift,
            Self::Shr => a >> shift,
            Self::SignedShr => (signed(a) >> shift) as u64,
            Self::Neg => a.wrapping_neg(),
            Self::Mov => b,
            Self::SignExtend(from) => sign_extend(b, from.into()) as u64,
            Self::Truncate(to) => a & mask(to.into()),
            Self::Swap(width) => a.swap_bytes() >> (64 - width),
        };
        result & mask(bits)
    }

    /// Whether the destination's old value matters.
    pub(crate) fn reads_dst(self) -> bool {
        !matches!(self, Self::Mov | Self::SignExtend(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cond {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    SignedLt,
    SignedLe,
    SignedGt,
    SignedGe,
    /// Some bit is set in both.
    Overlap,
    NoOverlap,
}

impl Cond {
    #[inline]
    pub(crate) fn holds(self, wide: bool, left: u64, right: u64) -> bool {
        let bits = if wide { 64 } else { 32 };
        let (a, b) = (left & mask(bits), right & mask(bits));
        let signed = sign_extend(a, bits).cmp(&sign_extend(b, bits));
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
            Self::SignedLt => signed.is_lt(),
            Self::SignedLe => signed.is_le(),
            Self::SignedGt => signed.is_gt(),
            Self::SignedGe => signed.is_ge(),
            Self::Overlap => a & b != 0,
            Self::NoOverlap => a & b == 0,
        }
    }

    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
            Self::SignedLt => Self::SignedGe,
            Self::SignedLe => Self::SignedGt,
            Self::SignedGt => Self::SignedLe,
            Self::SignedGe => Self::SignedLt,
            Self::Overlap => Self::NoOverlap,
            Self::NoOverlap => Self::Overlap,
        }
    }

    /// The same test with its operands exchanged.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            Self::SignedLt => Self::SignedGt,
            Self::SignedLe => Self::SignedGe,
            Self::SignedGt => Self::SignedLt,
            Self::SignedGe => Self::SignedLe,
            symmetric => symmetric,
        }
    }

    /// The same test of numbers without a sign.
    pub(crate) fn unsigned(self) -> Self {
        match self {
            Self::SignedLt => Self::Lt,
            Self::SignedLe => Self::Le,
            Self::SignedGt => Self::Gt,
            Self::SignedGe => Self::Ge,
            unsigned => unsigned,
        }
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::SignedLt | Self::SignedLe | Self::SignedGt | Self::SignedGe)
    }
}
