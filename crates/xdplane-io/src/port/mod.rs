//! One queue of an interface, real or in memory.
//!
//! A port borrows frames and gives them back. Every frame has one owner at any time: it goes in by
//! [`Port::fill`] and comes out of [`Port::receive`], or goes in by [`Port::transmit`] and comes
//! out of [`Port::complete`]. Each call deals with a whole batch.

pub mod memory;
mod ring;
mod umem;
mod xsk;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

pub use umem::{Umem, UmemConfig};
use xdplane_arena::Addr;
pub use xsk::{Binding, Xsk};

/// The most frames that Linux lets one packet span, whatever its configuration.
pub const MAX_DESCRIPTORS: usize = 17;

/// The address and length of the part of a packet that lies in one frame, as in `struct xdp_desc`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    /// The first byte.
    pub addr: Addr,
    len_and_more: u32,
}

impl Descriptor {
    const MORE: u32 = 1 << 31;

    /// A packet, or the end of one.
    #[inline]
    pub fn new(addr: Addr, len: u32) -> Self {
        Self { addr, len_and_more: len }
    }

    /// The same bytes, followed by more of the packet if `more`.
    #[inline]
    pub fn continued(self, more: bool) -> Self {
        Self { len_and_more: self.size() | (u32::from(more) * Self::MORE), ..self }
    }

    /// The number of bytes.
    #[inline]
    pub fn size(self) -> u32 {
        self.len_and_more & !Self::MORE
    }

    /// Whether the packet goes on in the next descriptor.
    #[inline]
    pub fn has_more(self) -> bool {
        self.len_and_more & Self::MORE != 0
    }
}

/// Splits descriptors into the packets that they make up.
pub fn packets(descriptors: &[Descriptor]) -> impl Iterator<Item = &[Descriptor]> {
    descriptors.split_inclusive(|descriptor| !descriptor.has_more())
}

/// How many packets and bytes `descriptors` hold.
#[inline]
pub fn measure(descriptors: &[Descriptor]) -> (usize, u64) {
    // One sum for both: the flags add up above the sizes.
    let sum: u64 = descriptors.iter().map(|descriptor| u64::from(descriptor.len_and_more)).sum();
    (
        descriptors.len() - (sum / u64::from(Descriptor::MORE)) as usize,
        sum % u64::from(Descriptor::MORE),
    )
}

/// The longest start of `descriptors` that ends with a packet and has at most `room` of them.
#[inline]
fn whole_packets(descriptors: &[Descriptor], room: usize) -> &[Descriptor] {
    let fitting = &descriptors[..descriptors.len().min(room)];
    &fitting
        [..fitting.iter().rposition(|descriptor| !descriptor.has_more()).map_or(0, |last| last + 1)]
}

/// The packets that a port has lost since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// They arrived while the receive ring was full.
    pub ring_full: u64,
    /// They arrived while the port had no empty frame.
    pub no_frame: u64,
    /// They did not fit in a frame.
    pub too_long: u64,
    /// The driver took them from the transmit ring, and dropped them.
    pub not_sent: u64,
}

/// A receive queue and a transmit queue, on frames of one [`Umem`].
pub trait Port: Send + std::fmt::Debug {
    /// Takes empty frames from the end of `free`, until it holds `quota` of them. An address may
    /// be anywhere in its frame.
    fn fill(&mut self, free: &mut Vec<Addr>, quota: usize);

    /// Appends up to `most` packets that have arrived.
    fn receive(&mut self, descriptors: &mut Vec<Descriptor>, most: usize);

    /// Queues as many whole packets as there is room for. Returns the number of their descriptors.
    fn transmit(&mut self, descriptors: &[Descriptor]) -> usize;

    /// Has the driver send what is queued. `false` if some of it needs another ring.
    fn ring_doorbell(&mut self) -> bool;

    /// Why the driver refused the latest wake-up, to send or to receive. Being busy is no refusal.
    fn refusal(&mut self) -> Option<io::Error>;

    /// Appends the frames that the driver has finished with.
    fn complete(&mut self, free: &mut Vec<Addr>);

    /// How many frames it holds for receiving, and how many for sending.
    fn frames_held(&self) -> (usize, usize);

    /// How many packets the driver has yet to take.
    fn unsent(&mut self) -> usize;

    /// Call before sleeping on [`signal`](Self::signal). `false` if a packet is already waiting.
    fn may_sleep(&mut self) -> bool;

    /// Becomes readable when a packet arrives. For AF_XDP it is the socket.
    fn signal(&self) -> &Arc<OwnedFd>;

    /// Whether the device itself reads and writes the frames.
    fn is_zero_copy(&self) -> bool;

    /// This may take a system call.
    fn losses(&self) -> Losses;
}
