//! Counts verdicts and bytes within a program's own code.
//!
//! Before Linux 5.10, or 6.0 on arm64, a program that makes tail calls can have no functions, so no
//! wrapper can call it. Instead every program of its object counts at each of its exits. A packet
//! takes exactly one of those, since a tail call does not return.

use xdplane_abi::asm::{Assembler, Imm, Reg, assemble};
use xdplane_abi::helper;
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{ADD, LSH, MOV};
use xdplane_abi::opcode::jump::{JEQ, JLE};
use xdplane_abi::opcode::pseudo::LOAD_MAP;
use xdplane_object::chain::{self, Counts};
use xdplane_object::{Insn, LinkedProgram, Object};

use crate::Result;
use crate::rewrite::splice;

/// At a program's start and at its exits these registers are free, as is the stack.
const SAVED: u8 = 6;
const OFFSET: u8 = 7;
const AMOUNT: u8 = 8;

/// Does nothing unless the object [counts inline](Object::counts_inline).
pub fn insert(
    object: &Object,
    index: usize,
    frags: bool,
    program: &mut LinkedProgram,
) -> Result<()> {
    let (Some(counters), true) = (object.counters(), object.counts_inline()) else { return Ok(()) };
    let (counters, member) = (counters as u32, &object.members[0]);
    let exit = assemble(|asm| {
        asm.alu32(MOV, SAVED, Reg(0));
        asm.mov(OFFSET, Reg(SAVED));
        let unknown = Imm(Counts::UNKNOWN as i32);
        asm.unless(JLE, OFFSET, unknown, |asm| asm.mov(OFFSET, unknown));
        asm.alu(LSH, OFFSET, Imm(3));
        asm.mov(AMOUNT, Imm(1));
        add(asm, counters, Counts::TOTALS);
        add(asm, counters, member.slot);
        asm.mov(0, Reg(SAVED));
        asm.exit();
    });
    let end = program.functions.first().map_or(0, |main| main.len);
    let is_last = |at, insn: Insn| insn.code == Insn::EXIT && at < end;
    splice::replace(program, |at, insn| is_last(at, insn).then(|| exit.clone()))?;
    if index == member.program {
        let count_bytes = assemble(|asm| {
            asm.mov(SAVED, Reg(1));
            asm.mov(OFFSET, Imm(8 * Counts::BYTES as i32));
            chain::load_packet_len(asm, AMOUNT, frags);
            add(asm, counters, Counts::TOTALS);
            asm.mov(1, Reg(SAVED));
        });
        splice::prepend(program, &count_bytes);
    }
    Ok(())
}

/// Adds `AMOUNT` to the word at `OFFSET` of a key's counts.
fn add(asm: &mut Assembler, counters: u32, key: u32) {
    asm.load_pseudo(1, LOAD_MAP, counters, 0);
    asm.store(4, FRAME_POINTER, -4, Imm(key as i32));
    asm.address(2, FRAME_POINTER, -4);
    asm.call_helper(&helper::MAP_LOOKUP_ELEM);
    asm.unless(JEQ, 0, Imm(0), |asm| {
        asm.alu(ADD, 0, Reg(OFFSET));
        asm.load(8, 1, 0, 0);
        asm.alu(ADD, 1, Reg(AMOUNT));
        asm.store(8, 0, 0, Reg(1));
    });
}
