//! The packet loop: one worker, one batch at a time.

use std::mem;

use xdplane_abi::program_type::{self, ProgramType};
use xdplane_arena::{Addr, Buffer};
use xdplane_io::{MAX_FRAME_LEN, Record, Skip};
use xdplane_vm::skb::IpPacket;
use xdplane_vm::{Environment, Frame};

use crate::engine::{Captured, Staging};
use crate::packet::{Logs, PacketResult, PassOffset};
use crate::replay::batch_size::BatchSizer;
use crate::replay::stats::WorkerStats;
use crate::types::{MAX_BATCH, VERDICTS};
use crate::{Direction, Result, TimerRun, Worker};

/// As many ordinary frames as a [`Staging`] holds.
const STAGED_BATCH: usize = 64;

/// A worker, with what it needs during a replay.
pub(super) struct ReplayWorker<'a> {
    worker: &'a mut Worker,
    environment: &'a Environment,
    /// Packets run in place, unless the program resizes them or can reach bytes that were not
    /// saved.
    staging: Option<Staging>,
    resizes_packets: bool,
    has_timers: bool,
    /// Those around the latest batch that have something to report.
    timer_runs: Vec<(usize, TimerRun)>,
    program_type: &'static ProgramType,
    batch: Batch,
    stats: WorkerStats,
    pub sizer: BatchSizer,
}

struct Batch {
    frames: [Frame; MAX_BATCH],
    len: usize,
    /// Whether its frames are copies in the staging buffer.
    is_staged: bool,
    /// Why the most recently skipped record was skipped.
    skip: Option<Skip>,
    /// The latest timestamp so far, which is what the program's clock reads.
    clock: u64,
}

impl<'a> ReplayWorker<'a> {
    pub fn new(worker: &'a mut Worker, environment: &'a Environment) -> Result<Self> {
        let resizes_packets = worker.resizes_packets();
        let frames = [Frame::default(); MAX_BATCH];
        Ok(Self {
            program_type: worker.program.program_type(),
            staging: resizes_packets
                .then(|| Staging::with_room(environment, worker.room()))
                .transpose()?,
            has_timers: worker.program.has_timers(),
            timer_runs: Vec::new(),
            worker,
            environment,
            resizes_packets,
            batch: Batch { frames, len: 0, is_staged: false, skip: None, clock: 0 },
            stats: WorkerStats::default(),
            sizer: BatchSizer::new(),
        })
    }

    /// Whether the packets in a buffer may have changed once they have run.
    pub fn modifies_packets(&self) -> bool {
        !self.resizes_packets && self.worker.writes_packets()
    }

    /// Runs or skips as many `records` as make one batch, at least one. Returns how many.
    pub fn run_batch(&mut self, buffer: &Buffer, records: &[Record], shift: PassOffset) -> usize {
        let skip = records[0].skip();
        let mut records = &records[..records.len().min(self.sizer.batch())];
        if self.program_type.buffer == program_type::Buffer::IpSkb {
            let (arena, start) = (&self.environment.arena, buffer.start());
            let frame = |record: &Record| Frame::new(start + record.offset, record.original_len, 0);
            let is_ip = |record: &&Record| {
                record.skip().is_none() && IpPacket::in_frame(arena, &frame(record)).is_some()
            };
            records = &records[..records.iter().take_while(is_ip).count()];
        }
        if let Some(pipeline) = &mut self.worker.pipeline {
            let usual = self.worker.directions[0];
            let direction = |record: &Record| record.direction().map_or(usual, Direction::of_mark);
            pipeline.direction = direction(&records[0]);
            let same = records.iter().take_while(|record| direction(record) == pipeline.direction);
            records = &records[..same.count()];
        }
        if let Some(reason) = skip.or(records.is_empty().then_some(Skip::NotForSockets)) {
            *self.stats.counts.skips.entry(reason).or_default() += 1;
            (self.batch.len, self.batch.skip) = (0, Some(reason));
            return 1;
        }
        if self.has_timers {
            records = self.before_next_timer(records, shift);
        }
        if let Err(error) = self.run(buffer, records, shift) {
            (self.batch.len, self.worker.failure) = (0, Some(error));
            return 0;
        }
        let frames = &self.batch.frames[..self.batch.len];
        self.stats.counts.events += self.worker.cpu.events.count() as u64;
        let skb_verdicts = self.worker.cpu.skb.verdicts.iter();
        self.stats.counts.congestion +=
            skb_verdicts.filter(|skb_verdict| skb_verdict.congestion).count() as u64;
        self.stats.counts.clones += self.worker.tc_log().map_or(0, |log| log.clones.len() as u64);
        if self.stats.counts.add_verdicts(frames) || !self.worker.cpu.faults.is_empty() {
            self.count_faults(records, shift);
        }
        if !self.worker.cpu.unknowns.is_empty() {
            self.count_unknowns(records, shift);
        }
        if self.has_timers
            && let Some(last) = self.batch.len.checked_sub(1)
        {
            self.fire_timers(self.batch.clock, (last, shift.number(&records[last])), true);
        }
        self.batch.len
    }

