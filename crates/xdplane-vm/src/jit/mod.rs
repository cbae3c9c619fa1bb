//! The JIT: one Cranelift function for each program, with the batch loop inside it. A program that
//! tail calls lead to has another, for one packet (`tail_call`).
//!
//! Cranelift allocates registers and selects instructions. What it would not do is ours: stack
//! slots become SSA values (`stack`), map keys go from those straight into an inline lookup
//! (`lookup`), and only unproven accesses are checked (`memory`).
//!
//! Generated code reaches program-controlled addresses only through `Translator::in_arena`.
//! It has no trapping instruction: division is guarded and atomics are aligned, whatever the
//! analysis says.

mod alu;
mod bases;
mod call;
mod control;
mod copies;
mod executable;
mod function;
mod helper;
mod inline;
mod layout;
mod lookup;
mod map_call;
mod memory;
mod parameters;
mod parked;
mod plan;
mod redirect;
mod runtime;
mod scout;
mod shadow;
mod stack;
mod tail_call;
mod translator;
mod unsaved;
mod widths;

pub(crate) use executable::Executable;
pub(crate) use function::{Form, Function, Hole, Symbol};
pub(crate) use scout::{Hints, Scout};
