//! ELF and BTF to plain data, for xdplane.
//!
//! [`Object::parse`] reads what a compiler made: programs, maps, global variables and types.
//! [`Object::link`] joins one program with the functions that it calls. Neither looks at the
//! machine or its kernel, so an object means the same everywhere.
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut object = xdplane_object::Object::parse(&std::fs::read("filter.o")?)?;
//! object.set_global("config.port", "443")?;
//! let program = object.link(0)?;
//! println!("{} has {} instructions", program.name, program.insns.len());
//! # Ok(()) }
//! ```
//!
//! Input is not trusted: damage gives an [`Error`], and time and memory are bounded by [`limits`].

#![forbid(unsafe_code)]

pub mod btf;
mod byte_use;
mod bytes;
pub mod chain;
mod co_re;
mod code;
mod elf;
mod error;
mod externs;
mod globals;
mod kconfig;
pub mod layout;
pub mod limits;
mod link;
mod linked;
mod maps;
mod parse;
mod section_name;
mod spec;
pub mod value;

pub use byte_use::{ByteRole, ByteUse, ByteUses};
pub use co_re::{Features, KernelTypes, Target};
pub use error::Error;
pub use kconfig::{DEFAULT_HZ, KconfigState, KconfigVariable, jiffies};
pub use linked::{Function, Kfunc, Line, LinkedProgram, Poisoned};
pub use parse::Object;
pub use section_name::program_kind;
pub use spec::{Global, MapSpec, ProgramKind, ProgramSpec, Sizing, Slot, XdpAttach};
pub use xdplane_abi::opcode::{Insn, pseudo};
