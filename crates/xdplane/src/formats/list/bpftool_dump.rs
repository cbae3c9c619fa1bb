//! Reads the JSON of `bpftool map dump`, as a stream.

use std::fmt;
use std::io::BufReader;

use serde::de::{
    DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use xdplane_abi::remedy::Remedy;
use xdplane_object::value::bpftool::Json;
use xdplane_object::value::{Layout, Problem, prefix};

use super::entries::Entries;
use super::location::ListError;
use super::row::EntryPart;
use crate::text_file::Text;
use crate::{Error, Result};

const MEMBERS: [&str; 9] =
    ["key", "value", "values", "formatted", "id", "type", "name", "flags", "elements"];

/// Whether JSON that starts with `head` is a dump.
pub(super) fn is_one(head: &str) -> bool {
    let tight: String = head.chars().filter(|letter| !letter.is_whitespace()).collect();
    let first =
        tight.trim_start_matches('[').strip_prefix("{\"").and_then(|rest| rest.split_once('"'));
    let has = |member| tight.contains(&format!("\"{member}\":"));
    first.is_some_and(|(first, _)| MEMBERS.contains(&first))
        && (has("key") && (has("value") || has("values"))
            || has("elements") && has("flags")
            || tight.contains("\"0x"))
}

pub(super) fn read(text: Text<'_>, entries: &mut Entries<'_>) -> Result<()> {
    let places = entries.places;
    let is_untouched = text.head().lines().next().is_some_and(|line| line.trim() == "[{");
    let types = &entries.map.declared;
    let declared =
        [types.key, types.value].map(|id| Some(Layout::of_type(types.btf.as_ref()?, id?, "")));
    let mut dump = Dump { entries, declared, is_untouched, count: 0, filled: None, error: None };
    let mut reader = serde_json::Deserializer::from_reader(BufReader::new(text));
    let done = Walk(&mut dump).deserialize(&mut reader).and_then(|()| reader.end());
    done.map_err(|error| match dump.error.take() {
        Some(error) => error,
        None if error.is_syntax() && is_untouched => places.error(format!(
            "{error}; without -j, bpftool prints bitfields and pointers in a form that is not \
             JSON, so use `bpftool -j map dump`"
        )),
        None if error.is_data() => places.error(error),
        None => places.bad_json(error),
    })
}

struct Dump<'a, 'b> {
    entries: &'a mut Entries<'b>,
    /// The key and the value by their C types alone, which is how bpftool shows them.
    declared: [Option<Layout>; 2],
    /// Whether it has bpftool's exact formatting, which suggests that nobody has edited it.
    is_untouched: bool,
    count: usize,
    /// In a dump of several maps, the id of the one that has entries.
    filled: Option<String>,
    /// serde would keep only its text.
    error: Option<Error>,
}

impl Dump<'_, '_> {
    fn add(&mut self, entry: &Json) -> Result<()> {
        self.count += 1;
        let (number, places) = (self.count, self.entries.places);
        self.row(entry).map_err(|stop| places.quoting(number, "", stop))
    }

    fn row(&mut self, entry: &Json) -> Result<(), ListError> {
        let (key, value) = self.parts(entry)?;
        match self.entries.map.kind().is_per_cpu() {
            true => self.entries.push_copies(&key, &value, self.count),
            false => self.entries.push(&[key, value].concat(), self.count),
        }
    }

    /// The key, and the value or its copies.
    fn parts(&self, entry: &Json) -> Result<(Vec<u8>, Vec<u8>), Problem> {
        let (map, sides) = (self.entries.map, self.entries.row);
        let key =
            entry.get("key").ok_or("it has no `key`; for globals use `bpftool -j map dump`")?;
        let mut key = self.bytes(key, &sides.key, self.declared[0].as_ref())?;
        if sides.key.is_prefix() {
            prefix::clear_host_bits(&mut key);
        }
        let value = |json| self.bytes(json, &sides.value, self.declared[1].as_ref());
        match (entry.get("value"), entry.get("values"), map.kind().is_per_cpu()) {
            (Some(one), None, false) => Ok((key, value(one)?)),
            (None, Some(Json::List(each)), true) if !each.is_empty() => {
                let each = each
                    .iter()
                    .map(|copy| value(copy.get("value").ok_or("a copy has no `value`")?));
                Ok((key, each.collect::<Result<Vec<_>, _>>()?.concat()))
            }
            (.., true) => Err("the map is per-CPU, so an entry needs `values`".into()),
            _ => Err("the map is not per-CPU, so an entry needs one `value`".into()),
        }
    }

    fn bytes(
        &self,
        json: &Json,
        side: &EntryPart<'_>,
        declared: Option<&Layout>,
    ) -> Result<Vec<u8>, Problem> {
        let (name, size) = (side.name, side.layout.size());
        if let Some(Json::Text(error)) = json.get("error") {
            return Err(format!("bpftool could not read its {name}: {error}"));
        }
        if let Some(bytes) = json.bytes() {
            let problem =
                format!("its {name} has {} bytes, and the map's have {size}", bytes.len());
            return if bytes.len() == size { Ok(bytes) } else { Err(problem) };
        }
        let stored = match declared.filter(|layout| layout.size() == size) {
            Some(layout) => layout.parse_bpftool(json),
            None => Err("the map has no types here; use `bpftool -j map dump`".into()),
        };
        if self.is_untouched {
            return stored.map_err(|problem| format!("{name}: {problem}"));
        }
        match (stored, side.layout.parse(&json.text())) {
            (Ok(bytes), Ok(written)) if written != bytes => Err(format!(
                "its {name} may be in bpftool's byte order or as people write it; use `bpftool -j \
                 map dump`, or {} with `key,value=value`",
                Remedy::ListField
            )),
            (Ok(bytes), _) => Ok(bytes),
            (Err(_), written) => written.map_err(|problem| format!("{name}: {problem}")),
        }
    }

    /// `bpftool map dump name NAME` prints every map of that name.
    fn end_map(&mut self, map: &Json, first: usize) -> Result<()> {
        let id = map.get("id").map(Json::text).unwrap_or_default();
        match (first < self.count).then(|| self.filled.replace(id.clone())).flatten() {
            Some(other) => Err(self.entries.places.error(format!(
                "it has the entries of several maps, with the ids {other} and {id}; dump one by \
                 its id"
            ))),
            None => Ok(()),
        }
    }
}

struct Walk<'d, 'a, 'b>(&'d mut Dump<'a, 'b>);

impl<'de> DeserializeSeed<'de> for Walk<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("entries as `bpftool -j map dump` prints them")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while elements.next_element_seed(Walk(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let (dump, mut kept, mut first) = (self.0, Vec::new(), None);
        while let Some(name) = members.next_key::<String>()? {
            match name.as_str() {
                "formatted" => members.next_value().map(|IgnoredAny| ())?,
                "elements" => {
                    first = Some(dump.count);
                    match dump.filled {
                        // They are only counted, as any at all is an error.
                        Some(_) => dump.count += members.next_value::<Vec<IgnoredAny>>()?.len(),
                        None => members.next_value_seed(Walk(dump))?,
                    }
                }
                known if MEMBERS.contains(&known) => kept.push((name, members.next_value()?)),
                _ => {
                    return Err(A::Error::custom(format!(
                        "a dump by bpftool has no `{name}`; for other JSON, choose the keys' field \
                         with {}",
                        Remedy::ListField
                    )));
                }
            }
        }
        let kept = Json::Object(kept);
        let done = match first {
            Some(first) => dump.end_map(&kept, first),
            None => dump.add(&kept),
        };
        dump.error = done.err();
        if dump.error.is_some() { Err(A::Error::custom("stopped")) } else { Ok(()) }
    }
}
