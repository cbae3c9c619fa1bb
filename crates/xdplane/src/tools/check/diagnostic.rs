//! One thing that is wrong with a program, or may be.

use std::fmt;

use xdplane_object::LinkedProgram;

use super::Linux;
use crate::SourceLine;

/// What a [`Diagnostic`] means for the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// Linux refuses the program.
    Refused,
    /// The engine cannot load the program.
    Unsupported,
    /// The program is wrong there, although Linux may load it. A trial packet showed that, or it
    /// holds on every path.
    Fault,
    /// Linux loads the program without verifying this: a verdict or a branch depends on stack that was
    /// never written. It is a warning here, and a fault when a packet gets there.
    NotVerified,
    /// The check cannot tell whether Linux accepts the program.
    Undecided,
}

/// One thing that is wrong with a program, or may be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much is known.
    pub level: Level,
    /// A name for its sort, such as `packet-bounds`.
    pub code: &'static str,
    /// The release by whose rules xdplane refuses the program, or cannot decide. It is `None` for
    /// a refusal by the running kernel itself.
    pub linux: Option<Linux>,
    /// The program in which it was found. It is empty for a mistake that stops the whole object.
    pub program: String,
    /// What is wrong. If the kernel itself refused the program, these are its verifier's words.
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
        let (linux, labels, notes, help, packet, verifier_log) = Default::default();
        let program = program.into();
        Self { level, code, linux, program, message, labels, notes, help, packet, verifier_log }
    }

    /// The words before its message, such as "Linux 6.12 would refuse `filter`".
    pub fn heading(&self) -> String {
        let subject = match self.program.as_str() {
            "" => "the object".into(),
            program => format!("`{program}`"),
        };
        match (self.level, self.linux) {
            (Level::Refused, None) => format!("the kernel refuses {subject}"),
            (Level::Refused, Some(linux)) => format!("Linux {linux} would refuse {subject}"),
            (Level::Unsupported, _) => "the engine cannot run this".into(),
            (Level::Fault, _) => "certain fault".into(),
            (Level::NotVerified, _) => "not verified".into(),
            (Level::Undecided, _) => {
                format!("cannot decide whether Linux accepts {subject}")
            }
        }
    }

    pub(super) fn place(&self, label: usize) -> Option<&str> {
        self.labels.get(label).map(|label| label.place.as_str())
    }

    /// Programs share functions, so the same mistake can be found more than once.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        (self.level, &self.message, self.place(0)) == (other.level, &other.message, other.place(0))
    }
}

/// One line: the place, what is wrong, and what to do.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place(0).map_or(Ok(()), |place| write!(f, "{place}: "))?;
        write!(f, "{}: {}", self.heading(), self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl Label {
    pub(super) fn of_instruction(program: &LinkedProgram, insn: usize, text: &str) -> Self {
        let source = program.line_at(insn).map(SourceLine::new);
        Self { place: program.place(insn), source, text: text.into() }
    }

    pub(super) fn at(line: &xdplane_object::Line) -> Self {
        let name = line.file.rsplit('/').next().unwrap_or_default();
        let (place, source) = (format!("{name}:{}", line.line), Some(SourceLine::new(line)));
        Self { place, source, text: String::new() }
    }
}
