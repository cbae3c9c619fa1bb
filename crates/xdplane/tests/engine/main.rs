//! The engine through its public library, on both back ends and against Linux.
//!
//! One binary, because each would link Cranelift again.

mod builtins;
mod common;
mod compilers;
mod faults;
mod field_cases;
mod functions;
mod globals;
mod instructions;
mod library;
mod maps;
mod refusals;
