//! The live packet loop: one worker's share of every interface.
//!
//! The loop itself is in `thread.rs`, and `verdicts.rs` acts on the verdicts of each batch.
//!
//! A worker has one frame pool for all its queues, so only a descriptor moves from one queue to
//! another. A thread locks the worker for one batch at a time: its own thread, a socket's reader,
//! or the control side. Every change therefore happens between batches.

mod active_queues;
mod cross_worker;
pub(super) mod frame_pool;
mod multi_buffer;
mod pass;
mod program;
mod queue;
mod redirect;
mod send;
pub(super) mod shared;
mod socket_queue;
pub(super) mod spin;
mod taps;
pub(super) mod thread;
mod timers;
mod verdicts;
mod wake_ups;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use active_queues::ActiveQueues;
pub(super) use cross_worker::CrossWorkerQueue;
use frame_pool::FramePool;
pub(super) use pass::PassTo;
pub(super) use program::ProgramState;
use program::{ProgramSlot, RunContext};
pub(super) use queue::Queue;
use shared::Shared;
pub(super) use socket_queue::{ReaderState, SocketQueue};
pub(super) use taps::Members;
pub(super) use wake_ups::REFUSAL_TIME;
use xdplane_io::port::{self, Descriptor, Umem};
use xdplane_vm::Frame;

use super::BATCH;
use super::clock::Offsets;
use super::tap::TapQueue;
use crate::engine::Staging;
use crate::types::Report;
use crate::{Error, Loss, Verdict};

/// How often to retry a send that failed, or a receive that the packet limit prevented.
pub(super) const RETRY: Duration = Duration::from_millis(1);

/// One worker's frames, queues and per-interface state.
#[derive(Debug)]
pub(super) struct LiveWorker {
    pub index: usize,
    pub pool: FramePool,
    pub queues: Vec<Queue>,
    /// In the order of the plane's interfaces.
    pub ifaces: Vec<InterfaceState>,
    pub clocks: Offsets,
    pub has_thread: bool,
    pub busy: ActiveQueues,
    /// When its thread will next look at the timers. Zero if there are none, or it is about to.
    alarm: u64,
    common: Arc<Shared>,
    /// Packets that have yet to be delivered to other workers.
    outbox: cross_worker::Outbox,
    /// Holds a linear copy of a multi-buffer packet.
    staging: Option<Staging>,
    /// Vectors for reuse. Several can be in use at once, when one program's packets go to another.
    spare_descriptors: Vec<Vec<Descriptor>>,
    spare_frames: Vec<Vec<Frame>>,
    scratch: Vec<u8>,
}

/// One worker's state for an interface.
#[derive(Debug, Default)]
pub(super) struct InterfaceState {
    pub index: u32,
    pub runner: Option<ProgramState>,
    pub taps: Vec<Arc<TapQueue>>,
    pub pass: PassTo,
    pub tx_path: TxPath,
    pub is_up: bool,
    /// The length of the longest packet that can be sent on it.
    pub longest: u32,
    /// The queues from this number on only receive.
    pub tx_queues: u32,
    multi_buffer: bool,
    is_veth: bool,
    /// Why there will be no more packets.
    pub failure: Option<Error>,
    /// The counters since the control side last collected them.
    pub report: Report,
    /// How many packets this worker has given to programs.
    packets_run: u64,
}

/// How a worker sends packets on an interface.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum TxPath {
    #[default]
    Closed,
    /// On the worker's own queue with this index.
    Queue(usize),
    /// Through another worker, because the interface has fewer queues than there are workers.
    Worker(usize),
}

impl InterfaceState {
    pub fn new(index: u32, multi_buffer: bool, is_veth: bool) -> Self {
        Self { index, multi_buffer, is_veth, ..Self::default() }
    }

    pub fn lose(&mut self, cause: Loss, packets: usize) {
        self.report.counts.lost[cause as usize] += packets as u64;
    }
}

