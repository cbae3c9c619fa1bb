//! Linux's eBPF ABI as plain data: the instruction encoding, error numbers, verdicts, and a table
//! of map types. Every other crate takes these facts from here.

#![forbid(unsafe_code)]

pub mod asm;
pub mod errno;
pub mod map_type;
pub mod opcode;
pub mod verdict;

pub use errno::Errno;
pub use map_type::MapType;
pub use opcode::Insn;
