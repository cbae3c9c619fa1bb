//! Watching programs run, for traces, coverage and the search for a packet that faults.
//!
//! A [`Watch`] lives in the [`Cpu`](crate::Cpu), so it follows a packet through tail calls. Machine
//! code knows nothing of it: a watched worker interprets.

mod counts;
mod datum;
mod probe;
mod trace_log;

pub use counts::{BranchCount, Counts, LineCount};
pub use datum::Datum;
pub use probe::Probe;
pub use trace_log::{Call, Entry, TraceLog};
use xdplane_object::Line;

use crate::environment::Environment;
use crate::interpreter::{Observer, Snapshot};
use crate::isa::{Code, Op, Pc, usage};

/// What is kept of each run.
#[derive(Debug)]
pub enum Watch {
    /// All that happens, and the counts too if coverage was being measured already.
    TraceLog(TraceLog, Option<Counts>),
    /// How often each line and branch runs.
    Counts(Counts),
    /// The branches taken, and the numbers compared.
    Probe(Probe),
}

/// Shows runs to a worker's watch.
pub(crate) struct Watcher<'a>(pub &'a mut Watch);

impl Observer for Watcher<'_> {
    const FOLLOWS_TAIL_CALLS: bool = true;

    fn start(&mut self) {
        if let Watch::Counts(counts) | Watch::TraceLog(_, Some(counts)) = self.0 {
            counts.start_run();
        }
    }

    fn before(&mut self, snapshot: &Snapshot<'_>) {
        match self.0 {
            Watch::TraceLog(log, counts) => {
                log.see(snapshot);
                counts.iter_mut().for_each(|counts| counts.see(snapshot));
            }
            Watch::Counts(counts) => counts.see(snapshot),
            Watch::Probe(probe) => probe.see(snapshot),
        }
    }

    fn finds_leaks(&self) -> bool {
        matches!(self.0, Watch::Probe(_))
    }

    fn leak(&mut self, program: u32, pc: Pc) {
        if let Watch::Probe(probe) = self.0 {
            probe.leaks.insert((program, pc));
        }
    }
}

/// What the object says of an instruction on a [`TraceLog`].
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
        self.code
            .text(self.pc, |map| self.environment.map(map).map_or("?", |it| &it.definition().name))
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
