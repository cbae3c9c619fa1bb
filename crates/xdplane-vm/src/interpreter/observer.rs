//! How traces, coverage and tests follow the interpreter.

use super::{Registers, operand};
use crate::isa::{Code, Op, Pc};
use crate::runtime::Machine;

pub(crate) trait Observer {
    /// Whether it also sees the programs that tail calls lead to.
    const FOLLOWS_TAIL_CALLS: bool = false;

    /// A program is about to run on a packet.
    fn start(&mut self) {}

    fn before(&mut self, _: &Snapshot<'_>) {}

    /// Whether it wants to hear of [leaks](Self::leak).
    fn finds_leaks(&self) -> bool {
        false
    }

    /// An instruction passes on stack that was never written, in a way that causes no fault.
    fn leak(&mut self, _program: u32, _: Pc) {}
}

impl Observer for () {}

/// The machine, just before an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot<'a> {
    pub program: u32,
    pub code: &'a Code,
    pub pc: Pc,
    pub registers: &'a Registers,
    pub machine: &'a Machine<'a>,
}

impl Snapshot<'_> {
    /// For a conditional jump, its operands and whether it is taken.
    pub(crate) fn branch(&self) -> Option<([u64; 2], bool)> {
        let Op::Branch { test, .. } = self.code.ops[self.pc] else { return None };
        let left = self.registers[usize::from(test.left)];
        let right = operand(self.registers, test.right);
        Some(([left, right], test.cond.holds(test.wide, left, right)))
    }
}
