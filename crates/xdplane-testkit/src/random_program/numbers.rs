//! Arithmetic, tests, and accesses that move numbers.

use super::assembler::Operand::{self, Imm, Reg};
use super::assembler::{Label, MOV, size_bits};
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
            self.asm.alu(MOV, reg, operand);
        }
    }

    pub(super) fn arithmetic(&mut self) {
        let (dst, src, wide) = (self.number_reg(), self.number_reg(), self.rng.bool());
        let class = if wide { 0x07 } else { 0x04 };
        match self.rng.u8(..20) {
            0 => self.asm.raw(0x80 | class, dst, 0, 0, 0),
            1 => {
                let (code, bits) = (self.pick(&[0xd4, 0xdc, 0xd7]), self.pick(&[16, 32, 64]));
                self.asm.raw(code, dst, 0, 0, bits);
            }
            2 => {
                let bits = self.pick(&[8, 16, 32][..2 + usize::from(wide)]);
                self.asm.with_operand(MOV | class, dst, Reg(src), bits);
            }
            3 => {
                let any = self.rng.u64(..);
                let number = self.pick(&[1 << 63, u64::MAX >> 1, 1 << 32, u32::MAX.into(), any]);
                self.asm.wide(dst, 0, number);
            }
            _ => {
                let op = self.pick(&[
                    0x00, 0x10, 0x20, 0x30, 0x40, 0x50, 0x60, 0x70, 0x90, 0xa0, 0xb0, 0xc0,
                ]);
                let (divides, shifts) =
                    (matches!(op, 0x30 | 0x90), matches!(op, 0x60 | 0x70 | 0xc0));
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
        let cond = self.pick(&[0x10, 0x20, 0x30, 0x40, 0x50, 0x60, 0x70, 0xa0, 0xb0, 0xc0, 0xd0]);
        let (left, right) = (self.number_reg(), self.operand());
        self.asm.branch(cond, self.rng.bool(), left, right, to);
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
                let op = self.pick(&[0x00, 0x01, 0x40, 0x41, 0x50, 0x51, 0xa0, 0xa1, 0xe1, 0xf1]);
                self.asm.raw(0xc3 | size_bits(size), base, reg, place, op);
            }
            1..4 if may != Allowed::Loads => self.asm.store(size, base, place, value),
            4 if size < 8 => self.asm.raw(0x81 | size_bits(size), reg, base, place, 0),
            _ => self.asm.load(size, reg, base, place),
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
