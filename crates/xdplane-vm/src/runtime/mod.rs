//! What a running program sees, the same in both backends: its packet, its stack, its maps and its
//! helpers.

mod code_generator;
pub(crate) mod conntrack;
mod cpu;
pub(crate) mod directory;
pub(crate) mod dynptr;
pub(crate) mod events;
mod fault;
mod frame;
pub(crate) mod helpers;
mod log;
mod memory;
mod network;
pub(crate) mod provenance;
mod resources;
mod rx_info;
mod rx_metadata;
pub(crate) mod skb;
pub(crate) mod slice;
pub(crate) mod timers;
mod truncated;
mod unknown;
pub(crate) mod unwritten;

use xdplane_abi::ProgramType;
use xdplane_arena::Arena;

pub(crate) use code_generator::CodeGenerator;
pub use cpu::CpuState;
pub(crate) use directory::Shape;
pub use events::{Backlog, Channel, Event, Events};
pub(crate) use fault::Origin;
pub use fault::{Fault, FaultKind};
pub use frame::Frame;
pub(crate) use memory::{check_atomic, context_field};
pub use network::{Interface, Lookup, LoopbackOnly, Network, NextHop, Route};
pub use resources::Resources;
pub use rx_info::RxInfo;
pub use rx_metadata::RxMetadata;
pub(crate) use unknown::Mark;
pub use unknown::Unknown;

/// A program at work on one packet.
pub(crate) struct Machine<'a> {
    pub resources: &'a Resources,
    pub program_type: &'static ProgramType,
    pub cpu: &'a mut CpuState,
    pub frame: &'a mut Frame,
    /// How many calls are under way. Deeper stack frames are dead.
    pub depth: usize,
    /// The call that a helper is serving.
    pub origin: Origin,
}

impl<'a> Machine<'a> {
    pub(crate) fn arena(&self) -> &'a Arena {
        &self.resources.arena
    }
}
