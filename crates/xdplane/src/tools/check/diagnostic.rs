//! One thing that is wrong with a program, or may be.

use crate::SourceLine;

/// How certain a [`Diagnostic`] is, and whether Linux or the engine reported it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// Linux refuses the program.
    Refused,
    /// The engine cannot load the program.
    Unsupported,
    /// The program faults there: it did on a trial packet, or must whenever it gets there.
    Fault,
    /// The engine's analysis cannot prove that this is safe. Linux may still accept it.
    NotVerified,
}

/// One thing that is wrong with a program, or may be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much is known.
    pub level: Level,
    /// A name for its sort, such as `packet-bounds`.
    pub code: &'static str,
    /// The program in which it was found.
    pub program: String,
    /// What is wrong. For [`Level::Refused`] these are the verifier's words.
    pub message: String,
    /// Where the problem shows, if that is known, followed by the check or call that causes it.
    pub labels: Vec<Label>,
    /// What else is known.
    pub notes: Vec<String>,
    /// What to do about it.
    pub help: Option<String>,
    /// A trial packet on which the program faulted there. Earlier ones may have filled its maps.
    pub packet: Option<Vec<u8>>,
    /// All that Linux's verifier wrote.
    pub verifier_log: Option<String>,
}

/// A place in a program, with a few words on its part in a [`Diagnostic`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Label {
    /// `file.c:LINE`, or without line information the function and the instruction.
    pub place: String,
    /// The line, if the object was built with `-g`.
    pub source: Option<SourceLine>,
    /// The few words; may be empty.
    pub text: String,
}

impl Diagnostic {
    pub(super) fn new(level: Level, code: &'static str, program: &str, message: String) -> Self {
        let (labels, notes, help, packet, verifier_log) = Default::default();
        let program = program.into();
        Self { level, code, program, message, labels, notes, help, packet, verifier_log }
    }

    pub(super) fn place(&self, label: usize) -> Option<&str> {
        self.labels.get(label).map(|label| label.place.as_str())
    }

    /// Programs share functions, so the same mistake can be found more than once.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        (self.level, &self.message, self.place(0)) == (other.level, &other.message, other.place(0))
    }
}

impl Label {
    pub(super) fn at(line: &xdplane_object::Line) -> Self {
        let name = line.file.rsplit('/').next().unwrap_or_default();
        let (place, source) = (format!("{name}:{}", line.line), Some(SourceLine::new(line)));
        Self { place, source, text: String::new() }
    }
}
