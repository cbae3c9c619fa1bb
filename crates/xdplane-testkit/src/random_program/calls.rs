//! Calls to helpers and to the program's own functions.

use super::assembler::MOV;
use super::assembler::Operand::{Imm, Reg};
use super::{CONTEXT, DATA, FRAME, KEYED_MAPS, MAPS, NUMBER_BYTES, POINTERS, Writer};

impl Writer {
    /// Points an argument at `len` bytes of numbers.
    fn memory_argument(&mut self, reg: u8, len: u32) {
        match self.rng.u8(..8) {
            0 => self.asm.wide(reg, 6, 16 << 32 | DATA as u64),
            1 if self.slips() => {
                let pointer = self.pick(&POINTERS);
                self.asm.alu(MOV, reg, Reg(pointer));
            }
            _ => {
                let offset = self.rng.i16(-NUMBER_BYTES..=-(len as i16));
                self.asm.point(reg, FRAME, offset);
            }
        }
    }

    pub(super) fn map_operation(&mut self) {
        let map = self.rng.usize(..KEYED_MAPS);
        let shape = MAPS[map];
        if self.rng.u8(..4) == 0 {
            self.memory_argument(2, shape.key_size);
        } else {
            // A key from a small set, so that lookups also hit.
            let (number, at) = (self.number_reg(), self.pick(&[-24, -32]));
            self.asm.alu(super::assembler::AND, number, Imm(3));
            (0..3).for_each(|word| self.asm.store(8, FRAME, at + 8 * word, Imm(0)));
            let size = self.pick(&[1, 2, 4]);
            self.asm.store(size, FRAME, at, Reg(number));
            self.asm.point(2, FRAME, at);
        }
        self.asm.wide(1, 5, map as u64);
        match self.rng.u8(..6) {
            0 | 1 => {
                self.memory_argument(3, shape.value_size);
                self.asm.alu(MOV, 4, Imm(self.rng.i32(0..3)));
                self.asm.helper(2);
            }
            2 => self.asm.helper(3),
            _ => {
                self.asm.helper(1);
                return self.use_value(shape.value_size as i16);
            }
        }
        self.refill(&[1, 2, 3]);
    }

    /// Functions call only later ones. A reckless caller hands over its pointers in r4 and r5.
    pub(super) fn call(&mut self, callee: usize) {
        let Some(&entry) = self.entries.get(callee) else { return };
        self.asm.alu(MOV, 1, Reg(CONTEXT));
        self.asm.call(entry);
        self.refill(&[1, 2, 3]);
    }
}
