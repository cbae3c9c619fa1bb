//! Tools for the author of a program. Each is built on the engine and the drivers.

pub mod bench;
pub mod binding;
pub mod check;
pub mod cover;
pub mod diff;
pub mod hosted;
pub mod spec;
pub mod trace;
