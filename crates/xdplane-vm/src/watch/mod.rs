//! Watching programs run, for traces, coverage and the search for a packet that faults.
//!
//! A [`Watch`] lives in the [`Cpu`](crate::Cpu), so it follows a packet through tail calls. Machine
//! code knows nothing of it: a watched worker interprets.

mod counts;
mod datum;
mod probe;
mod tape;

pub use counts::{BranchCount, Counts, LineCount};
pub use datum::Datum;
pub use probe::Probe;
pub use tape::{Call, Entry, Tape};
use xdplane_object::Line;

use crate::Environment;
use crate::interpreter::{Observer, Registers, operand};
use crate::isa::{Code, Op, Pc, usage};
use crate::machine::Machine;

/// What is kept of each run.
#[derive(Debug)]
pub enum Watch {
    /// All that happens.
    Tape(Tape),
    /// How often each line and branch runs.
    Counts(Counts),
    /// The branches taken, and the numbers compared.
    Probe(Probe),
}

/// The machine, just before an instruction.
struct Moment<'a> {
    program: u32,
    code: &'a Code,
    pc: Pc,
    registers: &'a Registers,
    machine: &'a Machine<'a>,
}

impl Moment<'_> {
    /// For a conditional jump, its operands and whether it is taken.
    fn branch(&self) -> Option<([u64; 2], bool)> {
        let Op::Branch { test, .. } = self.code.ops[self.pc] else { return None };
        let left = self.registers[usize::from(test.left)];
        let right = operand(self.registers, test.right);
        Some(([left, right], test.cond.holds(test.wide, left, right)))
    }
}

/// Shows one run to the worker's watch.
#[derive(Default)]
pub(crate) struct Watcher {
    has_begun: bool,
}

impl Observer for Watcher {
    fn before(&mut self, pc: Pc, registers: &Registers, machine: &mut Machine<'_>) {
        let program = machine.origin.program;
        let Some(body) = machine.environment.program(program) else { return };
        let Some(mut watch) = machine.cpu.watch.take() else { return };
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let moment = Moment { program, code: &body.code, pc, registers, machine };
        match &mut *watch {
            Watch::Tape(tape) => tape.see(&moment),
            Watch::Counts(counts) => counts.see(&moment, is_first),
            Watch::Probe(probe) => probe.see(&moment),
        }
        machine.cpu.watch = Some(watch);
    }
}

/// What the object says of an instruction on a [`Tape`].
#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    environment: &'a Environment,
    code: &'a Code,
    pc: Pc,
}

impl<'a> Instruction<'a> {
    /// Finds an instruction of one of the environment's programs.
    pub fn new(environment: &'a Environment, program: u32, pc: usize) -> Option<Self> {
        Some(Self { environment, code: &environment.program(program)?.code, pc })
    }

    /// Its index in the linked program, as in the log of Linux's verifier.
    pub fn index(&self) -> usize {
        self.code.index(self.pc)
    }

    /// In clang's syntax, with jumps to indices.
    pub fn text(&self) -> String {
        self.code.text(self.pc, self.environment)
    }

    /// The function that it was compiled into.
    pub fn function(&self) -> &'a str {
        self.code.source.function_at(self.index()).map_or("", |function| &function.name)
    }

    /// Its source, unless the compiler could not place it.
    pub fn line(&self) -> Option<&'a Line> {
        own_line(self.code, self.pc)
    }

    /// Whether its function has any line information.
    pub fn has_lines(&self) -> bool {
        let source = &self.code.source;
        let last =
            source.function_at(self.index()).map(|function| function.start + function.len - 1);
        last.is_some_and(|last| source.line_at(last).is_some())
    }

    /// Whether a register is worth showing after it.
    pub fn shows(&self, register: u8) -> bool {
        let set = match self.code.ops[self.pc] {
            Op::Exit | Op::Helper(_) => usage::of(0),
            op => usage::read_by(op) | usage::written_by(op),
        };
        set & usage::of(register) != 0
    }
}

/// A fault is better near its place than nowhere, but here a line that did not run must not show.
fn own_line(code: &Code, pc: Pc) -> Option<&Line> {
    let lines = &code.source.lines;
    let nearest = lines[..lines.partition_point(|line| line.insn <= code.index(pc))].last()?;
    code.line(pc).filter(|_| nearest.line != 0)
}
