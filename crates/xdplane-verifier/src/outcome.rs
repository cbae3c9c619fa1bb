//! The answer.

use std::fmt;

use xdplane_abi::Errno;

/// What Linux would do with a program, and the work that it took to find out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The answer.
    pub verdict: Verdict,
    /// The instructions that were verified, each counted once for every path through it.
    pub verified_insns: u32,
    /// The states that were kept for comparison with later paths.
    pub states: u32,
    /// The most bytes of stack that a chain of calls uses.
    pub stack_depth: u32,
}

/// Whether Linux would load a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It would.
    Accepted,
    /// It would not.
    Refused(Box<Finding>),
    /// The program uses something whose rules are not known here.
    Undecided(Box<Finding>),
}

/// Why a program is refused, or why that cannot be decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// A name for its sort, such as `packet-bounds`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: String,
    /// Where it shows.
    pub at: Label,
    /// The check that falls short, or the call that began it.
    pub cause: Option<Label>,
    /// The error that Linux usually gives for this sort.
    pub errno: Errno,
    /// For a packet access, the bytes that it needs.
    pub packet_bytes: Option<u32>,
}

/// An instruction, with a few words on its part in a [`Finding`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// Its index.
    pub insn: usize,
    /// The few words, or none.
    pub text: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The result of a step that may end the verification.
pub(crate) type Step<T = ()> = Result<T, Box<Finding>>;

/// The code of a finding that leaves the verdict open.
pub(crate) const UNKNOWN: &str = "unknown";

impl Finding {
    pub(crate) fn new(
        insn: usize,
        code: &'static str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Box<Finding> {
        let errno = match code {
            "complexity" | "loop" => Errno::E2BIG,
            "instruction" | "helper" | "record" | "lock" | "licence" | "return-code"
            | "function" | "map-type" | "timer" | "iterator" | "dynptr" | "relocation"
            | UNKNOWN => Errno::EINVAL,
            _ => Errno::EACCES,
        };
        let (message, help, at) =
            (message.into(), help.into(), Label { insn, text: String::new() });
        Box::new(Finding { code, message, help, at, cause: None, errno, packet_bytes: None })
    }

    /// A finding about something whose rules are not known here.
    pub(crate) fn unknown(insn: usize, message: impl Into<String>) -> Box<Finding> {
        Finding::new(insn, UNKNOWN, message, "only the kernel can decide this, and that needs root")
    }

    pub(crate) fn labelled(mut self: Box<Self>, text: impl Into<String>) -> Box<Self> {
        self.at.text = text.into();
        self
    }

    pub(crate) fn because(mut self: Box<Self>, insn: usize, text: impl Into<String>) -> Box<Self> {
        self.cause = Some(Label { insn, text: text.into() });
        self
    }
}

impl From<Step> for Verdict {
    fn from(result: Step) -> Verdict {
        match result {
            Ok(()) => Verdict::Accepted,
            Err(finding) if finding.code == UNKNOWN => Verdict::Undecided(finding),
            Err(finding) => Verdict::Refused(finding),
        }
    }
}

/// `1 byte`, `2 bytes`.
pub(crate) fn bytes(count: i64) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
