//! Lists of entries, in the forms that docs/reference/lists.md describes.
//!
//! One reader for each form (`plain`, `csv_table`, `json`, `bpftool_dump` and `xdplane_dump`)
//! streams into `entries`, which refuses a list as soon as it cannot fit. Only then does `load`
//! touch the map.

mod ambiguity;
mod bpftool_dump;
mod csv_records;
mod csv_table;
mod entries;
mod entry;
mod fields;
mod header;
mod json;
mod json_paths;
mod line;
mod load;
mod load_array;
mod load_keyed;
mod location;
mod parsed;
mod plain;
mod range;
mod row;
mod samples;
mod title;
mod unsupported;
mod xdplane_dump;

use std::io::Read;
use std::path::Path;

use entries::Entries;
use fields::FieldChoice;
pub use load::{LoadMode, MapUpdate, TextLoad};
use location::Locator;
use parsed::Parsed;
use row::Row;
use xdplane_abi::map_type::Class;
use xdplane_object::value::{Form, words};

use crate::text_file::{self, Lines, Text};
use crate::{ErrorKind, Map, Result};

/// A list of entries for [`Map::load_list`]: plain text, a CSV table, JSON, or a dump by `bpftool`,
/// compressed or not. It is read as a stream, and no further than the map has room.
///
/// ```
/// use xdplane::{Engine, List, Object};
///
/// let feed = r#"{"prefixes": [{"ip_prefix": "192.0.2.0/24", "region": "north"}]}"#;
/// let engine = Engine::builder(&Object::builtin("block")?).build()?;
/// let list = List::from_reader("ranges.json", feed.as_bytes()).field("ip_prefix");
/// assert_eq!(engine.map("blocked")?.load_list(list)?.entries(), 1);
/// # Ok::<(), xdplane::Error>(())
/// ```
pub struct List<'a> {
    name: String,
    bytes: Box<dyn Read + 'a>,
    fields: Vec<String>,
}

impl<'a> List<'a> {
    /// Opens a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self::from_reader(&path.display().to_string(), text_file::open(path)?))
    }

    /// Messages call it `name`. `reader` need not be buffered.
    pub fn from_reader(name: &str, reader: impl Read + 'a) -> Self {
        Self { name: name.into(), bytes: Box::new(reader), fields: Vec::new() }
    }

    /// Chooses the column or the JSON member that holds the keys, by its name, or a column by its
    /// number from 1. Several may be chosen, by further calls or with commas between them.
    ///
    /// `START..END` chooses the ends of a range, and `value=NAME` or `dport=NAME` what goes to the
    /// value or to one field.
    pub fn field(mut self, field: &str) -> Self {
        self.fields.extend(field.split(',').map(String::from));
        self
    }
}

impl std::fmt::Debug for List<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("List").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Map {
    /// Adds the entries of a list. After an error the map is as it was. A running program sees the
    /// entries arrive one by one.
    pub fn load_list(&self, list: List<'_>) -> Result<TextLoad> {
        self.prepare([list], LoadMode::Add)?.apply()
    }

    /// As [`load_list`](Self::load_list), and removes the entries that the list lacks. A running
    /// program never misses a key that is in both the map and the list.
    pub fn replace_with_list(&self, list: List<'_>) -> Result<TextLoad> {
        self.prepare([list], LoadMode::Replace)?.apply()
    }

