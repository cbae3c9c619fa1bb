//! A tcpdump expression.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xdplane_cbpf::Program;

use crate::{Error, ErrorKind, Result};

/// A tcpdump expression, compiled for Ethernet frames. It displays as its text.
///
/// libpcap compiles it, and is loaded when it is first needed. A serialized expression includes its
/// code, so reading one back needs no libpcap.
///
/// ```no_run
/// use xdplane::{Engine, Expression, Object, Verdict};
///
/// # let reply = [0; 90];
/// let ntp = Expression::new("udp src port 123")?;
/// assert!(ntp.matches(reply));
/// let mut engine = Engine::builder(&Object::dropping(&ntp)?).build()?;
/// assert_eq!(engine.run(reply)?.verdict(), Verdict::Drop);
/// # Ok::<(), xdplane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Expression(Arc<Program>);

impl Expression {
    /// Compiles the text. An empty one matches every packet. Host names must be in `/etc/hosts`,
    /// since the DNS is never asked.
    pub fn new(text: &str) -> Result<Self> {
        let program = Program::compile(text).map_err(|error| Error::of_expression(text, &error))?;
        Ok(Self(program.into()))
    }

    /// Whether a whole frame matches.
    pub fn matches(&self, frame: impl AsRef<[u8]>) -> bool {
        let frame = frame.as_ref();
        self.matches_truncated(frame, frame.len().try_into().unwrap_or(u32::MAX))
    }

    /// Whether a frame matches of which only the first bytes were `saved`. As in tcpdump, it does
    /// not if the expression reads any of the others.
    pub fn matches_truncated(&self, saved: impl AsRef<[u8]>, wire_len: u32) -> bool {
        self.0.matches(saved.as_ref(), wire_len)
    }

    pub(crate) fn program(&self) -> &Program {
        &self.0
    }
}

impl FromStr for Expression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(text)
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.text())
    }
}

impl Serialize for Expression {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.program().serialize(to)
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Program::deserialize(from).map(|program| Self(program.into()))
    }
}

impl Error {
    pub(crate) fn of_expression(text: &str, error: &xdplane_cbpf::Error) -> Self {
        use xdplane_cbpf::Error as Cause;
        const MOST_SHOWN: usize = 100;
        let kind = match error {
            Cause::NoLibrary(_) => return Self::new(ErrorKind::Unsupported, error),
            Cause::Refused(_) | Cause::NeedsDns(_) => ErrorKind::BadArgument,
            Cause::TooLong => ErrorKind::Limit,
            Cause::Invalid(_) => ErrorKind::Unsupported,
        };
        let (shown, rest) = text.split_at(text.floor_char_boundary(MOST_SHOWN));
        let rest = if rest.is_empty() { "" } else { "..." };
        Self::new(kind, error).about(format_args!("expression `{shown}{rest}`"))
    }
}
