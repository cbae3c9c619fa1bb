//! Moves packets between workers. They are copied, so that no frame leaves its own UMEM.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use xdplane_io::Waker;
use xdplane_io::port::{self, Descriptor};

use super::program::{ProgramSlot, RunContext};
use super::{LiveWorker, ProgramState};
use crate::Loss;
use crate::live::BATCH;

/// What the receiving worker is to do with the packets.
#[derive(Clone, Debug)]
pub(super) enum Message {
    /// Send them on their interface.
    Send,
    Pass,
    Run(Origin),
}

/// The program that redirected the packets. It may have been replaced before they arrive.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub vm: Arc<xdplane_vm::Program>,
    pub takes_fragments: bool,
    pub queue: u32,
    pub program: u32,
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Run(a), Self::Run(b)) => {
                Arc::ptr_eq(&a.vm, &b.vm) && (a.queue, a.program) == (b.queue, b.program)
            }
            _ => mem::discriminant(self) == mem::discriminant(other),
        }
    }
}

/// Packets in order, grouped into runs that share an interface and a message.
#[derive(Debug, Default)]
struct MessageBatch {
    bytes: Vec<u8>,
    lengths: Vec<u32>,
    runs: Vec<(usize, Message, usize)>,
}

#[derive(Debug)]
pub(in crate::live) struct CrossWorkerQueue {
    messages: Mutex<MessageBatch>,
    /// The number of packets in the queue.
    load: AtomicUsize,
    /// Wakes the worker's thread, for messages or for any other change.
    pub waker: Waker,
}

impl CrossWorkerQueue {
    pub fn new(waker: Waker) -> Self {
        Self { messages: Mutex::default(), load: AtomicUsize::new(0), waker }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.load.load(Relaxed) == 0
    }
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// By destination worker.
    batches: Vec<MessageBatch>,
    is_used: bool,
    /// An empty batch to swap with the inbox's, so that buffers are reused.
    opened: MessageBatch,
}

impl Outbox {
    /// Delivers the pending messages, locking each inbox once.
    #[inline]
    pub fn post(&mut self, inboxes: &[CrossWorkerQueue]) {
        if !mem::take(&mut self.is_used) {
            return;
        }
        for (messages, inbox) in self.batches.iter_mut().zip(inboxes) {
            if messages.runs.is_empty() {
                continue;
            }
            let mut theirs = inbox.messages.lock();
            let was_empty = theirs.runs.is_empty();
            inbox.load.fetch_add(messages.lengths.len(), Relaxed);
            theirs.bytes.append(&mut messages.bytes);
            theirs.lengths.append(&mut messages.lengths);
            theirs.runs.append(&mut messages.runs);
            drop(theirs);
            if was_empty {
                inbox.waker.wake();
            }
        }
    }
}

impl LiveWorker {
    /// Consumes `descriptors`. Copies of the packets are delivered when the batch ends.
    pub(super) fn send_to_worker(
        &mut self,
        worker: usize,
        iface: usize,
        message: &Message,
        descriptors: &[Descriptor],
    ) {
        let inboxes = &self.common.inboxes;
        if inboxes[worker].load.load(Relaxed) >= self.common.settings.ring_size as usize {
            return self.discard(iface, Loss::TargetFull, descriptors);
        }
        self.outbox.batches.resize_with(inboxes.len(), MessageBatch::default);
        self.outbox.is_used = true;
        let messages = &mut self.outbox.batches[worker];
        let before = messages.lengths.len();
        for packet in port::packets(descriptors) {
            messages.lengths.push(port::measure(packet).1 as u32);
            self.pool.gather(packet, &mut messages.bytes);
        }
        let count = messages.lengths.len() - before;
        match messages.runs.last_mut() {
            Some(last) if (last.0, &last.1) == (iface, message) => last.2 += count,
            _ => messages.runs.push((iface, message.clone(), count)),
        }
        self.pool.recycle(descriptors);
    }

    /// Handles the messages from other workers, and returns the number of packets.
    pub(in crate::live) fn receive_messages(&mut self) -> usize {
        let inbox = &self.common.inboxes[self.index];
        if inbox.is_empty() {
            return 0;
        }
        let mut messages = mem::take(&mut self.outbox.opened);
        mem::swap(&mut messages, &mut inbox.messages.lock());
        let count = messages.lengths.len();
        inbox.load.fetch_sub(count, Relaxed);

        let (mut bytes, mut lengths) = (&messages.bytes[..], &messages.lengths[..]);
        for (iface, message, count) in messages.runs.drain(..) {
            for batch in lengths.split_off(..count).unwrap_or_default().chunks(BATCH) {
                let packets = batch.iter().filter_map(|&len| bytes.split_off(..len as usize));
                self.handle_message(iface, &message, packets);
                self.flush();
            }
        }
        messages.bytes.clear();
        messages.lengths.clear();
        self.outbox.opened = messages;
        count
    }

    pub(in crate::live) fn discard_messages(&mut self) {
        let inbox = &self.common.inboxes[self.index];
        let messages = mem::take(&mut *inbox.messages.lock());
        inbox.load.fetch_sub(messages.lengths.len(), Relaxed);
        messages
            .runs
            .iter()
            .for_each(|&(iface, _, count)| self.ifaces[iface].lose(Loss::Unread, count));
    }

    fn handle_message<'a>(
        &mut self,
        iface: usize,
        message: &Message,
        packets: impl Iterator<Item = &'a [u8]>,
    ) {
        let mut descriptors = self.copy_in_or_lose(iface, packets);
        match message {
            _ if descriptors.is_empty() => {}
            Message::Send => self.send_out(iface, &descriptors),
            Message::Pass => self.pass(iface, &mut descriptors),
            Message::Run(origin) => self.run_for(iface, origin, &mut descriptors),
        }
        self.put_back(descriptors);
    }

    fn run_for(&mut self, iface: usize, origin: &Origin, descriptors: &mut [Descriptor]) {
        let runner = self.ifaces[iface].runner.as_ref();
        let is_current = runner.is_some_and(|runner| Arc::ptr_eq(&runner.vm, &origin.vm));
        let stand_in = (!is_current)
            .then(|| ProgramState::new(&origin.vm, origin.takes_fragments, self.index));
        let (Some(program), Ok(stand_in)) =
            (origin.vm.sibling(origin.program), stand_in.transpose())
        else {
            return self.discard(iface, Loss::NoTarget, descriptors);
        };
        let current = stand_in.map(|runner| self.ifaces[iface].runner.replace(runner));
        let cx = RunContext { iface, queue: origin.queue, slot: ProgramSlot::Cpu(&program) };
        self.execute(cx, descriptors, port::measure(descriptors).0);
        if let Some(current) = current {
            self.ifaces[iface].runner = current;
        }
    }
}
