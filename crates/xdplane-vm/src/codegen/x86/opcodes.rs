//! The instructions of x86-64 that the code generator uses.
//!
//! A name that ends in `_TO` has its memory operand as its destination. Operands have 32 bits unless
//! the name says otherwise or the opcode is made [`wide`](Opcode::wide).

use crate::isa::{AluOp, Cond};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Opcode {
    /// 0, 0x66, 0xf2 or 0xf3.
    pub prefix: u8,
    /// 0 for one byte; 1, 2 and 3 for those after 0f, 0f 38 and 0f 3a.
    pub map: u8,
    pub byte: u8,
    flags: u16,
}

impl Opcode {
    pub(super) const WIDE: u16 = 1;
    pub(super) const VEX: u16 = 1 << 1;
    /// It works on whole vector registers.
    pub(super) const LONG: u16 = 1 << 2;
    pub(super) const LOCK: u16 = 1 << 3;
    /// It names the low byte of a register.
    pub(super) const BYTE: u16 = 1 << 4;
    /// Its register is added to the opcode.
    pub(super) const PLUS_REG: u16 = 1 << 5;
    pub(super) const COMMUTES: u16 = 1 << 6;
    pub(super) const CALL: u16 = 1 << 7;
    /// It only tells the allocator something.
    pub(super) const PSEUDO: u16 = 1 << 8;

    pub(super) const fn with(self, flags: u16) -> Self {
        Self { flags: self.flags | flags, ..self }
    }

    pub(super) fn is(self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    pub(super) fn wide(self, wide: bool) -> Self {
        self.with(if wide { Self::WIDE } else { 0 })
    }

    /// For an instruction of the oldest kind, whose form for bytes comes just before it.
    pub(super) fn sized(self, bytes: u32) -> Self {
        match bytes {
            1 => Self { byte: self.byte - 1, ..self }.with(Self::BYTE),
            2 => Self { prefix: 0x66, ..self },
            _ => self.wide(bytes == 8),
        }
    }

    /// For a jump, a `set` or a `cmov`.
    pub(super) fn on(self, condition: Condition) -> Self {
        Self { byte: self.byte + condition.0, ..self }
    }

    /// The instruction that gives the same result if its operands are exchanged.
    pub(super) fn commuted(self) -> Option<Self> {
        let is_cmov = self.map == CMOV.map && self.byte & 0xf0 == CMOV.byte;
        self.is(Self::COMMUTES).then_some(Self { byte: self.byte ^ u8::from(is_cmov), ..self })
    }
}

const fn plain(map: u8, byte: u8) -> Opcode {
    Opcode { prefix: 0, map, byte, flags: 0 }
}

const fn vex(prefix: u8, map: u8, byte: u8) -> Opcode {
    Opcode { prefix, map, byte, flags: Opcode::VEX }
}

/// An instruction of AVX2.
pub(super) const fn packed(map: u8, byte: u8) -> Opcode {
    vex(0x66, map, byte).with(Opcode::LONG)
}

pub(super) const NOTHING: Opcode = plain(0, 0).with(Opcode::PSEUDO);

pub(super) const MOV: Opcode = plain(0, 0x8b);
pub(super) const MOV_TO: Opcode = plain(0, 0x89);
pub(super) const MOV_IMMEDIATE: Opcode = plain(0, 0xb8).with(Opcode::PLUS_REG);
pub(super) const MOV_IMMEDIATE_TO: Opcode = plain(0, 0xc7);
pub(super) const MOVZX8: Opcode = plain(1, 0xb6).with(Opcode::BYTE);
pub(super) const MOVZX16: Opcode = plain(1, 0xb7);
pub(super) const MOVSX8: Opcode = plain(1, 0xbe).with(Opcode::BYTE);
pub(super) const MOVSX16: Opcode = plain(1, 0xbf);
pub(super) const MOVSX32: Opcode = plain(0, 0x63).with(Opcode::WIDE);
pub(super) const MOVBE: Opcode = plain(2, 0xf0);
pub(super) const LEA: Opcode = plain(0, 0x8d);
pub(super) const PUSH: Opcode = plain(0, 0x50).with(Opcode::PLUS_REG);
pub(super) const POP: Opcode = plain(0, 0x58).with(Opcode::PLUS_REG);
pub(super) const XCHG: Opcode = plain(0, 0x87);
pub(super) const XADD: Opcode = plain(1, 0xc1);
pub(super) const CMPXCHG: Opcode = plain(1, 0xb1);
pub(super) const CMOV: Opcode = plain(1, 0x40).with(Opcode::COMMUTES);
pub(super) const SET: Opcode = plain(1, 0x90).with(Opcode::BYTE);

pub(super) const TEST: Opcode = plain(0, 0x85);
pub(super) const IMUL: Opcode = plain(1, 0xaf).with(Opcode::COMMUTES);
pub(super) const IMUL_IMMEDIATE: Opcode = plain(0, 0x69);
pub(super) const MULX: Opcode = vex(0xf2, 2, 0xf6).with(Opcode::WIDE);
pub(super) const BSWAP: Opcode = plain(1, 0xc8).with(Opcode::PLUS_REG);
pub(super) const RORX: Opcode = vex(0xf2, 3, 0xf0);
pub(super) const LZCNT: Opcode = Opcode { prefix: 0xf3, ..plain(1, 0xbd) }.with(Opcode::WIDE);
pub(super) const TZCNT: Opcode = Opcode { prefix: 0xf3, ..plain(1, 0xbc) }.with(Opcode::WIDE);

/// These take a digit in place of their first register, which says what they do.
pub(super) const TEST_IMMEDIATE: (Opcode, u8) = (plain(0, 0xf7), 0);
pub(super) const NEG: (Opcode, u8) = (plain(0, 0xf7), 3);
pub(super) const DIV: (Opcode, u8) = (plain(0, 0xf7), 6);
pub(super) const IDIV: (Opcode, u8) = (plain(0, 0xf7), 7);
pub(super) const ROL: (Opcode, u8) = (plain(0, 0xc1), 0);
pub(super) const CALL_INDIRECT: (Opcode, u8) = (plain(0, 0xff).with(Opcode::CALL), 2);
pub(super) const JMP_INDIRECT: (Opcode, u8) = (plain(0, 0xff), 4);

pub(super) const CALL: Opcode = plain(0, 0xe8).with(Opcode::CALL);
pub(super) const JMP: Opcode = plain(0, 0xe9);
pub(super) const JMP_SHORT: Opcode = plain(0, 0xeb);
pub(super) const JCC: Opcode = plain(1, 0x80);
pub(super) const JCC_SHORT: Opcode = plain(0, 0x70);
pub(super) const RET: Opcode = plain(0, 0xc3);

pub(super) const VMOVDQU: Opcode = vex(0xf3, 1, 0x6f).with(Opcode::LONG);
pub(super) const VMOVDQU_TO: Opcode = vex(0xf3, 1, 0x7f).with(Opcode::LONG);
pub(super) const VMOVDQU_HALF_TO: Opcode = vex(0xf3, 1, 0x7f);
pub(super) const VMOVD: Opcode = vex(0x66, 1, 0x6e);
pub(super) const VMOVD_TO: Opcode = vex(0x66, 1, 0x7e);
pub(super) const VPEXTRQ_TO: Opcode = vex(0x66, 3, 0x16).with(Opcode::WIDE);
pub(super) const VEXTRACTI128_TO: Opcode = packed(3, 0x39);
pub(super) const VZEROUPPER: Opcode = vex(0, 1, 0x77);

/// One of the operations that share their forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Basic {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

impl Basic {
    pub(super) fn of(op: AluOp) -> Option<Self> {
        Some(match op {
            AluOp::Add => Self::Add,
            AluOp::Or => Self::Or,
            AluOp::And => Self::And,
            AluOp::Sub => Self::Sub,
            AluOp::Xor => Self::Xor,
            _ => return None,
        })
    }

