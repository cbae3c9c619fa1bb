//! The receive queue of an application's socket.

use std::mem;

use xdplane_io::Waker;
use xdplane_io::port::Descriptor;
use xdplane_maps::{Destination, Target};
use xdplane_vm::Frame;

use super::LiveWorker;
use crate::{Loss, Verdict};

/// A socket's reader serves its queue itself and runs the program, which avoids handing packets
/// from one thread to another. The worker's thread takes over only while the reader is away.
#[derive(Debug)]
pub(in crate::live) struct SocketQueue {
    pub waiting: Vec<Descriptor>,
    /// A bit for each verdict whose packets go to this socket instead.
    pub takes: u32,
    /// Wakes the reader when there will be no more packets.
    pub waker: Waker,
    pub reader: ReaderState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::live) enum ReaderState {
    /// It is asleep, waiting for packets.
    Waiting,
    /// It has served the queue since the worker's last check.
    Active,
    Late,
    /// It has missed two checks.
    Away,
}

impl SocketQueue {
    pub fn new(takes: u32, waker: Waker) -> Self {
        Self { waiting: Vec::new(), takes, waker, reader: ReaderState::Active }
    }

    /// Notes that another check interval has passed.
    pub fn age(&mut self) {
        self.reader = match self.reader {
            ReaderState::Waiting => ReaderState::Waiting,
            ReaderState::Active => ReaderState::Late,
            ReaderState::Late | ReaderState::Away => ReaderState::Away,
        };
    }

    /// Redirects the frames that it [`takes`](Self::takes) to the socket of `queue`.
    #[cold]
    pub(super) fn divert(&self, queue: u32, frames: &mut [Frame]) {
        for frame in frames {
            let code = if frame.verdict > Verdict::Redirect.code() { 0 } else { frame.verdict };
            if self.takes >> code & 1 != 0 {
                frame.verdict = Verdict::Redirect.code();
                frame.target = Target::new(Destination::Socket(queue));
            }
        }
    }
}

impl LiveWorker {
    /// Serves a queue for its reader, and swaps the empty `held` for the waiting packets. Returns
    /// how many packets were received.
    #[inline]
    pub(in crate::live) fn serve_reader(&mut self, at: usize, held: &mut Vec<Descriptor>) -> usize {
        let queue = &self.queues[at];
        let is_empty = queue.socket.as_ref().is_some_and(|socket| socket.waiting.is_empty());
        let served = if is_empty && queue.is_steered { self.serve(at) } else { 0 };
        if let Some(socket) = &mut self.queues[at].socket {
            socket.reader = ReaderState::Active;
            mem::swap(held, &mut socket.waiting);
        }
        served
    }

    /// `false` if a packet has come in the meantime.
    pub(in crate::live) fn prepare_reader_sleep(&mut self, at: usize) -> bool {
        let queue = &mut self.queues[at];
        let Some(socket) = &mut queue.socket else { return true };
        socket.reader = ReaderState::Waiting;
        socket.waiting.is_empty() && queue.port.may_sleep()
    }

    pub(in crate::live) fn remove_socket(&mut self, iface: usize, queue: u32) {
        if let Some(socket) = self.find(iface, queue).and_then(|at| self.queues[at].socket.take()) {
            self.discard(iface, Loss::Unread, &socket.waiting);
        }
    }

    /// Queues packets for the socket on the queue with index `at`.
    #[inline]
    pub(super) fn deliver(&mut self, at: usize, descriptors: &[Descriptor]) {
        let (queue, most) = (&mut self.queues[at], self.common.settings.ring_size as usize);
        let cause = match &mut queue.socket {
            Some(socket) if socket.waiting.len() < most => {
                return socket.waiting.extend_from_slice(descriptors);
            }
            Some(_) => Loss::TargetFull,
            None => Loss::NoTarget,
        };
        let iface = queue.iface;
        self.discard(iface, cause, descriptors);
    }
}
