//! The benchmark harness, and the tables of `xdplane bench`. Not part of the stable API.
//!
//! A benchmark [interleaves](Sampling::interleave) its contenders, puts their [`Samples`] in a
//! [`Section`], and adds that to the [`Report`]. The `xdplane-bench` crate, whose comparisons need
//! C libraries and other runtimes, uses the same harness.

mod fixtures;
mod machine;
mod packet_loop;
mod packet_set;
mod program;
mod report;
mod sampling;
mod section;
pub mod tables;
#[cfg(target_os = "linux")]
pub mod veth;

pub use machine::Machine;
pub use packet_loop::{EngineLoop, PacketCursor, PacketLoop, parts};
pub use packet_set::{Layout, PacketSet};
pub use program::TimedProgram;
pub use report::Report;
pub use sampling::{Samples, Sampling, timed};
pub use section::{Check, Section, Target};
pub use xdplane_vm::write_perf_map;
