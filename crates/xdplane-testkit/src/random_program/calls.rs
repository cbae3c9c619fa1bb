//! Calls to helpers and to the program's own functions.

use xdplane_abi::asm::{Imm, Reg};
use xdplane_abi::helper;
use xdplane_abi::helper::PacketEffect;
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{AND, MOV};
use xdplane_abi::opcode::jump::JGT;
use xdplane_abi::opcode::pseudo::{LOAD_MAP, LOAD_MAP_VALUE};

use super::{CONTEXT, DATA, KEYED_MAPS, MAPS, NUMBER_BYTES, Writer};

impl Writer {
    /// Points an argument at `len` bytes of numbers.
    fn memory_argument(&mut self, reg: u8, len: u32) {
        match self.rng.u8(..8) {
            0 => self.asm.load_pseudo(reg, LOAD_MAP_VALUE, DATA as u32, 16),
            1 if self.slips() => {
                // r4 and r5 may already hold other arguments.
                let pointer = self.pick(&[7, 8]);
                self.asm.mov(reg, Reg(pointer));
            }
            _ => {
                let offset = self.rng.i16(-NUMBER_BYTES..=-(len as i16));
                self.asm.address(reg, FRAME_POINTER, offset);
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
            (0..3).for_each(|word| self.asm.store(8, FRAME_POINTER, at + 8 * word, Imm(0)));
            let size = self.pick(&[1, 2, 4]);
            self.asm.store(size, FRAME_POINTER, at, Reg(number));
            self.asm.address(2, FRAME_POINTER, at);
        }
        self.asm.load_pseudo(1, LOAD_MAP, map as u32, 0);
        match self.rng.u8(..6) {
            0 | 1 => {
                self.memory_argument(3, shape.value_size);
                self.asm.mov(4, Imm(self.rng.i32(0..3)));
                self.asm.call_helper(&helper::MAP_UPDATE_ELEM);
            }
            2 => self.asm.call_helper(&helper::MAP_DELETE_ELEM),
            _ => {
                self.asm.call_helper(&helper::MAP_LOOKUP_ELEM);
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
        self.asm.load_pseudo(1, LOAD_MAP, one as u32, 0);
        self.asm.branch(JGT, number, Imm(20), call);
        self.asm.load_pseudo(1, LOAD_MAP, other as u32, 0);
        self.asm.bind(call);
        self.asm.call_helper(&helper::MAP_LOOKUP_ELEM);
        self.use_value(MAPS[one].value_size.min(MAPS[other].value_size) as i16);
    }

    /// Calls a helper that reads, writes or moves the packet, or sums some bytes.
    pub(super) fn packet_helper(&mut self) {
        let (len, offset) = (self.rng.u32(1..24), self.pick(&[0, 5, 13, 60, 299, 0x10000]));
        let (random, sum, load) =
            (&helper::GET_PRANDOM_U32, &helper::CSUM_DIFF, &helper::XDP_LOAD_BYTES);
        let [head, tail] = [&helper::XDP_ADJUST_HEAD, &helper::XDP_ADJUST_TAIL];
        let [length, store] = [&helper::XDP_GET_BUFF_LEN, &helper::XDP_STORE_BYTES];
        match self.pick(&[random, sum, head, tail, length, load, load, store]) {
            // Linux has other random numbers.
            helper if helper == random && self.is_reckless() => self.asm.call_helper(random),
            helper if helper == random || helper == sum => {
                let lens = [(); 2].map(|()| 4 * self.rng.u32(0..5));
                self.asm.mov(5, Reg(6));
                for (reg, len) in [1, 3].into_iter().zip(lens) {
                    self.memory_argument(reg, len.max(1));
                    self.asm.mov(reg + 1, Imm(len as i32));
                }
                self.asm.call_helper(sum);
            }
            helper => {
                self.memory_argument(3, len);
                self.asm.mov(4, Imm(len as i32));
                let second = if helper.packet == PacketEffect::Resizes {
                    self.pick(&[-220, -20, -3, 0, 4, 50])
                } else {
                    offset
                };
                self.asm.mov(2, Imm(second));
                self.asm.mov(1, Reg(CONTEXT));
                self.asm.call_helper(helper);
            }
        }
        // Some of them return an `int`, whose upper half Linux leaves open.
        self.asm.alu32(MOV, 0, Reg(0));
        self.refill(&[1, 2, 3]);
    }

    /// To a constant or a variable index, of an array that is certain or chosen as it runs.
    pub(super) fn tail_call(&mut self) {
        let number = self.number_reg();
        self.asm.mov(3, Reg(number));
        let (first, chosen) = (MAPS.len() as u32, self.asm.label());
        let array = if self.slips() { 0 } else { first + self.pick(&[0, 0, 0, 1]) };
        self.asm.load_pseudo(2, LOAD_MAP, array, 0);
        if self.rng.u8(..6) == 0 {
            self.asm.branch(JGT, 6, Imm(100), chosen);
            self.asm.load_pseudo(2, LOAD_MAP, first + 1, 0);
        }
        self.asm.bind(chosen);
        match self.rng.u8(..6) {
            0 | 1 => self.asm.mov(3, Imm(self.rng.i32(0..8))),
            2 => {}
            _ => self.asm.alu(AND, 3, Imm(self.rng.i32(1..8))),
        }
        let context = if self.slips() { FRAME_POINTER } else { CONTEXT };
        self.asm.mov(1, Reg(context));
        self.asm.call_helper(&helper::TAIL_CALL);
        self.refill(&[0, 1, 2, 3]);
    }

    /// Functions call only later ones. A reckless caller hands over its pointers in r4 and r5.
    pub(super) fn call(&mut self, callee: usize) {
        let Some(&entry) = self.entries.get(callee) else { return };
        self.asm.mov(1, Reg(CONTEXT));
        self.asm.call(entry);
        self.refill(&[1, 2, 3]);
    }
}
