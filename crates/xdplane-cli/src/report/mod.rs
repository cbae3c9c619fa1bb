//! The text and JSON that several commands print.

pub mod builtins;
pub mod programs;
pub mod progress;
pub mod summary;
