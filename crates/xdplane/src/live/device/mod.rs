//! What a plane needs of an interface, whether it is real or in memory.

mod errors;
pub(super) mod host;
pub(crate) mod memory;
mod nic_settings;
mod zero_copy;

use std::fmt::Debug;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use xdplane_io::port::{Port, Umem};

use super::settings::Settings;
use crate::Result;
use crate::attach::Mode;

/// Linux frees a closed socket's queue and its locked memory in the background.
pub(super) const RELEASE_TIME: Duration = Duration::from_secs(3);

/// What may change about an interface while it is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LinkState {
    pub mtu: u32,
    pub queues: u32,
    /// The queues from this number on only receive.
    pub tx_queues: u32,
    /// How often the steering program was found missing and attached again.
    pub reattachments: u32,
    pub is_up: bool,
}

/// How packets get from an interface to its AF_XDP sockets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RxPath {
    /// Each socket gets all the packets of its queue.
    Direct,
    /// Through another tool's program in the kernel, described for a message.
    Program(String),
}

/// One worker's way to inject packets into the host's network stack.
pub(super) trait HostStack: Send + Debug {
    /// Whether the host took the packet.
    fn take(&self, packet: &[u8]) -> bool;
}

/// An interface. Callers add its name to errors.
pub(super) trait Device: Send + Debug {
    fn name(&self) -> &str;

    fn index(&self) -> u32;

    fn is_real(&self) -> bool {
        false
    }

    /// Whether its packets may come from a veth's peer.
    fn is_veth(&self) -> bool {
        false
    }

    /// `None` once it has been deleted.
    fn state(&mut self) -> Result<Option<LinkState>>;

    /// How many receive queues it may have once it has a program, given how many it has now.
    fn queues_to_expect(&self, queues: u32) -> u32 {
        queues
    }

    /// Call before its queues are opened for sending, if it is likely to get a program afterwards.
    fn expect_program(&mut self, _: &Settings) {}

    /// Waits up to `timeout` for a queue, or locked memory, that is still in use.
    fn open(
        &mut self,
        queue: u32,
        umem: &Arc<Umem>,
        multi_buffer: bool,
        settings: &Settings,
        timeout: Duration,
    ) -> Result<Box<dyn Port>>;

    /// Prepares to steer queues. `alone` is for a program, which must see every packet. Notices for
    /// the user go to `notify`.
    fn acquire(
        &mut self,
        alone: bool,
        settings: &Settings,
        notify: &dyn Fn(String),
    ) -> Result<RxPath>;

    /// Makes it promiscuous until it is released.
    fn set_promiscuous(&mut self) -> Result<()> {
        Ok(())
    }

    /// Gives a queue's packets to a port's socket, or back to the host.
    fn steer(&mut self, queue: u32, to: Option<BorrowedFd<'_>>) -> Result<()>;

    /// Chooses whether packets on a queue that is not steered are dropped, or go to the host.
    fn set_closed(&mut self, closed: bool) -> Result<()>;

    /// Leaves all packets to the host, as before [`acquire`](Self::acquire).
    fn release(&mut self);

    /// As [`release`](Self::release), when nothing more will be sent either.
    fn close(&mut self) {
        self.release();
    }

    /// How many packets have been dropped because it was closed.
    fn unclaimed(&self) -> u64;

    /// Opens a way into the host's stack for each worker.
    fn host_stacks(&mut self, workers: usize) -> Result<Vec<Box<dyn HostStack>>>;

    /// The receive path at the latest [`state`](Self::state). `None` unless it is acquired.
    fn rx_path(&self) -> Option<RxPath>;

    /// The XDP mode of the program that feeds its sockets.
    fn mode(&self) -> Option<Mode> {
        None
    }
}
