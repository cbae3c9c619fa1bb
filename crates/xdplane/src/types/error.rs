//! The library's one error type.

use std::fmt;
use std::sync::Arc;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error`] of an [`ErrorKind`], with a message as for `format!`.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)))
    };
}
pub(crate) use bail;

/// An operation failed. The message says where, why and what to do.
///
/// It may quote names from the user's files, control characters included.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    verifier_log: Option<Arc<str>>,
}

/// The error's category.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written, or the system refused.
    Io,
    /// An object or a capture is damaged, or is some other kind of file.
    BadFile,
    /// The program needs something that the engine lacks.
    Unsupported,
    /// Something is larger than a stated limit, or a map is full.
    Limit,
    /// No program, map or global has that name.
    NotFound,
    /// An argument is invalid.
    BadArgument,
    /// The kernel backend needs a privilege that this process lacks.
    Privilege,
    /// The kernel would not load the program: see [`Error::verifier_log`].
    Refused,
    /// A program or a socket is in the way.
    AlreadyExists,
    /// The filters that are on a group or cgroup, or above it, do not allow another.
    Forbidden,
    /// An egress filter refused a packet, where Linux's `send` would fail with `EPERM`.
    Filtered,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), verifier_log: None }
    }

    #[cfg(test)]
    pub(crate) fn refusal(log: &str) -> Self {
        Self { verifier_log: Some(log.into()), ..Self::new(ErrorKind::Refused, log) }
    }

    /// Says which file or map the error is about.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub(crate) fn io(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, cause)
    }

    pub(crate) fn cannot_read(name: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::io(format_args!("cannot read {name}: {cause}"))
    }

    /// Adds to the message, such as a remedy that only the caller knows.
    pub(crate) fn followed_by(self, more: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{self}{more}"))
    }

    /// The error for an unknown name, which lists the known ones.
    pub(crate) fn not_found<'a>(
        sort: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let message = match list(known) {
            names if names.is_empty() => format!("there is no {sort} `{name}`, nor any other"),
            names => format!("there is no {sort} `{name}`; choose from: {names}"),
        };
        Self::new(ErrorKind::NotFound, message)
    }

    pub(crate) fn from_object(error: xdplane_object::Error) -> Self {
        use xdplane_object::Error as Cause;
        let kind = match error {
            Cause::NotAnObject(_) | Cause::Damaged(_) => ErrorKind::BadFile,
            Cause::Unsupported(_) => ErrorKind::Unsupported,
            Cause::Limit { .. } => ErrorKind::Limit,
            Cause::NotFound(_) => ErrorKind::NotFound,
            Cause::BadValue { .. } => ErrorKind::BadArgument,
        };
        Self::new(kind, error)
    }

    pub(crate) fn from_load(error: xdplane_vm::LoadError) -> Self {
        use xdplane_vm::LoadError as Cause;
        let kind = match error {
            Cause::Invalid { .. } => ErrorKind::BadFile,
            Cause::Unsupported(_) | Cause::Jit(_) => ErrorKind::Unsupported,
            Cause::Limit(_) => ErrorKind::Limit,
        };
        Self::new(kind, error)
    }

    pub(crate) fn from_kernel(error: xdplane_kernel::Error) -> Self {
        use xdplane_kernel::{Errno, Error as Cause};
        let kind = match error {
            Cause::Object(error) => return Self::from_object(error),
            Cause::Refused(ref refusal) => {
                let verifier_log = Some(refusal.log.as_str().into());
                return Self { verifier_log, ..Self::new(ErrorKind::Refused, error) };
            }
            Cause::Privilege(_) => ErrorKind::Privilege,
            Cause::NeedsLinux | Cause::NoTestRun { .. } | Cause::Unsupported(_) => {
                ErrorKind::Unsupported
            }
            Cause::PacketSize { .. }
            | Cause::System { errno: Errno::E2BIG | Errno::ENOSPC, .. } => ErrorKind::Limit,
            Cause::BadArgument(_) | Cause::System { errno: Errno::EINVAL, .. } => {
                ErrorKind::BadArgument
            }
            Cause::System { .. } => ErrorKind::Io,
        };
        Self::new(kind, error)
    }

    pub(crate) fn from_arena(error: xdplane_arena::Error) -> Self {
        match error {
            xdplane_arena::Error::Reserve { .. } => Self::new(ErrorKind::Io, error),
            xdplane_arena::Error::Full { .. } => {
                Self::new(ErrorKind::Limit, error).about("packet memory")
            }
        }
    }

    /// The error's category.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// All that the kernel's verifier wrote, where it [refused](ErrorKind::Refused) a program.
    pub fn verifier_log(&self) -> Option<&str> {
        self.verifier_log.as_deref()
    }
}

/// Shows the message, since this is what `unwrap` and a failed test print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

/// Names for a message, cut short if there are very many.
pub(crate) fn list<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    const MOST: usize = 40;
    let shown = names.by_ref().take(MOST).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
