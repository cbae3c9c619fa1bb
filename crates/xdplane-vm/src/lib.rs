//! Runs linked eBPF programs.
//!
//! A program passes through these modules in order:
//!
//! | Module | Job |
//! |---|---|
//! | `isa` | Decodes instructions, and defines their arithmetic |
//! | `graph` | Expands calls into one control-flow graph |
//! | `analysis` | Works out what each register and stack slot can hold, and so which checks can go |
//! | `jit` | Compiles the graph, with the batch loop around it |
//! | `dispatch` | Links the code of programs that make tail calls, whenever an array changes |
//! | `prefetch` | Fetches a batch's packets and map entries ahead of it, where `trials` finds that faster |
//! | `interpreter` | Runs the instructions one by one and checks everything: the reference |
//! | `watch` | Follows the interpreter, for traces and coverage |
//!
//! Both back ends share `machine` (pointers, checks, faults) and `helpers`. `filter` goes around
//! either, for `cgroup_skb` programs.

mod analysis;
mod auto_tuner;
mod body;
mod dispatch;
mod error;
pub mod filter;
mod graph;
pub mod helpers;
mod interpreter;
mod isa;
mod jit;
pub mod limits;
mod machine;
mod perf_map;
mod prefetch;
mod program;
mod survey;
pub mod watch;

pub use analysis::lint::{Concern, Mark};
pub use analysis::order::{ByteOrders, MapRef};
pub use auto_tuner::{AutoTuner, Choice};
pub use dispatch::{SlotChange, Strategy};
pub use error::LoadError;
pub use machine::{
    Arrival, Channel, Cpu, Environment, Event, Events, Fault, FaultKind, Frame, Interface, Lookup,
    LoopbackOnly, Network, NextHop, Route, Unknown,
};
pub use perf_map::write_perf_map;
pub use prefetch::Prefetch;
pub use program::{Backend, Options, Program};
