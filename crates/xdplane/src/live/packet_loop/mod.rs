//! The live packet loop: one worker's share of every interface.
//!
//! A lane has one pool of frames for all its queues, so a packet moves between them as a
//! descriptor. Whoever has work for it locks it for one batch: its worker thread, a socket's
//! reader, or the control side. So every change happens between batches.

mod busy;
mod cross_worker;
mod jumbo;
mod pass;
pub(super) mod pool;
mod queue;
mod redirect;
mod run;
mod runner;
mod send;
pub(super) mod shared;
mod socket_queue;
pub(super) mod spin;
pub(super) mod thread;
mod wake_ups;

use std::mem;
use std::sync::Arc;

use busy::Busy;
pub(super) use cross_worker::Mailbox;
pub(super) use pass::{Host, PassTo};
use pool::Pool;
pub(super) use queue::Queue;
use run::{Job, Step};
pub(super) use runner::Runner;
pub(super) use send::Exit;
pub(super) use socket_queue::{Inlet, Reader};
pub(super) use wake_ups::REFUSAL_TIME;
use xdplane_io::port::{self, Piece, Umem};
use xdplane_vm::Frame;

use super::clock::Offsets;
use super::{BATCH, Report};
use crate::engine::worker::Staging;
use crate::{Error, Loss, Verdict};
use shared::Common;

#[derive(Debug)]
pub(super) struct Lane {
    pub index: usize,
    pub pool: Pool,
    pub queues: Vec<Queue>,
    /// In the order of the plane's interfaces.
    pub sides: Vec<Side>,
    pub clocks: Offsets,
    pub has_worker: bool,
    pub busy: Busy,
    common: Arc<Common>,
    /// What has yet to be posted to each lane.
    outbox: cross_worker::Outbox,
    /// Where a packet of several frames is made whole for a program.
    staging: Option<Staging>,
    /// Buffers that are not in use. Several can be, since one program's packets may go to another.
    spare_pieces: Vec<Vec<Piece>>,
    spare_frames: Vec<Vec<Frame>>,
    scratch: Vec<u8>,
}

/// What a lane knows of an interface.
#[derive(Debug, Default)]
pub(super) struct Side {
    pub index: u32,
    pub runner: Option<Runner>,
    pub pass: PassTo,
    pub exit: Exit,
    pub is_up: bool,
    /// The longest packet that can leave by it.
    pub longest: u32,
    /// The queues from this number on only receive.
    pub tx_queues: u32,
    multi_buffer: bool,
    is_veth: bool,
    /// Why there will be no more packets.
    pub failure: Option<Error>,
    /// Since the control side last took it.
    pub report: Report,
    /// How many packets this lane has given to programs.
    packets_run: u64,
}

impl Side {
    pub fn new(index: u32, multi_buffer: bool, is_veth: bool) -> Self {
        Self { index, multi_buffer, is_veth, ..Self::default() }
    }

    pub fn lose(&mut self, cause: Loss, packets: usize) {
        self.report.counts.lost[cause as usize] += packets as u64;
    }
}

impl Lane {
    pub fn new(index: usize, umem: Umem, common: &Arc<Common>) -> Self {
        Self {
            index,
            pool: Pool::new(umem),
            queues: Vec::new(),
            sides: Vec::new(),
            clocks: Offsets::now(),
            has_worker: false,
            busy: Busy::default(),
            common: Arc::clone(common),
            outbox: cross_worker::Outbox::default(),
            staging: None,
            spare_pieces: Vec::new(),
            spare_frames: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Takes one batch from a queue, and sees it on its way. Returns how many packets it had.
    #[inline]
    pub fn serve(&mut self, at: usize) -> usize {
        let Queue { port, side, number, inlet, .. } = &mut self.queues[at];
        let common = &*self.common;
        let mut receive = |pieces: &mut Vec<Piece>, report: &mut Report| {
            common.within_limit(BATCH, |most| {
                let before = pieces.len();
                port.receive(pieces, most);
                let (packets, bytes) = port::measure(&pieces[before..]);
                report.counts.bytes += bytes;
                packets
            })
        };
        let Side { runner, report, .. } = &mut self.sides[*side];
        if let (None, Some(inlet)) = (&runner, inlet) {
            let packets = receive(&mut inlet.waiting, report);
            report.counts.verdicts[Verdict::Redirect.code() as usize] += packets as u64;
            report.counts.direct += packets as u64;
            return packets;
        }
        let mut pieces = self.spare_pieces.pop().unwrap_or_default();
        let packets = receive(&mut pieces, report);
        let job = Job { side: *side, queue: *number, step: Step::Ingress(at) };
        match runner {
            _ if packets == 0 => {}
            Some(_) => self.execute(job, &mut pieces, packets),
            None => self.pass_strays(job.side, &mut pieces),
        }
        self.put_back(pieces);
        packets
    }

    /// Ends a batch: rings each doorbell once, and turns completed and dropped frames into empty
    /// ones for receiving. Returns whether something is still waiting to be sent.
    #[inline]
    pub fn flush(&mut self) -> bool {
        let unsent = self.queues.iter_mut().fold(false, |any, it| any | it.flush(&mut self.pool));
        self.outbox.post(&self.common.mailboxes);
        unsent
    }

    /// As [`flush`](Self::flush), for the [`busy`](Self::busy) queues alone.
    #[inline]
    pub fn flush_busy(&mut self) {
        for &at in self.busy.iter() {
            self.queues[at].flush(&mut self.pool);
        }
        self.outbox.post(&self.common.mailboxes);
    }

    /// Serves what has already arrived on a queue, and no more however fast it comes.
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

    /// Does what no packet prompts.
    pub fn tidy(&mut self) {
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

    /// Gives up on whatever has arrived on a queue or waits for its socket.
    pub fn discard_unread(&mut self, at: usize) {
        let Queue { port, side, inlet, .. } = &mut self.queues[at];
        let mut pieces =
            inlet.as_mut().map(|inlet| mem::take(&mut inlet.waiting)).unwrap_or_default();
        port.receive(&mut pieces, self.common.settings.ring_size as usize);
        let side = *side;
        self.discard(side, Loss::Unread, &pieces);
    }

    fn discard(&mut self, side: usize, cause: Loss, pieces: &[Piece]) {
        self.sides[side].lose(cause, port::measure(pieces).0);
        self.pool.recycle(pieces);
    }

    fn borrow_pieces(&mut self) -> Vec<Piece> {
        self.spare_pieces.pop().unwrap_or_default()
    }

    #[inline]
    fn put_back(&mut self, mut pieces: Vec<Piece>) {
        pieces.clear();
        self.spare_pieces.push(pieces);
    }
}
