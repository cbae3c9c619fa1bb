//! Why a map could not be made, or an operation was refused.

use crate::Kind;

/// A map could not be made.
#[derive(Debug, thiserror::Error)]
pub enum CreateError {
    /// xdplane lacks the type.
    #[error("xdplane has no map type {0}")]
    Unsupported(Kind),
    /// Linux would refuse the definition too.
    #[error("{0}")]
    Invalid(String),
    /// The map is past a limit on size.
    #[error("{0}; lower its max_entries")]
    TooLarge(String),
}

impl From<xdplane_arena::Error> for CreateError {
    fn from(error: xdplane_arena::Error) -> Self {
        Self::TooLarge(error.to_string())
    }
}

/// Linux's error numbers, the same on every host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Errno {
    /// `ENOENT`
    #[error("no such entry")]
    NoEntry = 2,
    /// `E2BIG`
    #[error("the map has no room for that key")]
    TooBig = 7,
    /// `EBUSY`
    #[error("the value's spin lock was never released")]
    Busy = 16,
    /// `EEXIST`
    #[error("the entry exists")]
    Exists = 17,
    /// `EINVAL`
    #[error("this type of map does not allow that")]
    Invalid = 22,
    /// `ENOSPC`
    #[error("the map has no room for that prefix")]
    NoSpace = 28,
    /// `EOVERFLOW`
    #[error("the queue size is over 16384")]
    Overflow = 75,
}

impl Errno {
    /// What a helper returns for this error.
    pub fn negated(self) -> u64 {
        -(self as i64) as u64
    }

    /// What a helper returns for an operation that has no other result.
    #[inline]
    pub fn status(result: Result<(), Self>) -> u64 {
        result.map_or_else(Self::negated, |()| 0)
    }
}
