//! One queue of an interface, for an application.

mod batch;
mod builder;
mod filtered;
mod send;

use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use batch::Batch;
use batch::HeldFrames;
pub use builder::SocketBuilder;
use filtered::Filtered;
use parking_lot::Mutex;
use xdplane_io::Waker;

use super::packet_loop::spin::SpinBudget;
use super::packet_loop::{LiveWorker, RETRY};
use super::{Plane, Receive};
use crate::{Direction, Error, ErrorKind, Loss, Result};

/// Receives from and sends on one queue of an interface, a batch at a time.
///
/// The thread that calls [`receive`](Self::receive) processes the queue, and runs any attached
/// program. If it makes no call for some tens of milliseconds, a worker takes over.
pub struct Socket {
    worker: Arc<Mutex<LiveWorker>>,
    /// The queue's index in its worker.
    at: usize,
    iface: usize,
    name: String,
    queue: u32,
    receives: bool,
    held: HeldFrames,
    filtered: Option<Filtered>,
    signal: Arc<OwnedFd>,
    waker: Waker,
    spin: SpinBudget,
    plane: Plane,
}

impl Socket {
    /// Binds a socket in the default mode, on a [`Plane`] of its own.
    pub fn bind(interface: &str, queue: u32) -> Result<Self> {
        let plane = Plane::builder().interface(interface).open()?;
        let name = plane.control().interfaces[0].device.name().to_owned();
        plane.socket(name, queue).bind()
    }

    /// The plane that it belongs to, which has its counters.
    pub fn plane(&self) -> &Plane {
        &self.plane
    }

    /// How packets reach it now. That changes as programs are attached and detached.
    pub fn mode(&self) -> Receive {
        self.plane.control().receive_mode(self.iface)
    }

    /// Waits for packets, and returns an empty batch after `timeout`. The frames of the previous
    /// batch are reused.
    ///
    /// # Errors
    /// If the interface has been deleted, the plane is closed, or the socket only sends.
    #[inline]
    pub fn receive(&mut self, timeout: Duration) -> Result<Batch<'_>> {
        if self.poll() == Polled::Packets {
            return Ok(Batch::new(self));
        }
        self.wait(timeout)?;
        Ok(Batch::new(self))
    }

    #[inline]
    fn poll(&mut self) -> Polled {
        match self.take_waiting() {
            Polled::Packets if self.filters(Direction::Ingress).is_some() => self.filter_received(),
            polled => polled,
        }
    }

    #[inline(never)]
    fn filter_received(&mut self) -> Polled {
        let refused = self
            .filtered
            .as_ref()
            .map_or(0, |it| it.drop_refused(Direction::Ingress, &mut self.held));
        self.count_refused(refused);
        match self.held.is_empty() {
            true => Polled::Nothing { served: true, unsent: false },
            false => Polled::Packets,
        }
    }

    fn count_refused(&self, packets: usize) {
        if packets > 0 {
            self.worker.lock().ifaces[self.iface].lose(Loss::Filtered, packets);
        }
    }

    #[inline]
    fn take_waiting(&mut self) -> Polled {
        let worker = &mut *self.worker.lock();
        self.held.give_back(&mut worker.pool);
        let served = if self.receives {
            worker.serve_reader(self.at, self.held.descriptors_mut())
        } else {
            0
        };
        self.spin.earn(served);
        let unsent = worker.flush();
        match self.held.make_whole(&mut worker.pool) {
            true => Polled::Packets,
            false => Polled::Nothing { served: served > 0, unsent },
        }
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        if !self.receives {
            return Err(self.error(ErrorKind::BadArgument, "this socket was bound only to send"));
        }
        let start = Instant::now();
        while let Polled::Nothing { served, unsent } = self.poll() {
            self.worker.lock().ifaces[self.iface].failure.clone().map_or(Ok(()), Err)?;
            let left = timeout.saturating_sub(start.elapsed());
            if left.is_zero() {
                break;
            } else if served {
                continue;
            } else if self.plane.common().is_at_limit() {
                self.waker.wait(&[] as &[OwnedFd], Some(left.min(RETRY)));
            } else if !self.spin.is_spent() {
                SpinBudget::pause();
            } else if self.worker.lock().prepare_reader_sleep(self.at) {
                self.waker.wait(&[&self.signal], Some(if unsent { left.min(RETRY) } else { left }));
            }
        }
        Ok(())
    }

    fn error(&self, kind: ErrorKind, problem: impl fmt::Display) -> Error {
        Error::new(kind, problem).about(&self.name)
    }
}

#[derive(PartialEq, Eq)]
enum Polled {
    Packets,
    /// `served` means that a program has processed packets, but sent them elsewhere.
    Nothing {
        served: bool,
        unsent: bool,
    },
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.held.give_back(&mut self.worker.lock().pool);
        if self.receives {
            self.plane.control().unbind(self.iface, self.queue);
        }
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut socket = f.debug_struct("Socket");
        socket.field("interface", &self.name).field("queue", &self.queue).finish_non_exhaustive()
    }
}
