//! Why an object, or a value for one of its variables, was refused.

/// Why an object, or a value for one of its variables, was refused.
/// The message names the place inside the object; the caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input is some other kind of file.
    #[error("not an eBPF object: {0}")]
    NotAnObject(String),
    /// The object contradicts its own format.
    #[error("damaged object: {0}; rebuild it or copy it again")]
    Damaged(String),
    /// The object is well formed, but its source or the way it was built has to change.
    #[error("{0}")]
    Unsupported(String),
    /// The object is past one of the [`limits`](crate::limits).
    #[error("too many {what}: the limit is {limit}")]
    Limit {
        /// What there is too much of, and where.
        what: String,
        /// The most that is accepted.
        limit: usize,
    },
    /// No program or global variable has the requested name.
    #[error("{0}")]
    NotFound(String),
    /// A value does not suit its variable.
    #[error("cannot set `{name}`: {reason}")]
    BadValue {
        /// The variable, or the part of it.
        name: String,
        /// What is wrong with the value.
        reason: String,
    },
}

impl Error {
    pub(crate) fn damaged(what: impl Into<String>) -> Error {
        Error::Damaged(what.into())
    }

    pub(crate) fn bad_map(name: &str, problem: impl std::fmt::Display) -> Error {
        Error::Unsupported(format!("map `{name}`: {problem}"))
    }
}
