//! The lines above the first entry: a title, and the names of the columns.

use xdplane_object::value::words::{self, Word};
use xdplane_object::value::{Problem, join};

use super::entry::ListEntry;
use super::range;
use super::row::{self, EntryPart, Row};

/// Columns of comments, which are ignored unless the map has a field of that name.
const REMARKS: &str = "comment comments description note notes remark remarks added updated date";
/// These are ignored too, if they hold words where the map takes a number.
const LABELS: &str = "reason name label source category country owner ticket reference";
const LENGTHS: &str = "prefixlen prefix_len prefix_length length len bits mask netmask subnet_mask";
const KEYS: &str = "key keys ip ips address addresses addr prefix prefixes cidr network ip_address";
const PORTS: &str = "port ports port_number";
const VALUES: &str = "value values count action";

#[derive(Clone, Debug, PartialEq, Eq)]
enum Column {
    /// A path that starts with `key` or `value`.
    Field(String),
    /// The length of the key's prefix.
    Length,
    /// The end of the range that starts in the key's last column.
    End,
    Remark,
    Unknown(String),
}

pub(super) struct Header {
    pub line: String,
    pub separator: Option<char>,
    columns: Vec<Column>,
    /// How many columns the map's types account for by name.
    known: usize,
    /// Whether a column is taken for the value only because of its position.
    is_guess: bool,
    /// The fields that no column stands for.
    pub missing: Vec<String>,
}

impl Header {
    /// `below` is the table's first row, if that is known.
    pub fn new(line: &str, below: &str, row: &Row<'_>) -> Self {
        let is_used = |&mark: &char| words::outside(line).any(|(_, letter)| letter == mark);
        let separator = ['\t', ';', ','].into_iter().find(is_used);
        let separator = separator.filter(|_| !line.contains("\t\t"));
        let (mut columns, mut samples) = (Vec::new(), words::cells(below, separator));
        for cell in words::cells(line, separator) {
            let sample = words::unquote(samples.next().unwrap_or_default());
            columns.push(Self::column(words::unquote(cell), sample, row, &columns));
        }
        let titles: Vec<_> = words::cells(line, separator).map(words::unquote).collect();
        let takes_from_to = row.key.is_prefix() && !row.value.takes_addresses();
        if let Some((start, end)) = range::ends(&titles, takes_from_to)
            && let Some((path, _)) = row.key.columns.last()
            && [start, end].iter().all(|&at| matches!(columns[at], Column::Unknown(_)))
            && !columns.contains(&Column::Field(join("key", path)))
        {
            (columns[start], columns[end]) = (Column::Field(join("key", path)), Column::End);
        }
        let is_value =
            |column: &Column| matches!(column, Column::Field(path) if path.starts_with("value"));
        let is_guess = !columns.iter().any(is_value)
            && !titles.iter().skip(1).any(|it| row::names_a_target(it));
        while columns.pop_if(|column| *column == Column::Unknown(String::new())).is_some() {}
        let known = columns.iter().filter(|column| !matches!(column, Column::Unknown(_))).count();
        let mut header =
            Self { line: line.into(), separator, columns, known, is_guess, missing: Vec::new() };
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
        let only = |side: &EntryPart<'_>, titles| match &side.columns[..] {
            [(path, _)] if is_in(titles) => Some(Column::Field(join(side.name, path))),
            [_, ..] if name == side.name => Some(Column::Field(name.clone())),
            _ => None,
        };
        let length =
            (row.key.layout.unfolded.is_some() && is_in(LENGTHS)).then_some(Column::Length);
        let port = only(&row.key, PORTS).filter(|_| row.takes_ports());
        let guesses = [length, only(&row.key, KEYS), port, only(&row.value, VALUES)];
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

    /// Whether it decides if a column of numbers holds prefix lengths.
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
    pub fn read(&self, line: &str, row: &Row<'_>, out: &mut ListEntry) -> Result<(), Problem> {
        if let Some(path) = self.missing.iter().find(|path| path.starts_with("key")) {
            return Err(format!("the header has no column for {path}"));
        }
        let cells = self.cells(line);
        if cells.iter().any(|cell| cell.starts_with('"') && cell.matches('"').count() % 2 == 1) {
            return Err("a quoted cell does not end on its line".into());
        }
        let cell = |index: usize| cells.get(index).copied().filter(|cell| !cell.is_empty());
        if let Some(extra) = (self.columns.len()..cells.len()).find_map(cell) {
            return Err(format!("`{extra}` is in no column of the header"));
        }
        let (mut named, mut suffix) = (Vec::new(), None);
        for (index, column) in self.columns.iter().enumerate() {
            match (column, cell(index)) {
                (Column::Field(path), Some(text)) => named.push(Word { name: Some(path), text }),
                (Column::Field(path), None) => return Err(format!("the cell for {path} is empty")),
                (Column::Length, _) if self.columns.contains(&Column::End) => {}
                (Column::Length, text) => suffix = Some(('/', text.unwrap_or_default())),
                (Column::End, text) => suffix = Some(('-', text.unwrap_or_default())),
                (Column::Unknown(title), Some(_)) => {
                    return Err(format!(
                        "the map has no field for the column `{title}`; to skip it, call it \
                         `comment`"
                    ));
                }
                _ => {}
            }
        }
        named.sort_by_key(|word| word.name.is_some_and(|path| path.starts_with("value")));
        let address = row.key.columns.last().map(|(path, _)| join("key", path));
        let address = suffix.and(named.iter().position(|word| word.name == address.as_deref()));
        let joined = address.zip(suffix).map(|(at, (mark, text))| {
            let text = words::unquote(text).trim_start_matches('/');
            (at, format!("{}{mark}{text}", words::unquote(named[at].text)))
        });
        if let Some((at, text)) = &joined {
            named[*at].text = text;
        }
        out.read(row, &mut named, self.is_guess && !row.may_be_route(line))
    }
}
