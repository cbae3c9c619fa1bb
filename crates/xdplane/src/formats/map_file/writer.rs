//! Writes a map file, an entry to a line, so that two files can be compared with any text tool.

use std::io::{self, BufWriter, Write};

use serde_json::json;
use xdplane_abi::map_type::Class;
use xdplane_object::Slot;
use xdplane_object::value::digits;

use super::FORMAT;
use crate::map::{Rows, compare_keys};
use crate::{Engine, Map};

pub(in crate::formats) fn write(engine: &Engine, out: &mut dyn Write) -> io::Result<()> {
    Writer { engine, out: BufWriter::with_capacity(64 << 10, out) }.file()
}

/// How many bits a Bloom filter sets for a value.
pub(super) fn hashes(map: &Map) -> u64 {
    const LINUX_DEFAULT: u64 = 5;
    Some(map.definition().extra).filter(|&hashes| hashes > 0).unwrap_or(LINUX_DEFAULT)
}

struct Writer<'a> {
    engine: &'a Engine,
    out: BufWriter<&'a mut dyn Write>,
}

impl Writer<'_> {
    fn file(mut self) -> io::Result<()> {
        write!(self.out, "{{\"format\":{FORMAT},")?;
        if let Some(time) = self.engine.boot_time() {
            write!(self.out, "\"boot_time\":\"{}\",", humantime::format_rfc3339_micros(time))?;
        }
        write!(self.out, "\"maps\":{{")?;
        let maps = self.engine.stateful_maps().map_err(io::Error::other)?;
        self.lines(maps, |this, (index, map)| {
            write!(this.out, "{}:", json!(map.name()))?;
            this.map(index, &map)
        })?;
        writeln!(self.out, "}}}}")?;
        self.out.flush()
    }

    fn lines<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut line: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut any = false;
        for item in items {
            self.out.write_all(if std::mem::replace(&mut any, true) { b",\n" } else { b"\n" })?;
            line(self, item)?;
        }
        self.out.write_all(if any { b"\n" } else { b"" })
    }

    fn map(&mut self, index: usize, map: &Map) -> io::Result<()> {
        let (kind, most) = (map.kind(), map.definition().max_entries);
        write!(self.out, "{{\"type\":\"{kind}\",\"key_size\":{},", map.key_size())?;
        write!(self.out, "\"value_size\":{},\"max_entries\":{most}", map.value_size())?;
        if map.definition().frozen {
            write!(self.out, ",\"constant\":true")?;
        }
        match map.class() {
            Class::Array | Class::Keyed => self.values(map)?,
            Class::Programs | Class::Maps => self.slots(index)?,
            Class::Sequence | Class::Samples => self.items(map)?,
            Class::Set => self.bits(map)?,
            Class::Events => {}
        }
        write!(self.out, "}}")
    }

    fn values(&mut self, map: &Map) -> io::Result<()> {
        let rows = Rows::of(map).map_err(io::Error::other)?;
        write!(self.out, ",\"entries\":[")?;
        let mut line = Vec::new();
        self.lines(rows.iter(), |this, (key, value)| {
            line.clear();
            entry(map, key, value, &mut line);
            this.out.write_all(&line)
        })?;
        write!(self.out, "]")
    }

    fn slots(&mut self, index: usize) -> io::Result<()> {
        let Engine { object, runtime, .. } = self.engine;
        let mut slots = runtime.slots(index).map_err(io::Error::other)?;
        slots.sort_by(|(a, _), (b, _)| compare_keys(a, b));
        write!(self.out, ",\"entries\":[")?;
        self.lines(slots, |this, (key, slot)| {
            write!(this.out, "{{\"key\":\"{}\",", hex::encode(key))?;
            match slot {
                Slot::Program(at) => {
                    write!(this.out, "\"program\":{}", json!(object.programs[at].name))?
                }
                Slot::Map(at) if at < object.maps.len() => {
                    write!(this.out, "\"map\":{}", json!(object.maps[at].name))?;
                }
                Slot::Map(at) => {
                    write!(this.out, "\"inner\":")?;
                    this.map(at, &this.engine.map_at(at).map_err(io::Error::other)?)?;
                }
            }
            write!(this.out, "}}")
        })?;
        write!(self.out, "]")
    }

    fn items(&mut self, map: &Map) -> io::Result<()> {
        write!(self.out, ",\"items\":[")?;
        let items = map.items().map_err(io::Error::other)?;
        self.lines(items, |this, item| write!(this.out, "\"{}\"", hex::encode(item)))?;
        write!(self.out, "]")
    }

    /// Linux shows nobody a filter's bits.
    fn bits(&mut self, map: &Map) -> io::Result<()> {
        write!(self.out, ",\"hashes\":{}", hashes(map))?;
        match map.store.vm().and_then(|map| map.bitmap()) {
            Some(bits) if bits.iter().any(|&byte| byte != 0) => {
                write!(self.out, ",\"bits\":\"{}\"", hex::encode(bits))
            }
            Some(_) => Ok(()),
            None => write!(self.out, ",\"comment\":\"its bits cannot be read from the kernel\""),
        }
    }
}

/// Appends an entry. Its readable form goes into a comment, which readers of the format skip.
fn entry(map: &Map, key: &[u8], value: &[u8], line: &mut Vec<u8>) {
    const LARGEST_READABLE: usize = 1 << 16;
    line.extend_from_slice(br#"{"key":""#);
    digits::hex(key, line);
    if map.kind().is_per_cpu() {
        line.extend_from_slice(br#"","values":[""#);
        for (index, copy) in value.chunks(map.value_size()).enumerate() {
            line.extend_from_slice(if index == 0 { b"" } else { br#"",""# });
            digits::hex(copy, line);
        }
        line.extend_from_slice(br#""]"#);
    } else {
        line.extend_from_slice(br#"","value":""#);
        digits::hex(value, line);
        line.push(b'"');
    }
    let types = map.types();
    if !(types.key.is_opaque() && types.value.is_opaque()) && map.value_size() <= LARGEST_READABLE {
        line.extend_from_slice(br#","comment":{"key":"#);
        types.key.write_json(key, line);
        line.extend_from_slice(br#","value":"#);
        types.value.write_json(value, line);
        line.push(b'}');
    }
    line.push(b'}');
}
