//! Reads a map file as a stream, and keeps little more than the bytes of its keys and values.

use crate::types::bail;
use std::collections::HashSet;
use std::fmt;
use std::fmt::Display;
use std::io::{BufReader, Read};
use std::time::SystemTime;
use xdplane_object::MapSpec;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};

use xdplane_abi::remedy::Remedy;

use super::FORMAT;
use crate::text_file::{self, Text};
use crate::{Error, ErrorKind, Result};

type SavedMaps = Vec<(String, SavedMap)>;

pub(super) fn file(reader: &mut dyn Read) -> Result<(SavedMaps, Option<SystemTime>)> {
    let text = Text::new(reader)?.unlimited();
    if text.head().trim_start().starts_with('[') && text.head().contains("\"key\"") {
        bail!(
            BadFile,
            "it seems to be bpftool's dump of one map; give it to {}",
            Remedy::LoadList.with("NAME").with("FILE")
        );
    }
    let file: File = serde_json::from_reader(BufReader::new(text)).map_err(explain)?;
    let boot_time = file.boot_time.as_deref().map(humantime::parse_rfc3339).transpose();
    let bad_time = |error| Error::new(ErrorKind::BadFile, format!("`boot_time`: {error}"));
    Ok((file.maps.0, boot_time.map_err(bad_time)?))
}

fn explain(error: serde_json::Error) -> Error {
    use serde_json::error::Category;
    let (kind, advice): (_, &str) = match error.classify() {
        Category::Io => return text_file::unreadable(error.into()),
        // An error within a map has lost its category by being given the map's name.
        Category::Data if !error.to_string().contains("EOF while parsing") => {
            (ErrorKind::BadFile, "")
        }
        Category::Data | Category::Eof => (ErrorKind::BadFile, "; the file is cut short"),
        Category::Syntax => {
            (ErrorKind::BadFile, &format!("; a map file is JSON, as {} writes", Remedy::DumpMaps))
        }
    };
    Error::new(kind, format!("{error}{advice}"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map file, with \"format\" and \"maps\"")]
struct File {
    #[serde(rename = "format", deserialize_with = "check_format")]
    _format: (),
    boot_time: Option<String>,
    maps: Maps,
    #[serde(rename = "comment")]
    _comment: Option<IgnoredAny>,
}

fn check_format<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    match u64::deserialize(deserializer)? {
        FORMAT => Ok(()),
        0 => Err(D::Error::custom("there is no format 0; write 1")),
        newer => Err(D::Error::custom(format!(
            "format {newer} is newer than this xdplane, which reads {FORMAT}; upgrade xdplane"
        ))),
    }
}

/// One map. What the file does not say is not checked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map, such as {\"entries\": [...]}")]
pub(super) struct SavedMap {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub key_size: Option<u32>,
    pub value_size: Option<u32>,
    pub max_entries: Option<u32>,
    #[serde(default)]
    pub constant: bool,
    #[serde(default)]
    pub entries: Entries,
    #[serde(default)]
    pub items: Vec<Hex>,
    pub hashes: Option<u64>,
    pub bits: Option<Hex>,
    #[serde(rename = "comment")]
    _comment: Option<IgnoredAny>,
}

/// Bytes in hex, perhaps with spaces or colons among them.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Hex(pub Vec<u8>);

impl TryFrom<String> for Hex {
    type Error = String;

