//! Says whether Linux would load an eBPF program, without asking Linux.
//!
//! [`verify`] follows every path through an XDP, tc, `cgroup_skb` or socket filter program, and
//! applies the rules that a given version of Linux has for a loader with all privileges. Its input
//! is plain data: what `BPF_PROG_LOAD` would be given.
//!
//! ```no_run
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use xdplane_verifier::{Linux, Map, Program, Verdict, verify};
//!
//! let object = xdplane_object::Object::parse(&std::fs::read("filter.o")?)?;
//! let (linked, btf) = (object.link(0)?, object.btf.as_ref());
//! let maps: Vec<_> = object.maps.iter().map(|spec| Map::of(spec, btf)).collect();
//! let load_type = linked.kind.program_type().load_type(linked.kind.is_egress());
//! let program = Program::linked(&linked, load_type, &object.license, btf, &maps);
//! if let Verdict::Refused(finding) = verify(&program, Linux::new(6, 1)).verdict {
//!     println!("instruction {}: {finding}", finding.at.insn);
//! }
//! # Ok(()) }
//! ```
//!
//! Each module imports only later ones: `search`, `walk`, `state`, `code`, `tables`, `number`,
//! `rules`, `outcome`, `input`, `linux`. Time and memory are bounded for any input.

#![forbid(unsafe_code)]

mod code;
mod input;
mod linux;
mod number;
mod outcome;
mod rules;
mod search;
mod state;
mod tables;
mod walk;

pub use input::{Map, Program};
pub use linux::{INSN_LIMIT, Linux, ParseLinuxError};
pub use outcome::{Finding, Label, Outcome, Verdict};
pub use search::{oldest_linux, verify};
