//! What a running program sees, the same in both back ends: its packet, its stack and its maps.

mod arrival;
pub(crate) mod context;
mod cpu;
pub(crate) mod directory;
mod environment;
mod events;
mod fault;
mod memory;
mod network;
pub(crate) mod pointer;

use xdplane_arena::{Addr, Arena};
use xdplane_maps::Target;

pub use environment::Environment;
pub use fault::{Fault, FaultKind};

pub use arrival::Arrival;
pub use cpu::Cpu;
pub use events::{Channel, Event, Events};
pub(crate) use fault::Origin;
pub use network::{Interface, LoopbackOnly, Network, NextHop, Route};

/// A packet in the arena, and after a run its verdict. It lives outside the arena, so a program
/// cannot change its own bounds.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Frame {
    /// The first byte.
    pub data: Addr,
    /// Past the last byte that the program can address directly.
    pub end: Addr,
    /// What the program returned; zero (ABORTED) after a fault.
    pub verdict: u32,
    /// How many more bytes follow `end`, in a multi-buffer frame.
    pub fragments: u32,
    /// How many bytes of metadata precede `data`.
    pub metadata: u32,
    /// Where the headroom starts. Only programs that resize packets use it.
    pub head: Addr,
    /// When the packet arrived, in nanoseconds.
    pub time: u64,
    /// Where the latest redirect helper would send it.
    pub target: Target,
}

impl Frame {
    /// The most bytes that Linux's test run lets a program address directly.
    pub const LINEAR: u32 = 3520;

    /// The bytes before a packet that it can grow into.
    pub const HEADROOM: u32 = 216;

    /// Linux's test run puts what is not linear in fragments of this size.
    pub(crate) const FRAGMENT: u32 = 4096;

    /// The bytes from `head` on that a program can spread a packet of `len` bytes over.
    #[inline]
    pub fn room_for(len: u32) -> u32 {
        let fragments = len.saturating_sub(Self::LINEAR).next_multiple_of(Self::FRAGMENT);
        (Self::HEADROOM + Self::LINEAR + fragments).next_multiple_of(64)
    }

    /// Describes the `len` bytes at `data`, with no room around them.
    #[inline]
    pub fn new(data: Addr, len: u32, time: u64) -> Self {
        let linear = len.min(Self::LINEAR);
        let (end, fragments) = (data + linear, len - linear);
        Self { data, end, verdict: 0, fragments, metadata: 0, head: data, time, target: Target(0) }
    }

    /// The packet's whole length.
    #[inline]
    pub fn size(&self) -> u32 {
        self.end - self.data + self.fragments
    }
}

/// A program at work on one packet.
pub(crate) struct Machine<'a> {
    pub environment: &'a Environment,
    pub cpu: &'a mut Cpu,
    pub frame: &'a mut Frame,
    /// How many calls are under way. Deeper stack frames are dead.
    pub depth: usize,
    /// The call that a helper is serving.
    pub origin: Origin,
}

impl<'a> Machine<'a> {
    pub(crate) fn arena(&self) -> &'a Arena {
        &self.environment.arena
    }
}
