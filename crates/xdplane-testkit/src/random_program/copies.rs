//! Copies of a few bytes, in the narrow chunks that clang uses for packed headers.

use xdplane_abi::asm::{Imm, Reg};
use xdplane_abi::opcode::alu::{LSH, OR, RSH};

use super::Writer;

impl Writer {
    /// Copies between, or within, two stretches of `len` bytes. They may overlap.
    pub(super) fn copies(&mut self, from: u8, to: u8, len: i16) {
        for _ in 0..self.rng.u8(1..4) {
            let size = self.pick(&[1, 1, 2, 4]).min(1 << len.ilog2());
            let count = self.rng.i16(1..=(len / size).min(9));
            let [source, target] = [(); 2].map(|()| self.rng.i16(0..=len - count * size));
            let mut offsets: Vec<_> = (0..count).map(|nth| nth * size).collect();
            if self.rng.bool() {
                offsets.reverse();
            }
            let manner = self.rng.u8(..5);
            for group in offsets.chunks(self.rng.usize(1..=4)) {
                let chunks = || (0..).zip(group.iter().copied());
                chunks().for_each(|(reg, at)| self.asm.load(size as u32, reg, from, source + at));
                if manner == 0 && group.len() > 1 {
                    self.join_and_split(8 * i32::from(size));
                }
                for (reg, at) in chunks() {
                    let is_constant = manner == 1 || self.rng.u8(..12) == 0;
                    let value = if is_constant { Imm(self.immediate()) } else { Reg(reg) };
                    self.asm.store(size as u32, to, target + at, value);
                }
            }
        }
    }

    /// Puts r1 above r0 and takes it out again, not always from where it went.
    fn join_and_split(&mut self, bits: i32) {
        self.asm.alu(LSH, 1, Imm(bits));
        self.asm.alu(OR, 1, Reg(0));
        let by = self.pick(&[bits, bits, bits, 8, 4]);
        self.asm.alu(RSH, 1, Imm(by));
    }
}
