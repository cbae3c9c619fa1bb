//! The files that a run writes.
//!
//! A [`Plan`] refuses outputs that would destroy something, `destination` opens all or none, and
//! [`Outputs`] feeds them. One that fails does not keep the others from being completed.
//! In a live run none can hold anything up either: what it cannot take is counted, in `backlog`.

mod backlog;
mod destination;
mod identity;
mod lines;
mod packet_log;
mod pipe;
mod plan;
mod whole_file;

use std::io;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use xdplane::Event;
use xdplane::replay::{CaptureWriter, EventFormat, Input, Packet, PacketBatch};

use self::backlog::Backlog;
use self::lines::Lines;
use self::plan::{Content, Target};
use crate::format::numbers::counted;
use crate::process::background_writer::BackgroundWriter;
use crate::process::console;

pub use destination::{Destination, check_all, open_only};
pub use plan::Plan;
pub use whole_file::WholeFile;

pub struct Outputs {
    open: Vec<Output>,
    failures: Vec<Error>,
    /// Whether packets may arrive slowly, so that output is flushed before its buffers are full.
    is_live: bool,
}

struct Output {
    name: String,
    encoder: Encoder,
    /// Whether whoever writes the input may be waiting for it. A compressed capture would grow if it
    /// were flushed for each packet.
    answers: bool,
    /// Only in a live run.
    backlog: Option<Backlog>,
}

#[derive(Default)]
pub struct Finished {
    /// Every failure of the run.
    pub errors: Vec<Error>,
    /// The packets and events that a live run could not write.
    pub unwritten: u64,
}

enum Encoder {
    /// For each return code, whether its packets are written.
    Capture(CaptureWriter<Destination>, [bool; 5]),
    PacketLog(Lines),
    Events(Box<EventFormat>, Lines),
}

impl Outputs {
    /// Without an input, the packets are live.
    pub fn open(plan: &Plan, input: Option<&Input>, events: Option<&EventFormat>) -> Result<Self> {
        let in_background =
            |writer: BackgroundWriter| (Box::new(writer.clone()) as Destination, Some(writer));
        let opened: Vec<_> = match input {
            Some(_) => destination::open_all(plan)?.into_iter().map(|it| (it, None)).collect(),
            None => destination::open_all_live(plan)?.into_iter().map(in_background).collect(),
        };
        let start = |(target, opened)| Output::start(target, opened, input, events);
        Ok(Self {
            open: plan.targets.iter().zip(opened).map(start).collect::<Result<_>>()?,
            failures: Vec::new(),
            is_live: input.is_none_or(Input::is_stream),
        })
    }

    pub fn wants_packets(&self) -> bool {
        !self.open.is_empty()
    }

    /// Adds packets of a replay.
    pub fn write_batch(&mut self, batch: &PacketBatch<'_>) {
        self.for_each(|output| output.encoder.write_batch(batch));
        if self.is_live && batch.ends_read() {
            self.for_each(|output| if output.answers { output.flush() } else { Ok(()) });
        }
    }

    /// Adds a live packet.
    #[inline]
    pub fn write(&mut self, packet: &Packet<'_>) {
        self.offer(|encoder| encoder.records(packet), |encoder| encoder.write(packet));
    }

    /// Adds a frame that has no verdict to each capture.
    #[inline]
    pub fn write_frame(&mut self, time: Duration, frame: &[u8]) {
        let records = |encoder: &Encoder| matches!(encoder, Encoder::Capture(..)).into();
        self.offer(records, |encoder| match encoder {
            Encoder::Capture(writer, _) => writer.write_frame(time, frame),
            _ => Ok(()),
        });
    }

    /// Adds an event whose packet is not known.
    pub fn write_event(&mut self, event: &Event, time: Duration) {
        let records = |encoder: &Encoder| matches!(encoder, Encoder::Events(..)).into();
        self.offer(records, |encoder| match encoder {
            Encoder::Events(format, lines) => {
                lines.add(|out| format.append_event(event, time, out))
            }
            _ => Ok(()),
        });
    }

    /// For the events of programs that have replaced the first.
    pub fn set_event_format(&mut self, new: &EventFormat) {
        for output in &mut self.open {
            if let Encoder::Events(format, _) = &mut output.encoder {
                **format = new.clone();
            }
        }
    }

    pub fn flush_if_live(&mut self) {
        if self.is_live {
            self.for_each(Output::flush);
        }
    }

    pub fn has_failed(&self) -> bool {
        let mut backlogs = self.open.iter().flat_map(|output| &output.backlog);
        !self.failures.is_empty() || backlogs.any(Backlog::has_failed)
    }

    /// Completes the outputs.
    pub fn finish(self) -> Finished {
        let mut finished = Finished { errors: self.failures, unwritten: 0 };
        self.open.into_iter().for_each(|output| output.finish(&mut finished));
        finished
    }

