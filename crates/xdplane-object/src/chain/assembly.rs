//! The few instructions that a wrapper is written in.

use crate::code::{Address, CodeSection, Reference};
use crate::{Insn, pseudo};

pub const FRAME: u8 = 10;

pub const ADD: u8 = 0x07;
pub const ADD_REGISTER: u8 = 0x0f;
pub const SUBTRACT_REGISTER: u8 = 0x1f;
pub const SHIFT_LEFT: u8 = 0x67;
pub const MOVE: u8 = 0xb7;
pub const MOVE_REGISTER: u8 = 0xbf;
pub const MOVE_LOW_HALF: u8 = 0xbc;
pub const LOAD_32: u8 = 0x61;
pub const LOAD_64: u8 = 0x79;
pub const STORE_32: u8 = 0x63;
pub const STORE_64: u8 = 0x7b;
pub const ALWAYS: u8 = 0x05;
pub const IF_EQUAL: u8 = 0x15;
pub const IF_AT_LEAST: u8 = 0x35;
pub const IF_AT_MOST: u8 = 0xb5;
const EXIT: u8 = 0x95;

/// One function, which gets a section to itself.
#[derive(Default)]
pub struct Assembly(pub CodeSection);

/// A forward jump that is yet to be landed.
#[must_use]
pub struct Jump(usize);

impl Assembly {
    pub fn with_number(&mut self, code: u8, dst: u8, imm: i32) {
        self.0.insns.push(Insn { code, dst, imm, ..Insn::default() });
    }

    pub fn with_register(&mut self, code: u8, dst: u8, src: u8) {
        self.memory(code, dst, src, 0);
    }

    pub fn memory(&mut self, code: u8, dst: u8, src: u8, off: i16) {
        self.0.insns.push(Insn { code, dst, src, off, imm: 0 });
    }

    pub fn jump(&mut self, condition: u8, register: u8, number: i32) -> Jump {
        self.with_number(condition, register, number);
        Jump(self.0.insns.len() - 1)
    }

    /// Makes jumps go to the next instruction. The longest chain is well within their reach.
    pub fn land(&mut self, jumps: impl IntoIterator<Item = Jump>) {
        let here = self.0.insns.len();
        jumps.into_iter().for_each(|Jump(at)| self.0.insns[at].off = (here - at - 1) as i16);
    }

    pub fn load_map(&mut self, dst: u8, map: usize) {
        self.0.references.push((self.0.insns.len(), Reference::Map(map)));
        self.with_number(Insn::LDDW, dst, 0);
        self.0.insns.push(Insn::default());
    }

    pub fn call(&mut self, function: Address) {
        self.0.references.push((self.0.insns.len(), Reference::Function(function)));
        self.with_register(Insn::CALL, 0, pseudo::CALL_LOCAL);
    }

    pub fn call_helper(&mut self, helper: i32) {
        self.with_number(Insn::CALL, 0, helper);
    }

    pub fn exit(&mut self) {
        self.with_number(EXIT, 0, 0);
    }
}
