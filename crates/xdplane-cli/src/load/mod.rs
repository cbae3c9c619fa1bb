//! Turns the programs, options and files on a command line into an engine.

#[cfg(target_os = "linux")]
pub mod change;
#[cfg(target_os = "linux")]
pub mod exclusive;
pub mod input;
pub mod program;
