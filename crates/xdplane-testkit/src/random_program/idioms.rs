//! What clang writes where the instruction set lacks something, which the JIT recognises again.

use xdplane_abi::asm::{Imm, Reg};
use xdplane_abi::helper;
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{ADD, AND, ARSH, DIV, LSH, MOD, MOV, OR, RSH};
use xdplane_abi::opcode::jump::{JEQ, JGT, JNE};
use xdplane_abi::opcode::pseudo::{LOAD_MAP, LOAD_MAP_VALUE};

use super::{CONTEXT, DATA, KEYED_MAPS, MAPS, NUMBER_BYTES, Writer};

impl Writer {
    pub(super) fn idiom(&mut self) {
        match self.rng.u8(..10) {
            0 => self.extension(),
            1 | 2 => self.rotation(),
            3 => self.choice(),
            4 => self.division(),
            5 => self.repeated_lookups(),
            6 => self.long_buffer(),
            _ => self.packed_field(),
        }
    }

    fn extension(&mut self) {
        let (reg, down, by) =
            (self.number_reg(), self.pick(&[RSH, ARSH]), self.pick(&[32, 32, 48, 56, 5]));
        let back = self.pick(&[by, by, by, 31]);
        self.asm.alu(LSH, reg, Imm(by));
        self.asm.alu(down, reg, Imm(back));
    }

    fn rotation(&mut self) {
        let (reg, by, bits) =
            (self.pick(&[0, 3, 6]), self.rng.i32(1..32), self.pick(&[32, 32, 32, 64]));
        let back = bits - by - i32::from(by < 31 && self.rng.u8(..8) == 0);
        self.asm.mov(1, Reg(reg));
        self.asm.load_constant(2, if bits == 32 { u64::from(u32::MAX << back) } else { u64::MAX });
        self.asm.alu(AND, 1, Reg(2));
        self.asm.alu(RSH, 1, Imm(back));
        self.asm.alu(LSH, reg, Imm(by));
        self.asm.alu(OR, reg, Reg(1));
        if self.rng.u8(..4) > 0 {
            self.asm.alu32(MOV, reg, Reg(reg));
        }
    }

    /// A flag or a number that a branch or two choose, and perhaps a test of it.
    fn choice(&mut self) {
        let (reg, chosen) = (self.number_reg(), self.asm.label());
        for _ in 0..self.rng.u8(1..3) {
            let value = self.operand();
            self.asm.mov(reg, value);
            self.random_branch(chosen);
        }
        self.arithmetic();
        self.asm.bind(chosen);
        let (tested, number) = (self.asm.label(), self.immediate());
        self.branch_of_either_width(JEQ, reg, Imm(number), tested);
        self.arithmetic();
        self.asm.bind(tested);
    }

    fn division(&mut self) {
        let (reg, op) = (self.pick(&[0, 3, 6]), self.pick(&[DIV, MOD]));
        self.asm.load_constant(1, (self.rng.u64(..) >> self.rng.u32(..64)).max(3));
        self.asm.alu(RSH, reg, Imm(self.rng.choice([0, 0, 1, 31, 32, 33, 48]).unwrap()));
        if self.rng.bool() {
            self.asm.alu(op, reg, Reg(1))
        } else {
            self.asm.alu32(op, reg, Reg(1))
        }
    }

