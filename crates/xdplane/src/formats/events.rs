//! Writes a replay's events as lines of JSON.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Value, json};
use xdplane_abi::map_type::Class;
use xdplane_kernel::reporting::PRINTS;
use xdplane_object::MapSpec;
use xdplane_object::btf::{self, Btf, TypeId};
use xdplane_object::value::Layout;

use crate::packet::Packet;
use crate::types::list;
use crate::{Engine, Error, ErrorKind, Event, EventKind, Result};

const FORMAT: u32 = 1;

/// How an engine's events are written as JSON: docs/guides/events.md describes the lines.
#[derive(Clone, Debug)]
pub struct EventFormat {
    btf: Option<Btf>,
    /// Each ring buffer and perf event array, with the type of its records.
    maps: HashMap<String, Option<(TypeId, Layout)>>,
}

impl EventFormat {
    /// Decodes the records of those maps that declare a struct or union as their value.
    pub fn new(engine: &Engine) -> Self {
        Self::of(&engine.object)
    }

    pub(crate) fn of(object: &xdplane_object::Object) -> Self {
        let btf = object.btf.clone();
        let has_members =
            |&id: &TypeId| btf.as_ref().is_some_and(|btf| !btf.members(id).is_empty());
        let takes_events = |map: &&MapSpec| map.kind.class() == Class::Events;
        let maps = object.maps.iter().filter(|map| map.name != PRINTS).filter(takes_events);
        let record =
            |map: &MapSpec| map.value_type.filter(has_members).map(|id| laid_out(btf.as_ref(), id));
        let maps = maps.map(|map| (map.name.clone(), record(map))).collect();
        Self { btf, maps }
    }

    /// Decodes a map's records as a type of the object's, such as `alert` or `struct alert`.
    pub fn record_type(mut self, map: &str, type_name: &str) -> Result<Self> {
        let Some(record_type) = self.maps.get_mut(map) else {
            let known: BTreeSet<_> = self.maps.keys().map(String::as_str).collect();
            return Err(Error::not_found(
                "ring buffer or perf event array",
                map,
                known.into_iter(),
            ));
        };
        *record_type = Some(laid_out(self.btf.as_ref(), find_type(self.btf.as_ref(), type_name)?));
        Ok(self)
    }

    /// Writes a line for each of a packet's events. `destination` should be buffered.
    #[inline]
    pub fn write(&self, packet: &Packet<'_>, mut destination: impl Write) -> io::Result<()> {
        let line = |event| self.line(Some(packet.number()), packet.timestamp(), &event);
        packet.events().try_for_each(|event| write_line(&line(event), &mut destination))
    }

    /// Writes a line for an event that has no packet's number. `time` counts from 1970.
    pub fn write_event(
        &self,
        event: &Event,
        time: Duration,
        mut destination: impl Write,
    ) -> io::Result<()> {
        write_line(&self.line(None, time, event), &mut destination)
    }

    fn line(&self, number: Option<u64>, time: Duration, event: &Event) -> Value {
        let (mut line, data) = (json!({ "format": FORMAT }), event.data());
        if let Some(number) = number {
            line["n"] = number.into();
        }
        line["time"] = format!("{}.{:09}", time.as_secs(), time.subsec_nanos()).into();
        line["kind"] = event.kind().to_string().into();
        if let Some(map) = event.map() {
            line["map"] = map.into();
        }
        line["data"] = hex::encode(data).into();
        if event.kind() == EventKind::Printk {
            line["text"] = String::from_utf8_lossy(data).into();
        }
        if let Some((btf, &(id, ref layout))) = self.btf.as_ref().zip(self.record(event)) {
            line["type"] = btf.type_name(id).into();
            line["value"] = layout.plain_json(data);
            let fields = data.get(..layout.size()).map(|record| layout.json(record));
            if let Some(fields) =
                fields.filter(|fields| fields.is_object() && *fields != line["value"])
            {
                line["fields"] = fields;
            }
            let rest = btf.size_of(id).and_then(|size| data.get(size as usize..));
            if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
                line["rest"] = hex::encode(rest).into();
            }
        }
        line
    }

    fn record(&self, event: &Event) -> Option<&(TypeId, Layout)> {
        self.maps.get(event.map()?)?.as_ref()
    }

    pub(crate) fn layout(&self, event: &Event) -> Option<&Layout> {
        self.record(event).map(|(_, layout)| layout)
    }
}

fn laid_out(btf: Option<&Btf>, id: TypeId) -> (TypeId, Layout) {
    let size = btf.and_then(|btf| btf.size_of(id)).unwrap_or(0);
    (id, Layout::new(btf, Some(id), size as usize, ""))
}

/// Escapes all but ASCII, so that packet bytes which a program prints cannot control a terminal.
fn write_line(line: &Value, destination: &mut impl Write) -> io::Result<()> {
    let mut text = Vec::new();
    for unit in line.to_string().encode_utf16() {
        match unit {
            ..0x7f => text.push(unit as u8),
            _ => write!(text, "\\u{unit:04x}")?,
        }
    }
    text.push(b'\n');
    destination.write_all(&text)
}

fn find_type(btf: Option<&Btf>, name: &str) -> Result<TypeId> {
    let refuse = |message: String| Error::new(ErrorKind::NotFound, message);
    let btf = btf.ok_or_else(|| refuse("the object has no types; build it with -g".into()))?;
    let keywords = ["struct ", "union ", "enum "];
    let bare = keywords.iter().find_map(|word| name.strip_prefix(word)).unwrap_or(name).trim();
    let is_type = |&(id, found): &(TypeId, &btf::Type)| {
        !matches!(found.kind, btf::Kind::Variable { .. }) && btf.size_of(id).is_some()
    };
    btf.find(bare).find(is_type).map(|(id, _)| id).ok_or_else(|| {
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
