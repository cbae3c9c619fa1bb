//! Gives machine code an address, and joins the programs that make tail calls.
//!
//! A program is compiled once, with relocations where it names a program array. A [`Generation`] is a
//! copy of that code, linked for one state of the arrays, and never changes. So a change costs a copy
//! and not a compilation, and no worker ever runs code that is being written.

mod executable;
mod generation;
mod linker;
mod perf_map;
pub mod x86;

pub(crate) use executable::Executable;
pub(crate) use generation::{Generation, Plan};
pub use perf_map::write_perf_map;
