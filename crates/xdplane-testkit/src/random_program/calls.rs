//! Calls to helpers and to the program's own functions.

use super::assembler::Operand::{Imm, Reg};
use super::assembler::{AND, GT, MOV};
use super::{CONTEXT, DATA, FRAME, KEYED_MAPS, MAPS, NUMBER_BYTES, Writer};

impl Writer {
    /// Points an argument at `len` bytes of numbers.
    fn memory_argument(&mut self, reg: u8, len: u32) {
        match self.rng.u8(..8) {
            0 => self.asm.wide(reg, 6, 16 << 32 | DATA as u64),
            1 if self.slips() => {
                // r4 and r5 may already hold other arguments.
                let pointer = self.pick(&[7, 8]);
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
            self.asm.alu(AND, number, Imm(3));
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

    /// Chooses a map, and then makes one call for either, as clang does.
    pub(super) fn shared_lookup(&mut self) {
        let [one, other] = [(); 2].map(|()| self.rng.usize(..KEYED_MAPS));
        let (call, number) = (self.asm.label(), self.pick(&[0, 3, 6]));
        self.memory_argument(2, MAPS[one].key_size.max(MAPS[other].key_size));
        self.asm.wide(1, 5, one as u64);
        self.asm.branch(GT, true, number, Imm(20), call);
        self.asm.wide(1, 5, other as u64);
        self.asm.place(call);
        self.asm.helper(1);
        self.use_value(MAPS[one].value_size.min(MAPS[other].value_size) as i16);
    }

    /// Calls a helper that reads, writes or moves the packet, or sums some bytes.
    pub(super) fn packet_helper(&mut self) {
        let (len, offset) = (self.rng.u32(1..24), self.pick(&[0, 5, 13, 60, 299, 0x10000]));
        match self.pick(&[7, 28, 44, 65, 188, 189, 189, 190]) {
            // Linux has other random numbers.
            7 if self.is_reckless() => self.asm.helper(7),
            7 | 28 => {
                let lens = [(); 2].map(|()| 4 * self.rng.u32(0..5));
                self.asm.alu(MOV, 5, Reg(6));
                for (reg, len) in [1, 3].into_iter().zip(lens) {
                    self.memory_argument(reg, len.max(1));
                    self.asm.alu(MOV, reg + 1, Imm(len as i32));
                }
                self.asm.helper(28);
            }
            helper => {
                self.memory_argument(3, len);
                self.asm.alu(MOV, 4, Imm(len as i32));
                let second =
                    if helper < 188 { self.pick(&[-220, -20, -3, 0, 4, 50]) } else { offset };
                self.asm.alu(MOV, 2, Imm(second));
                self.asm.alu(MOV, 1, Reg(CONTEXT));
                self.asm.helper(helper);
            }
        }
        // Some of them return an `int`, whose upper half Linux leaves open.
        self.asm.with_operand(MOV | 0x04, 0, Reg(0), 0);
        self.refill(&[1, 2, 3]);
    }

    /// To a constant or a variable index, of an array that is certain or chosen as it runs.
    pub(super) fn tail_call(&mut self) {
        let number = self.number_reg();
        self.asm.alu(MOV, 3, Reg(number));
        let (first, chosen) = (MAPS.len() as u64, self.asm.label());
        let array = if self.slips() { 0 } else { first + self.pick(&[0, 0, 0, 1]) };
        self.asm.wide(2, 5, array);
        if self.rng.u8(..6) == 0 {
            self.asm.branch(GT, true, 6, Imm(100), chosen);
            self.asm.wide(2, 5, first + 1);
        }
        self.asm.place(chosen);
        match self.rng.u8(..6) {
            0 | 1 => self.asm.alu(MOV, 3, Imm(self.rng.i32(0..8))),
            2 => {}
            _ => self.asm.alu(AND, 3, Imm(self.rng.i32(1..8))),
        }
        let context = if self.slips() { FRAME } else { CONTEXT };
        self.asm.alu(MOV, 1, Reg(context));
        self.asm.helper(12);
        self.refill(&[0, 1, 2, 3]);
    }

    /// Functions call only later ones. A reckless caller hands over its pointers in r4 and r5.
    pub(super) fn call(&mut self, callee: usize) {
        let Some(&entry) = self.entries.get(callee) else { return };
        self.asm.alu(MOV, 1, Reg(CONTEXT));
        self.asm.call(entry);
        self.refill(&[1, 2, 3]);
    }
}
