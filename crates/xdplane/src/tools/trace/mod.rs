//! See what a program does with one packet, line by line.
//!
//! ```
//! use xdplane::replay::{Input, Traffic};
//! use xdplane::trace::{Choice, Tracer};
//! use xdplane::{Engine, Object, Verdict};
//!
//! let mut engine = Engine::builder(&Object::builtin("count")?).build()?;
//! let input = Input::generate(&Traffic::new(), 100)?;
//! let (_, trace) = Tracer::new().find(&mut engine, input, Choice::Packet(7))?;
//!
//! for effect in trace.steps.iter().flat_map(|step| &step.effects) {
//!     println!("{effect}");
//! }
//! assert_eq!(trace.outcome.verdict(), Verdict::Drop);
//! # Ok::<(), xdplane::Error>(())
//! ```

mod builder;
mod describe;
mod step;
mod text;

use crate::types::bail;
use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

#[doc(hidden)]
pub use builder::Recording;
pub(super) use builder::steps_as_text;
pub use step::{Effect, Header, Instruction, Step, TimerTrace, Trace};
use xdplane_vm::watch::{TraceLog, Watch};

use crate::engine::Captured;
use crate::packet::Packet;
use crate::replay::{Input, OnProgress, Replay, pass_through};
use crate::types::Report;
use crate::{Direction, Engine, Error, ErrorKind, Outcome, Result, Unknown, Verdict};

/// Which packet of an input to trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// The one with this frame number, from 1.
    Packet(u64),
    /// The first that gets this verdict.
    Verdict(Verdict),
    /// The first that ends in a fault, or comes with a timer whose callback does.
    Fault,
}

/// Traces packets on an engine's first worker. The interpreter runs those, whatever the backend.
#[derive(Default)]
#[must_use]
pub struct Tracer<'a> {
    shows_instructions: bool,
    on_progress: Option<OnProgress<'a>>,
}

impl<'a> Tracer<'a> {
    /// A tracer that makes a step of each source line.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to make a step of each instruction, with its registers. A program without line
    /// information is always traced so.
    pub fn instructions(mut self, shows: bool) -> Self {
        self.shows_instructions = shows;
        self
    }

    /// As [`Replay::on_progress`], for [`find`](Self::find). The report's verdicts mean nothing.
    pub fn on_progress(mut self, callback: impl FnMut(&Report) -> ControlFlow<()> + 'a) -> Self {
        self.on_progress = Some(Box::new(callback));
        self
    }

    /// Runs one Ethernet frame, as [`Engine::run`] does.
    ///
    /// # Errors
    /// Also if the engine is in the kernel, which cannot be watched.
    pub fn run(&self, engine: &mut Engine, packet: impl AsRef<[u8]>) -> Result<Trace> {
        self.run_in(engine, engine.workers[0].directions[0], packet)
    }

    /// Runs one Ethernet frame that goes in a direction, as [`Engine::run_in`] does.
    ///
    /// # Errors
    /// As [`run`](Self::run).
    pub fn run_in(
        &self,
        engine: &mut Engine,
        direction: Direction,
        packet: impl AsRef<[u8]>,
    ) -> Result<Trace> {
        self.run_saved(engine, Captured::whole(packet.as_ref()), Some(direction))
    }

    pub(crate) fn run_saved(
        &self,
        engine: &mut Engine,
        Captured { bytes, len }: Captured<'_>,
        direction: Option<Direction>,
    ) -> Result<Trace> {
        engine.check_watchable("traced")?;
        let time = engine.workers[0].time();
        Ok(self.record(engine, 0, (bytes, len), time, direction)?.trace(engine))
    }

