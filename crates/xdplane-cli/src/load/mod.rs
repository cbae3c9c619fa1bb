//! Opens the programs and files that a command line names.

pub mod builtins;
pub mod input;
pub mod program;
