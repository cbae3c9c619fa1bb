//! One thread's share of an engine.

use std::sync::Arc;
use std::time::Duration;

use xdplane_arena::Buffer;
use xdplane_io::{MAX_FRAME_LEN, MIN_FRAME_LEN};
use xdplane_vm::filter::Ruling;
use xdplane_vm::{Cpu, Environment, Frame};

use crate::program::Program;
use crate::stage::FaultCounter;
use crate::{Error, ErrorKind, Event, Fault, Outcome, Result, Verdict};

/// Runs packets on one thread. It stands for a CPU: it has its own copy of each per-CPU value.
#[derive(Debug)]
pub struct Worker {
    pub(crate) program: Arc<Program>,
    pub(crate) cpu: Cpu,
    pub(crate) fault_counter: Option<Arc<FaultCounter>>,
    staging: Staging,
    /// Nanoseconds.
    time: u64,
    /// Why the kernel left the latest batch unfinished.
    failure: Option<Error>,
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
            staging: Staging::new(environment)?,
            time: 0,
            failure: None,
        })
    }

    /// Sets what the program's clock reads. It stands still between calls, and starts at zero.
    pub fn set_time(&mut self, time: Duration) {
        self.time = time.as_nanos().try_into().unwrap_or(u64::MAX);
    }

    /// Runs one Ethernet frame.
    ///
    /// A mistake of the program's is no error: see [`Outcome::fault`].
    ///
    /// # Errors
    /// If the frame is one that Linux would not run: under 14 bytes, or over 73,152. Also if the
    /// kernel back end's test run fails.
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
        packets.iter().try_for_each(|packet| check_length(packet.as_ref()))?;
        let (mut outcomes, mut frames) = (Vec::with_capacity(packets.len()), Vec::new());
        while outcomes.len() < packets.len() {
            self.staging.clear();
            frames.clear();
            let waiting = packets[outcomes.len()..].iter();
            frames
                .extend(waiting.map_while(|packet| self.staging.push(packet.as_ref(), self.time)));
            self.run_frames(&mut frames);
            self.take_failure()?;

            let first = outcomes.len();
            outcomes.extend(frames.iter().map(|frame| Outcome {
                verdict: Verdict::from_code(frame.verdict),
                data: self.staging.bytes(frame).to_vec(),
                fault: None,
                events: Vec::new(),
                ruling: Ruling::default(),
            }));
            for (outcome, ruling) in outcomes[first..].iter_mut().zip(&self.cpu.filter.rulings) {
                outcome.ruling = Ruling { departure: 0, ..*ruling };
            }
            for fault in &self.cpu.faults {
                outcomes[first + fault.frame].fault = Some(Fault::new(&self.program, fault));
            }
            for event in self.cpu.events.iter() {
                outcomes[first + event.frame].events.push(Event::new(&self.program, event));
            }
        }
        Ok(outcomes)
    }

    /// Runs frames where they lie in the arena. `self.cpu.faults` then holds their faults.
    /// If the program resizes packets, they must have come from a [`Staging`].
    ///
    /// Returns how many ran. If that is not all, [`take_failure`](Self::take_failure) says why.
    #[inline]
    pub(crate) fn run_frames(&mut self, frames: &mut [Frame]) -> usize {
        match &*self.program {
            Program::Vm(program) => {
                program.run(&mut self.cpu, frames);
                if !self.cpu.faults.is_empty()
                    && let Some(counter) = &self.fault_counter
                {
                    counter.count(program, &self.cpu);
                }
            }
            Program::Kernel(kernel) => {
                if let Err((done, error)) = kernel.run(&mut self.cpu, frames) {
                    self.failure = Some(error);
                    return done;
                }
            }
        }
        frames.len()
    }

    #[inline]
    pub(crate) fn take_failure(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

fn check_length(packet: &[u8]) -> Result<()> {
    if (MIN_FRAME_LEN..=MAX_FRAME_LEN).contains(&packet.len()) {
        return Ok(());
    }
    let len = packet.len();
    let message =
        format!("a frame of {len} bytes: Linux runs only {MIN_FRAME_LEN} to {MAX_FRAME_LEN}");
    Err(Error::new(ErrorKind::BadArgument, message))
}

/// Copies of packets, each with the room to grow that Linux would give it.
#[derive(Debug)]
pub(crate) struct Staging {
    buffer: Buffer,
    used: usize,
}

impl Staging {
    /// 64 ordinary frames, or three of the largest.
    const SIZE: usize = 256 << 10;

    pub(crate) fn new(environment: &Environment) -> Result<Self> {
        let buffer = Buffer::new(&environment.arena, Self::SIZE).map_err(Error::from_arena)?;
        Ok(Self { buffer, used: 0 })
    }

    pub(crate) fn clear(&mut self) {
        self.used = 0;
    }

    /// Adds a packet, unless there is no room left. There is always room for one.
    #[inline]
    pub(crate) fn push(&mut self, packet: &[u8], time: u64) -> Option<Frame> {
        let (head, len) = (self.buffer.start() + self.used as u32, packet.len() as u32);
        let room = self.buffer.get_mut(self.used..self.used + Frame::room_for(len) as usize)?;
        let (headroom, rest) = room.split_at_mut(Frame::HEADROOM as usize);
        headroom.fill(0);
        rest[..packet.len()].copy_from_slice(packet);
        self.used += room.len();
        Some(Frame { head, ..Frame::new(head + Frame::HEADROOM, len, time) })
    }

    /// Holds a copy of a frame from another arena, in the place of all that it held.
    pub(crate) fn copy_from(&mut self, arena: &xdplane_arena::Arena, frame: &Frame) -> Frame {
        arena.read(frame.data, &mut self.buffer[..frame.size() as usize]);
        Frame::new(self.buffer.start(), frame.size(), frame.time)
    }

    /// The bytes of a frame that came from [`push`](Self::push).
    #[inline]
    pub(crate) fn bytes(&self, frame: &Frame) -> &[u8] {
        &self.buffer[(frame.data - self.buffer.start()) as usize..][..frame.size() as usize]
    }
}
