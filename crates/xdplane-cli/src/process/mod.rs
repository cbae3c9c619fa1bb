//! The process's own resources: its standard streams, its signals and its exit code.

pub mod background_writer;
pub mod console;
pub mod flags;
pub mod signals;

/// How a command ended. The numbers are the exit codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// The command finished, and found a mistake in the program or an unknown result.
    Finding = 1,
    /// Bad usage, bad input or a system error.
    Failed = 2,
}
