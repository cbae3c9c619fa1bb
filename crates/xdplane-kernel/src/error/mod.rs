//! Why something could not be done in the kernel.

mod refusal;

use std::fmt::Display;

pub use refusal::Refusal;

use crate::Errno;

/// The result of most of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be done in the kernel. The caller adds the object's name.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// This system is not Linux.
    #[error("the kernel backend needs Linux; the jit and interp backends work anywhere")]
    NeedsLinux,
    /// This process may not load even the smallest XDP program.
    #[error(
        "cannot load programs into the kernel: {0}; that needs root, or CAP_BPF with \
         CAP_NET_ADMIN and CAP_PERFMON, outside any user namespace; \
         the jit and interp backends work without"
    )]
    Privilege(Errno),
    /// The kernel, usually its verifier, refused a program.
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// The program is of a type that the kernel loads but does not test-run.
    #[error(
        "the kernel cannot test-run `{program}`, because it is a {map_type} program; \
         the jit and interp backends can run it"
    )]
    NoTestRun {
        /// The program's name.
        program: String,
        /// `devmap` or `cpumap`.
        map_type: &'static str,
    },
    /// The kernel does not test-run a packet of this length. Other packets may follow.
    #[error(
        "the kernel cannot test-run a packet of {len} bytes: {errno}; \
         with 4 KiB pages it takes 14 to 73,152"
    )]
    PacketSize {
        /// The packet's length.
        len: usize,
        /// The kernel's answer.
        errno: Errno,
    },
    /// Any other system call failed.
    #[error("cannot {action}: {errno}{}", hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default())]
    System {
        /// What was being done.
        action: String,
        /// The kernel's answer.
        errno: Errno,
        /// The usual cause, where there is one.
        hint: Option<String>,
    },
    /// The program could not be linked.
    #[error(transparent)]
    Object(#[from] xdplane_object::Error),
    /// The object needs something that this kernel or this loader lacks.
    #[error("{0}")]
    Unsupported(String),
    /// An index, a key or a value does not suit what it was given to.
    #[error("{0}")]
    BadArgument(String),
}

impl Error {
    /// The kernel's error number, if the error came from the kernel.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Error::Privilege(errno)
            | Error::PacketSize { errno, .. }
            | Error::System { errno, .. } => Some(*errno),
            Error::Refused(refusal) => Some(refusal.errno),
            _ => None,
        }
    }

    pub(crate) fn system(action: impl Display, errno: Errno) -> Error {
        Error::with_hint(action, errno, None)
    }

    pub(crate) fn with_hint(action: impl Display, errno: Errno, hint: Option<&str>) -> Error {
        Error::System { action: action.to_string(), errno, hint: hint.map(Into::into) }
    }
}