impl LiveWorker {
    pub fn new(index: usize, umem: Umem, common: &Arc<Shared>) -> Self {
        Self {
            index,
            pool: FramePool::new(umem),
            queues: Vec::new(),
            ifaces: Vec::new(),
            clocks: Offsets::now(),
            has_thread: false,
            busy: ActiveQueues::default(),
            alarm: 0,
            common: Arc::clone(common),
            outbox: cross_worker::Outbox::default(),
            staging: None,
            spare_descriptors: Vec::new(),
            spare_frames: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Receives and processes one batch from a queue. Returns the number of packets.
    #[inline]
    pub fn serve(&mut self, at: usize) -> usize {
        let Queue { port, iface, number, socket, .. } = &mut self.queues[at];
        let common = &*self.common;
        let mut receive = |descriptors: &mut Vec<Descriptor>, report: &mut Report| {
            common.within_limit(BATCH, |most| {
                let before = descriptors.len();
                port.receive(descriptors, most);
                let (packets, bytes) = port::measure(&descriptors[before..]);
                report.counts.bytes += bytes;
                packets
            })
        };
        let InterfaceState { runner, report, .. } = &mut self.ifaces[*iface];
        if let (None, Some(socket)) = (&runner, socket) {
            let packets = receive(&mut socket.waiting, report);
            report.counts.verdicts[Verdict::Redirect.code() as usize] += packets as u64;
            report.counts.direct += packets as u64;
            return packets;
        }
        let mut descriptors = self.spare_descriptors.pop().unwrap_or_default();
        let packets = receive(&mut descriptors, report);
        let cx = RunContext { iface: *iface, queue: *number, slot: ProgramSlot::Ingress(at) };
        match runner {
            _ if packets == 0 => {}
            Some(_) => self.execute(cx, &mut descriptors, packets),
            None => self.pass_unsteered(cx.iface, &mut descriptors),
        }
        self.put_back(descriptors);
        packets
    }

    /// Ends a batch: wakes each driver once, and moves completed and dropped frames to the fill
    /// rings. Returns whether any packet is still waiting to be sent.
    #[inline]
    pub fn flush(&mut self) -> bool {
        let unsent = self.queues.iter_mut().fold(false, |any, it| any | it.flush(&mut self.pool));
        self.outbox.post(&self.common.inboxes);
        unsent
    }

    /// As [`flush`](Self::flush), for the [`busy`](Self::busy) queues alone.
    #[inline]
    pub fn flush_busy(&mut self) {
        for &at in self.busy.iter() {
            self.queues[at].flush(&mut self.pool);
        }
        self.outbox.post(&self.common.inboxes);
    }

    /// Processes what has already arrived on a queue, but at most one ring's worth.
    pub fn drain(&mut self, at: usize) {
        let rounds = self.common.settings.ring_size as usize / BATCH;
        for _ in 0..=rounds {
            let packets = self.serve(at);
            self.flush();
            if packets == 0 {
                break;
            }
        }
    }

    /// Does the periodic work: updates the clocks and empties queues that are no longer steered.
    pub fn housekeep(&mut self) {
        self.clocks.update();
        for at in 0..self.queues.len() {
            if !self.queues[at].is_steered
                && self.queues[at].quota + self.queues[at].port.frames_held().0 > 0
            {
                self.drain(at);
            }
        }
        self.flush();
    }

    /// Drops whatever has arrived on a queue or is waiting for its socket.
    pub fn discard_unread(&mut self, at: usize) {
        let Queue { port, iface, socket, .. } = &mut self.queues[at];
        let mut descriptors =
            socket.as_mut().map(|socket| mem::take(&mut socket.waiting)).unwrap_or_default();
        port.receive(&mut descriptors, self.common.settings.ring_size as usize);
        let iface = *iface;
        self.discard(iface, Loss::Unread, &descriptors);
    }

    fn discard(&mut self, iface: usize, cause: Loss, descriptors: &[Descriptor]) {
        self.ifaces[iface].lose(cause, port::measure(descriptors).0);
        self.pool.recycle(descriptors);
    }

    fn borrow_descriptors(&mut self) -> Vec<Descriptor> {
        self.spare_descriptors.pop().unwrap_or_default()
    }

    #[inline]
    fn put_back(&mut self, mut descriptors: Vec<Descriptor>) {
        descriptors.clear();
        self.spare_descriptors.push(descriptors);
    }
}
