//! The transmit path.

use std::thread;
use std::time::{Duration, Instant};

use xdplane_io::port::{self, Descriptor};

use super::cross_worker::Message;
use super::{LiveWorker, Queue, RETRY, TxPath};
use crate::Loss;

impl LiveWorker {
    /// Puts frames on a queue's transmit ring. What does not fit is dropped.
    #[inline]
    pub(super) fn transmit(&mut self, at: usize, descriptors: &[Descriptor]) {
        let iface = self.queues[at].iface;
        if !self.ifaces[iface].is_up {
            return self.discard(iface, Loss::LinkDown, descriptors);
        }
        if !self.can_send(at) {
            return self.transmit_elsewhere(at, descriptors);
        }
        if self.queues[at].failure.is_some() {
            self.ifaces[iface].report.counts.queued += port::measure(descriptors).0 as u64;
            return self.discard(iface, Loss::TxDropped, descriptors);
        }
        let taken = self.offer(at, descriptors);
        if taken < descriptors.len() {
            self.discard(iface, Loss::TxRingFull, &descriptors[taken..]);
        }
    }

    /// Linux lets a socket add packets to a receive-only queue, but never sends them.
    #[inline]
    pub(in crate::live) fn can_send(&self, at: usize) -> bool {
        self.queues[at].number < self.ifaces[self.queues[at].iface].tx_queues
    }

    #[cold]
    fn transmit_elsewhere(&mut self, at: usize, descriptors: &[Descriptor]) {
        let Queue { iface, number, .. } = self.queues[at];
        let sends = |&other: &usize| self.queues[other].iface == iface && self.can_send(other);
        let worker = (number % self.ifaces[iface].tx_queues) as usize % self.common.inboxes.len();
        let has_threads = self.ifaces.iter().any(|iface| iface.runner.is_some());
        match (0..self.queues.len()).find(sends) {
            Some(other) => self.transmit(other, descriptors),
            None if has_threads && worker != self.index => {
                self.send_to_worker(worker, iface, &Message::Send, descriptors)
            }
            None => self.discard(iface, Loss::NoTarget, descriptors),
        }
    }

    /// Puts as many packets on the ring as fit, and returns the number of their descriptors.
    #[inline]
    fn offer(&mut self, at: usize, descriptors: &[Descriptor]) -> usize {
        let queue = &mut self.queues[at];
        let taken = queue.port.transmit(descriptors);
        queue.needs_doorbell = true;
        self.busy.add(at);
        let iface = &mut self.ifaces[queue.iface];
        let packets =
            if iface.multi_buffer { port::measure(&descriptors[..taken]).0 } else { taken };
        iface.report.counts.queued += packets as u64;
        taken
    }

    /// Sends packets on an interface, and drops those that exceed its MTU.
    pub(in crate::live) fn send_out(&mut self, to: usize, descriptors: &[Descriptor]) {
        let longest = self.ifaces[to].longest;
        if descriptors.iter().fold(true, |fit, descriptor| {
            fit & !descriptor.has_more() & (descriptor.size() <= longest)
        }) {
            return self.leave(to, descriptors);
        }
        for packet in port::packets(descriptors) {
            match port::measure(packet).1 <= longest.into() {
                true => self.leave(to, packet),
                false => self.discard(to, Loss::OverMtu, packet),
            }
        }
    }

    fn leave(&mut self, to: usize, descriptors: &[Descriptor]) {
        match self.ifaces[to].tx_path {
            TxPath::Queue(at) => self.transmit(at, descriptors),
            TxPath::Worker(worker) => self.send_to_worker(worker, to, &Message::Send, descriptors),
            TxPath::Closed => self.discard(to, Loss::NoTarget, descriptors),
        }
    }

    /// Sends packets on the queue with index `at`, for a socket.
    pub(in crate::live) fn send_from(&mut self, at: usize, descriptors: &[Descriptor]) {
        let iface = self.queues[at].iface;
        let usual = std::mem::replace(&mut self.ifaces[iface].tx_path, TxPath::Queue(at));
        self.send_out(iface, descriptors);
        self.ifaces[iface].tx_path = usual;
    }

    /// As [`send_from`](Self::send_from), for packets that are not in this worker's frames.
    pub(in crate::live) fn send_or_lose_copies<'a>(
        &mut self,
        at: usize,
        packets: impl IntoIterator<Item = &'a [u8]>,
    ) {
        let descriptors = self.copy_in_or_lose(self.queues[at].iface, packets);
        self.send_from(at, &descriptors);
        self.put_back(descriptors);
    }

    pub(super) fn copy_in_or_lose<'a>(
        &mut self,
        iface: usize,
        packets: impl IntoIterator<Item = &'a [u8]>,
    ) -> Vec<Descriptor> {
        let mut descriptors = self.borrow_descriptors();
        let left_out =
            packets.into_iter().filter(|packet| !self.pool.copy_in(packet, &mut descriptors));
        let left_out = left_out.count();
        self.ifaces[iface].lose(Loss::NoFrame, left_out);
        descriptors
    }

    /// Waits briefly for the drivers to send what is queued, and counts the rest as lost.
    pub(in crate::live) fn finish_sending(&mut self) {
        const TIMEOUT: Duration = Duration::from_millis(200);
        let start = Instant::now();
        let is_sending = |queue: &Queue| {
            let is_with_device = queue.port.is_zero_copy() && queue.port.frames_held().1 > 0;
            queue.failure.is_none() && (queue.needs_doorbell || is_with_device)
        };
        while start.elapsed() < TIMEOUT && (self.flush() || self.queues.iter().any(is_sending)) {
            thread::sleep(RETRY);
        }
        // The queues keep these errors, and the plane collects them later.
        (0..self.queues.len()).for_each(|at| _ = self.check_wake_ups(at, Duration::ZERO));
        for queue in self.queues.iter_mut().filter(|queue| queue.needs_doorbell) {
            self.ifaces[queue.iface].lose(Loss::TxDropped, queue.port.unsent());
        }
    }

    /// Sends copies of as many packets as there is room for, and returns how many that was.
    pub(in crate::live) fn send_copies(
        &mut self,
        at: usize,
        packets: &[impl AsRef<[u8]>],
    ) -> usize {
        let mut descriptors = self.borrow_descriptors();
        for packet in packets {
            if !self.pool.copy_in(packet.as_ref(), &mut descriptors) {
                break;
            }
        }
        let (taken, left) = descriptors.split_at(self.offer(at, &descriptors));
        let sent = port::measure(taken).0;
        self.pool.recycle(left);
        self.put_back(descriptors);
        sent
    }
}
