//! Runs batches of packets on one thread.

mod clock;
mod fault_counter;
mod staging;

use std::ops::Range;
use std::sync::Arc;

use clock::TimerLog;
pub(super) use fault_counter::FaultCounter;
pub(crate) use staging::{Captured, Staging};
use xdplane_arena::Addr;
use xdplane_io::{MAX_FRAME_LEN, MIN_FRAME_LEN};
use xdplane_vm::skb::SkbVerdict;
use xdplane_vm::{Cpu, Environment, Frame};

use super::Program;
use crate::map::sizes;
use crate::types::bail;
use crate::{Error, Outcome, Result, Verdict};

/// Runs packets on one thread. It stands for a CPU: it has its own copy of each per-CPU value.
#[derive(Debug)]
pub struct Worker {
    pub(crate) program: Arc<Program>,
    pub(crate) cpu: Cpu,
    pub(crate) fault_counter: Option<Arc<FaultCounter>>,
    /// The most bytes of a packet that the program can address directly.
    pub(crate) linear: u32,
    /// Whether an entry of a devmap or cpumap has been given a program.
    pub(crate) has_second_programs: bool,
    staging: Staging,
    /// Nanoseconds.
    time: u64,
    pub(crate) timers: TimerLog,
    /// Why the latest batch was left unfinished.
    pub(crate) failure: Option<Error>,
}

impl Worker {
    pub(crate) fn new(
        environment: &Environment,
        program: &Arc<Program>,
        index: u32,
    ) -> Result<Self> {
        let cpu = Cpu::new(environment, index).map_err(Error::from_arena)?;
        Ok(Self {
            program: Arc::clone(program),
            cpu,
            fault_counter: None,
            has_second_programs: false,
            linear: program.linear_bytes(),
            staging: Staging::new(environment)?,
            time: 0,
            timers: TimerLog::default(),
            failure: None,
        })
    }

    /// Runs one Ethernet frame.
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

    /// Runs frames in order, and returns an outcome for each.
    ///
    /// # Errors
    /// As [`run`](Self::run), before any frame has run.
    pub fn run_batch(
        &mut self,
        packets: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Outcome>> {
        let packets: Vec<_> = packets.into_iter().collect();
        self.run_captured(&Vec::from_iter(packets.iter().map(|it| Captured::whole(it.as_ref()))))
    }

    /// Runs a truncated frame, which had `original_len` bytes on the wire.
    ///
    /// The program sees the whole length. If it touches the other bytes it finds zeroes, and the
    /// outcome has an [`Unknown`](crate::Unknown).
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn run_truncated(&mut self, saved: impl AsRef<[u8]>, original_len: u32) -> Result<Outcome> {
        let packet = Captured::whole(saved.as_ref());
        Ok(self
            .run_captured(&[Captured { len: packet.len.max(original_len), ..packet }])?
            .remove(0))
    }

    fn run_captured(&mut self, packets: &[Captured<'_>]) -> Result<Vec<Outcome>> {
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
            self.run_cut_frames(&mut frames, &mut truncated);
            self.staging.truncated = truncated;
            self.take_failure()?;
            outcomes.extend(self.outcomes(&frames));
            self.add_timers(&mut outcomes[done..]);
        }
        Ok(outcomes)
    }

    /// The outcomes of the latest batch, which must be in the worker's own staging buffer.
    fn outcomes(&self, frames: &[Frame]) -> Vec<Outcome> {
        let outcome = |(index, frame): (usize, &Frame)| Outcome {
            verdict: Verdict::from_code(frame.verdict),
            frame: self.staging.bytes(frame).to_vec(),
            saved: self.staging.saved_len(index, frame) as usize,
            metadata: self.staging.metadata(frame).to_vec(),
            redirect: self.program.redirect(frame.verdict, frame.target),
            unknowns: Vec::new(),
            fault: None,
            events: Vec::new(),
            timers: Vec::new(),
            skb_verdict: SkbVerdict::default(),
        };
        let mut outcomes: Vec<_> = frames.iter().enumerate().map(outcome).collect();
        for (outcome, skb_verdict) in outcomes.iter_mut().zip(&self.cpu.skb.verdicts) {
            outcome.skb_verdict = SkbVerdict { departure: 0, ..*skb_verdict };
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
            Program::Vm(program) => {
                program.run(&mut self.cpu, frames);
                self.count_faults();
                self.conclude(frames)
            }
            Program::Kernel(_) => self.run_cut_frames(frames, &mut Vec::new()),
        }
    }

    /// As [`run_frames`](Self::run_frames), for frames that lack their `truncated` bytes.
    pub(crate) fn run_cut_frames(
        &mut self,
        frames: &mut [Frame],
        truncated: &mut Vec<Range<Addr>>,
    ) -> usize {
        let done = match &*self.program {
            Program::Vm(_) if truncated.iter().all(Range::is_empty) => {
                return self.run_frames(frames);
            }
            Program::Vm(program) => {
                let done = program.run_truncated(&mut self.cpu, frames, truncated);
                self.count_faults();
                done.map_err(|error| (0, Error::from_load(error)))
            }
            Program::Kernel(kernel) => kernel.run(&mut self.cpu, frames, truncated),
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
            if self.program.redirect(*verdict, *target).is_some_and(|to| !to.programs.is_empty()) {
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
