//! Linux's eBPF ABI as plain data: the instruction encoding, error numbers, verdicts, and one table
//! each of helpers, map types and program types. Every other crate takes these facts from here.
//! As the lowest crate, it also holds the [remedies](remedy) that their messages recommend.

#![forbid(unsafe_code)]

mod address;
pub mod asm;
pub mod conntrack;
pub mod errno;
pub mod helper;
mod hook;
pub mod map_type;
pub mod opcode;
pub mod program_type;
pub mod remedy;
pub mod timer;
pub mod verdict;

pub use errno::Errno;
pub use helper::Helper;
pub use hook::Hook;
pub use map_type::MapType;
pub use opcode::Insn;
pub use program_type::ProgramType;
