//! Keys, values and registers in words, by the object's types.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use xdplane_abi::Errno;
use xdplane_object::value::{Part, short_hex};
use xdplane_vm::Environment;
use xdplane_vm::watch::{self, Call, Datum};

use super::Effect;
use crate::Map;
use crate::types::Change;

/// Writes to a larger value show as bytes.
const MOST_TYPED_BYTES: usize = 1 << 20;

pub(super) struct Describer<'a> {
    pub environment: &'a Environment,
    map_at: Box<dyn Fn(u32) -> Option<Map> + 'a>,
    /// Each keeps its types once they have been worked out.
    maps: RefCell<HashMap<u32, Option<Map>>>,
}

impl<'a> Describer<'a> {
    pub(super) fn new(
        environment: &'a Environment,
        map_at: impl Fn(u32) -> Option<Map> + 'a,
    ) -> Self {
        Self { environment, map_at: Box::new(map_at), maps: RefCell::default() }
    }

    fn map(&self, index: u32) -> Option<Map> {
        let mut maps = self.maps.borrow_mut();
        maps.entry(index).or_insert_with(|| (self.map_at)(index)).clone()
    }

    fn name(&self, map: u32) -> String {
        self.map(map).map_or("?".into(), |map| map.name().into())
    }

    pub(super) fn key(&self, map: Option<u32>, bytes: &[u8]) -> String {
        let map = map.and_then(|map| self.map(map)).filter(|map| map.key_size() == bytes.len());
        map.map_or_else(|| short_hex(bytes), |map| map.key_text(bytes))
    }

    fn value(&self, map: Option<u32>, bytes: &[u8]) -> String {
        let map = map.and_then(|map| self.map(map)).filter(|map| map.value_size() == bytes.len());
        map.map_or_else(|| short_hex(bytes), |map| map.value_text(bytes))
    }

    /// `map` is the one that keys and values belong to.
    pub(super) fn datum(&self, datum: &Datum, map: Option<u32>) -> String {
        match datum {
            Datum::Number(number) if i32::try_from(*number as i64).is_ok() => {
                (*number as i64).to_string()
            }
            Datum::Number(number) => format!("{number:#x}"),
            Datum::Context => "ctx".into(),
            Datum::InContext => "ctx->...".into(),
            Datum::Map(map) => self.name(*map),
            Datum::Packet(offset) => format!("data{offset:+}"),
            Datum::PacketEnd => "data_end".into(),
            Datum::Stack(0, offset) => format!("fp{offset:+}"),
            Datum::Stack(up, offset) => format!("fp[-{up}]{offset:+}"),
            Datum::Into(map, offset) => format!("{}[]{offset:+}", self.name(*map)),
            Datum::Connection(0) => "nf_conn".into(),
            Datum::Connection(offset) => format!("nf_conn{offset:+}"),
            Datum::Key(bytes) => self.key(map, bytes),
            Datum::Value(bytes) => self.value(map, bytes),
            Datum::Bytes(bytes) => text(bytes).unwrap_or_else(|| short_hex(bytes)),
            Datum::Null => "NULL".into(),
            Datum::Program(id) => {
                let first = watch::Instruction::new(self.environment, *id, 0);
                first.map_or("?", |first| first.function()).into()
            }
        }
    }

    pub(super) fn call(&self, Call { name, map, arguments, result, matched }: &Call) -> Effect {
        let show = |datum| self.datum(datum, *map);
        let result = result.as_ref().map(|result| match result {
            Datum::Number(number) => {
                let errno = i32::try_from(number.wrapping_neg()).ok().map(Errno);
                match errno.and_then(Errno::name) {
                    Some(name) => format!("{} ({name})", *number as i64),
                    None => (*number as i64).to_string(),
                }
            }
            Datum::Value(_) => format!("found {}", show(result)),
            _ => show(result),
        });
        Effect::Call {
            helper: name.clone(),
            map: map.map(|map| self.name(map)),
            key: arguments.iter().find(|datum| matches!(datum, Datum::Key(_))).map(show),
            arguments: arguments.iter().map(show).collect(),
            result,
            matched: matched.as_ref().map(|key| self.key(*map, key)),
        }
    }

    /// What a store of a few bytes at `offset` changed.
    pub(super) fn writes(
        &self,
        index: u32,
        key: &[u8],
        offset: usize,
        bytes: &[Vec<u8>; 2],
    ) -> Vec<Effect> {
        // A record has no type, and shows whole among the events.
        let Some(map) = self.map(index).filter(|map| map.value_size() > 0 && bytes[0] != bytes[1])
        else {
            return Vec::new();
        };
        let key = (!key.is_empty()).then(|| self.key(Some(index), key));
        let whole = key.as_ref().map_or(String::new(), |key| format!("{}[{key}]", map.name()));
        let (layout, range) = (&map.types().value, offset..offset + bytes[0].len());
        // Bitfields share their bytes, so a store can cover several parts and change only one.
        let changes: Vec<_> = match parts_in(layout.whole(), whole.clone(), &range) {
            Some(parts) if !parts.is_empty() && layout.size() <= MOST_TYPED_BYTES => {
                let values = bytes.each_ref().map(|bytes| {
                    let mut value = vec![0; layout.size()];
                    value[range.clone()].copy_from_slice(bytes);
                    value
                });
                let show = |part| values.each_ref().map(|value| layout.part_text(part, value));
                parts
                    .into_iter()
                    .filter_map(|(name, part)| Change::between(name, show(part)))
                    .collect()
            }
            _ => {
                let name = if key.is_some() { &whole } else { map.name() };
                vec![Change::new(format!("{name}[{range:?}]"), bytes.each_ref().map(hex::encode))]
            }
        };
        let effect = |change| Effect::Write { map: map.name().into(), key: key.clone(), change };
        changes.into_iter().map(effect).collect()
    }
}

/// The smallest parts that `range` touches, with their names; `None` if it cuts one in two.
fn parts_in<'a>(
    part: Part<'a>,
    name: String,
    range: &Range<usize>,
) -> Option<Vec<(String, Part<'a>)>> {
    let touches =
        |part: &Part<'_>| part.range().start < range.end && range.start < part.range().end;
    let dot = if name.is_empty() { "" } else { "." };
    let members = part.members().iter().map(|member| (part.inner(&member.shape), &member.name));
    let members = members
        .filter(|(part, _)| touches(part))
        .map(|(part, member)| (part, format!("{name}{dot}{member}")));
    let elements = part.elements().enumerate().filter(|(_, part)| touches(part));
    let inner: Vec<_> =
        members.chain(elements.map(|(at, part)| (part, format!("{name}[{at}]")))).collect();
    if inner.is_empty() {
        let is_whole = range.start <= part.range().start && part.range().end <= range.end;
        return is_whole.then(|| vec![(name, part)]);
    }
    let found: Vec<_> = inner
        .into_iter()
        .filter_map(|(part, name)| parts_in(part, name, range))
        .flatten()
        .collect();
    Some(found).filter(|found| !found.is_empty())
}

/// A C string, in quotes.
fn text(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes.strip_suffix(&[0])?).ok()?;
    let is_plain = |c: char| c.is_ascii_graphic() || c.is_ascii_whitespace();
    (text.len() > 1 && text.chars().all(is_plain)).then(|| format!("{text:?}"))
}
