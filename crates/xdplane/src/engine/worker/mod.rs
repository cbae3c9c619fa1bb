//! Runs batches of packets on one thread.

mod clock;
mod fault_counter;
mod pipeline;
mod staging;
mod tc_log;

use std::ops::Range;
use std::sync::Arc;

use clock::TimerLog;
pub(super) use fault_counter::FaultCounter;
pub(super) use pipeline::Pipeline;
use pipeline::XdpSettings;
pub(crate) use staging::{Captured, Room, Staging};
pub(crate) use tc_log::TcLog;
use xdplane_arena::Addr;
use xdplane_io::{MAX_FRAME_LEN, MIN_FRAME_LEN};
use xdplane_vm::skb::SkbVerdict;
use xdplane_vm::{Cpu, Environment, Frame};

use super::Program;
use crate::map::sizes;
use crate::types::bail;
use crate::{Direction, Error, Outcome, Result, Verdict};

/// Runs packets on one thread. It stands for a CPU: it has its own copy of each per-CPU value.
#[derive(Debug)]
pub struct Worker {
    /// With a pipeline, this is its first program.
    pub(crate) program: Arc<Program>,
    /// Present if there are tc programs.
    pub(crate) pipeline: Option<Box<Pipeline>>,
    /// Those that its programs see. A packet of unknown direction takes the first.
    pub(crate) directions: &'static [Direction],
    pub(crate) cpu: Cpu,
    pub(crate) fault_counter: Option<Arc<FaultCounter>>,
    /// The most bytes of a packet that the program can address directly.
    pub(crate) linear: u32,
    /// Whether an entry of a devmap or cpumap has been given a program.
    pub(crate) has_second_programs: bool,
    staging: Staging,
    /// Nanoseconds.
    time: u64,
    /// When the snapshot that it started from was taken, or else 0.
    pub(crate) resumed_at: u64,
    pub(crate) timers: TimerLog,
    /// Why the latest batch was left unfinished.
    pub(crate) failure: Option<Error>,
}

impl Worker {
    pub(crate) fn new(
        environment: &Environment,
        program: &Arc<Program>,
        (pipeline, directions): (Option<Box<Pipeline>>, &'static [Direction]),
        index: u32,
    ) -> Result<Self> {
        let room = if pipeline.is_some() { Room::Pipeline } else { Room::Xdp };
        let cpu = Cpu::new(environment, index).map_err(Error::from_arena)?;
        Ok(Self {
            program: Arc::clone(program),
            pipeline,
            directions,
            cpu,
            fault_counter: None,
            has_second_programs: false,
            linear: program.linear_bytes(),
            staging: Staging::with_room(environment, room)?,
            time: 0,
            resumed_at: 0,
            timers: TimerLog::default(),
            failure: None,
        })
    }

    /// Runs one Ethernet frame. It is incoming, unless the engine has only egress programs.
    ///
    /// A fault in the program is not an error: see [`Outcome::fault`].
    ///
    /// # Errors
    /// If the frame is one that Linux would not run: under 14 bytes, or longer than BIG TCP makes
    /// one. Also if the kernel backend's test run fails, or a result has depended on the size of a
    /// map that declares none.
    pub fn run(&mut self, packet: impl AsRef<[u8]>) -> Result<Outcome> {
        Ok(self.run_batch([packet])?.remove(0))
    }

    /// Runs one Ethernet frame that goes in a direction. If the engine has no program for that
    /// direction, the frame passes.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn run_in(&mut self, direction: Direction, packet: impl AsRef<[u8]>) -> Result<Outcome> {
        self.run_saved(packet.as_ref(), 0, Some(direction))
    }

