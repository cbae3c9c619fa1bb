//! Where packets wait for a socket's reader.

use std::mem;

use xdplane_io::Waker;
use xdplane_io::port::Descriptor;
use xdplane_maps::{Destination, Target};
use xdplane_vm::Frame;

use super::LiveWorker;
use crate::{Loss, Verdict};

/// A queue with a socket is served by that socket's reader, program and all, which saves handing
/// packets from one thread to another. The worker steps in only while the reader stays away.
#[derive(Debug)]
pub(in crate::live) struct SocketQueue {
    pub waiting: Vec<Descriptor>,
    /// A bit for each return code whose packets come here whatever it says.
    pub takes: u32,
    /// Wakes the reader when there will be no more packets.
    pub waker: Waker,
    pub reader: ReaderState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::live) enum ReaderState {
    /// It sleeps on the queue.
    Waiting,
    /// It has been here since the worker last looked.
    Active,
    Late,
    /// It has missed two looks.
    Away,
}

impl SocketQueue {
    pub fn new(takes: u32, waker: Waker) -> Self {
        Self { waiting: Vec::new(), takes, waker, reader: ReaderState::Active }
    }

    /// The worker's look at how the reader is doing.
    pub fn age(&mut self) {
        self.reader = match self.reader {
            ReaderState::Waiting => ReaderState::Waiting,
            ReaderState::Active => ReaderState::Late,
            ReaderState::Late | ReaderState::Away => ReaderState::Away,
        };
    }

    /// Aims the frames that it [`takes`](Self::takes) at the socket of `queue`.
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
    /// A reader's turn at its queue: it swaps `held`, which is empty, for what is waiting. Returns
    /// how many packets came in.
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

    /// `false` if a packet has come meanwhile.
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

    /// Leaves packets for the socket of the queue at `at`.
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
