//! The lines above the first entry: a title, and the names of the columns.

use super::Problem;
use super::row::{Row, Side};
use super::shape::join;
use super::words::{self, Word};

/// Columns that are for people, unless a field has the name.
const REMARKS: &str = "comment comments description note notes remark remarks added updated date";
/// So are these, if they hold words where the map takes a number.
const LABELS: &str = "reason name label source category country owner ticket reference";
const LENGTHS: &str = "prefixlen prefix_len prefix_length length len bits mask netmask subnet_mask";
const KEYS: &str = "key keys ip ips address addresses addr prefix prefixes cidr network ip_address";
const VALUES: &str = "value values count action";

#[derive(Clone, Debug, PartialEq, Eq)]
enum Column {
    /// A path that starts with `key` or `value`.
    Field(String),
    /// The length of the key's prefix.
    Length,
    Remark,
    Unknown(String),
}

pub(super) struct Header<'a> {
    pub line: &'a str,
    pub separator: Option<char>,
    columns: Vec<Column>,
    /// How many columns the map's types account for by name.
    known: usize,
    /// The fields that no column stands for.
    pub missing: Vec<String>,
}

/// Whether a line that is no entry may be a title, rather than an entry with a mistake in it.
pub(super) fn is_prose(line: &str, row: &Row<'_>) -> bool {
    let words = words::of(line);
    let mut texts = words.iter().map(|word| words::unquote(word.text)).filter(|t| !t.is_empty());
    let is_address = |text: &str| {
        text.split('/').next().and_then(xdplane_object::value::address).is_some()
            || text.split('.').filter(|part| part.parse::<u16>().is_ok()).count() > 3
    };
    let is_word = |text: &str| {
        let text = text.trim_end_matches([':', '.']);
        let is_prefix = text.contains('/') && text.contains(|letter: char| letter.is_ascii_digit());
        text.starts_with(|first: char| first.is_alphabetic() || "-=*".contains(first))
            && !text.contains(['.', ':'])
            && !is_prefix
            && !text.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit())
    };
    let takes_names = if row.key.columns.is_empty() { &row.value } else { &row.key }.takes_names();
    let is_like_entry = words.len() <= row.key.columns.len() + row.value.columns.len();
    words.iter().all(|word| word.name.is_none())
        && !texts.clone().any(is_address)
        && texts.next().is_some_and(is_word)
        && !(takes_names && is_like_entry)
}

impl<'a> Header<'a> {
    /// `below` is the table's first row, if that is known.
    pub fn new(line: &'a str, below: &str, row: &Row<'_>) -> Self {
        let is_used = |&mark: &char| words::outside(line).any(|(_, letter)| letter == mark);
        let separator = ['\t', ';', ','].into_iter().find(is_used);
        let separator = separator.filter(|_| !line.contains("\t\t"));
        let (mut columns, mut samples) = (Vec::new(), words::cells(below, separator));
        for cell in words::cells(line, separator) {
            let sample = words::unquote(samples.next().unwrap_or_default());
            columns.push(Self::column(words::unquote(cell), sample, row, &columns));
        }
        while columns.pop_if(|column| *column == Column::Unknown(String::new())).is_some() {}
        let known = columns.iter().filter(|column| !matches!(column, Column::Unknown(_))).count();
        let mut header = Self { line, separator, columns, known, missing: Vec::new() };
        header.assign_the_rest(row);
        header
    }

