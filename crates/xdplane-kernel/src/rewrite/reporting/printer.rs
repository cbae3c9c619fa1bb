//! The functions that stand in for `bpf_trace_printk` and `bpf_trace_vprintk`.
//!
//! Both take a constant format in r1. They have `bpf_snprintf` fill this CPU's line, send that to
//! the ring, and return what the real helper would.

use xdplane_abi::asm::{Assembler, Imm, Reg};
use xdplane_abi::helper;
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::ADD;
use xdplane_abi::opcode::jump::{JEQ, JLE, JSLT};
use xdplane_abi::opcode::pseudo::{LOAD_MAP, LOAD_MAP_VALUE};

use super::LINE_BYTES;
use crate::rewrite::increment;

const FORMAT: u8 = 6;
const ARGUMENTS: u8 = 7;
const LEN: u8 = 8;
const LINE: u8 = 9;

/// The indices of the maps that printing uses.
#[derive(Clone, Copy)]
pub struct Maps {
    pub lost: u32,
    pub ring: u32,
    pub line: u32,
}

/// For three arguments in r3 to r5.
pub fn with_registers(asm: &mut Assembler, maps: Maps) {
    const ARRAY: i16 = -32;
    (0..3).for_each(|nth| asm.store(8, FRAME_POINTER, ARRAY + 8 * nth, Reg(3 + nth as u8)));
    asm.address(3, FRAME_POINTER, ARRAY);
    asm.mov(4, Imm(24));
    with_array(asm, maps);
}

/// For an array of arguments in r3, whose bytes r4 counts.
pub fn with_array(asm: &mut Assembler, maps: Maps) {
    let done = asm.label();
    asm.mov(FORMAT, Reg(1));
    asm.mov(ARGUMENTS, Reg(3));
    asm.mov(LEN, Reg(4));
    asm.store(8, FRAME_POINTER, -8, Imm(0));
    asm.load_pseudo(1, LOAD_MAP, maps.line, 0);
    asm.address(2, FRAME_POINTER, -8);
    asm.call_helper(&helper::MAP_LOOKUP_ELEM);
    asm.branch(JEQ, 0, Imm(0), done);
    asm.mov(LINE, Reg(0));
    let args = [Reg(LINE), Imm(LINE_BYTES as i32), Reg(FORMAT), Reg(ARGUMENTS), Reg(LEN)];
    (1..).zip(args).for_each(|(register, arg)| asm.mov(register, arg));
    asm.call_helper(&helper::SNPRINTF);
    asm.unless(JSLT, 0, Imm(1), |asm| send(asm, maps));
    asm.bind(done);
    asm.exit();
}

/// r0 counts the text and its final zero. It ends up counting only the text.
fn send(asm: &mut Assembler, maps: Maps) {
    let longest = Imm(LINE_BYTES as i32 - 1);
    asm.alu(ADD, 0, Imm(-1));
    asm.mov(LEN, Reg(0));
    asm.mov(3, Reg(0));
    asm.unless(JLE, 3, longest, |asm| asm.mov(3, longest));
    asm.load_pseudo(1, LOAD_MAP, maps.ring, 0);
    asm.mov(2, Reg(LINE));
    asm.mov(4, Imm(0));
    asm.call_helper(&helper::RINGBUF_OUTPUT);
    asm.unless(JEQ, 0, Imm(0), |asm| increment(asm, LOAD_MAP_VALUE, maps.lost, 0));
    asm.mov(0, Reg(LEN));
}
