//! Run a program over a capture file, or over generated traffic.
//!
//! ```
//! use xdplane::replay::{CaptureWriter, Input, Replay, Traffic};
//! use xdplane::{Engine, Object, Verdict};
//!
//! let mut engine = Engine::builder(&Object::builtin("bounce")?).build()?;
//! let input = Input::generate(&Traffic::new().mix("udp"), 1000)?; // or Input::open("in.pcap")?
//!
//! let mut replies = CaptureWriter::new(Vec::new(), "replies.pcap", &input)?;
//! let report = Replay::new(input).on_packet(|packet| replies.write(packet)).run(&mut engine)?;
//! replies.finish()?;
//!
//! assert_eq!(report.verdict(Verdict::Tx), 1000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The program's clock follows the packets' timestamps, and never goes backwards. If the engine has
//! several workers, each gets a thread, and all packets of a flow go to one of them, in order.
//! If it has programs for both directions, so do all packets between the same two hosts.
//! The workers of a program with timers take turns on one thread instead.

mod batch_size;
mod feed;
mod input;
mod local;
mod monitor;
mod packet_loop;
pub(crate) mod skipped;
mod stats;
mod steering;
mod traffic;
mod writer;

use std::io;
use std::ops::ControlFlow;
use std::time::Duration;

pub use input::Input;
pub(crate) use input::direction_seen_by;
pub(crate) use local::LocalAddresses;
use monitor::Monitor;
use packet_loop::sink::OnBatch;
#[doc(hidden)]
pub use packet_loop::sink::PacketBatch;
pub use traffic::Traffic;
pub use writer::CaptureWriter;

pub use crate::formats::EventFormat;
pub use crate::packet::Packet;
pub use crate::types::{FaultSite, Report, UnknownCause};
use crate::{Engine, Error, Object};

pub(crate) type OnProgress<'a> = Box<dyn FnMut(&Report) -> ControlFlow<()> + 'a>;

/// One run of an [`Input`] through an [`Engine`]. Its callbacks run on the caller's thread.
#[must_use]
pub struct Replay<'a> {
    input: Input,
    limit: Option<u64>,
    duration: Option<Duration>,
    on_batch: Option<OnBatch<'a>>,
    on_progress: Option<OnProgress<'a>>,
}

impl<'a> Replay<'a> {
    /// Prepares to run the whole of `input`.
    pub fn new(input: Input) -> Self {
        Self { input, limit: None, duration: None, on_batch: None, on_progress: None }
    }

    /// Ends the run after exactly this many packets, skipped ones included.
    pub fn limit(mut self, packets: u64) -> Self {
        self.limit = Some(packets);
        self
    }

    /// Ends the run after this much real time.
    pub fn duration(mut self, duration: Duration) -> Self {
        self.duration = Some(duration);
        self
    }

    /// Shows each packet to `callback` after its run, in input order. An error ends the replay.
    pub fn on_packet(self, mut callback: impl FnMut(&Packet<'_>) -> io::Result<()> + 'a) -> Self {
        self.on_batch(move |batch| batch.packets().try_for_each(|packet| callback(&packet)))
    }

    /// In place of [`on_packet`](Self::on_packet), shows many packets at a time.
    #[doc(hidden)]
    pub fn on_batch(
        mut self,
        callback: impl FnMut(&PacketBatch<'_>) -> io::Result<()> + 'a,
    ) -> Self {
        self.on_batch = Some(Box::new(callback));
        self
    }

    /// Shows the totals so far to `callback` ten to a hundred times a second, even while the input
    /// is silent. `Break` ends the run cleanly.
    pub fn on_progress(mut self, callback: impl FnMut(&Report) -> ControlFlow<()> + 'a) -> Self {
        self.on_progress = Some(Box::new(callback));
        self
    }

    /// Runs the packets. A program's [`Fault`](crate::Fault) is not an error: see
    /// [`Report::faults`].
    ///
    /// # Errors
    /// If the capture turns out cut or damaged, or `on_packet` fails. The packets before that point
    /// have run, and the error has their report. Also if none of a file's packets could run, or
    /// one that a host would have run could not be read.
    pub fn run(self, engine: &mut Engine) -> Result<Report, Unfinished> {
        let expected = [self.input.packets(), self.limit].into_iter().flatten().min();
        let mut monitor = Monitor::new(engine, expected, self.duration, self.on_progress);
        let limit = self.limit.unwrap_or(u64::MAX);
        let (name, input) = (self.input.name(), self.input.seen_by(engine));
        let outcome = packet_loop::run(engine, input, limit, self.on_batch, &mut monitor);
        engine.workers.iter_mut().for_each(|worker| worker.cpu.timers.serves_all_workers = false);
        let report = monitor.finish();
        match outcome.and_then(|()| skipped::check(&report).map_err(|error| error.about(name))) {
            Ok(()) => Ok(report),
            Err(error) => Err(Unfinished { report: Box::new(report), error }),
        }
    }
}

/// A replay that an error ended early.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct Unfinished {
    report: Box<Report>,
    error: Error,
}

impl Unfinished {
    /// The report for the packets that ran, and the error.
    pub fn into_parts(self) -> (Report, Error) {
        (*self.report, self.error)
    }
}

impl From<Unfinished> for Error {
    fn from(unfinished: Unfinished) -> Self {
        unfinished.error
    }
}

/// An engine that changes nothing, so that a replay on it shows each packet as it was captured.
pub(crate) fn pass_through() -> Result<Engine, Error> {
    Engine::builder(&Object::builtin("pass")?).build()
}
