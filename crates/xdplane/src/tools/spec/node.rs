//! A TOML document whose every value knows its line.

use std::fmt::Display;
use std::sync::Arc;

use toml::de::{DeTable, DeValue};
use xdplane_object::value::nearest;

use crate::{Error, ErrorKind, Result};

/// What C and other tools call things, and the keys that say the same.
const SYNONYMS: [(&str, &str); 11] = [
    ("saddr", "src"),
    ("daddr", "dst"),
    ("sport", "src_port"),
    ("dport", "dst_port"),
    ("source", "src_port"),
    ("dest", "dst_port"),
    ("proto", "protocol"),
    ("ip", "ipv4"),
    ("version", "format"),
    ("globals", "set"),
    ("expected", "expect"),
];

/// A value with the key that it has in its table.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub key: String,
    pub line: usize,
    pub value: Value,
    file: Arc<str>,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Text(String),
    /// A number or a boolean, as written.
    Literal(String),
    List(Vec<Node>),
    /// In the file's order.
    Table(Vec<Node>),
}

struct Source {
    file: Arc<str>,
    line_starts: Vec<usize>,
}

pub(super) fn parse(file: &str, text: &str) -> Result<Node> {
    let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
    let source = Source { file: file.into(), line_starts };
    let table = DeTable::parse(text).map_err(|error| {
        let line = source.line(error.span().map_or(0, |span| span.start));
        let shown: String =
            text.lines().nth(line - 1).unwrap_or("").trim().chars().take(120).collect();
        Error::new(ErrorKind::BadFile, format!("{file}:{line}: {}, in `{shown}`", error.message()))
    })?;
    Ok(source.node("the spec", 0, &DeValue::Table(table.into_inner())))
}

impl Source {
    fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) + 1
    }

    fn node(&self, key: &str, offset: usize, value: &DeValue<'_>) -> Node {
        let value = match value {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(number) => Value::Literal(number.to_string()),
            DeValue::Float(number) => Value::Literal(number.to_string()),
            DeValue::Boolean(flag) => Value::Literal(flag.to_string()),
            DeValue::Datetime(time) => Value::Literal(time.to_string()),
            DeValue::Array(items) => Value::List(
                items
                    .iter()
                    .map(|item| self.node(key, item.span().start, item.get_ref()))
                    .collect(),
            ),
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                let entries = entries.into_iter().map(|(key, value)| {
                    self.node(key.get_ref(), key.span().start, value.get_ref())
                });
                Value::Table(entries.collect())
            }
        };
        Node { key: key.into(), line: self.line(offset), value, file: Arc::clone(&self.file) }
    }
}

impl Node {
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::new(ErrorKind::BadFile, problem).about(self.place())
    }

    /// Adds the place to another's error.
    pub fn check<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.about(self.place()))
    }

    fn must_be(&self, what: &str) -> Error {
        self.error(format!("`{}` must be {what}", self.key))
    }

    pub fn entries(&self) -> Result<&[Node]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.must_be("a table")),
        }
    }

    /// Checks that this is a table with only these keys, which are separated by spaces.
    pub fn only(&self, known: &str) -> Result<&Self> {
        let is_unknown = |entry: &&Node| !known.split(' ').any(|key| key == entry.key);
        match self.entries()?.iter().find(is_unknown) {
            Some(entry) => Err(entry.unknown("key", &entry.key, known.split(' '))),
            None => Ok(self),
        }
    }

    pub fn unknown<'a>(
        &self,
        sort: &str,
        name: &str,
        known: impl Iterator<Item = &'a str> + Clone,
    ) -> Error {
        let sorted = |name: &str| {
            let mut letters: Vec<_> = name.chars().collect();
            letters.sort_unstable();
            letters
        };
        let shuffled = || known.clone().find(|known| sorted(known) == sorted(name));
        let synonym = known.clone().find(|&known| SYNONYMS.contains(&(name, known)));
        self.error(match synonym.or_else(|| nearest(name, known.clone())).or_else(shuffled) {
            Some(nearest) => format!("unknown {sort} `{name}`; did you mean `{nearest}`?"),
            None => format!("unknown {sort} `{name}`; choose from: {}", crate::types::list(known)),
        })
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().ok()?.iter().find(|entry| entry.key == key)
    }

    /// The entries of the table under `key`, if there is one.
    pub fn table(&self, key: &str) -> Result<&[Node]> {
        self.get(key).map_or(Ok(&[]), Node::entries)
    }

    /// The items of a list. Anything else is a list of itself.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// This entry's key, as a map key. Without quotes, TOML reads `192.0.2.1` as nested tables.
    pub fn map_key(&self) -> Result<&str> {
        let is_number = |node: &Node| node.key.starts_with(|first: char| first.is_ascii_digit());
        match is_number(self) && self.entries().is_ok_and(|inner| inner.iter().any(is_number)) {
            true => Err(self.error("a key with dots needs quotes, as in \"192.0.2.1\"")),
            false => Ok(&self.key),
        }
    }

    pub fn string(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.must_be("text in quotes")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        self.text().parse().map_err(|_| self.must_be("true or false"))
    }

    pub fn number(&self) -> Result<u64> {
        let mut bytes = [0; 8];
        let done = xdplane_object::value::encode_integer(&self.text(), false, &mut bytes);
        done.map(|()| u64::from_le_bytes(bytes)).map_err(|_| self.must_be("a whole number"))
    }

    /// The value as docs/reference/map-text.md writes it.
    pub fn text(&self) -> String {
        let all = |nodes: &[Node], show: fn(&Node) -> String| {
            nodes.iter().map(show).collect::<Vec<_>>().join(", ")
        };
        match &self.value {
            Value::Text(text) | Value::Literal(text) => text.clone(),
            Value::List(items) => format!("[{}]", all(items, Node::nested)),
            Value::Table(entries) => {
                format!("{{{}}}", all(entries, |entry| format!("{}={}", entry.key, entry.nested())))
            }
        }
    }

    fn nested(&self) -> String {
        let text = self.text();
        let needs_quotes = text.is_empty() || text.contains([' ', ',', ';', '#', '=']);
        let is_text = matches!(self.value, Value::Text(_)) && !text.starts_with(['{', '[', '"']);
        if is_text && needs_quotes { format!("\"{text}\"") } else { text }
    }

    /// All that is not a table below this one, and the empty tables, by dotted path.
    pub fn leaves(&self) -> Vec<(String, &Node)> {
        let entries = self.entries().unwrap_or_default().iter();
        let leaves = entries.flat_map(|entry| match entry.leaves() {
            none if none.is_empty() => vec![(entry.key.clone(), entry)],
            inner => inner
                .into_iter()
                .map(|(path, leaf)| (format!("{}.{path}", entry.key), leaf))
                .collect(),
        });
        leaves.collect()
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }
}
