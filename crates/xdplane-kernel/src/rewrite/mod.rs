//! Changes to a linked program's instructions before it goes to the verifier.

pub mod clock;
pub mod counting;
pub mod guesses;
pub mod metadata;
pub mod reporting;
mod splice;

use xdplane_abi::asm::{Assembler, Imm};
use xdplane_abi::opcode::alu::ADD;

/// Atomically adds one to a word in a map's value. `kind` says how `map` names the map. It
/// clobbers r1 and r2.
pub fn increment(asm: &mut Assembler, kind: u8, map: u32, offset: u32) {
    asm.load_pseudo(1, kind, map, offset);
    asm.mov(2, Imm(1));
    asm.atomic(ADD.into(), 8, 1, 0, 2);
}
