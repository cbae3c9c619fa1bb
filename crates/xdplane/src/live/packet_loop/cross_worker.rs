//! Packets from one lane to another. They go as copies, so that every frame stays in its own pool.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use xdplane_io::Bell;
use xdplane_io::port::{self, Piece};

use super::run::{Job, Step};
use super::{Lane, Runner};
use crate::Loss;
use crate::live::BATCH;

/// What the other lane is to do with packets.
#[derive(Clone, Debug)]
pub(super) enum Errand {
    /// Send them out of their side.
    Send,
    Pass,
    /// Run the program of a cpumap entry.
    Run(Origin),
}

/// The program that redirected packets, which may have been replaced by the time that they arrive.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub vm: Arc<xdplane_vm::Program>,
    pub takes_fragments: bool,
    pub queue: u32,
    /// The id of the entry's program.
    pub program: u32,
}

impl PartialEq for Errand {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Run(a), Self::Run(b)) => {
                Arc::ptr_eq(&a.vm, &b.vm) && (a.queue, a.program) == (b.queue, b.program)
            }
            _ => mem::discriminant(self) == mem::discriminant(other),
        }
    }
}

/// Packets in order, each run of them with its side and errand. Its buffers are used again.
#[derive(Debug, Default)]
struct Bag {
    bytes: Vec<u8>,
    lengths: Vec<u32>,
    /// Each with its number of packets.
    runs: Vec<(usize, Errand, usize)>,
}

#[derive(Debug)]
pub(in crate::live) struct Mailbox {
    bag: Mutex<Bag>,
    /// How many packets are in it, or on their way to it.
    load: AtomicUsize,
    /// Wakes the lane's worker, for mail or for any other change.
    pub bell: Bell,
}

impl Mailbox {
    pub fn new(bell: Bell) -> Self {
        Self { bag: Mutex::default(), load: AtomicUsize::new(0), bell }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.load.load(Relaxed) == 0
    }
}

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// By lane.
    bags: Vec<Bag>,
    is_used: bool,
    /// Swapped with the mailbox's bag.
    opened: Bag,
}

impl Outbox {
    /// Takes each mailbox's lock once.
    #[inline]
    pub fn post(&mut self, mailboxes: &[Mailbox]) {
        if !mem::take(&mut self.is_used) {
            return;
        }
        for (bag, mailbox) in self.bags.iter_mut().zip(mailboxes) {
            if bag.runs.is_empty() {
                continue;
            }
            let mut theirs = mailbox.bag.lock();
            let was_empty = theirs.runs.is_empty();
            mailbox.load.fetch_add(bag.lengths.len(), Relaxed);
            theirs.bytes.append(&mut bag.bytes);
            theirs.lengths.append(&mut bag.lengths);
            theirs.runs.append(&mut bag.runs);
            drop(theirs);
            if was_empty {
                mailbox.bell.ring();
            }
        }
    }
}

impl Lane {
    /// Takes over `pieces`. Their copies are posted when the batch ends.
    pub(super) fn mail(&mut self, lane: usize, side: usize, errand: &Errand, pieces: &[Piece]) {
        let mailboxes = &self.common.mailboxes;
        if mailboxes[lane].load.load(Relaxed) >= self.common.settings.ring_size as usize {
            return self.discard(side, Loss::TargetFull, pieces);
        }
        self.outbox.bags.resize_with(mailboxes.len(), Bag::default);
        self.outbox.is_used = true;
        let bag = &mut self.outbox.bags[lane];
        let before = bag.lengths.len();
        for packet in port::packets(pieces) {
            bag.lengths.push(port::measure(packet).1 as u32);
            self.pool.gather(packet, &mut bag.bytes);
        }
        let count = bag.lengths.len() - before;
        match bag.runs.last_mut() {
            Some(last) if (last.0, &last.1) == (side, errand) => last.2 += count,
            _ => bag.runs.push((side, errand.clone(), count)),
        }
        self.pool.recycle(pieces);
    }

    /// Deals with what other lanes have posted. Returns how many packets that was.
    pub(in crate::live) fn read_mail(&mut self) -> usize {
        let mailbox = &self.common.mailboxes[self.index];
        if mailbox.is_empty() {
            return 0;
        }
        let mut bag = mem::take(&mut self.outbox.opened);
        mem::swap(&mut bag, &mut mailbox.bag.lock());
        let count = bag.lengths.len();
        mailbox.load.fetch_sub(count, Relaxed);

        let (mut bytes, mut lengths) = (&bag.bytes[..], &bag.lengths[..]);
        for (side, errand, count) in bag.runs.drain(..) {
            for batch in lengths.split_off(..count).unwrap_or_default().chunks(BATCH) {
                let packets = batch.iter().filter_map(|&len| bytes.split_off(..len as usize));
                self.run_errand(side, &errand, packets);
                self.flush();
            }
        }
        bag.bytes.clear();
        bag.lengths.clear();
        self.outbox.opened = bag;
        count
    }

    pub(in crate::live) fn discard_mail(&mut self) {
        let mailbox = &self.common.mailboxes[self.index];
        let bag = mem::take(&mut *mailbox.bag.lock());
        mailbox.load.fetch_sub(bag.lengths.len(), Relaxed);
        bag.runs.iter().for_each(|&(side, _, count)| self.sides[side].lose(Loss::Unread, count));
    }

    fn run_errand<'a>(
        &mut self,
        side: usize,
        errand: &Errand,
        packets: impl Iterator<Item = &'a [u8]>,
    ) {
        let mut pieces = self.copy_in_or_lose(side, packets);
        match errand {
            _ if pieces.is_empty() => {}
            Errand::Send => self.send_out(side, &pieces),
            Errand::Pass => self.pass(side, &mut pieces),
            Errand::Run(origin) => self.run_for(side, origin, &mut pieces),
        }
        self.put_back(pieces);
    }

    fn run_for(&mut self, side: usize, origin: &Origin, pieces: &mut [Piece]) {
        let runner = self.sides[side].runner.as_ref();
        let is_current = runner.is_some_and(|runner| Arc::ptr_eq(&runner.vm, &origin.vm));
        let stand_in =
            (!is_current).then(|| Runner::new(&origin.vm, origin.takes_fragments, self.index));
        let (Some(program), Ok(stand_in)) =
            (origin.vm.sibling(origin.program), stand_in.transpose())
        else {
            return self.discard(side, Loss::NoTarget, pieces);
        };
        let current = stand_in.map(|runner| self.sides[side].runner.replace(runner));
        let job = Job { side, queue: origin.queue, step: Step::Cpu(&program) };
        self.execute(job, pieces, port::measure(pieces).0);
        if let Some(current) = current {
            self.sides[side].runner = current;
        }
    }
}
