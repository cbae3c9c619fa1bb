//! Runs a program over a batch, and acts on its verdicts.

use xdplane_abi::verdict::xdp::{DROP, PASS, REDIRECT, TX};
use xdplane_io::port::Piece;
use xdplane_maps::Target;
use xdplane_vm::{Arrival, Frame};

use super::runner::{Needs, Runner};
use super::{Lane, Side, pool};
use crate::Loss;
use crate::live::record::{Record, Recording};
use crate::replay::VERDICTS;

/// Where packets came in, and which program they have come to.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub side: usize,
    pub queue: u32,
    pub step: Step<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    /// The interface's own, for the queue at this place in the lane.
    Ingress(usize),
    /// That of a devmap entry, before they leave by a side.
    Egress(&'a xdplane_vm::Program, usize),
    /// That of a cpumap entry.
    Cpu(&'a xdplane_vm::Program),
}

impl<'a> Step<'a> {
    pub fn program(self, runner: &'a Runner) -> &'a xdplane_vm::Program {
        match self {
            Self::Ingress(_) => &runner.vm,
            Self::Egress(program, _) | Self::Cpu(program) => program,
        }
    }
}

impl Lane {
    /// Takes over `pieces`, which make up this many packets. The job's side must have a runner.
    #[inline]
    pub(super) fn execute(&mut self, job: Job<'_>, pieces: &mut [Piece], packets: usize) {
        if packets == pieces.len() {
            return self.execute_whole(job, pieces);
        }
        for packet in pieces.split_inclusive_mut(|piece| !piece.has_more()) {
            match packet.len() {
                1 => self.execute_whole(job, packet),
                _ => self.execute_jumbo(job, packet),
            }
        }
    }

    /// For packets of one frame each.
    fn execute_whole(&mut self, job: Job<'_>, pieces: &mut [Piece]) {
        let mut frames = self.frames_for(job, pieces);
        let ran = self.run(job, &mut frames, &[]);
        if ran.resizes {
            let now = frames.iter().map(|frame| Piece::new(frame.data, frame.end - frame.data));
            pieces.iter_mut().zip(now).for_each(|(piece, now)| *piece = now);
        }
        match ran.same_verdict {
            Some(verdict) if verdict != REDIRECT => {
                self.act(job, verdict, Target::default(), pieces)
            }
            _ => self.act_on_each(job, &frames, pieces),
        }
        match (job.step, &mut self.sides[job.side].runner) {
            (Step::Ingress(_), Some(runner)) => runner.frames = frames,
            _ => self.spare_frames.push(frames),
        }
    }

    /// Packets that go the same way one after another go together.
    fn act_on_each(&mut self, job: Job<'_>, mut frames: &[Frame], mut pieces: &mut [Piece]) {
        while let Some(&Frame { verdict, target, .. }) = frames.first() {
            let differs = |frame: &Frame| frame.verdict != verdict || frame.target != target;
            let len = frames.iter().position(differs).unwrap_or(frames.len());
            let (alike, rest) = pieces.split_at_mut(len);
            self.act(job, verdict, target, alike);
            (frames, pieces) = (&frames[len..], rest);
        }
    }

    #[inline]
    pub(super) fn act(&mut self, job: Job<'_>, verdict: u32, target: Target, pieces: &mut [Piece]) {
        match (job.step, verdict) {
            (Step::Ingress(at), TX) => self.transmit(at, pieces),
            (Step::Ingress(_) | Step::Cpu(_), PASS) => self.pass(job.side, pieces),
            (Step::Ingress(_) | Step::Cpu(_), REDIRECT) => self.redirect(job, target, pieces),
            (Step::Ingress(_), _) => self.pool.recycle(pieces),
            (Step::Egress(_, to), PASS) => self.send_out(to, pieces),
            (Step::Egress(..) | Step::Cpu(_), _) => {
                self.discard(job.side, Loss::TargetProgram, pieces)
            }
        }
    }

    /// Runs the job's program, and counts what it did. `rest` is what a lone frame has elsewhere.
    #[inline]
    pub(super) fn run(&mut self, job: Job<'_>, frames: &mut [Frame], rest: &[Piece]) -> Ran {
        let in_frame = self.pool.umem.piece_size() + Frame::HEADROOM;
        let mut arrival = Arrival { interface: self.sides[job.side].index, ..Arrival::default() };
        (arrival.queue, arrival.room) = (job.queue, arrival.room.min(in_frame));
        (arrival.boot_offset, arrival.tai_offset) = (self.clocks.boot, self.clocks.tai);
        if let Step::Egress(_, to) = job.step {
            arrival.egress = self.sides[to].index;
        }
        let Side { runner: Some(runner), report, packets_run, .. } = &mut self.sides[job.side]
        else {
            frames.iter_mut().for_each(|frame| frame.verdict = DROP);
            return Ran { same_verdict: Some(DROP), resizes: false };
        };
        let program = match job.step {
            Step::Ingress(_) => &*runner.vm,
            Step::Egress(program, _) | Step::Cpu(program) => program,
        };
        runner.cpu.arrival = arrival;
        // A change to a program array may change the answer at any moment.
        let resized_before = program.resizes_packets();
        program.run(&mut runner.cpu, frames);
        let resizes = resized_before || program.resizes_packets();
        let mut ran = Ran { same_verdict: None, resizes };

        let is_ingress = matches!(job.step, Step::Ingress(_));
        let first = *packets_run + 1;
        let mut has_unknown = false;
        if is_ingress {
            (ran.same_verdict, has_unknown) = report.counts.add_live_verdicts(frames);
            *packets_run += frames.len() as u64;
        }
        let is_plain = runner.cpu.faults.is_empty() && runner.cpu.events.iter().next().is_none();
        if !is_plain || has_unknown || self.common.backlog.wanted() != Record::Nothing {
            self.note(job, frames, rest, first);
        }
        if let Step::Ingress(at) = job.step
            && let Some(inlet) = self.queues[at].inlet.as_ref().filter(|inlet| inlet.takes != 0)
        {
            inlet.divert(job.queue, frames);
            self.sides[job.side]
                .runner
                .iter_mut()
                .for_each(|runner| runner.needs = Needs::Everything);
            ran.same_verdict = None;
        }
        ran
    }

    /// Keeps the faults, events and copies of a batch whose first packet is the lane's `first`.
    #[cold]
    fn note(&mut self, job: Job<'_>, frames: &[Frame], rest: &[Piece], mut first: u64) {
        let Side { runner: Some(runner), report, .. } = &mut self.sides[job.side] else { return };
        let is_ingress = matches!(job.step, Step::Ingress(_));
        let wanted = self.common.backlog.wanted();
        if wanted != Record::Nothing {
            first = self.common.number(if is_ingress { frames.len() } else { 0 });
            let (wanted, pool) = (if is_ingress { wanted } else { Record::Events }, &self.pool);
            let copy = |frame: &Frame, bytes: &mut Vec<u8>| {
                let len = if rest.is_empty() { frame.size() } else { frame.end - frame.data };
                bytes.extend_from_slice(pool::bytes(
                    pool.umem.arena(),
                    &Piece::new(frame.data, len),
                ));
                pool.gather(rest, bytes);
            };
            let batch = (&runner.cpu, frames);
            self.common.backlog.add(Recording::of(wanted, &runner.program, batch, first, copy));
        }
        report.counts.events += runner.cpu.events.iter().count() as u64;
        for fault in &runner.cpu.faults {
            report.add_faults(&runner.program, fault, first + fault.frame as u64, 1);
        }
        let is_unknown = |frame: &Frame| is_ingress && frame.verdict >= VERDICTS as u32;
        if let Some(index) = frames.iter().position(is_unknown) {
            report
                .counts
                .first_unknown
                .get_or_insert((first + index as u64, frames[index].verdict));
        }
    }
}

/// What is known of a batch that has run.
pub(super) struct Ran {
    pub same_verdict: Option<u32>,
    pub resizes: bool,
}