    /// `records` says how many `write` would add.
    #[inline]
    fn offer(
        &mut self,
        records: impl Fn(&Encoder) -> u64,
        write: impl Fn(&mut Encoder) -> io::Result<()>,
    ) {
        // If the disk fills up, a file is truncated to its last mark.
        const LINES_BETWEEN_MARKS: u64 = 128;
        self.for_each(|output| {
            let Some(backlog) = &mut output.backlog else { return write(&mut output.encoder) };
            if backlog.admits(records(&output.encoder)) {
                write(&mut output.encoder)?;
            }
            let is_due = backlog.unmarked() >= LINES_BETWEEN_MARKS;
            if is_due && !matches!(output.encoder, Encoder::Capture(..)) {
                output.flush()
            } else {
                Ok(())
            }
        });
    }

    /// Closes any output for which `action` fails.
    #[inline]
    fn for_each(&mut self, action: impl Fn(&mut Output) -> io::Result<()>) {
        self.open.retain_mut(|output| {
            let done = action(output).with_context(|| cannot_write(&output.name));
            done.map_err(|error| self.failures.push(error)).is_ok()
        });
    }
}

impl Output {
    fn start(
        target: &Target,
        (destination, writer): (Destination, Option<BackgroundWriter>),
        input: Option<&Input>,
        events: Option<&EventFormat>,
    ) -> Result<Self> {
        let name = target.name();
        let encoder = match target.content {
            Content::Capture(verdicts) => {
                let writer = match input {
                    Some(input) => CaptureWriter::new(destination, &target.path, input),
                    None => CaptureWriter::live(destination, &target.path),
                };
                Encoder::Capture(writer.with_context(|| cannot_write(&name))?, verdicts)
            }
            Content::PacketLog => Encoder::PacketLog(Lines::new(destination)),
            Content::Events => {
                let format = events.context("there is no program to emit events")?;
                Encoder::Events(format.clone().into(), Lines::new(destination))
            }
        };
        let unit = if matches!(target.content, Content::Events) { "event" } else { "packet" };
        let answers = target.is_stdout || !matches!(encoder, Encoder::Capture(..));
        Ok(Self {
            name,
            encoder,
            answers,
            backlog: writer.map(|writer| Backlog::new(writer, unit)),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(backlog) = &mut self.backlog else { return self.encoder.flush() };
        backlog.warn_of_losses(&self.name);
        // A compressor emits bytes at every flush, and those must not pile up behind a stalled
        // reader.
        if backlog.unmarked() > 0 || !backlog.has_started() {
            self.encoder.flush()?;
            backlog.mark();
        }
        Ok(())
    }

    fn finish(self, finished: &mut Finished) {
        let done = match self.encoder {
            Encoder::Capture(writer, _) => {
                if let inexact @ 1.. = writer.inexact_timestamps() {
                    console::warn(format_args!(
                        "{}: this pcap file cannot hold {} exactly; write a .pcapng to keep them",
                        self.name,
                        counted(inexact, "timestamp")
                    ));
                }
                writer.finish().map(drop)
            }
            mut lines => lines.flush(),
        };
        finished.errors.extend(done.with_context(|| cannot_write(&self.name)).err());
        if let Some((lost, error)) = self.backlog.and_then(|backlog| backlog.finish(&self.name)) {
            finished.unwritten += lost;
            finished.errors.push(error);
        }
    }
}

impl Encoder {
    #[inline]
    fn write(&mut self, packet: &Packet<'_>) -> io::Result<()> {
        match self {
            Self::Capture(writer, verdicts) if takes(verdicts, packet) => writer.write(packet),
            Self::Capture(..) => Ok(()),
            Self::PacketLog(lines) => lines.add(|out| packet_log::append(packet, out)),
            Self::Events(format, lines) => lines.add(|out| format.append(packet, out)),
        }
    }

    fn write_batch(&mut self, batch: &PacketBatch<'_>) -> io::Result<()> {
        match self {
            Self::Capture(writer, verdicts) => writer.write_batch(batch, *verdicts),
            Self::PacketLog(lines) => batch
                .packets()
                .try_for_each(|packet| lines.add(|out| packet_log::append(&packet, out))),
            Self::Events(format, lines) => {
                batch.packets().try_for_each(|packet| lines.add(|out| format.append(&packet, out)))
            }
        }
    }

    fn records(&self, packet: &Packet<'_>) -> u64 {
        match self {
            Self::Capture(_, verdicts) => takes(verdicts, packet).into(),
            Self::PacketLog(_) => 1,
            Self::Events(..) => packet.event_count() as u64,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Capture(writer, _) => writer.flush(),
            Self::PacketLog(lines) | Self::Events(_, lines) => lines.flush(),
        }
    }
}

/// An unknown code counts as ABORTED.
#[inline]
fn takes(verdicts: &[bool; 5], packet: &Packet<'_>) -> bool {
    packet.verdict().is_some_and(|it| *verdicts.get(it.code() as usize).unwrap_or(&verdicts[0]))
}

fn cannot_write(name: &str) -> String {
    format!("cannot write {name}")
}
