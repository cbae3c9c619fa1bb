//! The instructions that this crate writes or looks for.

use xdplane_object::Insn;

pub const CLASS: u8 = 0x07;
pub const CLASS_LOAD: u8 = 0x01;
pub const CLASS_STORE_IMMEDIATE: u8 = 0x02;
pub const CLASS_STORE: u8 = 0x03;
/// Each of these two is a class, and also its unconditional jump.
pub const JUMP: u8 = 0x05;
pub const JUMP_32: u8 = 0x06;
pub const MODE: u8 = 0xe0;
pub const MODE_PLAIN: u8 = 0x60;

pub const ADD: u8 = 0x0f;
pub const ADD_IMMEDIATE: u8 = 0x07;
pub const SUBTRACT: u8 = 0x1f;
pub const MULTIPLY: u8 = 0x2f;
pub const AND_IMMEDIATE: u8 = 0x57;
pub const XOR: u8 = 0xaf;
pub const SHIFT_LEFT_IMMEDIATE: u8 = 0x67;
pub const SHIFT_RIGHT_IMMEDIATE: u8 = 0x77;
pub const MOVE: u8 = 0xbf;
pub const MOVE_32: u8 = 0xbc;
pub const MOVE_IMMEDIATE: u8 = 0xb7;
pub const MOVE_IMMEDIATE_32: u8 = 0xb4;
pub const LOAD: u8 = 0x79;
pub const LOAD_32: u8 = 0x61;
pub const STORE: u8 = 0x7b;
pub const STORE_32: u8 = 0x63;
pub const STORE_16: u8 = 0x6b;
pub const STORE_IMMEDIATE: u8 = 0x7a;
pub const STORE_IMMEDIATE_32: u8 = 0x62;
pub const ATOMIC_ADD: u8 = 0xdb;
pub const IF_EQUAL: u8 = 0x15;
pub const IF_NOT_EQUAL: u8 = 0x55;
pub const IF_REGISTERS_DIFFER: u8 = 0x5d;
pub const IF_AT_MOST: u8 = 0xb5;
pub const IF_SIGNED_BELOW: u8 = 0xc5;
pub const EXIT: u8 = 0x95;

pub const FRAME: u8 = 10;

pub fn immediate(code: u8, dst: u8, imm: i32) -> Insn {
    Insn { code, dst, imm, ..Insn::default() }
}

pub fn registers(code: u8, dst: u8, src: u8) -> Insn {
    Insn { code, dst, src, ..Insn::default() }
}

/// `skip` counts instruction slots.
pub fn branch(code: u8, register: u8, imm: i32, skip: usize) -> Insn {
    Insn { off: skip as i16, ..immediate(code, register, imm) }
}

pub fn call(helper: i32) -> Insn {
    immediate(Insn::CALL, 0, helper)
}

/// The number of the helper that an instruction calls.
pub fn helper(insn: &Insn) -> Option<i32> {
    (*insn == call(insn.imm)).then_some(insn.imm)
}

/// An `lddw` of a map, or of an address in its value, as `kind` says.
pub fn load_map(dst: u8, kind: u8, map: usize, offset: usize) -> [Insn; 2] {
    [Insn { src: kind, ..immediate(Insn::LDDW, dst, map as i32) }, immediate(0, 0, offset as i32)]
}

/// Adds one to the first word of an array, and spoils r1 and r2.
pub fn increment(kind: u8, map: usize) -> [Insn; 4] {
    let [low, high] = load_map(1, kind, map, 0);
    [low, high, immediate(MOVE_IMMEDIATE, 2, 1), registers(ATOMIC_ADD, 1, 2)]
}
