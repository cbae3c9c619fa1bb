//! Reads the chosen members of JSON or JSON Lines, as a stream.
//!
//! A record is a document or an element of an array. A path is the names of the members that lead
//! to a value, with dots between them; arrays add nothing to it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::BufReader;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::entries::Entries;
use super::fields::{FieldChoice, Use};
use super::json_paths::JsonPaths;
use crate::text_file::Text;
use crate::types::list;
use crate::{Error, Result};

/// The most keys that are buffered while the rest of their record is read.
const MAX_WAITING: usize = 4096;
const MAX_PATHS: usize = 1000;

pub(super) fn read(text: Text<'_>, choice: FieldChoice, entries: &mut Entries<'_>) -> Result<()> {
    let (places, members) = (entries.places, JsonPaths::new(&choice));
    let (path, depth, records, counts_by_path, count, error) = Default::default();
    let mut parser =
        JsonReader { choice, members, entries, path, depth, records, counts_by_path, count, error };
    let mut reader = serde_json::Deserializer::from_reader(BufReader::new(text));
    // `end` fails where another document follows, and consumes none of it.
    while let Err(more) = reader.end() {
        let done =
            if more.is_io() { Err(more) } else { Walk(&mut parser, true).deserialize(&mut reader) };
        done.map_err(|error| parser.error.take().unwrap_or_else(|| places.bad_json(error)))?;
    }
    parser.members.check(&parser.choice).map_err(|problem| places.error(problem))
}

struct JsonReader<'a, 'b> {
    choice: FieldChoice,
    members: JsonPaths,
    entries: &'a mut Entries<'b>,
    path: String,
    /// How many arrays are open.
    depth: usize,
    /// Those that are open, the innermost last.
    records: Vec<JsonRecord>,
    /// By the records' path.
    counts_by_path: BTreeMap<String, FieldCounts>,
    /// Of the keys so far.
    count: usize,
    /// serde would keep only its text.
    error: Option<Error>,
}

#[derive(Default)]
struct JsonRecord {
    /// The length of its path.
    start: usize,
    keys: Vec<String>,
    /// One for each of the choice's sources.
    cells: Vec<Option<String>>,
    has_added: bool,
    /// Whether it has a chosen member, at any depth.
    has_field: bool,
    /// Whether it need not have a chosen member: it is metadata, or has the other family's address.
    is_excused: bool,
    has_empty_array: bool,
}

#[derive(Default)]
struct FieldCounts {
    records: usize,
    has_field: bool,
    first_without: Option<usize>,
    /// Such a record is complete if the others have their keys in that array's records.
    first_with_empty_array: Option<usize>,
}

impl JsonReader<'_, '_> {
    /// With no field chosen, only an array of keys can be read.
    fn is_bare(&self) -> bool {
        self.choice.chosen().next().is_none()
    }

    fn open(&mut self) {
        self.members.has_records = true;
        let cells = vec![None; self.choice.sources.len()];
        self.records.push(JsonRecord { start: self.path.len(), cells, ..JsonRecord::default() });
    }

    fn close(&mut self) -> Result<()> {
        self.flush(true)?;
        let record = self.records.pop().unwrap_or_default();
        if let Some(outer) = self.records.last_mut() {
            outer.has_field |= record.has_field;
        }
        self.count_record(&record)
    }

    /// Fails if a record lacks a field that other records at the same path have.
    fn count_record(&mut self, record: &JsonRecord) -> Result<()> {
        if !self.counts_by_path.contains_key(&self.path) && self.counts_by_path.len() < MAX_PATHS {
            self.counts_by_path.insert(self.path.clone(), FieldCounts::default());
        }
        let Some(counts) = self.counts_by_path.get_mut(&self.path) else { return Ok(()) };
        counts.records += 1;
        counts.has_field |= record.has_field;
        match record.has_empty_array {
            _ if record.has_field || record.is_excused => {}
            true => _ = counts.first_with_empty_array.get_or_insert(counts.records),
            false => _ = counts.first_without.get_or_insert(counts.records),
        }
        let doubtful = counts.first_with_empty_array.filter(|_| self.members.is_beside(&self.path));
        let lacking = counts.first_without.or(doubtful).filter(|_| counts.has_field);
        let Some(number) = lacking else { return Ok(()) };
        let of = self.path.get(1..).map(|path| format!(" of `{path}`")).unwrap_or_default();
        let fields = list(self.choice.chosen());
        Err(self.entries.places.error(format!("record {number}{of} has no {fields}, as others do")))
    }