    /// Looks one key up twice, with perhaps something between that changes the answer.
    fn repeated_lookups(&mut self) {
        let map = self.rng.usize(..KEYED_MAPS);
        self.asm.alu(AND, 6, Imm(3));
        (0..3).for_each(|word| self.asm.store(8, FRAME_POINTER, -24 + 8 * word, Imm(0)));
        self.asm.store(1, FRAME_POINTER, -24, Reg(6));
        for _ in 0..2 {
            self.asm.address(2, FRAME_POINTER, -24);
            self.asm.load_pseudo(1, LOAD_MAP, map as u32, 0);
            self.asm.call_helper(&helper::MAP_LOOKUP_ELEM);
            self.use_value(MAPS[map].value_size as i16);
            if self.rng.bool() {
                let change = self.pick(&[&helper::MAP_UPDATE_ELEM, &helper::MAP_DELETE_ELEM]);
                self.asm.address(2, FRAME_POINTER, -24);
                self.asm.address(3, FRAME_POINTER, -NUMBER_BYTES);
                self.asm.mov(4, Imm(0));
                self.asm.load_pseudo(1, LOAD_MAP, map as u32, 0);
                self.asm.call_helper(change);
                self.refill(&[1, 2, 3]);
            }
        }
    }

    /// Sums or copies a length that is long, or that only the run decides.
    fn long_buffer(&mut self) {
        let helper =
            self.pick(&[&helper::CSUM_DIFF, &helper::XDP_LOAD_BYTES, &helper::XDP_STORE_BYTES]);
        let (is_sum, room) =
            (helper == &helper::CSUM_DIFF, self.pick(&[i32::from(NUMBER_BYTES), 120, 120]));
        let (spread, unit) =
            (self.pick(&[0, 7, 31]), if is_sum && !self.is_reckless() { 4 } else { 1 });
        self.asm.mov(4, Reg(6));
        self.asm.alu(AND, 4, Imm(spread & -unit));
        self.asm.alu(ADD, 4, Imm(unit * self.rng.i32(1..=(room - spread) / unit)));
        match room {
            120 => self.asm.load_pseudo(3, LOAD_MAP_VALUE, DATA as u32, 8),
            _ => self.asm.address(3, FRAME_POINTER, -NUMBER_BYTES),
        }
        if is_sum {
            self.asm.load_pseudo(1, LOAD_MAP_VALUE, DATA as u32, 0);
            self.asm.mov(2, Reg(0));
            self.asm.alu(AND, 2, Imm(self.rng.choice([0, 0, 4, 127]).unwrap() & -unit));
            self.asm.mov(5, Reg(6));
        } else {
            self.asm.mov(1, Reg(CONTEXT));
            self.asm.mov(2, Imm(self.rng.i32(0..40)));
        }
        self.asm.call_helper(helper);
        self.asm.alu32(MOV, 0, Reg(0));
        self.refill(&[1, 2, 3]);
    }

    /// Reads a field of the packet in pieces, and puts them together or compares them in turn.
    fn packed_field(&mut self) {
        let (size, count, done) = (self.pick(&[1, 1, 2]), self.rng.i16(2..=4), self.asm.label());
        let (is_compared, is_big_endian, other) =
            (self.rng.bool(), self.rng.bool(), self.pick(&[None, Some(1), Some(5)]));
        self.asm.load(4, 8, CONTEXT, 0);
        self.asm.load(4, 2, CONTEXT, 4);
        self.asm.alu(ADD, 8, Imm(self.rng.i32(0..30)));
        self.asm.address(1, 8, 16);
        self.asm.mov(0, Imm(0));
        self.asm.branch(JGT, 1, Reg(2), done);
        for nth in 0..count {
            let at = size * nth + i16::from(self.rng.u8(..12) == 0);
            self.asm.load(size as u32, 1, 8, at);
            if is_compared {
                other.inspect(|&distance| self.asm.load(size as u32, 2, 8, at + distance));
                let right =
                    if other.is_some() { Reg(2) } else { Imm(self.pick(&[0, 0, 1, 0xff, 0x100])) };
                self.branch_of_either_width(JNE, 1, right, done);
            } else {
                let place = if is_big_endian { count - 1 - nth } else { nth };
                self.asm.alu(LSH, 1, Imm((8 * size * place).into()));
                self.asm.alu(OR, 0, Reg(1));
            }
        }
        self.asm.alu(ADD, 6, Imm(0x1234));
        self.asm.bind(done);
        self.refill(&[1, 2]);
    }
}