    /// Runs frames in order, and returns an outcome for each.
    ///
    /// # Errors
    /// As [`run`](Self::run), before any frame has run.
    pub fn run_batch(
        &mut self,
        packets: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Outcome>> {
        let packets: Vec<_> = packets.into_iter().collect();
        let packets = Vec::from_iter(packets.iter().map(|it| Captured::whole(it.as_ref())));
        self.run_captured(&packets, self.directions[0])
    }

    /// Runs a truncated frame, which had `original_len` bytes on the wire.
    ///
    /// The program sees the whole length. If it touches the other bytes it finds zeroes, and the
    /// outcome has an [`Unknown`](crate::Unknown).
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn run_truncated(&mut self, saved: impl AsRef<[u8]>, original_len: u32) -> Result<Outcome> {
        self.run_saved(saved.as_ref(), original_len, None)
    }

    /// As [`run_truncated`](Self::run_truncated), with the packet's direction if that is known.
    pub(crate) fn run_saved(
        &mut self,
        saved: &[u8],
        original_len: u32,
        direction: Option<Direction>,
    ) -> Result<Outcome> {
        let packet = Captured::whole(saved);
        let packet = Captured { len: packet.len.max(original_len), ..packet };
        Ok(self.run_captured(&[packet], direction.unwrap_or(self.directions[0]))?.remove(0))
    }

    fn run_captured(
        &mut self,
        packets: &[Captured<'_>],
        direction: Direction,
    ) -> Result<Vec<Outcome>> {
        self.pipeline.iter_mut().for_each(|pipeline| pipeline.direction = direction);
        packets.iter().try_for_each(|packet| check_length(packet.len as usize))?;
        let (mut outcomes, mut frames) = (Vec::with_capacity(packets.len()), Vec::new());
        while let waiting @ [first, ..] = &packets[outcomes.len()..] {
            self.staging.clear_for(first.len)?;
            let (done, waiting) =
                (outcomes.len(), &waiting[..waiting.len().min(self.catch_up(false))]);
            frames.clear();
            let staged = waiting.iter().map_while(|&it| self.staging.push_captured(it, self.time));
            frames.extend(staged.map(|frame| frame.split_at(self.linear)));
            let mut truncated = std::mem::take(&mut self.staging.truncated);
            match self.directions.contains(&direction) {
                true => _ = self.run_cut_frames(&mut frames, &mut truncated),
                false => self.pass_unseen(&mut frames),
            }
            self.staging.truncated = truncated;
            self.take_failure()?;
            outcomes.extend(self.outcomes(&frames));
            self.add_timers(&mut outcomes[done..]);
        }
        Ok(outcomes)
    }

    fn pass_unseen(&mut self, frames: &mut [Frame]) {
        frames.iter_mut().for_each(|frame| frame.verdict = Verdict::Pass.code());
        self.cpu.faults.clear();
        self.cpu.unknowns.clear();
        self.cpu.events.clear();
        self.cpu.skb.verdicts.clear();
        self.pipeline.iter_mut().for_each(|pipeline| pipeline.log.clear());
    }

    /// The outcomes of the latest batch, which must be in the worker's own staging buffer.
    fn outcomes(&self, frames: &[Frame]) -> Vec<Outcome> {
        let (tc, arrival) = (self.tc_log(), Some(self.cpu.rx.interface));
        let outcome = |(index, frame): (usize, &Frame)| Outcome {
            verdict: Verdict::from_code(frame.verdict),
            frame: self.staging.bytes(frame).to_vec(),
            saved: self.staging.saved_len(index, frame) as usize,
            metadata: self.staging.metadata(frame).to_vec(),
            redirect: self
                .program
                .redirect(frame.verdict, frame.target, arrival, || tc?.next_hop(index)),
            code: tc.and_then(|log| log.code(index)),
            clones: tc.map_or(Vec::new(), |log| log.clones_of(index, &self.program)),
            tunnel: tc.and_then(|log| log.tunnel(index)),
            unknowns: Vec::new(),
            fault: None,
            events: Vec::new(),
            timers: Vec::new(),
            skb_verdict: SkbVerdict::default(),
        };
        let mut outcomes: Vec<_> = frames.iter().enumerate().map(outcome).collect();
        for (outcome, skb_verdict) in outcomes.iter_mut().zip(&self.cpu.skb.verdicts) {
            let departure = outcome.code.map_or(0, |_| skb_verdict.departure);
            outcome.skb_verdict = SkbVerdict { departure, code: 0, ..*skb_verdict };
        }
        for fault in &self.cpu.faults {
            outcomes[fault.frame].fault = Some(self.program.fault(fault));
        }
        for entry in &self.cpu.unknowns {
            outcomes[entry.frame].unknowns.extend(self.program.unknown(entry));
        }
        for event in self.cpu.events.iter() {
            outcomes[event.frame].events.push(self.program.event(event));
        }
        outcomes
    }

    /// Runs frames in place in the arena. `self.cpu.faults` then holds their faults. If the program
    /// resizes packets, they must have come from a [`Staging`].
    ///
    /// Returns how many ran. If that is not all, [`take_failure`](Self::take_failure) says why.
    #[inline]
    pub(crate) fn run_frames(&mut self, frames: &mut [Frame]) -> usize {
        match &*self.program {
            Program::Vm(program) if self.pipeline.is_none() => {
                program.run(&mut self.cpu, frames);
                self.count_faults();
                self.conclude(frames)
            }
            _ => self.run_cut_frames(frames, &mut Vec::new()),
        }
    }

    /// As [`run_frames`](Self::run_frames), for frames that lack their `truncated` bytes.
    pub(crate) fn run_cut_frames(
        &mut self,
        frames: &mut [Frame],
        truncated: &mut Vec<Range<Addr>>,
    ) -> usize {
        let done = match &*self.program {
            _ if let Some(pipeline) = &mut self.pipeline => {
                let (linear, fault_counter) = (self.linear, self.fault_counter.as_deref());
                pipeline.run(
                    &mut self.cpu,
                    frames,
                    truncated,
                    XdpSettings { linear, fault_counter },
                )
            }
            Program::Vm(_) if truncated.iter().all(Range::is_empty) => {
                return self.run_frames(frames);
            }
            Program::Vm(program) => {
                let done = program.run_truncated(&mut self.cpu, frames, truncated);
                self.count_faults();
                done.map_err(|error| (0, Error::from_load(error)))
            }
            Program::Kernel(kernel) => kernel.run(None, &mut self.cpu, frames, truncated),
        };
        let Err((done, error)) = done else { return self.conclude(frames) };
        self.failure = Some(error);
        done
    }

    /// Returns how many frames of a batch count: none, if a result depended on a guessed map size.
    #[inline]
    fn conclude(&mut self, frames: &[Frame]) -> usize {
        if let Program::Vm(program) = &*self.program
            && let Some(map) = program.environment().outgrown()
        {
            let map = map.definition();
            self.failure = Some(sizes::outgrown(&map.name, map.max_entries));
            self.cpu.faults.clear();
            return 0;
        }
        if self.has_second_programs {
            self.mark_second_programs(frames);
        }
        frames.len()
    }

    /// A replay does not run devmap and cpumap programs, so such packets' results are unknown.
    #[cold]
    fn mark_second_programs(&mut self, frames: &[Frame]) {
        let kind = xdplane_vm::FaultKind::unknown(xdplane_vm::Unknown::SecondProgram);
        for (frame, Frame { verdict, target, .. }) in frames.iter().enumerate() {
            if self
                .program
                .redirect(*verdict, *target, None, || None)
                .is_some_and(|to| !to.programs.is_empty())
            {
                let program = target.program().unwrap_or(0);
                self.cpu.unknowns.push(xdplane_vm::Fault { frame, program, pc: 0, kind });
            }
        }
        self.cpu.unknowns.sort_by_key(|entry| entry.frame);
    }

    #[inline]
    fn count_faults(&self) {
        if !self.cpu.faults.is_empty()
            && let (Some(counter), Program::Vm(program)) = (&self.fault_counter, &*self.program)
        {
            counter.count(program, &self.cpu);
        }
    }

    /// What tc programs have left of the latest batch.
    #[inline]
    pub(crate) fn tc_log(&self) -> Option<&TcLog> {
        self.pipeline.as_ref().map(|pipeline| &pipeline.log)
    }

    /// What its frames need around them, if its programs resize packets.
    pub(crate) fn room(&self) -> Room {
        if self.pipeline.is_some() { Room::Pipeline } else { Room::Xdp }
    }

    /// Whether any of its programs may change a packet.
    pub(crate) fn writes_packets(&self) -> bool {
        self.pipeline.is_some() || self.program.writes_packets()
    }

    /// Whether its frames need headroom and tailroom.
    pub(crate) fn resizes_packets(&self) -> bool {
        let mut others = self.pipeline.iter().flat_map(|pipeline| pipeline.programs());
        self.program.resizes_packets() || others.any(xdplane_vm::Program::resizes_packets)
    }

    /// The offset past the last byte of a packet that any of its programs can touch.
    pub(crate) fn reach(&self) -> u32 {
        // A tc program counts from a frame without its VLAN tag, which another may have moved too.
        if self.pipeline.is_some() { u32::MAX } else { self.program.reach() }
    }

    #[inline]
    pub(crate) fn take_failure(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

fn check_length(len: usize) -> Result<()> {
    if (MIN_FRAME_LEN..=MAX_FRAME_LEN).contains(&len) {
        return Ok(());
    }
    bail!(BadArgument, "a frame of {len} bytes: Linux runs only {MIN_FRAME_LEN} to {MAX_FRAME_LEN}")
}
