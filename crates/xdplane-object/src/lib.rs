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
//! From the bottom up: `elf` and [`btf`] read the file formats, `spec` is the plain data, `parse`
//! produces that, `object` joins and links it, and [`chain`] combines objects. An
//! [`Outline`] is what is stored of an object without its code, as in a [`snapshot`].
//!
//! Input is not trusted: damage gives an [`Error`], and time and memory are bounded by [`limits`].

#![forbid(unsafe_code)]

pub mod btf;
mod bytes;
pub mod chain;
mod co_re;
pub mod compat;
mod elf;
mod error;
pub mod limits;
mod object;
mod outline;
mod parse;
pub mod snapshot;
mod spec;
pub mod value;

pub use self::object::{DEFAULT_HZ, Object, jiffies};
pub use co_re::{Features, KernelTypes, Target};
pub use error::Error;
pub use outline::Outline;
pub use spec::byte_use::{ByteRole, ByteUse, ByteUses};
pub use spec::linked::{Function, Kfunc, Line, LinkedProgram, Poisoned};
pub use spec::section_name::program_kind;
pub use spec::{
    Global, KconfigState, KconfigVariable, MapSpec, ProgramKind, ProgramSpec, Sizing, Slot,
    XdpAttach,
};
pub use xdplane_abi::opcode::{Insn, pseudo};
