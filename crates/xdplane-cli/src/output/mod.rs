//! The files that a run writes.
//!
//! A [`Plan`] refuses outputs that would destroy something, `destination` opens all or none, and
//! [`Outputs`] feeds them. One that fails does not keep the others from being completed.

mod destination;
mod identity;
mod map_dump;
mod packet_log;
mod plan;
mod relay;

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::{Context, Error, Result};
use xdplane::Event;
use xdplane::replay::{CaptureWriter, EventFormat, Input, Packet};

use crate::console;
use crate::numbers::counted;
use destination::Destination;
pub use map_dump::MapDump;
use packet_log::PacketLog;
pub use plan::Plan;
use plan::{Content, Target};

pub struct Outputs {
    open: Vec<Output>,
    failures: Vec<Error>,
    /// Whether packets trickle in, so that a reader should not wait for buffers to fill.
    is_live: bool,
}

struct Output {
    name: String,
    encoder: Encoder,
}

enum Encoder {
    /// With the verdicts that it takes, by return code.
    Capture(CaptureWriter<Destination>, [bool; 5]),
    PacketLog(PacketLog<Destination>),
    Events(Box<EventFormat>, BufWriter<Destination>),
}

impl Outputs {
    /// Without an input, the packets are live.
    pub fn open(plan: &Plan, input: Option<&Input>, events: Option<&EventFormat>) -> Result<Self> {
        let opened = plan.targets.iter().zip(destination::open_all(plan)?);
        let open =
            opened.map(|(target, destination)| Output::start(target, destination, input, events));
        Ok(Self {
            open: open.collect::<Result<_>>()?,
            failures: Vec::new(),
            is_live: input.is_none_or(Input::is_stream),
        })
    }

    pub fn wants_packets(&self) -> bool {
        !self.open.is_empty()
    }

    #[inline]
    pub fn write(&mut self, packet: &Packet<'_>) {
        self.for_each(|encoder| encoder.write(packet));
    }

    /// Adds a frame that has no verdict to each capture.
    #[inline]
    pub fn write_frame(&mut self, time: Duration, frame: &[u8]) {
        self.for_each(|encoder| match encoder {
            Encoder::Capture(writer, _) => writer.write_frame(time, frame),
            _ => Ok(()),
        });
    }

    /// Adds an event whose packet is not known.
    pub fn write_event(&mut self, event: &Event, time: Duration) {
        self.for_each(|encoder| match encoder {
            Encoder::Events(format, out) => format.write_event(event, time, out),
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

    pub fn keep_readers_current(&mut self) {
        if self.is_live {
            self.for_each(Encoder::flush);
        }
    }

    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    /// Completes the outputs, and returns every failure of the run.
    pub fn finish(mut self) -> Vec<Error> {
        self.failures.extend(self.open.into_iter().filter_map(|output| output.finish().err()));
        self.failures
    }

    /// Closes any output for which `action` fails.
    #[inline]
    fn for_each(&mut self, action: impl Fn(&mut Encoder) -> io::Result<()>) {
        self.open.retain_mut(|output| {
            let done = action(&mut output.encoder).with_context(|| cannot_write(&output.name));
            done.map_err(|error| self.failures.push(error)).is_ok()
        });
    }
}

impl Output {
    fn start(
        target: &Target,
        destination: Destination,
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
            Content::PacketLog => Encoder::PacketLog(PacketLog::new(destination)),
            Content::Events => {
                let format = events.context("there is no program to emit events")?;
                Encoder::Events(format.clone().into(), BufWriter::new(destination))
            }
        };
        Ok(Self { name, encoder })
    }

    fn finish(self) -> Result<()> {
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
        done.with_context(|| cannot_write(&self.name))
    }
}

impl Encoder {
    #[inline]
    fn write(&mut self, packet: &Packet<'_>) -> io::Result<()> {
        match self {
            Self::Capture(writer, verdicts) => {
                // An unknown code counts as ABORTED.
                let takes = |code| *verdicts.get(code as usize).unwrap_or(&verdicts[0]);
                match packet.verdict() {
                    Some(verdict) if takes(verdict.code()) => writer.write(packet),
                    _ => Ok(()),
                }
            }
            Self::PacketLog(log) => log.write(packet),
            Self::Events(format, out) => format.write(packet, out),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Capture(writer, _) => writer.flush(),
            Self::PacketLog(log) => log.flush(),
            Self::Events(_, out) => out.flush(),
        }
    }
}

fn cannot_write(name: &str) -> String {
    format!("cannot write {name}")
}