    fn try_from(mut text: String) -> Result<Self, String> {
        text.retain(|character| !matches!(character, ' ' | ':'));
        hex::decode(&text).map(Self).map_err(|_| {
            let start: String = text.chars().take(40).collect();
            format!("{start:?} is not hex; write two digits for each byte in memory, with no 0x")
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an entry, such as {\"key\": \"01\", \"value\": \"02\"}")]
struct SavedEntry {
    key: Hex,
    value: Option<Hex>,
    values: Option<Vec<Hex>>,
    program: Option<String>,
    map: Option<String>,
    inner: Option<Box<SavedMap>>,
    #[serde(rename = "comment")]
    _comment: Option<IgnoredAny>,
}

/// What an entry of a program array or a map of maps holds.
pub(super) enum SavedSlot {
    Program(String),
    Map(String),
    Inner(Box<SavedMap>),
}

/// What follows a key.
pub(super) enum Content {
    /// For every worker.
    Value,
    /// This many copies, of one size.
    Copies(usize),
    Slot(Box<SavedSlot>),
}

#[derive(Default)]
pub(super) struct Entries {
    bytes: Vec<u8>,
    rows: Vec<Row>,
}

/// Its key is `start..value`, and its value `value..` the next one's start.
struct Row {
    start: usize,
    value: usize,
    content: Content,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// An entry's key, its values end to end, and what they are.
    pub fn get(&self, index: usize) -> (&[u8], &[u8], &Content) {
        let Row { start, value, ref content } = self.rows[index];
        let end = self.rows.get(index + 1).map_or(self.bytes.len(), |next| next.start);
        (&self.bytes[start..value], &self.bytes[value..end], content)
    }

    fn push(&mut self, entry: SavedEntry) -> Result<(), &'static str> {
        let held = |held| (Vec::new(), Content::Slot(Box::new(held)));
        let (values, content) =
            match (entry.value, entry.values, entry.program, entry.map, entry.inner) {
                (Some(value), None, None, None, None) => (vec![value], Content::Value),
                (None, Some(values), None, None, None) => {
                    if values.is_empty()
                        || values.iter().any(|copy| copy.0.len() != values[0].0.len())
                    {
                        return Err("`values` needs at least one value, and all of the same size");
                    }
                    let copies = Content::Copies(values.len());
                    (values, copies)
                }
                (None, None, Some(name), None, None) => held(SavedSlot::Program(name)),
                (None, None, None, Some(name), None) => held(SavedSlot::Map(name)),
                (None, None, None, None, Some(inner)) => held(SavedSlot::Inner(inner)),
                _ => {
                    return Err(
                        "give exactly one of `value`, `values`, `program`, `map` and `inner`",
                    );
                }
            };
        let start = self.bytes.len();
        self.bytes.extend(entry.key.0);
        self.rows.push(Row { start, value: self.bytes.len(), content });
        values.into_iter().for_each(|value| self.bytes.extend(value.0));
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of entries")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        loop {
            let number = self.len() + 1;
            let about =
                |problem: &dyn fmt::Display| A::Error::custom(format!("entry {number}: {problem}"));
            match list.next_element().map_err(|error| about(&error))? {
                Some(entry) => self.push(entry).map_err(|problem| about(&problem))?,
                None => return Ok(self),
            }
        }
    }
}

/// In the file's order.
#[derive(Default)]
struct Maps(Vec<(String, SavedMap)>);

impl<'de> Deserialize<'de> for Maps {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Maps {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("maps by name, such as {\"counts\": {...}}")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut maps: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some(name) = maps.next_key::<String>()? {
            let about =
                |problem: &dyn fmt::Display| A::Error::custom(format!("map `{name}`: {problem}"));
            if !seen.insert(name.clone()) {
                return Err(about(&"it is listed twice; join the two"));
            }
            let saved = maps.next_value().map_err(|error| about(&error))?;
            self.0.push((name, saved));
        }
        Ok(self)
    }
}

pub(super) fn mismatch(problem: impl Display) -> Error {
    Error::new(ErrorKind::BadFile, problem)
}

pub(super) fn check_shape(spec: &MapSpec, saved: &SavedMap) -> Result<()> {
    fn same<T: PartialEq + Display>(what: &str, saved: Option<T>, now: T) -> Result<()> {
        match saved.filter(|saved| *saved != now) {
            None => Ok(()),
            Some(saved) => Err(mismatch(format!(
                "its {what} is {saved} in the file and {now} in the object; convert the map, or \
                 remove it from the file"
            ))),
        }
    }
    same("type", saved.kind.clone(), spec.kind.to_string())?;
    same("key_size", saved.key_size, spec.key_size)?;
    same("value_size", saved.value_size, spec.value_size)
}
