//! Finds the few lines of a verifier's log that say what is wrong.

use std::fmt;

use xdplane_object::{Insn, Line, LinkedProgram, pseudo};

use crate::{Errno, sys};

/// The most lines of the log that make up a message.
const MESSAGE_LINES: usize = 3;
/// How the lines start that only report progress.
const PROGRESS: [&str; 6] =
    ["processed ", "verification time", "stack depth ", "; ", "from ", "mark_precise"];

/// A program that the kernel would not load. It displays as a summary of a line or two.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// The program's name. It may be one that the chosen program tail-calls.
    pub program: String,
    /// The kernel's error number.
    pub errno: Errno,
    /// What the verifier found wrong. Empty if the kernel refused without saying why.
    pub message: String,
    /// The last source line that the verifier reached.
    pub line: Option<Line>,
    /// All that the verifier wrote. With a shared clock it lists the rewritten instructions.
    pub log: String,
    /// Features that the load had to leave out, which may be the cause.
    pub notes: Vec<String>,
}

impl Refusal {
    /// Whether a log is that of a kernel which allows no tail call in a program with functions.
    pub fn is_for_mixing_calls(log: &str) -> bool {
        log.lines().rev().take(8).any(|line| line.starts_with("tail_calls are not allowed in "))
    }

    /// Whether a log ends in Linux's refusal of a function's tail call, for whatever reason.
    pub fn is_for_tail_call(log: &str) -> bool {
        log.lines().rev().take(8).any(|line| line.starts_with("tail_call"))
    }

    pub(crate) fn new(program: &LinkedProgram, errno: Errno, log: String) -> Refusal {
        let insn = log.lines().rev().find_map(traced_insn);
        let poison = insn.and_then(|insn| program.poison_at(insn));
        Refusal {
            program: program.name.clone(),
            errno,
            message: poison.map_or_else(|| message(&log), |poison| poison.reason.clone()),
            line: insn.and_then(|insn| program.line_at(insn)).cloned(),
            notes: likely_causes(program, errno, &log),
            log,
        }
    }
}

/// The verifier's messages for these do not say what to do.
fn likely_causes(program: &LinkedProgram, errno: Errno, log: &str) -> Vec<String> {
    let mut causes = Vec::new();
    if Refusal::is_for_mixing_calls(log) {
        causes.push(
            "Linux allows tail calls beside function calls only from 5.10, on arm64 from 6.0, and \
             with net.core.bpf_jit_enable; attach the program outside a chain, with its functions \
             __always_inline"
                .into(),
        );
    }
    if log.contains("device-bound") {
        causes.push(
            "only the program on the interface can read a packet's metadata, not one that is \
             reached through a map; have the first store it with bpf_xdp_adjust_meta"
                .into(),
        );
    }
    if errno.is_denial() && !sys::has_perfmon() {
        causes.push("the verifier is stricter without root or CAP_PERFMON".into());
    }
    let is_callback = |insn: &Insn| (insn.code, insn.src) == (Insn::LDDW, pseudo::LOAD_FUNCTION);
    let has_types = program.functions.iter().any(|function| function.type_id.is_some());
    if !has_types && program.insns.iter().any(is_callback) {
        causes.push("the kernel needs the types of callbacks; build with -g".into());
    }
    causes
}

/// Splits a line such as `12: (95) exit` or `12: R0=2`.
fn numbered(line: &str) -> Option<(usize, &str)> {
    let (number, rest) = line.split_once(": ")?;
    Some((number.trim_start().parse().ok()?, rest))
}

fn traced_insn(line: &str) -> Option<usize> {
    numbered(line).filter(|(_, rest)| rest.starts_with('(')).map(|(insn, _)| insn)
}

/// The verifier's words after the last instruction that it traced.
fn message(log: &str) -> String {
    let tail = log.lines().rev().take_while(|line| traced_insn(line).is_none());
    let is_progress = |line: &str| {
        line.is_empty()
            || numbered(line).is_some()
            || PROGRESS.iter().any(|start| line.starts_with(start))
    };
    let mut lines: Vec<_> = tail.map(str::trim).filter(|line| !is_progress(line)).collect();
    lines.reverse();
    lines.truncate(MESSAGE_LINES);
    lines.join("; ")
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the kernel refuses `{}`: {}", self.program, self.errno)?;
        if !self.message.is_empty() {
            write!(f, ": {}", self.message)?;
        }
        if let Some(Line { file, line, text, .. }) = &self.line {
            write!(f, "\n  {file}:{line}: {}", text.trim())?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n  note: {note}"))
    }
}
