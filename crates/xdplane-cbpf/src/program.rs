//! A compiled expression.

use serde::{Deserialize, Serialize};

use crate::classic::Op;
use crate::libpcap::Compiler;
use crate::loops::{self, Step};
use crate::translate::{self, Context, Translation};
use crate::{Error, Instruction, LinkType, interpreter, names};

/// Before optimisation, whose time grows with the cube of this.
const MAX_INSTRUCTIONS: usize = 8192;
/// Keeps libpcap's recursion within a thread's stack.
const MAX_TEXT_BYTES: usize = 16 << 10;

/// An expression with its classic BPF, which has been checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Stored")]
pub struct Program {
    text: String,
    code: Vec<Instruction>,
    #[serde(skip)]
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Stored {
    text: String,
    code: Vec<Instruction>,
}

impl TryFrom<Stored> for Program {
    type Error = Error;

    fn try_from(Stored { text, code }: Stored) -> Result<Self, Error> {
        Self::from_code(text, code)
    }
}

impl Program {
    /// Compiles an expression for Ethernet frames. An empty one matches every packet.
    pub fn compile(text: &str) -> Result<Self, Error> {
        Self::compile_for(text, LinkType::ETHERNET)
    }

    /// Compiles an expression as `tcpdump -r` does for a capture of that link type.
    pub fn compile_for(text: &str, link_type: LinkType) -> Result<Self, Error> {
        // Text that is pasted from a page or a file may have other spaces than libpcap knows.
        let words = text.split(|it: char| it.is_whitespace() || it == '\u{feff}');
        let text = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
        let compiler = Compiler::new(link_type)?;
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::TooLong);
        }
        names::check(&compiler, &text)?;
        if compiler.compile(&text, false)?.len() > MAX_INSTRUCTIONS {
            return Err(Error::TooLong);
        }
        // The optimiser removes loads, and so decides whether a short packet can match.
        let code = compiler.compile(&text, true)?;
        Self::from_code(text, code)
    }

    /// Takes code that libpcap has compiled from `text` earlier.
    pub fn from_code(text: String, code: Vec<Instruction>) -> Result<Self, Error> {
        let steps = loops::unroll(&decode(&code)?)?;
        Ok(Self { text, code, steps })
    }

    /// The expression, on one line.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its classic BPF.
    pub fn instructions(&self) -> &[Instruction] {
        &self.code
    }

    /// A line of pseudocode for each of its [`instructions`](Self::instructions).
    pub fn listing(&self) -> Vec<String> {
        decode(&self.code).iter().flatten().map(Op::to_string).collect()
    }

    /// Whether a packet matches. As in tcpdump, it does not if the expression reads past the bytes
    /// that were `saved`, or divides by zero.
    #[inline]
    pub fn matches(&self, saved: &[u8], wire_len: u32) -> bool {
        interpreter::run(&self.steps, saved, wire_len) == Some(true)
    }

    /// An eBPF function that takes a context, and returns 1 for a match and otherwise 0.
    pub fn translate(&self, context: Context<'_>) -> Result<Translation, Error> {
        self.translate_returning(context, 1, 0)
    }

    /// As [`translate`](Self::translate), with other return values.
    pub fn translate_returning(
        &self,
        context: Context<'_>,
        matched: u32,
        unmatched: u32,
    ) -> Result<Translation, Error> {
        translate::function(&self.steps, context, [unmatched, matched])
    }
}

fn decode(code: &[Instruction]) -> Result<Vec<Op>, Error> {
    let decode = |(at, instruction): (usize, &Instruction)| {
        let stays_inside = |op: &Op| op.successors(at).all(|next| next < code.len());
        instruction.decode(at).filter(stays_inside).ok_or(Error::Invalid(at))
    };
    match code.len() {
        0 => Err(Error::Invalid(0)),
        len if len > 2 * MAX_INSTRUCTIONS => Err(Error::TooLong),
        _ => code.iter().enumerate().map(decode).collect(),
    }
}
