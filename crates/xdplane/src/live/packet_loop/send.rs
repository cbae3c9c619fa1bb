//! Packets on their way out of an interface.

use std::thread;
use std::time::{Duration, Instant};

use xdplane_io::port::{self, Piece};

use super::cross_worker::Errand;
use super::{Lane, Queue};
use crate::Loss;
use crate::live::packet_loop::thread::RETRY;

/// How a lane's packets leave by an interface.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::live) enum Exit {
    #[default]
    Closed,
    /// By the queue at this place in the lane.
    Queue(usize),
    /// Through another lane, since the interface has too few queues for each to have one.
    Lane(usize),
}

impl Lane {
    /// Puts frames on a queue's transmit ring. What does not fit is dropped.
    #[inline]
    pub(super) fn transmit(&mut self, at: usize, pieces: &[Piece]) {
        let side = self.queues[at].side;
        if !self.sides[side].is_up {
            return self.discard(side, Loss::LinkDown, pieces);
        }
        if !self.can_send(at) {
            return self.transmit_elsewhere(at, pieces);
        }
        if self.queues[at].failure.is_some() {
            self.sides[side].report.counts.queued += port::measure(pieces).0 as u64;
            return self.discard(side, Loss::TxDropped, pieces);
        }
        let taken = self.offer(at, pieces);
        if taken < pieces.len() {
            self.discard(side, Loss::TxRingFull, &pieces[taken..]);
        }
    }

    /// Linux lets a socket queue packets on a queue that only receives, and never sends them.
    #[inline]
    pub(in crate::live) fn can_send(&self, at: usize) -> bool {
        self.queues[at].number < self.sides[self.queues[at].side].tx_queues
    }

    #[cold]
    fn transmit_elsewhere(&mut self, at: usize, pieces: &[Piece]) {
        let Queue { side, number, .. } = self.queues[at];
        let sends = |&other: &usize| self.queues[other].side == side && self.can_send(other);
        let lane = (number % self.sides[side].tx_queues) as usize % self.common.mailboxes.len();
        let mail_is_read = self.sides.iter().any(|side| side.runner.is_some());
        match (0..self.queues.len()).find(sends) {
            Some(other) => self.transmit(other, pieces),
            None if mail_is_read && lane != self.index => {
                self.mail(lane, side, &Errand::Send, pieces)
            }
            None => self.discard(side, Loss::NoTarget, pieces),
        }
    }

    /// Puts as many packets on the ring as fit, and returns the number of their pieces.
    #[inline]
    fn offer(&mut self, at: usize, pieces: &[Piece]) -> usize {
        let queue = &mut self.queues[at];
        let taken = queue.port.transmit(pieces);
        queue.needs_doorbell = true;
        self.busy.add(at);
        let side = &mut self.sides[queue.side];
        let packets = if side.multi_buffer { port::measure(&pieces[..taken]).0 } else { taken };
        side.report.counts.queued += packets as u64;
        taken
    }

    /// Sends packets out of an interface that they did not come in on, or not straight from.
    pub(in crate::live) fn send_out(&mut self, to: usize, pieces: &[Piece]) {
        let longest = self.sides[to].longest;
        if pieces
            .iter()
            .fold(true, |fit, piece| fit & !piece.has_more() & (piece.size() <= longest))
        {
            return self.leave(to, pieces);
        }
        for packet in port::packets(pieces) {
            match port::measure(packet).1 <= longest.into() {
                true => self.leave(to, packet),
                false => self.discard(to, Loss::OverMtu, packet),
            }
        }
    }

    fn leave(&mut self, to: usize, pieces: &[Piece]) {
        match self.sides[to].exit {
            Exit::Queue(at) => self.transmit(at, pieces),
            Exit::Lane(lane) => self.mail(lane, to, &Errand::Send, pieces),
            Exit::Closed => self.discard(to, Loss::NoTarget, pieces),
        }
    }

    /// Sends frames out of the queue at `at`, as a socket's owner asks.
    pub(in crate::live) fn send_from(&mut self, at: usize, pieces: &[Piece]) {
        let side = self.queues[at].side;
        let usual = std::mem::replace(&mut self.sides[side].exit, Exit::Queue(at));
        self.send_out(side, pieces);
        self.sides[side].exit = usual;
    }

    /// As [`send_from`](Self::send_from), for packets that are not in this lane's frames.
    pub(in crate::live) fn send_or_lose_copies<'a>(
        &mut self,
        at: usize,
        packets: impl IntoIterator<Item = &'a [u8]>,
    ) {
        let pieces = self.copy_in_or_lose(self.queues[at].side, packets);
        self.send_from(at, &pieces);
        self.put_back(pieces);
    }

    pub(super) fn copy_in_or_lose<'a>(
        &mut self,
        side: usize,
        packets: impl IntoIterator<Item = &'a [u8]>,
    ) -> Vec<Piece> {
        let mut pieces = self.borrow_pieces();
        let left_out = packets.into_iter().filter(|packet| !self.pool.copy_in(packet, &mut pieces));
        let left_out = left_out.count();
        self.sides[side].lose(Loss::NoFrame, left_out);
        pieces
    }

    /// Gives the drivers a moment for what is queued, and counts what they leave.
    pub(in crate::live) fn finish_sending(&mut self) {
        const PATIENCE: Duration = Duration::from_millis(200);
        let start = Instant::now();
        let is_sending = |queue: &Queue| {
            let is_with_device = queue.port.is_zero_copy() && queue.port.frames_held().1 > 0;
            queue.failure.is_none() && (queue.needs_doorbell || is_with_device)
        };
        while start.elapsed() < PATIENCE && (self.flush() || self.queues.iter().any(is_sending)) {
            thread::sleep(RETRY);
        }
        // The plane asks again for the errors.
        (0..self.queues.len()).for_each(|at| _ = self.check_wake_ups(at, Duration::ZERO));
        for queue in self.queues.iter_mut().filter(|queue| queue.needs_doorbell) {
            self.sides[queue.side].lose(Loss::TxDropped, queue.port.unsent());
        }
    }

    /// Sends copies of as many packets as there is room for, and returns how many that was.
    pub(in crate::live) fn send_copies(
        &mut self,
        at: usize,
        packets: &[impl AsRef<[u8]>],
    ) -> usize {
        let mut pieces = self.borrow_pieces();
        for packet in packets {
            if !self.pool.copy_in(packet.as_ref(), &mut pieces) {
                break;
            }
        }
        let (taken, left) = pieces.split_at(self.offer(at, &pieces));
        let sent = port::measure(taken).0;
        self.pool.recycle(left);
        self.put_back(pieces);
        sent
    }
}
