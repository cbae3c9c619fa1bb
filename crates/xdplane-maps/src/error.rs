//! Why a map could not be made, or an operation was refused.

use xdplane_abi::{Errno, MapType};

/// A map could not be made.
#[derive(Debug, thiserror::Error)]
pub enum CreateError {
    /// xdplane lacks the type.
    #[error("xdplane has no map type {0}")]
    Unsupported(MapType),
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

/// What an error means when a map operation returns it.
pub fn describe(errno: Errno) -> &'static str {
    match errno {
        Errno::ENOENT => "no such entry",
        Errno::E2BIG => "the map has no room for that key",
        Errno::EBUSY => "the value's spin lock was never released",
        Errno::EEXIST => "the entry exists",
        Errno::ENOSPC => "the map has no room for that prefix",
        Errno::EOVERFLOW => "the queue size is over 16384",
        _ => "this type of map does not allow that",
    }
}
