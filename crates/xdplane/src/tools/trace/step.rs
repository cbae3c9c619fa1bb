//! What a trace is made of.

use std::fmt;
use std::time::Duration;

use crate::types::Change;
use crate::{Direction, Outcome, SourceLine, TimerRun, Unknown, Verdict};

/// All that a program did with one packet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// The packet as it came.
    pub packet: Vec<u8>,
    /// Its length on the wire, which is greater if a snap length cut it.
    pub original_len: u32,
    /// Which way it went, if the engine has tc programs.
    pub direction: Option<Direction>,
    /// The first packet before it whose result was unknown. The maps may not be as on a live host.
    pub earlier_unknown: Option<(u64, Unknown)>,
    /// Its headers, the outermost first.
    pub headers: Vec<Header>,
    /// What ran, in order.
    pub steps: Vec<Step>,
    /// The run was too long, and the steps are only its beginning.
    pub is_cut: bool,
    /// How the packet differs afterwards.
    pub changes: Vec<Change>,
    /// What became of it.
    pub outcome: Outcome,
    /// The first 100 callbacks of timers since the packet before, or that this one made run at once.
    pub timers: Vec<TimerTrace>,
    /// How many more there were.
    pub untraced_timers: u64,
}

/// All that the callback of a timer did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TimerTrace {
    /// The timer, and what its callback left.
    pub run: TimerRun,
    /// The key of its entry, as text.
    pub key: String,
    /// How long before the packet it expired.
    pub before_packet: Duration,
    /// What ran, in order.
    pub steps: Vec<Step>,
    /// The run was too long, and the steps are only its beginning.
    pub is_cut: bool,
}

/// One of a packet's headers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// Such as `eth`, `ipv4` or `inner.ipv4`.
    pub name: String,
    /// The names of its fields, with their values in words.
    pub fields: Vec<(String, String)>,
}

/// A source line that ran, or one instruction.
///
/// A compiler reorders and merges lines, so one may come twice, early, or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The function that it was compiled into.
    pub function: String,
    /// How many calls were under way in its program.
    pub depth: usize,
    /// The line, where the object says.
    pub source: Option<SourceLine>,
    /// The instruction, in a trace of those.
    pub instruction: Option<Instruction>,
    /// What it did to maps and the packet, and the helpers that it called.
    pub effects: Vec<Effect>,
}

/// An instruction that ran.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instruction {
    /// Its index in the program, as in the log of Linux's verifier.
    pub index: usize,
    /// In clang's syntax.
    pub text: String,
    /// r0 to r10 after it, in words such as `17`, `data+14` or `fp-8`.
    pub registers: Vec<String>,
    /// The numbers of the registers that it reads or writes.
    pub touched: Vec<u8>,
}

/// Something that a [`Step`] did. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// It called a helper.
    #[non_exhaustive]
    Call {
        /// The helper's name.
        helper: String,
        /// The map among its arguments.
        map: Option<String>,
        /// The key among them.
        key: Option<String>,
        /// All its arguments, with what keys, values and buffers hold.
        arguments: Vec<String>,
        /// What it returned, unless it faulted or calls back.
        result: Option<String>,
        /// The prefix that a lookup in a trie found.
        matched: Option<String>,
    },
    /// It changed a map's value or a global, through a pointer.
    #[non_exhaustive]
    Write {
        /// The map, or the global's section.
        map: String,
        /// The value's key.
        key: Option<String>,
        /// What changed, as in `counts[17].bytes`.
        change: Change,
    },
    /// It changed the packet.
    Packet(Change),
    /// It ended an XDP program of a chain or a pipeline.
    Verdict(Verdict),
    /// It ended a tc program of a pipeline, with this return code.
    Code(i32),
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call { helper, arguments, result, matched, .. } => {
                write!(f, "{helper}({})", arguments.join(", "))?;
                result.iter().try_for_each(|result| write!(f, " -> {result}"))?;
                matched.iter().try_for_each(|prefix| write!(f, " at {prefix}"))
            }
            Self::Write { change, .. } => change.fmt(f),
            Self::Packet(change) => write!(f, "packet {change}"),
            Self::Verdict(verdict) => write!(f, "returns {verdict}"),
            Self::Code(code) => write!(f, "returns {code}"),
        }
    }
}
