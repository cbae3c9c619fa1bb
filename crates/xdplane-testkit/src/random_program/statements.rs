//! Functions and their control flow.

use std::ops::Range;

use xdplane_abi::asm::{Imm, Reg};
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{ADD, AND, MUL, XOR};
use xdplane_abi::opcode::jump::{JGT, JLT, JNE};
use xdplane_abi::opcode::pseudo::LOAD_MAP_VALUE;

use super::numbers::Allowed;
use super::{CONTEXT, DATA, NUMBER_BYTES, NUMBERS, Writer};

const MAX_NESTING: u8 = 3;

impl Writer {
    pub(super) fn function(&mut self, index: usize) -> Range<usize> {
        let start = self.asm.position();
        self.function = index;
        self.labels.clear();
        self.asm.bind(self.entries[index]);
        self.prologue();
        for _ in 0..self.rng.u8(1..if index == 0 { 5 } else { 3 }) {
            self.block(0);
        }
        // Linux refuses a function that nothing calls.
        self.call(index + 1);
        self.epilogue();
        start..self.asm.position()
    }

    /// Starts from numbers that no analysis can know.
    fn prologue(&mut self) {
        self.asm.mov(CONTEXT, Reg(1));
        self.asm.load_pseudo(1, LOAD_MAP_VALUE, DATA as u32, 0);
        self.asm.load(8, 6, 1, 0);
        if self.function == 0 {
            let short = self.asm.label();
            self.asm.load(4, 8, CONTEXT, 0);
            self.asm.load(4, 2, CONTEXT, 4);
            self.asm.address(1, 8, 14);
            self.asm.branch(JGT, 1, Reg(2), short);
            self.asm.load(8, 6, 8, 6);
            self.asm.bind(short);
            self.refill(&[2, 3]);
        }
        self.refill(&[0, 1]);
        for offset in (-NUMBER_BYTES..0).step_by(8) {
            // An unwritten word usually ends in a fault, which would hide the rest of the program.
            if !self.is_reckless() || self.rng.u8(..100) > 0 {
                let value = self.operand();
                self.asm.store(8, FRAME_POINTER, offset, value);
            }
        }
    }

    /// Folds numbers into the result, and into a global so that all 64 bits show.
    fn epilogue(&mut self) {
        for reg in &NUMBERS[1..] {
            self.asm.alu(MUL, 0, Imm(31));
            self.asm.alu(XOR, 0, Reg(*reg));
        }
        for offset in (-NUMBER_BYTES..0).step_by(8) {
            if self.rng.bool() {
                self.asm.load(8, 1, FRAME_POINTER, offset);
                self.asm.alu(MUL, 0, Imm(31));
                self.asm.alu(ADD, 0, Reg(1));
            }
        }
        self.asm.load_pseudo(1, LOAD_MAP_VALUE, DATA as u32, 0);
        self.asm.store(8, 1, 0, Reg(0));
        if self.function == 0 {
            self.asm.alu(AND, 0, Imm(3));
        }
        self.asm.exit();
    }

    pub(super) fn block(&mut self, nesting: u8) {
        for _ in 0..self.rng.u8(1..6) {
            let label = self.asm.label();
            self.asm.bind(label);
            self.labels.push(label);
            self.statement(nesting);
        }
    }

    fn statement(&mut self, nesting: u8) {
        match self.rng.u8(..38) {
            0..3 => self.access(FRAME_POINTER, -NUMBER_BYTES, NUMBER_BYTES, Allowed::Atomics),
            3..6 => self.use_packet(),
            6..8 => self.use_stack_or_globals(),
            8..11 => self.map_operation(),
            11..14 if nesting < MAX_NESTING => self.conditional(nesting + 1),
            14 | 15 if nesting < MAX_NESTING - 1 => self.counted_loop(nesting + 1),
            16 if nesting < MAX_NESTING - 1 => self.call(self.function + 1 + usize::from(nesting)),
            17..23 if self.is_reckless() => self.reuse_pointer(),
            23 if self.slips() => {
                let earlier = self.labels[self.rng.usize(..self.labels.len())];
                self.random_branch(earlier);
            }
            24 | 28 => self.packet_helper(),
            29 => self.shared_lookup(),
            32..36 => self.idiom(),
            // Linux follows every round, so it would take long over many nested ones.
            36 | 37
                if self.loops == 0 && self.function == 0
                    || self.rng.u8(..16) == 0 && self.is_reckless() =>
            {
                self.walk()
            }
            // Linux allows one in a function only if the program has BTF.
            25..28 if self.tail_calls && (self.function == 0 || self.is_reckless()) => {
                self.tail_call()
            }
            _ => self.arithmetic(),
        }
    }

    fn conditional(&mut self, nesting: u8) {
        let (otherwise, done) = (self.asm.label(), self.asm.label());
        self.random_branch(otherwise);
        self.block(nesting);
        if self.rng.bool() {
            self.asm.long_jump(done)
        } else {
            self.asm.jump(done)
        }
        self.asm.bind(otherwise);
        if self.rng.bool() {
            self.block(nesting);
        }
        self.asm.bind(done);
    }

    fn counted_loop(&mut self, nesting: u8) {
        let (top, step) = (self.asm.label(), self.pick(&[1, 1, 4]));
        let (end, cond) = (step * self.rng.i32(1..6), self.pick(&[JNE, JLT]));
        self.loops += 1;
        let counter = -NUMBER_BYTES - 8 * self.loops;
        self.asm.store(8, FRAME_POINTER, counter, Imm(0));
        self.asm.bind(top);
        let copy = self.number_reg();
        self.asm.load(8, copy, FRAME_POINTER, counter);
        self.block(nesting);
        self.asm.load(8, 3, FRAME_POINTER, counter);
        self.asm.alu(ADD, 3, Imm(step));
        self.asm.store(8, FRAME_POINTER, counter, Reg(3));
        self.branch_of_either_width(cond, 3, Imm(end), top);
        self.loops -= 1;
    }
}
