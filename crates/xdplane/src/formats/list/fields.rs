//! The columns of a table, or the members of JSON records, that the user has chosen.

use xdplane_object::value::words::{self, Word};
use xdplane_object::value::{Problem, join};

use super::entries::Entries;
use super::entry::ListEntry;
use super::location::ListError;
use super::range;
use super::row::Row;

/// The names of fields that give the prefix length of an address.
const LENGTHS: [&str; 5] = ["prefixlen", "prefix_len", "prefix_length", "netmask", "mask"];

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Use {
    Key,
    /// The ends of a range of keys.
    Start,
    End,
    Length,
    /// A part of the key or of the value, by its path.
    Field(String),
}

pub(super) struct Source {
    pub name: String,
    pub usage: Use,
    /// Whether the user chose it. Otherwise it is read only from records that have it.
    pub is_chosen: bool,
}

pub(super) struct FieldChoice {
    pub sources: Vec<Source>,
    entry: ListEntry,
    /// How many fields the first record gave.
    width: Option<usize>,
}

impl FieldChoice {
    /// Each of `fields` is `NAME`, `START..END` or `PATH=NAME`.
    pub fn new(fields: &[String], row: &Row<'_>) -> Result<Self, Problem> {
        let chosen =
            |name: &str, usage| Source { name: name.trim().into(), usage, is_chosen: true };
        let mut sources = Vec::new();
        for field in fields {
            match (field.split_once('='), field.split_once("..")) {
                (Some((path, name)), _) => {
                    sources.push(chosen(name, Use::Field(row.path(path.trim())?)))
                }
                (_, Some((start, end))) => {
                    sources.extend([chosen(start, Use::Start), chosen(end, Use::End)]);
                }
                _ => sources.push(chosen(field, Use::Key)),
            }
        }
        let names = sources.iter().map(|it| if it.usage == Use::Key { &*it.name } else { "" });
        if let Some((start, end)) = range::ends(&names.collect::<Vec<_>>(), true) {
            (sources[start].usage, sources[end].usage) = (Use::Start, Use::End);
        }
        if sources.iter().any(|source| source.name.is_empty()) {
            return Err("a chosen field has no name".into());
        }
        if sources.iter().filter(|source| source.usage == Use::Start).count() > 1 {
            return Err("only one pair of fields can be a range".into());
        }
        let mut choice = Self { sources, entry: ListEntry::new(row), width: None };
        choice.add_namesakes(row);
        Ok(choice)
    }

    /// A field with the name of a member of the value goes to that member, as under a header.
    fn add_namesakes(&mut self, row: &Row<'_>) {
        let has_value =
            |it: &Source| matches!(&it.usage, Use::Field(at) if at.starts_with("value"));
        let is_open = !self.sources.iter().any(has_value) && !row.key.columns.is_empty();
        let paths = row.value.columns.iter().map(|(path, _)| path).filter(|path| !path.is_empty());
        let fields = paths.map(|path| (path.as_str(), join("value", path)));
        let fields = fields.chain([("value", "value".into())]).filter(|_| is_open);
        let lengths = LENGTHS.map(|name| (name, Use::Length));
        for (name, usage) in fields.map(|(name, path)| (name, Use::Field(path))).chain(lengths) {
            if !self.sources.iter().any(|source| source.name.eq_ignore_ascii_case(name)) {
                self.sources.push(Source { name: name.into(), usage, is_chosen: false });
            }
        }
    }

    pub fn chosen(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().filter(|source| source.is_chosen).map(|source| source.name.as_str())
    }

    /// Whether the keys are made only of fields that were chosen one by one.
    pub fn is_by_parts(&self) -> bool {
        let is_whole = |source: &Source| matches!(source.usage, Use::Key | Use::Start);
        self.chosen().next().is_some() && !self.sources.iter().any(is_whole)
    }

    /// The range that a record gives in two cells. `cells` has one for each source.
    pub fn range(&self, cells: &[Option<impl AsRef<str>>]) -> Option<String> {
        let cell = |usage| self.cell(cells, &usage).filter(|cell| !cell.is_empty());
        match (cell(Use::Start), cell(Use::End)) {
            (None, None) => None,
            (start, end) => Some(format!("{}-{}", start.unwrap_or(""), end.unwrap_or(""))),
        }
    }

    fn cell<'c>(&self, cells: &'c [Option<impl AsRef<str>>], usage: &Use) -> Option<&'c str> {
        let mut own = self.sources.iter().zip(cells).filter(|(source, _)| source.usage == *usage);
        own.find_map(|(_, cell)| cell.as_ref().map(AsRef::as_ref))
    }

    /// Adds one of a record's keys, which is empty if the choice [is by parts](Self::is_by_parts).
    pub fn add(
        &mut self,
        key: &str,
        cells: &[Option<impl AsRef<str>>],
        entries: &mut Entries<'_>,
        number: usize,
    ) -> Result<(), ListError> {
        let (row, mut key) = (entries.row, std::borrow::Cow::from(key));
        if let Some(length) = self.cell(cells, &Use::Length).filter(|length| !length.is_empty())
            && key.parse::<std::net::IpAddr>().is_ok()
        {
            key = format!("{key}/{}", length.trim_start_matches('/')).into();
        }
        let mut words = match row.listed().columns.len() {
            1 if !self.is_by_parts() => vec![Word::plain(&key)],
            _ => words::of(&key),
        };
        if row.listed().share(&words) < words.len() {
            return Err(format!("`{key}` is more than a key").into());
        }
        let start = words.len();
        for (source, cell) in self.sources.iter().zip(cells) {
            let Use::Field(path) = &source.usage else { continue };
            match cell.as_ref().map(AsRef::as_ref) {
                None if !source.is_chosen => {}
                None | Some("") => return Err(format!("it has no `{}`", source.name).into()),
                Some(text) => words.push(Word { name: Some(path), text }),
            }
        }
        words[start..].sort_by_key(|word| word.name.is_some_and(|path| path.starts_with("value")));
        self.entry.read(row, &mut words.clone(), false)?;
        if *self.width.get_or_insert(words.len() - start) != words.len() - start {
            return Err(
                Problem::from("only some of the records give the same parts of a value").into()
            );
        }
        entries.add(&self.entry, number)
    }
}
