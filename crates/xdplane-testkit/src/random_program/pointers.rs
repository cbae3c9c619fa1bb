//! Making, checking, moving and using pointers.

use xdplane_abi::asm::{Imm, Reg};
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{ADD, AND, MOV};
use xdplane_abi::opcode::jump::{JEQ, JGE, JGT, JLE, JLT, JNE};
use xdplane_abi::opcode::pseudo::LOAD_MAP_VALUE;

use super::numbers::Allowed;
use super::{CONTEXT, DATA, MAPS, NUMBER_BYTES, PACKET_POINTERS, POINTERS, RODATA, Writer};

impl Writer {
    /// Adds a number to a pointer. Returns the most that a careful program adds.
    pub(super) fn index(&mut self, pointer: u8, stride: i32) -> i16 {
        let (number, mask) = (self.number_reg(), self.pick(&[1, 3, 15]) & -stride);
        if self.slips() {
            self.asm.alu32(MOV, number, Reg(number));
        } else if self.is_reckless() && self.rng.bool() {
            let bounded = self.asm.label();
            self.asm.branch(JLE, number, Imm(mask), bounded);
            self.asm.mov(number, Imm(0));
            self.asm.bind(bounded);
        } else {
            self.asm.alu(AND, number, Imm(mask));
        }
        self.asm.alu(ADD, pointer, Reg(number));
        mask as i16
    }

    pub(super) fn accesses(&mut self, pointer: u8, len: i16, may: Allowed) {
        for _ in 0..self.rng.u8(1..4) {
            self.access(pointer, 0, len, may);
        }
    }

    pub(super) fn use_packet(&mut self) {
        let pointer = self.pick(&PACKET_POINTERS);
        self.asm.load(4, pointer, CONTEXT, 0);
        self.asm.alu(ADD, pointer, Imm(self.rng.i32(0..30)));
        if self.rng.bool() {
            self.index(pointer, 1);
        }
        self.guarded(pointer);
    }

    /// Compares a packet pointer with the end, in any of the ways that compilers do, and uses it.
    fn guarded(&mut self, pointer: u8) {
        let (len, short, done) = (self.rng.i16(1..24), self.asm.label(), self.asm.label());
        self.asm.address(1, pointer, len);
        self.asm.load(4, 2, CONTEXT, 4);
        let (cond, left, right) = self.pick(&[(JGT, 1, 2), (JGE, 1, 2), (JLT, 2, 1), (JLE, 2, 1)]);
        self.asm.branch(cond, left, Reg(right), short);
        self.refill(&[1, 2]);
        if self.is_reckless() && self.rng.u8(..4) == 0 {
            self.block(2);
        }
        if self.rng.u8(..3) == 0 {
            let from = self.pick(&[pointer, pointer, 5]);
            self.asm.load_pseudo(5, LOAD_MAP_VALUE, DATA as u32, 8);
            self.copies(from, pointer, len);
        }
        self.accesses(pointer, len, Allowed::Stores);
        self.asm.jump(done);
        self.asm.bind(short);
        self.refill(&[1, 2]);
        self.asm.bind(done);
    }

    pub(super) fn use_stack_or_globals(&mut self) {
        let pointer = self.pick(&POINTERS[2..]);
        let place = self.pick(&[None, None, Some(DATA), Some(RODATA)]);
        let (len, may) = match place {
            None => {
                self.asm.address(pointer, FRAME_POINTER, -NUMBER_BYTES);
                (NUMBER_BYTES, Allowed::Atomics)
            }
            Some(map) => {
                self.asm.load_pseudo(pointer, LOAD_MAP_VALUE, map as u32, 8);
                let may = if map == RODATA { Allowed::Loads } else { Allowed::Atomics };
                (MAPS[map].value_size as i16 - 8, may)
            }
        };
        let used = if self.rng.u8(..3) == 0 { self.index(pointer, 8) } else { 0 };
        // Linux refuses atomic operations at a computed place on the stack.
        let is_refused = used > 0 && place.is_none() && !self.is_reckless();
        self.accesses(pointer, len - used, if is_refused { Allowed::Stores } else { may });
    }

    /// Does something to a pointer of unknown past. Only reckless programs do.
    pub(super) fn reuse_pointer(&mut self) {
        let pointer = self.pick(&POINTERS);
        let in_packet = PACKET_POINTERS.contains(&pointer);
        let sources = if in_packet { &POINTERS[..2] } else { &POINTERS[..] };
        let source = self.pick(sources);
        let spill = |reg: u8| -512 + 8 * i16::from(reg);
        let skip = self.asm.label();
        match self.rng.u8(..8) {
            0 => self.asm.mov(pointer, Reg(source)),
            1 => self.asm.store(8, FRAME_POINTER, spill(pointer), Reg(source)),
            2 => self.asm.load(8, pointer, FRAME_POINTER, spill(source)),
            choice => {
                if !self.slips() {
                    self.asm.branch(JEQ, pointer, Imm(0), skip);
                }
                match choice {
                    3 => self.asm.alu(ADD, pointer, Imm(self.rng.i32(0..3) * 4)),
                    4 => drop(self.index(pointer, if in_packet { 1 } else { 4 })),
                    _ if in_packet && !self.slips() => self.guarded(pointer),
                    _ => self.accesses(pointer, 8, Allowed::Stores),
                }
            }
        }
        self.asm.bind(skip);
    }

    /// Tests the result of a lookup, in r0, and uses it.
    pub(super) fn use_value(&mut self, len: i16) {
        let (pointer, absent) = (self.pick(&POINTERS[2..]), self.asm.label());
        self.asm.mov(pointer, Reg(0));
        self.refill(&[0, 1, 2, 3]);
        if self.rng.bool() {
            self.asm.branch(JEQ, pointer, Imm(0), absent);
        } else if !self.slips() {
            let present = self.asm.label();
            self.asm.branch(JNE, pointer, Imm(0), present);
            self.asm.jump(absent);
            self.asm.bind(present);
        }
        let used = if self.rng.u8(..3) == 0 { self.index(pointer, 8) } else { 0 };
        self.accesses(pointer, len - used, Allowed::Atomics);
        self.asm.bind(absent);
    }
}