    /// Replays `input` up to the chosen packet, so that the maps and the clock are as that packet
    /// found them. Returns its frame number and its trace.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if there is no such packet, or no program can run on it.
    pub fn find(
        mut self,
        engine: &mut Engine,
        input: Input,
        choice: Choice,
    ) -> Result<(u64, Trace)> {
        engine.check_watchable("traced")?;
        let mut on_progress = self.on_progress.take();
        let (mut found, mut clock, mut earlier) = (None, Duration::ZERO, Earlier(None));
        let replayed = Replay::new(input.seen_by(engine))
            .on_packet(|packet| {
                if packet.skipped().is_none() {
                    clock = clock.max(packet.timestamp());
                }
                found = self.offer(engine, (packet, clock), choice, &mut earlier).transpose();
                // Only an error ends a replay at once.
                found.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::Interrupted.into()))
            })
            .on_progress(|report| {
                on_progress.as_mut().map_or(ControlFlow::Continue(()), |show| show(report))
            })
            .run(&mut pass_through()?);
        found.unwrap_or_else(|| Err(choice.not_among(replayed?.packets())))
    }

    fn offer(
        &self,
        engine: &mut Engine,
        (packet, time): (&Packet<'_>, Duration),
        choice: Choice,
        earlier: &mut Earlier,
    ) -> Result<Option<(u64, Trace)>> {
        let (number, data, len) = (packet.number(), packet.data(), packet.original_len());
        let direction = packet.marked_direction().filter(|_| engine.has_tc());
        match (choice, packet.skipped()) {
            (Choice::Packet(chosen), Some(why)) if chosen == number => {
                bail!(NotFound, "no program runs on packet {number}: it is {why}");
            }
            (_, Some(_)) => return Ok(None),
            (Choice::Packet(chosen), _) if chosen != number => {
                engine.workers[0].set_time(time);
                return engine.workers[0]
                    .run_saved(data, len, direction)
                    .map(|outcome| earlier.note(number, &outcome));
            }
            _ => {}
        }
        let recording = self.record(engine, 0, (data, len), time, direction)?;
        let outcome = &recording.outcome;
        let is_chosen = match choice {
            Choice::Packet(_) => true,
            Choice::Verdict(verdict) => verdict.name() == outcome.verdict().name(),
            Choice::Fault => outcome.any_fault().is_some(),
        };
        if !is_chosen {
            return Ok(earlier.note(number, outcome));
        }
        let trace = recording.trace(engine);
        Ok(Some((number, Trace { original_len: len, earlier_unknown: earlier.0.take(), ..trace })))
    }

    /// Runs a packet, which had `len` bytes on the wire, on the worker with an index.
    pub(crate) fn record(
        &self,
        engine: &mut Engine,
        worker: usize,
        (packet, len): (&[u8], u32),
        time: Duration,
        direction: Option<Direction>,
    ) -> Result<Recording> {
        let log = TraceLog::new(self.shows_instructions || engine.object.btf.is_none());
        let worker = &mut engine.workers[worker];
        let (mut earlier, earlier_timers) = (worker.cpu.watch.take(), worker.timers.count);
        let mut coverage = match earlier.as_deref_mut() {
            Some(Watch::Counts(counts)) => Some(counts),
            _ => None,
        };
        let counts = coverage.as_deref_mut().map(std::mem::take);
        worker.cpu.watch = Some(Box::new(Watch::TraceLog(log, counts)));
        worker.set_time(time);
        let outcome = worker.run_saved(packet, len, direction);
        let Some(Watch::TraceLog(log, counts)) = worker.cpu.watch.take().map(|watch| *watch) else {
            unreachable!("a run leaves its watch in place")
        };
        if let Some((coverage, counts)) = coverage.zip(counts) {
            *coverage = counts;
        }
        worker.cpu.watch = earlier;
        let timers = std::mem::take(&mut worker.timers.traces);
        Ok(Recording {
            packet: packet.into(),
            direction: worker.pipeline.as_ref().map(|pipeline| pipeline.direction),
            outcome: outcome?,
            log,
            shows_instructions: self.shows_instructions,
            time,
            timers,
            timer_count: worker.timers.count - earlier_timers,
        })
    }
}

/// The first packet so far whose result was unknown. The maps may differ from then on.
struct Earlier(Option<(u64, Unknown)>);

impl Earlier {
    fn note<T>(&mut self, number: u64, outcome: &Outcome) -> Option<T> {
        self.0 = self.0.take().or_else(|| Some((number, outcome.unknowns().first()?.clone())));
        None
    }
}

impl Choice {
    fn not_among(self, packets: u64) -> Error {
        let message = match self {
            Self::Packet(number) => format!("there is no packet {number} among the {packets} read"),
            Self::Verdict(verdict) => format!("none of the {packets} packets read gets {verdict}"),
            Self::Fault => format!("none of the {packets} packets read ends in a fault"),
        };
        Error::new(ErrorKind::NotFound, message)
    }
}
