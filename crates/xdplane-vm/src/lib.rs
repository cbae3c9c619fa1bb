//! Runs linked eBPF programs.
//!
//! A program passes through these layers on its way to machine code:
//!
//! | Module | Job |
//! |---|---|
//! | `isa` | Decodes instructions, and defines their arithmetic |
//! | `cfg` | Expands calls into one control-flow graph |
//! | `analysis` | Works out what each register and stack slot can hold, and so which checks can go |
//! | `ir` | Translates the program into SSA form, and optimises it in `ir/passes` |
//! | `codegen` | Turns the IR into machine code, with the batch loop around it |
//! | `link` | Maps the code, and joins the programs that make tail calls |
//!
//! Beside and above those are:
//!
//! | Module | Job |
//! |---|---|
//! | `runtime` | What a running program sees in both backends: memory, faults and `runtime/helpers` |
//! | `program_type` | Builds a socket buffer around a frame, for the types of program that see one |
//! | `interpreter` | Runs the instructions one by one and checks everything: the reference |
//! | `environment` | Holds the loaded programs, compiles them, and dispatches their tail calls |
//! | `watch` | Follows the interpreter, for traces and coverage |
//! | `program` | The handle that runs batches |

mod analysis;
mod auto_tuner;
mod cfg;
mod codegen;
mod environment;
mod error;
mod interpreter;
mod ir;
mod isa;
pub mod limits;
mod link;
mod pointer;
mod program;
mod program_type;
mod runtime;
pub mod watch;

pub use analysis::byte_order::{ByteOrders, MapRef};
pub use analysis::read_only::only_reads_packets;
pub use analysis::unwritten::UnwrittenUse;
pub use auto_tuner::{AutoTuner, Choice};
pub use environment::{Backend, Environment, Listing, Options, Prefetch, SlotChange};
pub use error::LoadError;
pub use link::{write_perf_map, x86};
pub use program::{Cpu, Firing, Program};
pub use runtime::conntrack::{Connection, ConnectionTable, Tuple, Zone};
pub use runtime::helpers::redirect::broadcast;
pub use runtime::{
    Backlog, Channel, CpuState, Event, Events, Fault, FaultKind, Frame, Interface, Lookup,
    LoopbackOnly, Network, NextHop, Resources, Route, RxInfo, RxMetadata, Unknown,
};

/// What concerns only the programs that see a socket buffer.
pub mod skb {
    pub use crate::program_type::IpPacket;
    pub use crate::runtime::skb::{
        Cloned, Neighbour, Owner, ROOT_CGROUP, SkbFields, SkbState, SkbVerdict, Tunnel, TunnelKey,
        Vlan,
    };
}
