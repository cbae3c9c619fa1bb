//! The instruction encoding of RFC 9669.
//!
//! An opcode is a [`class`] combined with either an [`alu`] or [`jump`] operation and
//! [`FROM_REGISTER`], or a [`mode`] and a [`size`].

/// The read-only register that points just past the stack frame.
pub const FRAME_POINTER: u8 = 10;
/// The bits of an arithmetic or jump opcode that hold its operation.
pub const OPERATION_MASK: u8 = 0xf0;
/// Set in an arithmetic or jump opcode whose operand is `src` rather than `imm`.
pub const FROM_REGISTER: u8 = 0x08;

/// Instruction classes.
#[expect(missing_docs, reason = "these are the RFC's names")]
pub mod class {
    pub const MASK: u8 = 0x07;
    pub const LD: u8 = 0;
    pub const LDX: u8 = 1;
    pub const ST: u8 = 2;
    pub const STX: u8 = 3;
    pub const ALU32: u8 = 4;
    pub const JMP: u8 = 5;
    pub const JMP32: u8 = 6;
    pub const ALU64: u8 = 7;
}

/// Addressing modes of loads and stores.
#[expect(missing_docs, reason = "these are the RFC's names")]
pub mod mode {
    pub const MASK: u8 = 0xe0;
    pub const ABS: u8 = 0x20;
    pub const IND: u8 = 0x40;
    pub const MEM: u8 = 0x60;
    pub const MEMSX: u8 = 0x80;
    pub const ATOMIC: u8 = 0xc0;
}

/// Access sizes of loads and stores.
pub mod size {
    /// The opcode bits for an access of 1, 2, 4 or 8 bytes.
    pub const fn bits(bytes: u32) -> u8 {
        [0x10, 0x08, 0x00, 0x18][bytes.ilog2() as usize]
    }

    /// The number of bytes that a load or store opcode accesses.
    pub const fn bytes(code: u8) -> u32 {
        [4, 2, 1, 8][(code >> 3 & 3) as usize]
    }
}

/// Arithmetic operations.
#[expect(missing_docs, reason = "these are the RFC's names")]
pub mod alu {
    pub const ADD: u8 = 0x00;
    pub const SUB: u8 = 0x10;
    pub const MUL: u8 = 0x20;
    pub const DIV: u8 = 0x30;
    pub const OR: u8 = 0x40;
    pub const AND: u8 = 0x50;
    pub const LSH: u8 = 0x60;
    pub const RSH: u8 = 0x70;
    pub const NEG: u8 = 0x80;
    pub const MOD: u8 = 0x90;
    pub const XOR: u8 = 0xa0;
    pub const MOV: u8 = 0xb0;
    pub const ARSH: u8 = 0xc0;
    pub const END: u8 = 0xd0;
}

/// Jump operations.
#[expect(missing_docs, reason = "these are the RFC's names")]
pub mod jump {
    pub const JA: u8 = 0x00;
    pub const JEQ: u8 = 0x10;
    pub const JGT: u8 = 0x20;
    pub const JGE: u8 = 0x30;
    pub const JSET: u8 = 0x40;
    pub const JNE: u8 = 0x50;
    pub const JSGT: u8 = 0x60;
    pub const JSGE: u8 = 0x70;
    pub const CALL: u8 = 0x80;
    pub const EXIT: u8 = 0x90;
    pub const JLT: u8 = 0xa0;
    pub const JLE: u8 = 0xb0;
    pub const JSLT: u8 = 0xc0;
    pub const JSLE: u8 = 0xd0;
    /// Linux's `may_goto`.
    pub const JCOND: u8 = 0xe0;
}

/// The immediate of an atomic store: one of these, or an [`alu`] operation with optional `FETCH`.
#[expect(missing_docs, reason = "these are the RFC's names")]
pub mod atomic {
    pub const FETCH: i32 = 0x01;
    pub const XCHG: i32 = 0xe0 | FETCH;
    pub const CMPXCHG: i32 = 0xf0 | FETCH;
    /// Linux's load-acquire, which loads `dst` from `src + off`.
    pub const LOAD_ACQUIRE: i32 = 0x100;
    /// Linux's store-release.
    pub const STORE_RELEASE: i32 = 0x110;
}

