//! Loops over the packet that sum, hash, copy, compare and search, in the forms that clang gives them.
//!
//! | Register | Holds |
//! |---|---|
//! | r0 | The element |
//! | r3 | The counter |
//! | r6 | The total |
//! | r8, r7 | Where the elements and their counterparts start, or else where this round's are |
//! | r4 | Where this round's element is |
//! | r5 | The packet's end |

use xdplane_abi::asm::{Assembler, Imm, Label, Operand, Reg};
use xdplane_abi::opcode::alu::{ADD, AND, ARSH, END, LSH, MOV, MUL, OR, RSH, SUB, XOR};
use xdplane_abi::opcode::jump::{JEQ, JGE, JGT, JLE, JLT, JNE, JSET, JSGE, JSGT, JSLT};
use xdplane_abi::opcode::pseudo::LOAD_MAP_VALUE;
use xdplane_abi::opcode::{FRAME_POINTER, FROM_REGISTER, class};

use super::{CONTEXT, DATA, MAPS, NUMBER_BYTES, Writer};

/// The bytes after an element that the round's check covers.
const AHEAD: i16 = 8;

#[derive(Clone, Copy)]
struct Walk {
    size: u32,
    stride: i32,
    rounds: i32,
    /// Whether the pointers move, rather than have the counter added.
    steps_pointers: bool,
    counts_down: bool,
    has_counterpart: bool,
    done: Label,
}

impl Writer {
    pub(super) fn walk(&mut self) {
        let (size, has_counterpart, is_on_stack) =
            (self.pick(&[1, 1, 1, 2, 2, 4, 8]), self.rng.bool(), self.rng.u8(..4) == 0);
        let stride = size as i32 * self.pick(&[1, 1, 1, 1, 1, 2, 3]);
        let room = match (has_counterpart, is_on_stack) {
            (false, _) => 150,
            (true, true) => i32::from(NUMBER_BYTES),
            (true, false) => MAPS[DATA].value_size as i32 - 8,
        };
        let rounds = self.rng.i32(1..=room / stride).max(self.rng.i32(1..=room / stride))
            + 40 * i32::from(self.slips());
        let (steps_pointers, top, done) = (self.rng.bool(), self.asm.label(), self.asm.label());
        let counts_down = steps_pointers && self.rng.u8(..3) == 0;
        let walk =
            Walk { size, stride, rounds, steps_pointers, counts_down, has_counterpart, done };

        self.asm.load(4, 8, CONTEXT, 0);
        self.asm.load(4, 5, CONTEXT, 4);
        self.asm.alu(ADD, 8, Imm(self.rng.i32(0..20)));
        match is_on_stack {
            true => self.asm.address(7, FRAME_POINTER, -NUMBER_BYTES),
            false => self.asm.load_pseudo(7, LOAD_MAP_VALUE, DATA as u32, 8),
        }
        self.asm.mov(3, Imm(if counts_down { rounds } else { 0 }));
        if self.rng.bool() {
            self.asm.alu(AND, 6, Imm(self.rng.choice([0, 0xff, 0xffff, i32::MAX]).unwrap()));
        }
        self.asm.bind(top);
        let tests_first = self.rng.u8(..3) == 0;
        if tests_first {
            self.test_counter(walk, 0, false, done);
        }
        self.round(walk);
        self.next_round(walk, tests_first, top);
        self.asm.bind(done);
        self.refill(&[0, 1, 2]);
        [4, 5, 7, 8].into_iter().for_each(|pointer| self.asm.mov(pointer, Imm(0)));
    }

    fn either_width(&mut self, op: u8, dst: u8, src: Operand) {
        let alu = if self.rng.bool() { Assembler::alu } else { Assembler::alu32 };
        alu(&mut self.asm, op, dst, src);
    }

    fn next_round(&mut self, walk: Walk, has_tested: bool, top: Label) {
        if walk.steps_pointers {
            [7, 8].into_iter().for_each(|pointer| self.asm.alu(ADD, pointer, Imm(walk.stride)));
        }
        let tests_old_copy = !has_tested && self.rng.u8(..3) == 0;
        self.asm.mov(1, Reg(3));
        self.either_width(ADD, 3, Imm(if walk.counts_down { -1 } else { 1 }));
        match has_tested {
            true => self.asm.jump(top),
            false => self.test_counter(walk, tests_old_copy.into(), true, top),
        }
    }

    /// Jumps if whether a round is left `is_left`. With a `lag`, r1 has the counter as it was before.
    fn test_counter(&mut self, walk: Walk, lag: i32, is_left: bool, to: Label) {
        if lag == 0 {
            self.asm.mov(1, Reg(3));
        }
        if self.rng.u8(..3) == 0 {
            let down = self.pick(&[RSH, ARSH]);
            self.asm.alu(LSH, 1, Imm(32));
            self.asm.alu(down, 1, Imm(32));
        }
        let (limit, ways) = match walk.counts_down {
            true => (lag, [[JEQ, JNE], [JLE, JGT], [JEQ, JSGT]]),
            false => (walk.rounds - lag, [[JEQ, JNE], [JGE, JLT], [JSGE, JSLT]]),
        };
        let (cond, in_register) = (self.pick(&ways)[usize::from(is_left)], self.rng.u8(..4) == 0);
        self.asm.mov(2, Imm(limit));
        self.branch_of_either_width(cond, 1, if in_register { Reg(2) } else { Imm(limit) }, to);
    }