    /// Reads and checks lists, and changes nothing yet. A later list overrides those before it.
    pub fn prepare<'a>(
        &self,
        lists: impl IntoIterator<Item = List<'a>>,
        mode: LoadMode,
    ) -> Result<MapUpdate> {
        let replaces = mode == LoadMode::Replace;
        if replaces || !self.class().takes_pushes() {
            self.check_has_values()?;
        }
        self.check_writable()?;
        let lists = lists.into_iter().map(|list| self.read_list(list, mode));
        Ok(MapUpdate { map: self.clone(), lists: lists.collect::<Result<_>>()?, replaces })
    }

    /// [`load_list`](Self::load_list) for a file in memory, which messages call `name`.
    pub fn load_text(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<TextLoad> {
        self.load_list(List::from_reader(name, contents.as_ref()))
    }

    /// [`replace_with_list`](Self::replace_with_list) for a file in memory.
    pub fn replace_with_text(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<TextLoad> {
        self.replace_with_list(List::from_reader(name, contents.as_ref()))
    }

    /// Adds what one line of a list says.
    pub(crate) fn load_line(&self, line: &str) -> Result<()> {
        if self.class() == Class::Samples {
            return self.push(self.parse_value(line)?);
        }
        let (row, tight) = (Row::new(self), range::tighten(line));
        let mut entry = entry::ListEntry::new(&row);
        let done =
            entry.read(&row, &mut words::of(&tight), row.key.is_prefix() && !line.contains('/'));
        done.map_err(|problem| self.error(ErrorKind::BadArgument, problem))?;
        match entry.bytes.split_at(self.key_size()) {
            _ if entry.keys.is_some() => self.load_text("the range", line).map(drop),
            ([], value) => self.push(value),
            (key, value) => self.insert(key, value),
        }
    }

    fn read_list(&self, list: List<'_>, mode: LoadMode) -> Result<Parsed> {
        let List { name, bytes, fields } = list;
        self.types().key.clear_order_notes();
        self.types().value.clear_order_notes();
        let (mut row, lines) = (Row::new(self), Locator { name: &name, unit: "line" });
        row.merges = mode == LoadMode::Merge;
        let text = Text::new(bytes).map_err(|error| match unsupported::of_name(&name) {
            Some(form) => lines.error(form),
            None if error.kind() == ErrorKind::Io => {
                error.about(format_args!("cannot read {name}"))
            }
            None => error.about(&name),
        })?;
        if let Some(form) = unsupported::of_head(text.head()) {
            return Err(lines.error(form));
        }
        if self.class() == Class::Samples {
            return match fields.is_empty() {
                true => samples::read(self, Lines::new(text), lines),
                false => Err(lines.error("each line is one whole sample, so choose no fields")),
            };
        }
        if text.head().is_empty() && !fields.is_empty() {
            return Err(lines.error("it is empty, so it has none of the chosen fields"));
        }
        let is_json = is_json(text.head(), &row);
        let places = if is_json { Locator { unit: "entry", ..lines } } else { lines };
        let mut entries = Entries::new(self, &row, places);
        let choice = || FieldChoice::new(&fields, &row).map_err(|problem| places.error(problem));
        match (is_json, fields.is_empty()) {
            (true, true) if xdplane_dump::is_one(text.head()) => {
                xdplane_dump::read(text, &mut entries)?
            }
            (true, true) if bpftool_dump::is_one(text.head()) => {
                bpftool_dump::read(text, &mut entries)?
            }
            (true, _) => json::read(text, choice()?, &mut entries)?,
            (false, true) => plain::read(Lines::new(text), &mut entries)?,
            (false, false) => csv_table::read(Lines::new(text), choice()?, &mut entries)?,
        }
        let mut parsed = entries.finish()?;
        parsed.notes.extend(load::notes_for(self, &parsed));
        Ok(parsed)
    }
}

/// A line of text may also start with a bracket: `{port=80} 1`, or `[1, 2] 3`.
fn is_json(head: &str, row: &Row<'_>) -> bool {
    let after = |open| head.trim_start().strip_prefix(open).map(str::trim_start);
    let takes_list = matches!(row.listed().first_form(), Some(Form::Array(_)));
    let is_member = |text: &str| {
        let end = text.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        end.is_some_and(|(_, rest)| !rest.trim_start().starts_with(['=', ',', '}']))
    };
    match (after('{'), after('[')) {
        (Some(rest), _) => is_member(rest) || matches!(rest.trim_end(), "" | "}"),
        (_, Some(rest)) if takes_list => {
            rest.strip_prefix('{').is_some_and(|it| is_member(it.trim_start()))
        }
        (_, rest) => rest.is_some(),
    }
}