    /// Fires the timers that expire before the first record. Returns those that precede the next.
    #[inline(never)]
    fn before_next_timer<'r>(&mut self, records: &'r [Record], shift: PassOffset) -> &'r [Record] {
        let time = self.batch.clock.max(shift.timestamp(&records[0]));
        self.timer_runs.clear();
        let horizon = self.fire_timers(time, (0, shift.number(&records[0])), false);
        let is_before = |record: &&Record| time.max(shift.timestamp(record)) < horizon;
        &records[..1 + records[1..].iter().take_while(is_before).count()]
    }

    /// Reports the callbacks with the packet that has this index and this number.
    #[inline(never)]
    fn fire_timers(&mut self, time: u64, (index, number): (usize, u64), follow: bool) -> u64 {
        let mut is_unknown = false;
        self.worker.pass_time(time, |program, firing| {
            self.sizer.add_work();
            self.stats.counts.add_firing(&firing);
            firing.fault.inspect(|fault| self.stats.add_fault(fault, number));
            if let Some(entry) = firing.unknowns.first().filter(|_| !is_unknown) {
                (is_unknown, self.stats.counts.unknown) = (true, self.stats.counts.unknown + 1);
                self.stats.add_unknown(entry, number);
            }
            if !firing.is_quiet() {
                self.timer_runs.push((index, program.timer_run(&firing, follow)));
            }
        })
    }

    fn run(&mut self, buffer: &Buffer, records: &[Record], shift: PassOffset) -> Result<()> {
        let (clock, batch, worker) = (self.batch.clock, &mut self.batch, &mut *self.worker);
        let (start, linear) = (buffer.start(), worker.linear);
        // A truncated packet extends past its record, but must stay within the arena.
        let has_room = buffer.end().checked_add(MAX_FRAME_LEN as Addr).is_some();
        if !self.resizes_packets && has_room {
            // No slice of the buffer here: other workers may be writing to their packets in it.
            let taken = batch.fill(records, shift, |record, time| {
                Some(Frame::new(start + record.offset, record.original_len, time).split_at(linear))
            });
            let is_in_reach = |it: &Record| it.is_snapped() && it.len < worker.reach();
            if taken.snapped == 0 || !records[..batch.len].iter().any(is_in_reach) {
                taken.add_to(&mut self.stats);
                batch.is_staged = false;
                batch.len = worker.run_frames(&mut batch.frames[..batch.len]);
                return Ok(());
            }
        }
        let staging = match &mut self.staging {
            Some(staging) => staging,
            none => none.insert(Staging::with_room(self.environment, worker.room())?),
        };
        staging.clear_for(records[0].original_len)?;
        (batch.clock, batch.is_staged) = (clock, true);
        let are_whole = !records.iter().take(STAGED_BATCH).any(Record::is_snapped);
        let records = &records[..records.len().min(STAGED_BATCH)];
        let taken = batch.fill(records, shift, |record, time| {
            let packet = Captured { bytes: buffer.part(record.range()), len: record.original_len };
            let frame = match are_whole {
                true => staging.push(packet.bytes, time),
                false => staging.push_captured(packet, time),
            };
            Some(frame?.split_at(linear))
        });
        taken.add_to(&mut self.stats);
        batch.len = worker.run_cut_frames(&mut batch.frames[..batch.len], &mut staging.truncated);
        Ok(())
    }

    #[cold]
    fn count_unknowns(&mut self, records: &[Record], shift: PassOffset) {
        let unknowns = self.worker.cpu.unknowns.iter().filter(|it| it.frame < self.batch.len);
        let mut last = None;
        for entry in unknowns {
            self.stats.counts.unknown += u64::from(last.replace(entry.frame) != Some(entry.frame));
            self.stats.add_unknown(entry, shift.number(&records[entry.frame]));
        }
    }

    #[cold]
    fn count_faults(&mut self, records: &[Record], shift: PassOffset) {
        for fault in &self.worker.cpu.faults {
            self.stats.add_fault(fault, shift.number(&records[fault.frame]));
        }
        let mut ran = self.batch.frames[..self.batch.len].iter().zip(records);
        if let Some((frame, record)) = ran.find(|(frame, _)| frame.verdict >= VERDICTS as u32) {
            self.stats.counts.first_unknown.get_or_insert((shift.number(record), frame.verdict));
        }
    }

    /// What became of the packets of the latest batch.
    #[inline]
    pub fn results(&self) -> BatchResults<'_> {
        let (cpu, frames) = (&self.worker.cpu, &self.batch.frames[..self.batch.len]);
        if frames.is_empty() {
            return BatchResults { skip: self.batch.skip, ..BatchResults::default() };
        }
        let logs = Logs {
            faults: &cpu.faults,
            unknowns: &cpu.unknowns,
            events: Some(&cpu.events),
            skb_verdicts: &cpu.skb.verdicts,
            timers: &self.timer_runs,
            tc: self.worker.tc_log(),
        };
        let staging = self.staging.as_ref().filter(|_| self.batch.is_staged);
        BatchResults { frames, staging, skip: None, logs }
    }

    /// What the program's clock reads.
    pub fn clock(&self) -> u64 {
        self.batch.clock
    }

    /// Moves the program's clock on, for packets that other workers have run.
    pub fn advance_clock(&mut self, time: u64) {
        self.batch.clock = self.batch.clock.max(time);
    }

    /// Fails if the latest batch was cut short.
    #[inline]
    pub fn take_failure(&mut self) -> Result<()> {
        self.worker.take_failure()
    }

    pub fn take_stats(&mut self) -> WorkerStats {
        mem::take(&mut self.stats)
    }
}

