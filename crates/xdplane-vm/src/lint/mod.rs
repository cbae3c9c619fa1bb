//! What the analysis cannot prove, put into words for a program's author.
//!
//! The joined analysis names the suspects. It forgets how each was reached, and some are innocent
//! on every single path, so `paths` then follows the paths one by one, much as Linux does. That
//! clears those, and finds for the rest the check or the call that is to blame. Where there are
//! too many paths, the suspects stand.

mod calls;
mod dynptrs;
mod history;
mod linux;
mod memory;
mod packet;
mod paths;
mod registers;
mod unwritten;

use std::collections::BTreeMap;

use xdplane_object::Line;

use crate::analysis::{Analysis, State};
use crate::isa::{Op, Pc};
use history::History;

/// Something that may fault, or that Linux's verifier is known to object to.
#[derive(Clone, Debug)]
pub struct Lint {
    /// A name for its sort, such as `packet-bounds`.
    pub code: &'static str,
    /// It faults whenever it is reached, and some path reaches it.
    pub certain: bool,
    /// For a packet access, the bytes that it needs.
    pub reach: i64,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: &'static str,
    /// Where it shows.
    pub at: Location,
    /// The check that falls short, or the call that began it.
    pub cause: Option<Location>,
}

/// An instruction, with a few words on its part in a [`Lint`].
#[derive(Clone, Debug)]
pub struct Location {
    /// As in a [`Fault`](crate::Fault).
    pub pc: usize,
    /// `file.c:LINE`, or the function and the instruction.
    pub place: String,
    /// Its source, where the object says.
    pub line: Option<Line>,
    /// The few words.
    pub label: String,
}

/// One instruction, and all that is known on the way to it.
#[derive(Clone, Copy)]
struct Linter<'a> {
    analysis: &'a Analysis<'a>,
    pc: Pc,
    state: &'a State,
    history: &'a History,
}

impl Analysis<'_> {
    /// Each lint, in the order of the code. `is_gpl` is about the object's licence.
    pub(crate) fn lints(&self, is_gpl: bool) -> Vec<Lint> {
        let (mut suspects, mut plain) = (BTreeMap::new(), Vec::new());
        let history = &History::default();
        self.for_each(|pc, op, state| {
            let linter = Linter { analysis: self, pc, state, history };
            plain.extend(linter.licence(op).filter(|_| !is_gpl));
            let lint = linter.inspect(op);
            // A function has a copy for each call, and must fault in all to be certain.
            let (first, always) = suspects.entry(pc).or_insert((None, true));
            *always &= lint.as_ref().is_some_and(|lint| lint.certain);
            *first = first.take().or(lint);
        });
        let (mut found, is_complete) = paths::explore(self);
        for (pc, lint) in &mut found {
            lint.certain &= suspects.get(pc).is_some_and(|&(_, always)| always);
        }
        for suspect in
            suspects.into_values().filter_map(|(first, _)| first).filter(|_| !is_complete)
        {
            found.entry(suspect.at.pc).or_insert(Lint { certain: false, ..suspect });
        }
        let mut lints: Vec<_> = found.into_values().chain(plain).collect();
        lints.extend(self.stack_depth());
        lints.extend(self.unwritten_lints(|_| true));
        lints.sort_by_key(|lint| lint.at.pc);
        lints
    }

    fn locate(&self, pc: Pc, label: impl Into<String>) -> Location {
        let line = self.code.line(pc).cloned();
        Location { pc, place: self.code.place(pc), line, label: label.into() }
    }

    fn lint(
        &self,
        pc: Pc,
        code: &'static str,
        message: impl Into<String>,
        help: &'static str,
    ) -> Lint {
        let (message, at) = (message.into(), self.locate(pc, ""));
        Lint { code, certain: false, reach: 0, message, help, at, cause: None }
    }
}

impl Linter<'_> {
    fn inspect(&self, op: Op) -> Option<Lint> {
        match op {
            Op::Alu { op, dst, src, .. } => self.arithmetic(op, dst, src),
            Op::Helper(helper) => self.call(helper),
            _ => {
                let (place, kind) = op.memory()?;
                self.access(place, kind).or_else(|| op.is_ordered().then(|| self.ordered(place))?)
            }
        }
    }

    fn lint(&self, code: &'static str, message: impl Into<String>, help: &'static str) -> Lint {
        self.analysis.lint(self.pc, code, message, help)
    }

    /// `line 39`, with the file if that is not this instruction's own.
    fn name(&self, pc: Pc) -> String {
        let code = self.analysis.code;
        match (code.line(pc), code.line(self.pc)) {
            (Some(line), Some(own)) if line.file == own.file => format!("line {}", line.line),
            _ => code.place(pc),
        }
    }

    fn cause(&self, pc: Option<Pc>, label: impl Into<String>) -> Option<Location> {
        Some(self.analysis.locate(pc?, label))
    }
}

impl Lint {
    fn labelled(mut self, label: impl Into<String>) -> Self {
        self.at.label = label.into();
        self
    }

    fn because(self, cause: Option<Location>) -> Self {
        Self { cause, ..self }
    }

    fn certain_if(self, certain: bool) -> Self {
        Self { certain, ..self }
    }
}
