//! Registers and addresses.

/// A register of the processor or, until registers are allocated, a virtual one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Reg(pub u32);

pub(super) const RAX: Reg = Reg(0);
pub(super) const RCX: Reg = Reg(1);
pub(super) const RDX: Reg = Reg(2);
pub(super) const RBX: Reg = Reg(3);
pub(super) const RSP: Reg = Reg(4);
pub(super) const RBP: Reg = Reg(5);
pub(super) const RSI: Reg = Reg(6);
pub(super) const RDI: Reg = Reg(7);
pub(super) const R8: Reg = Reg(8);
pub(super) const R9: Reg = Reg(9);
/// Always holds the host address of the packet's frame.
pub(super) const FRAME: Reg = Reg(14);
/// Always holds the host address of the arena.
pub(super) const ARENA: Reg = Reg(15);
/// Two vector registers that are kept for moves: from memory to memory, and round a cycle.
pub(super) const IN_TRANSIT: Reg = Reg(30);
pub(super) const SET_ASIDE: Reg = Reg(31);
/// As the base of an address: the function's pool of constants.
pub(super) const POOL: Reg = Reg(32);

/// Those that a function with the C convention must preserve.
pub(super) const CALLEE_SAVED: [Reg; 6] = [RBX, RBP, Reg(12), Reg(13), FRAME, ARENA];

/// The bytes in a vector register.
pub(super) const VECTOR: u32 = crate::ir::VECTOR_BYTES;

impl Reg {
    /// There are 16 general registers, and then 16 vector registers.
    pub(super) const PHYSICAL: usize = 32;
    pub(super) const FIRST_VIRTUAL: Self = Self(POOL.0 + 1);

    pub(super) fn is_virtual(self) -> bool {
        self >= Self::FIRST_VIRTUAL
    }

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }

    /// How an instruction names it.
    pub(super) fn number(self) -> u8 {
        self.0 as u8 % 16
    }
}

/// A set of the processor's registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RegSet(u32);

impl RegSet {
    pub(super) const EMPTY: Self = Self(0);
    /// The general registers and the vector registers that the allocator may use.
    pub(super) const GENERAL: Self = Self(0x3fef);
    pub(super) const VECTORS: Self = Self(0x3fff << 16);
    pub(super) const ALL: Self = Self(Self::GENERAL.0 | Self::VECTORS.0);
    /// What a call with the C convention may change.
    pub(super) const CALLER_SAVED: Self = Self(0x0fc7 | Self::VECTORS.0);

    pub(super) fn contains(self, reg: Reg) -> bool {
        self.0.unbounded_shr(reg.0) & 1 != 0
    }

    pub(super) fn with(self, reg: Reg) -> Self {
        Self(self.0 | 1u32.unbounded_shl(reg.0))
    }

    pub(super) fn without(self, reg: Reg) -> Self {
        self.minus(Self::EMPTY.with(reg))
    }

    pub(super) fn minus(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(super) fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub(super) fn iter(mut self) -> impl Iterator<Item = Reg> {
        std::iter::from_fn(move || {
            let first = (self != Self::EMPTY).then(|| Reg(self.0.trailing_zeros()))?;
            self = self.without(first);
            Some(first)
        })
    }
}

/// `base + (index << shift) + offset`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub base: Option<Reg>,
    /// With its shift.
    pub index: Option<(Reg, u8)>,
    pub offset: i32,
}

impl Reg {
    pub(super) fn plus(self, offset: i32) -> Address {
        Address { base: Some(self), index: None, offset }
    }
}

impl Address {
    pub(super) fn regs(self) -> impl Iterator<Item = Reg> {
        self.base.into_iter().chain(self.index.map(|(reg, _)| reg))
    }

    pub(super) fn map(self, mut change: impl FnMut(Reg) -> Reg) -> Self {
        let base = self.base.map(&mut change);
        Self { base, index: self.index.map(|(reg, shift)| (change(reg), shift)), ..self }
    }
}
