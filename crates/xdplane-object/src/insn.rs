//! One instruction slot, and the encodings that linking produces.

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

/// Values of [`Insn::src`] that say what the immediate of a linked `lddw` or call means.
pub mod pseudo {
    /// Call: a local function, relative to the next instruction.
    pub const CALL_LOCAL: u8 = 1;
    /// Call: an index into [`LinkedProgram::kfuncs`](crate::LinkedProgram::kfuncs).
    pub const CALL_KFUNC: u8 = 2;
    /// `lddw`: the address of an entry of [`LinkedProgram::kfuncs`](crate::LinkedProgram::kfuncs).
    pub const LOAD_EXTERN: u8 = 3;
    /// `lddw`: the address of a local function, relative to the instruction's second slot.
    pub const LOAD_FUNCTION: u8 = 4;
    /// `lddw`: an index into [`Object::maps`](crate::Object::maps).
    pub const LOAD_MAP: u8 = 5;
    /// `lddw`: a map's index, with a byte offset into its value in the second slot.
    pub const LOAD_MAP_VALUE: u8 = 6;
}

impl Insn {
    /// The bytes of one slot.
    pub const SIZE: usize = 8;
    /// The opcode of `lddw`.
    pub const LDDW: u8 = 0x18;
    /// The opcode of a call.
    pub const CALL: u8 = 0x85;
    /// What replaces an instruction that could not be relocated: a call of a helper that Linux
    /// will never have.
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