    /// With a register as its destination.
    pub(super) fn opcode(self) -> Opcode {
        let commutes = if matches!(self, Self::Sub | Self::Cmp) { 0 } else { Opcode::COMMUTES };
        plain(0, 8 * self as u8 + 3).with(commutes)
    }

    pub(super) fn opcode_to(self) -> Opcode {
        plain(0, 8 * self as u8 + 1)
    }

    /// For an operand of `bytes` bytes. Gives the opcode, its digit and the size of the immediate.
    pub(super) fn with_immediate(self, bytes: u32, number: i32) -> (Opcode, u8, u8) {
        match bytes > 1 && i8::try_from(number).is_ok() {
            true => (plain(0, 0x83).sized(bytes), self as u8, 1),
            false => (plain(0, 0x81).sized(bytes), self as u8, bytes.min(4) as u8),
        }
    }
}

/// The shift by a constant with its digit, and the shift by a register.
pub(super) fn shift(op: AluOp) -> ((Opcode, u8), Opcode) {
    let (digit, prefix) = match op {
        AluOp::Shl => (4, 0x66),
        AluOp::Shr => (5, 0xf2),
        _ => (7, 0xf3),
    };
    ((plain(0, 0xc1), digit), vex(prefix, 2, 0xf7))
}

/// A test of the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Condition(u8);

impl Condition {
    /// After a `cmp`, or after a `test` for the conditions on overlap.
    pub(super) fn of(cond: Cond) -> Self {
        Self(match cond {
            Cond::Lt => 2,
            Cond::Ge => 3,
            Cond::Eq | Cond::NoOverlap => 4,
            Cond::Ne | Cond::Overlap => 5,
            Cond::Le => 6,
            Cond::Gt => 7,
            Cond::SignedLt => 12,
            Cond::SignedGe => 13,
            Cond::SignedLe => 14,
            Cond::SignedGt => 15,
        })
    }

    pub(super) fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }
}