    /// A string, a number or a boolean.
    fn scalar(&mut self, text: &str, is_element: bool) -> Result<()> {
        let (text, places) = (text.trim(), self.entries.places);
        if self.is_bare() && self.records.is_empty() {
            return self.add(text, &[]);
        }
        let start = self.records.last().map_or(0, |record| record.start);
        let source =
            self.members.find(&self.choice, &self.path, start).map_err(|it| places.error(it))?;
        let Some((source, record)) = source.zip(self.records.last_mut()) else {
            self.members.note(&self.path, text, self.entries);
            if let Some(record) = self.records.last_mut() {
                record.is_excused |= JsonPaths::excuses(&self.choice, &self.path[start..], text);
            }
            return if is_element { self.count_record(&JsonRecord::default()) } else { Ok(()) };
        };
        let name = &self.choice.sources[source].name;
        match self.choice.sources[source].usage {
            Use::Key if text.is_empty() && !is_element => return Ok(()),
            Use::Key => record.keys.push(text.into()),
            _ if record.has_added => {
                return Err(
                    places.error(format!("`{name}` must come before so long a list of keys"))
                );
            }
            _ if record.cells[source].replace(text.into()).is_some() => {
                return Err(places.error(format!("a record has more than one `{name}`")));
            }
            Use::Length => return Ok(()),
            Use::Field(ref path) if path.starts_with("value") => return Ok(()),
            _ => {}
        }
        record.has_field = true;
        if record.keys.len() >= MAX_WAITING { self.flush(false) } else { Ok(()) }
    }

    /// An empty array of keys, or of records that would have them, is not a mistake.
    fn empty_array(&mut self) {
        let start = self.records.last().map_or(0, |record| record.start);
        let is_chosen = matches!(self.members.find(&self.choice, &self.path, start), Ok(Some(_)));
        if let Some(record) = self.records.last_mut() {
            record.is_excused |= is_chosen;
            record.has_empty_array = true;
        }
    }

    fn flush(&mut self, is_complete: bool) -> Result<()> {
        let Some(record) = self.records.last_mut() else { return Ok(()) };
        let (mut keys, cells) = (std::mem::take(&mut record.keys), record.cells.clone());
        record.has_added = true;
        if is_complete {
            let has_parts =
                self.choice.is_by_parts() && record.has_field && cells.iter().any(Option::is_some);
            keys.extend(self.choice.range(&cells).into_iter().chain(has_parts.then(String::new)));
        }
        keys.iter().try_for_each(|key| self.add(key, &cells))?;
        Ok(())
    }

    fn add(&mut self, key: &str, cells: &[Option<String>]) -> Result<()> {
        self.count += 1;
        let done = self.choice.add(key, cells, self.entries, self.count);
        done.map_err(|stop| self.entries.places.quoting(self.count, key, stop))
    }

    fn stop<E: serde::de::Error>(&mut self, done: Result<()>) -> Result<(), E> {
        self.error = done.err();
        if self.error.is_some() { Err(E::custom("stopped")) } else { Ok(()) }
    }
}

/// The flag is true for a document or an array element, and false for a member.
struct Walk<'f, 'a, 'b>(&'f mut JsonReader<'a, 'b>, bool);

impl<'de> DeserializeSeed<'de> for Walk<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<(), E> {
        let done = self.0.scalar(text, self.1);
        self.0.stop(done)
    }

    fn visit_bool<E: serde::de::Error>(self, flag: bool) -> Result<(), E> {
        self.visit_str(&flag.to_string())
    }

    fn visit_i64<E: serde::de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: serde::de::Error>(self, number: f64) -> Result<(), E> {
        self.visit_str(&format!("{number:?}"))
    }

    fn visit_unit<E: serde::de::Error>(self) -> Result<(), E> {
        if self.1 { self.visit_str("null") } else { Ok(()) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        if self.1 && self.0.depth > 0 && self.0.records.is_empty() && self.0.is_bare() {
            let problem = "it has arrays inside an array; make each entry one string, or an object";
            return self.0.stop(Err(self.0.entries.places.error(problem)));
        }
        let mut is_empty = true;
        self.0.depth += 1;
        while elements.next_element_seed(Walk(self.0, true))?.is_some() {
            is_empty = false;
        }
        self.0.depth -= 1;
        if is_empty {
            self.0.empty_array();
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Walk(parser, is_record) = self;
        if is_record {
            parser.open();
        }
        let len = parser.path.len();
        while let Some(name) = members.next_key::<String>()? {
            parser.path.extend([".", &name]);
            members.next_value_seed(Walk(parser, false))?;
            parser.path.truncate(len);
        }
        let done = if is_record { parser.close() } else { Ok(()) };
        parser.stop(done)
    }
}
