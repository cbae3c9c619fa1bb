//! Where a tap's copies go: lines of text, lines of JSON or pcapng.

use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xdplane::unstable::supervisor::tap::{Copies, Seen, TapWriter, Tapped};

use crate::args::TapArgs;
use crate::format::numbers::counted;
use crate::output::{self, Destination, Plan};
use crate::process::console;

/// How many copies are written at once. If that fails, all of them count as lost.
const CHUNK: usize = 256;

pub struct Sink {
    form: Form,
    /// What an error starts with.
    cannot_write: String,
    limit: u64,
    pub written: u64,
    /// By the tap, and since the output failed.
    pub lost: u64,
    unwritten: u64,
    /// How many of those the capture has been told of.
    noted: u64,
    failure: Option<io::Error>,
}

enum Form {
    Lines(Destination, fn(&Tapped) -> String),
    Capture(TapWriter<Destination>),
}

impl Sink {
    pub fn open(plan: &Plan, args: &TapArgs, interface: &str) -> Result<Self> {
        let (destination, cannot_write) = output::open_only(plan)?;
        let form = match &args.write {
            None => Form::Lines(destination, if args.json { json_line } else { text_line }),
            Some(path) => {
                let writer = TapWriter::new(destination, path, interface);
                let writer = writer.and_then(|mut writer| writer.flush().map(|()| writer));
                Form::Capture(writer.with_context(|| cannot_write.clone())?)
            }
        };
        let (limit, (written, lost, unwritten, noted, failure)) =
            (args.count.unwrap_or(u64::MAX), Default::default());
        Ok(Self { form, cannot_write, limit, written, lost, unwritten, noted, failure })
    }

    pub fn is_done(&self) -> bool {
        self.written >= self.limit || self.failure.is_some()
    }

    pub fn write(&mut self, Copies { mut packets, lost, .. }: Copies) {
        packets.truncate((self.limit - self.written).try_into().unwrap_or(usize::MAX));
        for chunk in packets.chunks(CHUNK) {
            if self.failure.is_none() {
                self.failure = self.write_chunk(chunk).err();
            }
            *if self.failure.is_none() { &mut self.written } else { &mut self.unwritten } +=
                chunk.len() as u64;
        }
        self.lost = lost + self.unwritten;
    }

    fn write_chunk(&mut self, packets: &[Tapped]) -> io::Result<()> {
        match &mut self.form {
            Form::Lines(destination, line) => destination
                .write_all(String::from_iter(packets.iter().map(|it| line(it) + "\n")).as_bytes()),
            Form::Capture(writer) => {
                let mut lost = self.lost - std::mem::replace(&mut self.noted, self.lost);
                packets.iter().try_for_each(|it| writer.write(it, std::mem::take(&mut lost)))?;
                writer.flush()
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        let finished = match (self.failure, self.form) {
            (Some(failure), _) => Err(failure),
            (None, Form::Capture(writer)) => writer.finish(self.lost),
            (None, Form::Lines(..)) => Ok(()),
        };
        finished.context(self.cannot_write)
    }
}

pub fn text_line(packet: &Tapped) -> String {
    let time = humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + packet.time);
    let (decision, len) = (packet.decision(), counted(packet.len.into(), "byte"));
    console::escape(&format!("{time} {decision}: {}, {len}", packet.summary()))
}

fn json_line(packet: &Tapped) -> String {
    console::json(&json_object(packet))
}

pub fn json_object(packet: &Tapped) -> Value {
    let (hook, code) = match packet.seen {
        Seen::At(hook, code) if hook.is_tc() => (Some(hook), Some(i64::from(code as i32))),
        Seen::At(hook, code) => (Some(hook), Some(code.into())),
        Seen::Bare(_) => (None, None),
    };
    json!({
        "format": 1,
        "time": format!("{}.{:09}", packet.time.as_secs(), packet.time.subsec_nanos()),
        "direction": packet.direction().to_string(),
        "hook": hook.map(|hook| hook.to_string()),
        "verdict": packet.verdict().name(),
        "code": code,
        "program": packet.program.as_deref(),
        "queue": hook.filter(|hook| !hook.is_tc()).map(|_| packet.queue),
        "cpu": packet.cpu,
        "summary": packet.summary(),
        "length": packet.len,
        "data": hex::encode(&packet.data),
    })
}
