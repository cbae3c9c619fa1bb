//! Expressions over the shadow and the registers, which fold as they are built.

use std::ops::{BitAnd, BitOr, BitXor, Not, Range as Bytes};
use std::sync::Arc;

use crate::analysis::{Range, State};
use crate::isa::{AluOp, MemOperand, Operand, Reg, mask};

/// Up to 8 bytes of the shadow.
#[derive(Clone, Debug)]
pub(crate) struct Cell {
    /// All that it can access.
    pub within: Bytes<usize>,
    pub size: u32,
    /// Where the program chooses among those bytes as it runs.
    pub index: Option<Index>,
}

/// The cell starts `base + offset` bytes past the start of the stack frame at `depth`, counted
/// within the cell's bounds and kept to them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Index {
    pub base: Reg,
    pub offset: i64,
    pub depth: usize,
}

impl Cell {
    pub(super) fn fixed(within: Bytes<usize>) -> Self {
        Self { size: within.len() as u32, within, index: None }
    }

    /// The furthest into its bounds that it can start.
    pub(crate) fn last_start(&self) -> u64 {
        self.within.len() as u64 - u64::from(self.size)
    }
}

/// A 64-bit word, with the bits that may be set in it and those that must be.
#[derive(Clone, Debug)]
pub(crate) struct Mask {
    pub may: u64,
    pub must: u64,
    pub node: Node,
}

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Constant,
    Shadow(Cell),
    /// The program's own register.
    Register(Reg),
    /// The program's own bytes, at a fixed place in its stack.
    Stack(MemOperand),
    Alu(AluOp, Arc<[Mask; 2]>),
    /// All ones if the first is less than the second, and otherwise zero.
    Below(Arc<[Mask; 2]>),
}

impl Mask {
    pub(super) const ZERO: Self = Self::constant(0);

    pub(super) const fn constant(bits: u64) -> Self {
        Self { may: bits, must: bits, node: Node::Constant }
    }

    pub(super) fn new(may: u64, must: u64, node: impl FnOnce() -> Node) -> Self {
        if may == must { Self::constant(may) } else { Self { may, must, node: node() } }
    }

    /// A number of the program's that is within `range`.
    pub(super) fn number(range: Range, node: Node) -> Self {
        let may = u64::MAX.unbounded_shr(range.umax.leading_zeros());
        range.constant().map_or(Self { may, must: 0, node }, Self::constant)
    }

    pub(super) fn value(state: &State, operand: Operand) -> Self {
        match operand {
            Operand::Reg(reg) => Self::number(state.reg(reg).range(), Node::Register(reg)),
            Operand::Imm(number) => Self::constant(number),
        }
    }

    /// For an operation that only moves, copies or drops bits.
    pub(super) fn moved(self, op: AluOp, by: u64) -> Self {
        let is_unary = matches!(op, AluOp::SignExtend(_));
        let apply = |bits| op.apply(true, bits, if is_unary { bits } else { by });
        Self::new(apply(self.may), apply(self.must), || {
            let second = if is_unary { self.clone() } else { Self::constant(by) };
            Node::Alu(op, [self, second].into())
        })
    }

    pub(super) fn low(self, bits: u32) -> Self {
        self & Self::constant(mask(bits))
    }

    /// For any operation, of whose result nothing need be known.
    pub(super) fn combined(self, op: AluOp, other: Self) -> Self {
        match (&self.node, &other.node) {
            (Node::Constant, Node::Constant) => Self::constant(op.apply(true, self.may, other.may)),
            _ => Self { may: u64::MAX, must: 0, node: Node::Alu(op, [self, other].into()) },
        }
    }

    /// With every bit above its lowest.
    pub(super) fn spread_up(self) -> Self {
        let spread = |bits: u64| bits | bits.wrapping_neg();
        Self::new(spread(self.may), spread(self.must), || {
            Node::Alu(AluOp::Or, [self.clone(), Self::ZERO.combined(AluOp::Sub, self)].into())
        })
    }

    pub(super) fn below(self, other: Self) -> Self {
        let all = |holds: bool| u64::from(holds).wrapping_neg();
        Self::new(all(self.must < other.may), all(self.may < other.must), || {
            Node::Below([self, other].into())
        })
    }

    /// Of the word that starts `skip` bytes into a buffer, the bytes within this length, which is
    /// in `range`.
    pub(super) fn covers(&self, range: Range, skip: u64) -> Self {
        let bytes = |len: u64| !u64::MAX.unbounded_shl(8 * len.saturating_sub(skip).min(8) as u32);
        Self::new(bytes(range.umax), bytes(range.umin), || {
            let exceeds = |len| Self::constant(len).below(self.clone());
            let bits = self.clone().combined(AluOp::Sub, Self::constant(skip)).moved(AluOp::Shl, 3);
            let part = !Self::constant(u64::MAX).combined(AluOp::Shl, bits);
            Node::Alu(AluOp::And, [exceeds(skip), exceeds(skip + 7) | part].into())
        })
    }

    /// Shows each cell that it reads.
    pub(super) fn for_each_cell(&self, visit: &mut impl FnMut(&Cell)) {
        match &self.node {
            Node::Shadow(cell) => visit(cell),
            Node::Alu(_, parts) | Node::Below(parts) => {
                parts.iter().for_each(|part| part.for_each_cell(visit));
            }
            Node::Constant | Node::Register(_) | Node::Stack(_) => {}
        }
    }
}

impl BitAnd for Mask {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        if self.may & !other.must == 0 {
            return self;
        }
        Self::new(self.may & other.may, self.must & other.must, || {
            Node::Alu(AluOp::And, [self, other].into())
        })
    }
}

impl BitOr for Mask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        match (self.may, other.may) {
            (0, _) => other,
            (_, 0) => self,
            (a, b) => Self::new(a | b, self.must | other.must, || {
                Node::Alu(AluOp::Or, [self, other].into())
            }),
        }
    }
}

impl BitXor for Mask {
    type Output = Self;

    fn bitxor(self, other: Self) -> Self {
        let must = self.must & !other.may | other.must & !self.may;
        Self::new(self.may & !other.must | other.may & !self.must, must, || {
            Node::Alu(AluOp::Xor, [self, other].into())
        })
    }
}

impl Not for Mask {
    type Output = Self;

    fn not(self) -> Self {
        self ^ Self::constant(u64::MAX)
    }
}
