//! The packet loop: one worker, one batch at a time.

use std::mem;
use std::sync::Arc;

use xdplane_arena::{Arena, Buffer};
use xdplane_io::{Record, Skip};
use xdplane_vm::filter::{IpPacket, Ruling};
use xdplane_vm::{Environment, Events, Frame};

use super::feed::Shift;
use super::pace::{MAX_BATCH, Pace};
use super::tally::{Tally, VERDICTS};
use crate::worker::Staging;
use crate::{Result, Worker};

/// What a program did with one packet.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ran<'a> {
    pub code: u32,
    pub fault: Option<&'a xdplane_vm::Fault>,
    /// The packet's bytes, if it ran on a copy.
    pub copy: Option<&'a [u8]>,
    /// Events among which its own have this frame number. Most runs never look.
    pub events: Option<(&'a Events, usize)>,
    /// What a filter made of it.
    pub ruling: Option<&'a Ruling>,
    /// Why it was not run.
    pub skip: Option<Skip>,
}

impl<'a> Ran<'a> {
    #[inline]
    pub fn events(self) -> impl Iterator<Item = xdplane_vm::Event<'a>> {
        self.events.into_iter().flat_map(|(events, frame)| events.of_frame(frame))
    }
}

/// A worker, with what it needs during a replay.
pub(super) struct Lane<'a> {
    worker: &'a mut Worker,
    /// Only for a program that resizes packets. Any other runs on them where they lie.
    staging: Option<Staging>,
    /// Only for a filter, to find the frames that it would never see.
    arena: Option<Arc<Arena>>,
    batch: Batch,
    tally: Tally,
    pub pace: Pace,
}

struct Batch {
    frames: [Frame; MAX_BATCH],
    len: usize,
    /// Why the latest record that was skipped was.
    skip: Option<Skip>,
    /// The latest timestamp so far, which is what the program's clock reads.
    clock: u64,
}

impl<'a> Lane<'a> {
    pub fn new(worker: &'a mut Worker, environment: &Environment) -> Result<Self> {
        let staging = worker.program.resizes_packets().then(|| Staging::new(environment));
        Ok(Self {
            arena: worker.program.is_filter().then(|| Arc::clone(&environment.arena)),
            worker,
            staging: staging.transpose()?,
            batch: Batch { frames: [Frame::default(); MAX_BATCH], len: 0, skip: None, clock: 0 },
            tally: Tally::default(),
            pace: Pace::new(),
        })
    }

    /// Whether the packets in a buffer may have changed once they have run.
    pub fn spoils_packets(&self) -> bool {
        self.staging.is_none() && self.worker.program.writes_packets()
    }

    /// Deals with the first of `records`, which must not be empty, and as many more as suit one
    /// batch. Returns how many that was.
    pub fn run_batch(&mut self, buffer: &Buffer, records: &[Record], shift: Shift) -> usize {
        let skip = records[0].skip;
        let mut records = &records[..records.len().min(self.pace.batch())];
        if let Some(arena) = &self.arena {
            let frame = |record: &Record| Frame::new(buffer.start() + record.offset, record.len, 0);
            let is_ip = |record: &&Record| IpPacket::in_frame(arena, &frame(record)).is_some();
            records = &records[..records.iter().take_while(is_ip).count()];
        }
        if let Some(reason) = skip.or(records.is_empty().then_some(Skip::NotForSockets)) {
            *self.tally.counts.skips.entry(reason).or_default() += 1;
            (self.batch.len, self.batch.skip) = (0, Some(reason));
            return 1;
        }
        self.gather(buffer, records, shift);
        self.batch.len = self.worker.run_frames(&mut self.batch.frames[..self.batch.len]);
        let frames = &self.batch.frames[..self.batch.len];
        self.tally.counts.events += self.worker.cpu.events.iter().count() as u64;
        let rulings = self.worker.cpu.filter.rulings.iter();
        self.tally.counts.congestion += rulings.filter(|ruling| ruling.congestion).count() as u64;
        if self.tally.counts.add_verdicts(frames) || !self.worker.cpu.faults.is_empty() {
            self.note_mistakes(records, shift);
        }
        self.batch.len
    }

    fn gather(&mut self, buffer: &Buffer, records: &[Record], shift: Shift) {
        let (batch, tally) = (&mut self.batch, &mut self.tally);
        match &mut self.staging {
            // No slice of the buffer here: other workers may be writing to their packets in it.
            None => {
                let start = buffer.start();
                batch.fill(records, shift, tally, |record, time| {
                    Some(Frame::new(start + record.offset, record.len, time))
                });
            }
            Some(staging) => {
                staging.clear();
                batch.fill(records, shift, tally, |record, time| {
                    staging.push(&buffer[record.range()], time)
                });
            }
        }
    }

    #[cold]
    fn note_mistakes(&mut self, records: &[Record], shift: Shift) {
        for fault in &self.worker.cpu.faults {
            self.tally.add_fault(fault, shift.number(&records[fault.frame]));
        }
        let mut ran = self.batch.frames[..self.batch.len].iter().zip(records);
        if let Some((frame, record)) = ran.find(|(frame, _)| frame.verdict >= VERDICTS as u32) {
            self.tally.counts.first_unknown.get_or_insert((shift.number(record), frame.verdict));
        }
    }

    /// What became of a packet of the latest batch. A skipped one has only its reason.
    #[inline]
    pub fn result(&self, index: usize) -> Ran<'_> {
        let Some(frame) = self.batch.frames[..self.batch.len].get(index) else {
            return Ran { skip: self.batch.skip, ..Ran::default() };
        };
        let faults = &self.worker.cpu.faults;
        let fault = faults.binary_search_by_key(&index, |fault| fault.frame);
        Ran {
            code: frame.verdict,
            fault: fault.ok().map(|found| &faults[found]),
            copy: self.staging.as_ref().map(|staging| staging.bytes(frame)),
            events: Some((&self.worker.cpu.events, index)),
            ruling: self.worker.cpu.filter.rulings.get(index),
            skip: None,
        }
    }

    /// Fails if the latest batch was cut short, which only the kernel back end does.
    #[inline]
    pub fn take_failure(&mut self) -> Result<()> {
        self.worker.take_failure()
    }

    pub fn take_tally(&mut self) -> Tally {
        mem::take(&mut self.tally)
    }
}

impl Batch {
    /// Takes records up to the first that is skipped, or that `place` has no room for.
    #[inline]
    fn fill(
        &mut self,
        records: &[Record],
        shift: Shift,
        tally: &mut Tally,
        mut place: impl FnMut(&Record, u64) -> Option<Frame>,
    ) {
        // Locals stay in registers; fields would be stored for every packet.
        let (mut len, mut clock, mut bytes, mut snapped) = (0, self.clock, 0, 0);
        for (slot, record) in self.frames.iter_mut().zip(records) {
            if record.skip.is_some() {
                break;
            }
            let time = clock.max(shift.timestamp(record));
            let Some(frame) = place(record, time) else { break };
            (*slot, clock) = (frame, time);
            len += 1;
            bytes += u64::from(record.len);
            snapped += u64::from(record.is_snapped());
        }
        (self.len, self.clock) = (len, clock);
        tally.counts.bytes += bytes;
        tally.counts.snapped += snapped;
    }
}
