//! A worker's queues, and the frames that each of them holds.

use std::time::Instant;

use xdplane_io::port::{Losses, Port};

use super::frame_pool::FramePool;
use super::{LiveWorker, SocketQueue, TxPath};
use crate::{Error, Loss};

#[derive(Debug)]
pub(in crate::live) struct Queue {
    pub port: Box<dyn Port>,
    pub iface: usize,
    pub number: u32,
    /// Whether the interface delivers this queue's packets to us.
    pub is_steered: bool,
    pub socket: Option<SocketQueue>,
    /// How many frames it keeps for receiving.
    pub(super) quota: usize,
    /// Whether the TX ring has packets that the driver has not taken yet.
    pub needs_doorbell: bool,
    /// Since when the driver has refused to be woken.
    pub refused_since: Option<Instant>,
    /// The error after which the queue is no longer used.
    pub(super) failure: Option<Error>,
    losses_counted: Losses,
}

impl Queue {
    #[inline]
    pub(super) fn flush(&mut self, pool: &mut FramePool) -> bool {
        self.needs_doorbell = self.needs_doorbell && !self.port.ring_doorbell();
        self.port.complete(&mut pool.free);
        self.port.fill(&mut pool.free, self.quota);
        self.needs_doorbell
    }
}

impl LiveWorker {
    /// The index in `queues` of an interface's queue.
    pub fn find(&self, iface: usize, number: u32) -> Option<usize> {
        self.queues.iter().position(|queue| (queue.iface, queue.number) == (iface, number))
    }

    pub fn add_queue(&mut self, iface: usize, number: u32, port: Box<dyn Port>) -> usize {
        self.queues.push(Queue {
            port,
            iface,
            number,
            is_steered: false,
            socket: None,
            quota: 0,
            needs_doorbell: false,
            refused_since: None,
            failure: None,
            losses_counted: Losses::default(),
        });
        let at = self.queues.len() - 1;
        if !matches!(self.ifaces[iface].tx_path, TxPath::Queue(_)) {
            self.ifaces[iface].tx_path = TxPath::Queue(at);
        }
        self.share_frames();
        at
    }

    /// Divides half of the frames among the queues that receive. The rest are for sending.
    pub fn share_frames(&mut self) {
        // A zero-copy driver receives even the host's packets into our frames.
        let receives = |queue: &Queue| queue.is_steered || queue.port.is_zero_copy();
        // A frame cannot be taken back from a fill ring, so keep some for those of a program's
        // queues that are about to be steered.
        let will_receive =
            |queue: &&Queue| receives(queue) || self.ifaces[queue.iface].runner.is_some();
        let receiving = self.queues.iter().filter(will_receive).count();
        let share = self.pool.umem.frames().len() / 2 / receiving.max(1);
        let quota = share.min(self.common.settings.receive_quota() as usize);
        self.queues
            .iter_mut()
            .for_each(|queue| queue.quota = if receives(queue) { quota } else { 0 });
        self.flush();
    }

    pub fn count_losses(&mut self) {
        for queue in &mut self.queues {
            let now = queue.port.losses();
            let before = &mut queue.losses_counted;
            // The kernel increments two counters for one packet, and we may read in between.
            let dropped =
                (now.no_frame + now.too_long).saturating_sub(before.no_frame + before.too_long);
            let too_long = now.too_long.saturating_sub(before.too_long).min(dropped);
            let lost = &mut self.ifaces[queue.iface].report.counts.lost;
            for (cause, more, counted) in [
                (
                    Loss::RxRingFull,
                    now.ring_full.saturating_sub(before.ring_full),
                    &mut before.ring_full,
                ),
                (Loss::NoFrame, dropped - too_long, &mut before.no_frame),
                (Loss::TooLong, too_long, &mut before.too_long),
                (Loss::TxDropped, now.not_sent - before.not_sent, &mut before.not_sent),
            ] {
                lost[cause as usize] += more;
                *counted += more;
            }
        }
    }

    /// The number of frames that are neither free, in a ring, nor waiting for a socket's reader.
    pub fn frames_out(&self) -> isize {
        let held = self.queues.iter().map(|queue| {
            let (receiving, sending) = queue.port.frames_held();
            receiving + sending + queue.socket.as_ref().map_or(0, |socket| socket.waiting.len())
        });
        self.pool.umem.frames().len() as isize
            - (self.pool.free.len() + held.sum::<usize>()) as isize
    }
}
