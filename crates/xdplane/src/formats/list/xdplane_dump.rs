//! Reads what `xdplane map dump` adds to a list: its JSON, the copies on each CPU, the boot time.

use std::fmt;
use std::io::BufReader;
use std::time::SystemTime;

use serde::Deserialize;
use serde::de::{
    DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;
use xdplane_abi::remedy::Remedy;
use xdplane_object::value::{Problem, words};

use super::entries::Entries;
use super::entry::ListEntry;
use super::location::ListError;
use crate::text_file::Text;
use crate::{Error, Result};

const FORMAT: u64 = 1;

/// The time in a comment such as `# boot-time 2025-01-01T00:00:00Z`.
pub(super) fn boot_time(line: &str) -> Option<Result<SystemTime, Problem>> {
    line.strip_prefix("# boot-time ").map(parse_time)
}

fn parse_time(text: &str) -> Result<SystemTime, Problem> {
    humantime::parse_rfc3339(text.trim()).map_err(|error| {
        format!("the boot time: {error}; write it in UTC, as in 2025-01-31T08:00:00Z")
    })
}

/// Splits `17 5 per_cpu=[2, 3]` into the entry and its copies.
pub(super) fn split_copies<'a>(line: &'a str, entries: &Entries<'_>) -> (&'a str, Option<&'a str>) {
    let parts = entries.map.kind().is_per_cpu().then(|| line.rsplit_once(" per_cpu=")).flatten();
    parts.map_or((line, None), |(entry, copies)| (entry, Some(copies.trim())))
}

pub(super) fn add_copies(
    entries: &mut Entries<'_>,
    entry: &ListEntry,
    copies: &str,
    number: usize,
) -> Result<(), ListError> {
    let layout = entries.row.value.layout;
    let copies = words::items(copies).into_iter().map(|word| layout.parse(word.text));
    let copies = copies.collect::<Result<Vec<_>, _>>()?.concat();
    if entry.keys.is_some() {
        return Err(Problem::from("a range has one value for all CPUs; remove `per_cpu`").into());
    }
    let (key, total) = entry.bytes.split_at(entries.map.key_size());
    add_checked(entries, key, entry.has_value.then_some(total), &copies, number)
}

/// Refuses a total that does not match the copies, since an edit of it would have no effect.
fn add_checked(
    entries: &mut Entries<'_>,
    key: &[u8],
    total: Option<&[u8]>,
    copies: &[u8],
    number: usize,
) -> Result<(), ListError> {
    let layout = entries.row.value.layout;
    if copies.is_empty() || total.is_some_and(|total| layout.text(total) != layout.text(copies)) {
        let problem = "the value is not the total of `per_cpu`; to give every CPU the value, \
                       remove `per_cpu`";
        return Err(Problem::from(problem).into());
    }
    entries.push_copies(key, copies, number)
}

/// Whether JSON that starts with `head` is from `xdplane map dump --json`.
pub(super) fn is_one(head: &str) -> bool {
    let tight: String = head.chars().filter(|letter| !letter.is_whitespace()).collect();
    let has = |member| tight.contains(&format!("\"{member}\":"));
    let is_sorted = tight.contains("\"entries\":[{\"key\":") && tight.starts_with('{');
    tight.starts_with('{') && has("format") && has("map") || is_sorted && has("value")
}

pub(super) fn read(text: Text<'_>, entries: &mut Entries<'_>) -> Result<()> {
    let places = entries.places;
    let mut dump = Dump { entries, count: 0, has_list: false, error: None };
    let mut reader = serde_json::Deserializer::from_reader(BufReader::new(text));
    let done = reader.deserialize_map(&mut dump).and_then(|()| reader.end());
    done.map_err(|error| match dump.error.take() {
        Some(error) => error,
        None if error.is_data() => places.error(error),
        None => places.bad_json(error),
    })?;
    match dump.has_list {
        true => Ok(()),
        false => {
            Err(places.error(format!("it has no `entries`; save it with {}", Remedy::DumpJson)))
        }
    }
}

struct Dump<'a, 'b> {
    entries: &'a mut Entries<'b>,
    count: usize,
    has_list: bool,
    /// serde would keep only its text.
    error: Option<Error>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    key: Value,
    value: Option<Value>,
    per_cpu: Option<Vec<Value>>,
}

impl Dump<'_, '_> {
    fn add(&mut self, json: Value) -> Result<(), ListError> {
        let (key, value) = (self.entries.row.key.layout, self.entries.row.value.layout);
        let parse = |json| value.parse_json(json).map_err(|problem| format!("value: {problem}"));
        if key.size() == 0 {
            return self.entries.push(&parse(&json)?, self.count);
        }
        let stored = Stored::deserialize(&json).map_err(|error| error.to_string())?;
        let key = key.parse_json(&stored.key).map_err(|problem| format!("key: {problem}"))?;
        let total = stored.value.as_ref().map(parse).transpose()?;
        match stored.per_cpu.as_ref().filter(|_| self.entries.map.kind().is_per_cpu()) {
            Some(copies) => {
                let copies = copies.iter().map(parse).collect::<Result<Vec<_>, _>>()?.concat();
                add_checked(self.entries, &key, total.as_deref(), &copies, self.count)
            }
            None => {
                let value = total.ok_or(Problem::from("it has no `value`"))?;
                self.entries.push(&[key, value].concat(), self.count)
            }
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Dump<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Dump<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "entries as {} prints them", Remedy::DumpJson)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        self.has_list = true;
        while let Some(json) = elements.next_element()? {
            self.count += 1;
            if let Err(stop) = self.add(json) {
                self.error = Some(self.entries.places.quoting(self.count, "", stop));
                return Err(A::Error::custom("stopped"));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            match name.as_str() {
                "entries" | "items" => members.next_value_seed(&mut *self)?,
                "boot_time" => {
                    let time = parse_time(&members.next_value::<String>()?);
                    self.entries.list.boot_time = Some(time.map_err(A::Error::custom)?);
                }
                "format" if members.next_value::<u64>()? == FORMAT => {}
                "format" => return Err(A::Error::custom("its format is newer; upgrade xdplane")),
                _ => members.next_value().map(|IgnoredAny| ())?,
            }
        }
        Ok(())
    }
}