/// A batch that has run, or one packet that was skipped.
#[derive(Clone, Copy, Default)]
pub(super) struct BatchResults<'a> {
    pub frames: &'a [Frame],
    /// Where they are, if they are copies.
    pub staging: Option<&'a Staging>,
    skip: Option<Skip>,
    pub logs: Logs<'a>,
}

impl<'a> BatchResults<'a> {
    #[inline(always)]
    pub fn get(&self, index: usize) -> PacketResult<'a> {
        let Some(frame) = self.frames.get(index) else {
            return PacketResult { skip: self.skip, ..PacketResult::default() };
        };
        let copy = self.staging.map(|staging| Captured {
            bytes: &staging.bytes(frame)[..staging.saved_len(index, frame) as usize],
            len: frame.size(),
        });
        let (code, target) = (frame.verdict, frame.target);
        PacketResult { code, target, copy, skip: None, logs: self.logs, index }
    }
}

impl Batch {
    /// Takes records up to the first that is skipped, or that `place` has no room for.
    #[inline]
    fn fill(
        &mut self,
        records: &[Record],
        shift: PassOffset,
        mut place: impl FnMut(&Record, u64) -> Option<Frame>,
    ) -> Taken {
        // Locals stay in registers; fields would be stored for every packet.
        let (mut len, mut clock, mut bytes, mut snapped) = (0, self.clock, 0, 0);
        for (slot, record) in self.frames.iter_mut().zip(records) {
            if record.skip().is_some() {
                break;
            }
            let time = clock.max(shift.timestamp(record));
            let Some(frame) = place(record, time) else { break };
            (*slot, clock) = (frame, time);
            len += 1;
            bytes += u64::from(record.original_len);
            snapped += u64::from(record.is_snapped());
        }
        (self.len, self.clock) = (len, clock);
        Taken { bytes, snapped }
    }
}

struct Taken {
    bytes: u64,
    snapped: u64,
}

impl Taken {
    #[inline]
    fn add_to(self, stats: &mut WorkerStats) {
        stats.counts.bytes += self.bytes;
        stats.counts.snapped += self.snapped;
    }
}
