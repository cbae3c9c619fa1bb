//! Writes a replay's events as lines of JSON.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::Duration;

use serde_json::Value;
use xdplane_abi::map_type::Class;
use xdplane_kernel::reporting::PRINTS;
use xdplane_object::MapSpec;
use xdplane_object::btf::{self, Btf, TypeId};
use xdplane_object::value::{Layout, digits};

use crate::packet::Packet;
use crate::types::list;
use crate::{Engine, Error, ErrorKind, Event, EventKind, Result};

/// How each line starts, with the version of the format.
const START: &[u8] = br#"{"format":1"#;

/// How an engine's events are written as JSON: docs/guides/events.md describes the lines.
#[derive(Clone, Debug)]
pub struct EventFormat {
    btf: Option<Btf>,
    /// Each ring buffer and perf event array, by name.
    maps: BTreeMap<String, EventMap>,
}

#[derive(Clone, Debug)]
struct EventMap {
    /// Its name as JSON.
    name: String,
    record_type: Option<RecordType>,
}

#[derive(Clone, Debug)]
struct RecordType {
    /// Its name as JSON.
    name: String,
    layout: Layout,
}

impl RecordType {
    fn new(btf: &Btf, id: TypeId) -> Self {
        Self {
            name: Value::from(btf.type_name(id)).to_string(),
            layout: Layout::of_type(btf, id, ""),
        }
    }