/// Values of [`Insn::src`] that say what the immediate of an `lddw` or a call means.
pub mod pseudo {
    /// Call: a local function, relative to the next instruction.
    pub const CALL_LOCAL: u8 = 1;
    /// Call: a kernel function. In a linked program the immediate indexes its `kfuncs`.
    pub const CALL_KFUNC: u8 = 2;
    /// `lddw`: a map, by file descriptor.
    pub const LOAD_MAP_FD: u8 = 1;
    /// `lddw`: a map's file descriptor, with a byte offset into its value in the second slot.
    pub const LOAD_MAP_FD_VALUE: u8 = 2;
    /// `lddw`: a kernel symbol's address. In a linked program the immediate indexes its `kfuncs`.
    pub const LOAD_EXTERN: u8 = 3;
    /// `lddw`: the address of a local function, relative to the instruction's second slot.
    pub const LOAD_FUNCTION: u8 = 4;
    /// `lddw`: a map, by its index in the object.
    pub const LOAD_MAP: u8 = 5;
    /// `lddw`: a map's index, with a byte offset into its value in the second slot.
    pub const LOAD_MAP_VALUE: u8 = 6;
}

/// One 8-byte instruction slot. A 64-bit immediate load (`lddw`) takes two.
#[derive(Copy, Clone, Debug, Default, PartialEq, Eq)]
pub struct Insn {
    /// The opcode.
    pub code: u8,
    /// The destination register.
    pub dst: u8,
    /// The source register, or the kind of an `lddw` or a call: see [`pseudo`].
    pub src: u8,
    /// A memory or jump offset.
    pub off: i16,
    /// The immediate.
    pub imm: i32,
}

impl Insn {
    /// The bytes of one slot.
    pub const SIZE: usize = 8;
    /// The opcode of `lddw`.
    pub const LDDW: u8 = class::LD | size::bits(8);
    /// The opcode of a call.
    pub const CALL: u8 = class::JMP | jump::CALL;
    /// The opcode of a return.
    pub const EXIT: u8 = class::JMP | jump::EXIT;
    /// The opcode of an unconditional jump by `off`.
    pub const JUMP: u8 = class::JMP | jump::JA;
    /// The opcode of an unconditional jump by `imm`.
    pub const LONG_JUMP: u8 = class::JMP32 | jump::JA;
    /// Replaces an instruction that could not be relocated: a call of a helper that Linux will
    /// never have.
    pub const POISON: Insn = Insn { code: Insn::CALL, dst: 0, src: 0, off: 0, imm: 0xbad2310 };

    /// Decodes a little-endian slot.
    pub fn from_bytes(bytes: [u8; 8]) -> Insn {
        let [code, registers, off0, off1, imm @ ..] = bytes;
        Insn {
            code,
            dst: registers & 0xf,
            src: registers >> 4,
            off: i16::from_le_bytes([off0, off1]),
            imm: i32::from_le_bytes(imm),
        }
    }

    /// Encodes a little-endian slot.
    pub fn to_bytes(self) -> [u8; 8] {
        let [off0, off1] = self.off.to_le_bytes();
        let [imm0, imm1, imm2, imm3] = self.imm.to_le_bytes();
        [self.code, self.src << 4 | self.dst & 0xf, off0, off1, imm0, imm1, imm2, imm3]
    }

    /// The opcode's [`class`].
    pub fn class(self) -> u8 {
        self.code & class::MASK
    }

    /// The number of the helper that the instruction calls, if it calls one.
    pub fn helper(self) -> Option<u32> {
        let call = Insn { code: Insn::CALL, imm: self.imm, ..Insn::default() };
        (self == call).then_some(self.imm as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_sit_where_rfc_9669_puts_them() {
        let bytes = [0x62, 0x3a, 0xfc, 0xff, 0x78, 0x56, 0x34, 0x12];
        let insn = Insn { code: 0x62, dst: 10, src: 3, off: -4, imm: 0x1234_5678 };
        assert_eq!(Insn::from_bytes(bytes), insn);
        assert_eq!(insn.to_bytes(), bytes);
    }
}