    /// Points `to` at this round's place after `start`.
    fn point(&mut self, walk: Walk, to: u8, start: u8) {
        self.asm.mov(to, Reg(start));
        if !walk.steps_pointers {
            self.asm.mov(1, Reg(3));
            self.either_width(MUL, 1, Imm(walk.stride));
            self.asm.alu(ADD, to, Reg(1));
        }
    }

    fn round(&mut self, walk: Walk) {
        self.point(walk, 4, 8);
        let covered = if self.slips() { 1 } else { walk.size as i16 + AHEAD };
        self.asm.address(1, 4, covered);
        let (cond, left, right) = self.pick(&[(JGT, 1, 5), (JLT, 5, 1), (JGE, 1, 5)]);
        self.asm.branch(cond, left, Reg(right), walk.done);
        // The analysis does not see that this is the same place.
        if self.rng.u8(..3) == 0 {
            self.point(walk, 4, 8);
        }
        let at = self.pick(&[0, 0, 1, 4]);
        self.asm.load(walk.size, 0, 4, at);
        (0..self.pick(&[0, 0, 1, 1, 2, 3])).for_each(|_| self.change_element(walk));
        for _ in 0..self.pick(&[1, 1, 1, 2, 3]) {
            let skip = self.asm.label();
            if self.rng.u8(..3) == 0 {
                self.test_element(walk, skip);
            }
            self.use_element(walk);
            self.asm.bind(skip);
        }
    }

    fn change_element(&mut self, walk: Walk) {
        let (bits, number) = (8 * walk.size as i32, self.immediate());
        match self.rng.u8(..9) {
            0 => {
                let op = self.pick(&[ADD, SUB, XOR, OR, AND]);
                self.either_width(op, 0, Imm(number));
            }
            1 => {
                let (op, by) = (self.pick(&[LSH, RSH]), self.rng.i32(0..bits.min(32)));
                self.either_width(op, 0, Imm(by));
            }
            2 => self.asm.alu(AND, 0, Imm(if walk.size == 1 { 0xff } else { 0xffff })),
            3 => self.asm.raw(END | class::ALU32 | FROM_REGISTER, 0, 0, 0, bits.max(16)),
            4 => [LSH, ARSH].into_iter().for_each(|op| self.asm.alu(op, 0, Imm(64 - bits))),
            5 => self.either_width(XOR, 0, Reg(3)),
            6 => {
                let (op, at) = (self.pick(&[ADD, XOR, OR]), self.rng.i16(0..=AHEAD));
                self.asm.load(walk.size, 1, 4, at);
                self.either_width(op, 0, Reg(1));
            }
            _ => {
                let unchanged = self.asm.label();
                self.test_element(walk, unchanged);
                self.either_width(ADD, 0, Imm(32));
                self.asm.bind(unchanged);
            }
        }
    }

    fn test_element(&mut self, walk: Walk, to: Label) {
        let (rare, any) = (self.rng.i32(4..128), self.immediate());
        let (number, cond) = (
            self.pick(&[0, 1, 3, 0x80, 0xff, -1, -128, rare, rare, any]),
            self.pick(&[JEQ, JNE, JNE, JGT, JLT, JLE, JSGT, JSLT, JSET]),
        );
        match self.rng.u8(..6) {
            0 => {
                self.asm.mov(1, Reg(0));
                self.either_width(ADD, 1, Imm(-rare));
                self.branch_of_either_width(cond, 1, Imm(number), to);
            }
            1 => {
                let size = self.pick(&[1, 2, 4]);
                self.asm.load(size, 1, 4, 1);
                let number = self.pick(&[number, 0x0100, 0x8003, 0x0300_ff01]);
                self.branch_of_either_width(cond, 1, Imm(number), to);
            }
            2 if walk.has_counterpart => {
                self.point(walk, 2, 7);
                self.asm.load(walk.size, 2, 2, 0);
                self.branch_of_either_width(cond, 0, Reg(2), to);
            }
            _ => self.branch_of_either_width(cond, 0, Imm(number), to),
        }
    }

    fn use_element(&mut self, walk: Walk) {
        match self.rng.u8(..12) {
            0..4 => {
                let (op, term) = (
                    self.pick(&[ADD, ADD, ADD, XOR, OR]),
                    self.pick(&[Reg(0), Reg(0), Reg(0), Imm(1)]),
                );
                self.either_width(op, 6, term);
                if self.rng.u8(..5) == 0 {
                    self.asm.alu(AND, 6, Imm(self.rng.choice([0xff, 0xffff]).unwrap()));
                }
            }
            4 => {
                self.either_width(XOR, 6, Reg(0));
                self.either_width(MUL, 6, Imm(0x0100_0193));
            }
            5..8 if walk.has_counterpart => {
                self.point(walk, 2, 7);
                self.asm.store(walk.size, 2, 0, Reg(0));
            }
            5 | 8 => {
                let at = self.pick(&[0, 0, 0, 1, 4, AHEAD]);
                self.asm.store(walk.size, 4, at, Reg(0));
            }
            9 => self.asm.alu32(MOV, 6, Reg(6)),
            _ => {
                let goes_on = self.asm.label();
                (0..self.rng.u8(1..4)).for_each(|_| self.test_element(walk, goes_on));
                self.asm.branch(JNE, 0, Imm(self.rng.choice([0, 3, 0xff, 77]).unwrap()), goes_on);
                self.asm.alu(XOR, 6, Imm(0x55));
                // Linux refuses an instruction that nothing leads to.
                self.asm.branch(JSGE, 3, Imm(0), walk.done);
                self.asm.bind(goes_on);
            }
        }
    }
}