    fn append(&self, data: &[u8], line: &mut Vec<u8>) {
        const FIELDS: &[u8] = br#","fields":"#;
        line.extend_from_slice(br#","type":"#);
        line.extend_from_slice(self.name.as_bytes());
        line.extend_from_slice(br#","value":"#);
        let start = line.len();
        self.layout.write_plain_json(data, line);
        let Some((record, rest)) = data.split_at_checked(self.layout.size()) else { return };
        let value = start..line.len();
        line.extend_from_slice(FIELDS);
        self.layout.write_json(record, line);
        let fields = &line[value.end + FIELDS.len()..];
        if !fields.starts_with(b"{") || *fields == line[value.clone()] {
            line.truncate(value.end);
        }
        if !rest.is_empty() {
            append_hex(br#","rest":""#, rest, line);
        }
    }
}

impl EventFormat {
    /// Decodes the records of those maps that declare a struct or union as their value.
    pub fn new(engine: &Engine) -> Self {
        Self::of(&engine.object)
    }

    pub(crate) fn of(object: &xdplane_object::Object) -> Self {
        let btf = object.btf.clone();
        let takes_events = |map: &&MapSpec| map.kind.class() == Class::Events;
        let maps = object.maps.iter().filter(|map| map.name != PRINTS).filter(takes_events);
        let describe = |map: &MapSpec| {
            let typed = btf.as_ref().zip(map.value_type);
            let typed = typed.filter(|&(btf, id)| !btf.members(id).is_empty());
            let record_type = typed.map(|(btf, id)| RecordType::new(btf, id));
            EventMap { name: Value::from(map.name.as_str()).to_string(), record_type }
        };
        let maps = maps.map(|map| (map.name.clone(), describe(map))).collect();
        Self { btf, maps }
    }

    /// Decodes a map's records as a type of the object's, such as `alert` or `struct alert`.
    pub fn record_type(mut self, map: &str, type_name: &str) -> Result<Self> {
        let Some(EventMap { record_type, .. }) = self.maps.get_mut(map) else {
            let known: BTreeSet<_> = self.maps.keys().map(String::as_str).collect();
            return Err(Error::not_found(
                "ring buffer or perf event array",
                map,
                known.into_iter(),
            ));
        };
        *record_type = Some(find_type(self.btf.as_ref(), type_name)?);
        Ok(self)
    }

    /// Writes a line for each event of a packet and its timers. `destination` should be buffered.
    #[inline]
    pub fn write(&self, packet: &Packet<'_>, mut destination: impl Write) -> io::Result<()> {
        let mut lines = Vec::new();
        self.append(packet, &mut lines);
        destination.write_all(&lines)
    }

    /// As [`write`](Self::write), straight into a buffer.
    #[doc(hidden)]
    #[inline]
    pub fn append(&self, packet: &Packet<'_>, lines: &mut Vec<u8>) {
        let has_timers = !packet.ran.logs.timers.is_empty();
        if has_timers {
            self.append_timers(packet, false, lines);
        }
        for event in packet.ran.events() {
            let (kind, map) = packet.program.source_of(event.channel);
            let when = (Some(packet.number()), packet.timestamp());
            self.append_line(when, (kind, map.as_deref()), event.bytes, lines);
        }
        if has_timers {
            self.append_timers(packet, true, lines);
        }
    }

    #[cold]
    fn append_timers(&self, packet: &Packet<'_>, follow_packet: bool, lines: &mut Vec<u8>) {
        for run in packet.timers().filter(|run| run.follows_packet == follow_packet) {
            run.events.iter().for_each(|event| self.append_event(event, run.time, lines));
        }
    }

    /// Writes a line for an event that has no packet's number. `time` counts from 1970.
    pub fn write_event(
        &self,
        event: &Event,
        time: Duration,
        mut destination: impl Write,
    ) -> io::Result<()> {
        let mut line = Vec::new();
        self.append_event(event, time, &mut line);
        destination.write_all(&line)
    }

    /// As [`write_event`](Self::write_event), straight into a buffer.
    #[doc(hidden)]
    pub fn append_event(&self, event: &Event, time: Duration, lines: &mut Vec<u8>) {
        self.append_line((None, time), (event.kind(), event.map()), event.data(), lines);
    }

    /// An event as its line has it, without the format's version and the time.
    #[doc(hidden)]
    pub fn json(&self, event: &Event) -> Value {
        let mut line = Vec::new();
        self.append_event(event, Duration::ZERO, &mut line);
        let mut line: serde_json::Map<_, _> = serde_json::from_slice(&line).unwrap_or_default();
        line.retain(|key, _| key != "format" && key != "time");
        line.into()
    }

    fn append_line(
        &self,
        (number, time): (Option<u64>, Duration),
        (kind, map): (EventKind, Option<&str>),
        data: &[u8],
        line: &mut Vec<u8>,
    ) {
        let start = line.len();
        line.reserve(512);
        line.extend_from_slice(START);
        if let Some(number) = number {
            line.extend_from_slice(br#","n":"#);
            digits::decimal(number, line);
        }
        line.extend_from_slice(br#","time":""#);
        digits::decimal(time.as_secs(), line);
        // The leading one keeps the zeroes, and then gives way to the point.
        let point = line.len();
        digits::decimal(1_000_000_000 + time.subsec_nanos(), line);
        line[point] = b'.';
        line.extend_from_slice(br#"","kind":""#);
        line.extend_from_slice(kind.name().as_bytes());
        line.push(b'"');
        let known = map.and_then(|name| self.maps.get(name));
        if let Some(name) = map {
            line.extend_from_slice(br#","map":"#);
            match known {
                Some(map) => line.extend_from_slice(map.name.as_bytes()),
                None => append_string(name, line),
            }
        }
        append_hex(br#","data":""#, data, line);
        if kind == EventKind::Printk {
            line.extend_from_slice(br#","text":"#);
            // The strict check is several times as fast.
            let text =
                str::from_utf8(data).map_or_else(|_| String::from_utf8_lossy(data), Cow::from);
            append_string(&text, line);
        }
        if let Some(record_type) = known.and_then(|map| map.record_type.as_ref()) {
            record_type.append(data, line);
        }
        line.extend_from_slice(b"}\n");
        if line[start..].iter().fold(0, |most, &byte| byte.max(most)) >= DELETE {
            escape_all_but_ascii(start, line);
        }
    }

    pub(crate) fn layout(&self, event: &Event) -> Option<&Layout> {
        Some(&self.maps.get(event.map()?)?.record_type.as_ref()?.layout)
    }
}

/// `label` ends with the opening quote.
#[inline]
fn append_hex(label: &[u8], bytes: &[u8], line: &mut Vec<u8>) {
    line.extend_from_slice(label);
    digits::hex(bytes, line);
    line.push(b'"');
}

fn append_string(text: &str, line: &mut Vec<u8>) {
    serde_json::to_writer(line, text).expect("writing to memory never fails");
}

/// The first character that JSON would let through, and that is escaped all the same.
const DELETE: u8 = 0x7f;

/// Does so from `start` on, so that packet bytes which a program prints cannot control a terminal.
#[cold]
fn escape_all_but_ascii(start: usize, line: &mut Vec<u8>) {
    for unit in String::from_utf8_lossy(&line.split_off(start)).encode_utf16() {
        if unit < DELETE.into() {
            line.push(unit as u8);
        } else {
            line.extend_from_slice(br"\u");
            digits::hex(&unit.to_be_bytes(), line);
        }
    }
}

fn find_type(btf: Option<&Btf>, name: &str) -> Result<RecordType> {
    let refuse = |message: String| Error::new(ErrorKind::NotFound, message);
    let btf = btf.ok_or_else(|| refuse("the object has no types; build it with -g".into()))?;
    let keywords = ["struct ", "union ", "enum "];
    let bare = keywords.iter().find_map(|word| name.strip_prefix(word)).unwrap_or(name).trim();
    let is_type = |&(id, found): &(TypeId, &btf::Type)| {
        !matches!(found.kind, btf::Kind::Variable { .. }) && btf.size_of(id).is_some()
    };
    btf.find(bare).find(is_type).map(|(id, _)| RecordType::new(btf, id)).ok_or_else(|| {
        let records = btf.iter().filter(is_type).filter(|&(id, _)| !btf.members(id).is_empty());
        let names: BTreeSet<_> = records.map(|(_, found)| found.name.as_str()).collect();
        refuse(format!(
            "the object has no type `{bare}`; its structs and unions are: {}. Clang leaves out a \
             type that only local variables use; to keep it, add the global `const struct {bare} \
             *unused_{bare} __attribute__((unused));`",
            list(names.into_iter().filter(|name| !name.is_empty()))
        ))
    })
}