    fn column(title: &str, sample: &str, row: &Row<'_>, earlier: &[Column]) -> Column {
        let name = title.to_lowercase().replace([' ', '-'], "_");
        let is_in = |known: &str| known.split(' ').any(|known| known == name);
        let is_free = |column: &Column| !earlier.contains(column);
        let named = [&row.key, &row.value].into_iter().flat_map(|side| {
            let paths = side.columns.iter().map(|(path, _)| (path, join(side.name, path)));
            let matching = paths.filter(|(path, full)| {
                !name.is_empty() && [path, full].iter().any(|path| path.eq_ignore_ascii_case(&name))
            });
            matching.map(|(_, full)| Column::Field(full))
        });
        let only = |side: &Side<'_>, titles| match &side.columns[..] {
            [(path, _)] if is_in(titles) => Some(Column::Field(join(side.name, path))),
            [_, ..] if name == side.name => Some(Column::Field(name.clone())),
            _ => None,
        };
        let length =
            (row.key.layout.unfolded.is_some() && is_in(LENGTHS)).then_some(Column::Length);
        let guesses = [length, only(&row.key, KEYS), only(&row.value, VALUES)];
        let is_label = is_in(LABELS)
            && sample.starts_with(char::is_alphabetic)
            && !sample.contains(':')
            && row.value.columns.len() == 1
            && !row.key.takes_names()
            && row.value.layout.parse(sample).is_err()
            && !row.value.takes_names();
        let remark = (is_in(REMARKS) || is_label).then_some(Column::Remark);
        let found = named.chain(guesses.into_iter().flatten()).find(is_free).or(remark);
        found.unwrap_or_else(|| Column::Unknown(title.into()))
    }

    /// Columns with other names stand for the remaining fields, in order.
    fn assign_the_rest(&mut self, row: &Row<'_>) {
        let fields = [&row.key, &row.value].into_iter().flat_map(|side| {
            side.columns.iter().map(|(path, _)| (side.name, join(side.name, path)))
        });
        let is_taken = |path: &str| self.columns.contains(&Column::Field(path.into()));
        let free = fields.filter(|(side, path)| !is_taken(side) && !is_taken(path));
        let mut free = free.map(|(_, path)| path).collect::<Vec<_>>().into_iter();
        for column in &mut self.columns {
            match column {
                // Tools leave the column of row numbers without a name.
                Column::Unknown(title) if title.is_empty() => *column = Column::Remark,
                Column::Unknown(_) if let Some(field) = free.next() => {
                    *column = Column::Field(field)
                }
                _ => {}
            }
        }
        self.missing = free.collect();
    }

    /// Whether every cell names something, so that the line is surely no entry.
    pub fn is_certain(&self) -> bool {
        self.known == self.columns.len() && self.known > 0
    }

    /// Whether it settles if a column of numbers holds the lengths of prefixes.
    pub fn tells_of_lengths(&self) -> bool {
        self.is_certain() || self.columns.contains(&Column::Length)
    }

    /// Whether it heads a table whose first row is `line`, and is not just a title above it.
    pub fn suits(&self, line: &str) -> bool {
        let is_table = self.separator.is_some_and(|mark| line.contains(mark));
        self.is_certain()
            || self.known > 0 && (is_table || self.cells(line).len() == self.columns.len())
    }

    fn cells<'w>(&self, line: &'w str) -> Vec<&'w str> {
        let mut cells: Vec<_> = words::cells(line, self.separator).collect();
        if cells.len() != self.columns.len() {
            let words = words::of(line);
            if words.len() == self.columns.len() && words.iter().all(|word| word.name.is_none()) {
                cells = words.iter().map(|word| word.text).collect();
            }
        }
        cells
    }

    /// Reads a row of the table.
    pub fn read(&self, line: &str, row: &Row<'_>, out: &mut [u8]) -> Result<bool, Problem> {
        if let Some(path) = self.missing.iter().find(|path| path.starts_with("key")) {
            return Err(format!("the header has no column for {path}"));
        }
        let cells = self.cells(line);
        let cell = |index: usize| cells.get(index).copied().filter(|cell| !cell.is_empty());
        if let Some(extra) = (self.columns.len()..cells.len()).find_map(cell) {
            return Err(format!("`{extra}` is in no column of the header"));
        }
        let (mut named, mut length) = (Vec::new(), None);
        for (index, column) in self.columns.iter().enumerate() {
            match (column, cell(index)) {
                (Column::Field(path), Some(text)) => named.push(Word { name: Some(path), text }),
                (Column::Field(path), None) => return Err(format!("the cell for {path} is empty")),
                (Column::Length, text) => length = Some(words::unquote(text.unwrap_or_default())),
                (Column::Unknown(title), Some(_)) => {
                    return Err(format!(
                        "the map has no field for the column `{title}`; to skip it, call it `comment`"
                    ));
                }
                _ => {}
            }
        }
        named.sort_by_key(|word| word.name.is_some_and(|path| path.starts_with("value")));
        let address = row.key.columns.last().map(|(path, _)| join("key", path));
        let address = length.and(named.iter().position(|word| word.name == address.as_deref()));
        let joined = address.zip(length).map(|(at, length)| {
            (at, format!("{}/{}", words::unquote(named[at].text), length.trim_start_matches('/')))
        });
        if let Some((at, text)) = &joined {
            named[*at].text = text;
        }
        row.read(&mut named, out)
    }
}
