//! Arithmetic, tests, and accesses that move numbers.

use xdplane_abi::asm::{Assembler, Imm, Label, Operand, Reg};
use xdplane_abi::opcode::alu::{
    ADD, AND, ARSH, DIV, END, LSH, MOD, MOV, MUL, NEG, OR, RSH, SUB, XOR,
};
use xdplane_abi::opcode::jump::{JEQ, JGE, JGT, JLE, JLT, JNE, JSET, JSGE, JSGT, JSLE, JSLT};
use xdplane_abi::opcode::{FROM_REGISTER, atomic, class, mode, size};

use super::{NUMBERS, Writer};

impl Writer {
    pub(super) fn number_reg(&mut self) -> u8 {
        self.pick(&NUMBERS)
    }

    pub(super) fn immediate(&mut self) -> i32 {
        let (small, any) = (self.rng.i32(-4..40), self.rng.i32(..));
        self.pick(&[0, 1, -1, small, small, small, 32, 63, 255, 0xffff, i32::MIN, i32::MAX, any])
    }

    pub(super) fn operand(&mut self) -> Operand {
        if self.rng.bool() { Reg(self.number_reg()) } else { Imm(self.immediate()) }
    }

    /// Gives registers numbers again, after they held addresses or a call spoiled them.
    pub(super) fn refill(&mut self, regs: &[u8]) {
        for &reg in regs {
            let operand = if self.rng.bool() { Reg(6) } else { Imm(self.immediate()) };
            self.asm.mov(reg, operand);
        }
    }

    pub(super) fn arithmetic(&mut self) {
        let (dst, src, wide) = (self.number_reg(), self.number_reg(), self.rng.bool());
        let class = if wide { class::ALU64 } else { class::ALU32 };
        match self.rng.u8(..20) {
            0 => self.asm.raw(NEG | class, dst, 0, 0, 0),
            1 => {
                let swaps = [class::ALU32, class::ALU32 | FROM_REGISTER, class::ALU64];
                let (code, bits) = (END | self.pick(&swaps), self.pick(&[16, 32, 64]));
                self.asm.raw(code, dst, 0, 0, bits);
            }
            2 => {
                let bits = self.pick(&[8, 16, 32][..2 + usize::from(wide)]);
                self.asm.with_operand(MOV | class, dst, Reg(src), bits);
            }
            3 => {
                let any = self.rng.u64(..);
                let number = self.pick(&[1 << 63, u64::MAX >> 1, 1 << 32, u32::MAX.into(), any]);
                self.asm.load_constant(dst, number);
            }
            _ => {
                let op = self.pick(&[ADD, SUB, MUL, DIV, OR, AND, LSH, RSH, MOD, XOR, MOV, ARSH]);
                let (divides, shifts) = (matches!(op, DIV | MOD), matches!(op, LSH | RSH | ARSH));
                // Linux refuses these constants, though it defines them in a register.
                let operand = match self.operand() {
                    Imm(0) if divides && !self.is_reckless() => Imm(7),
                    Imm(by) if shifts && !self.is_reckless() => {
                        Imm(by & if wide { 63 } else { 31 })
                    }
                    operand => operand,
                };
                let signed = i16::from(divides && self.rng.bool());
                self.asm.with_operand(op | class, dst, operand, signed);
            }
        }
    }

    pub(super) fn random_branch(&mut self, to: Label) {
        let cond = self.pick(&[JEQ, JGT, JGE, JSET, JNE, JSGT, JSGE, JLT, JLE, JSLT, JSLE]);
        let (left, right) = (self.number_reg(), self.operand());
        self.branch_of_either_width(cond, left, right, to);
    }

    pub(super) fn branch_of_either_width(&mut self, cond: u8, left: u8, right: Operand, to: Label) {
        let branch = if self.rng.bool() { Assembler::branch } else { Assembler::branch32 };
        branch(&mut self.asm, cond, left, right, to);
    }

    /// Touches somewhere in the `len` bytes at `base + start`, which is 8-byte aligned.
    pub(super) fn access(&mut self, base: u8, start: i16, len: i16, may: Allowed) {
        let size = self.pick(&[1, 2, 4, 8]).min(1 << len.ilog2());
        let mut offset = self.rng.i16(0..=len - size);
        if self.slips() {
            offset += self.pick(&[1, 8, 40]);
        } else if !self.is_reckless() || self.rng.u8(..4) > 0 {
            offset -= offset % size;
        }
        let (reg, value, place) = (self.number_reg(), self.operand(), start + offset);
        let may = if self.slips() { Allowed::Atomics } else { may };
        match self.rng.u8(..8) {
            0 if may == Allowed::Atomics && size >= 4 && (offset % size == 0 || self.slips()) => {
                let plain = [ADD, OR, AND, XOR].map(i32::from).map(|op| [op, op | atomic::FETCH]);
                let op =
                    self.pick(&[plain.as_flattened(), &[atomic::XCHG, atomic::CMPXCHG]].concat());
                self.asm.atomic(op, size as u32, base, place, reg);
            }
            1..4 if may != Allowed::Loads => self.asm.store(size as u32, base, place, value),
            4 if size < 8 => self.asm.raw(
                class::LDX | mode::MEMSX | size::bits(size as u32),
                reg,
                base,
                place,
                0,
            ),
            _ => self.asm.load(size as u32, reg, base, place),
        }
    }
}

/// The most that may be done to some memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Allowed {
    Loads,
    Stores,
    Atomics,
}
