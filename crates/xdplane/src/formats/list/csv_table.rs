//! Reads the chosen columns of a CSV table.

use csv::StringRecord;
use xdplane_object::value::{Problem, words};

use super::csv_records::{self, CsvRecords, Raw};
use super::entries::Entries;
use super::fields::{FieldChoice, Use};
use super::location::ListError;
use super::{title, unsupported};
use crate::Result;
use crate::text_file::Lines;
use crate::types::list;

pub(super) fn read(lines: Lines<'_>, choice: FieldChoice, entries: &mut Entries<'_>) -> Result<()> {
    let places = entries.places;
    let unreadable = |cause| places.unreadable(cause);
    let mut records = CsvRecords::new(lines).map_err(unreadable)?;
    let separator = records.separator();
    let mut table =
        CsvTable { choice, separator, columns: None, header: None, headings: Vec::new() };
    let (mut record, mut has_rows) = (StringRecord::new(), false);
    loop {
        let Raw { number, text, is_ended, comments } =
            records.next(&mut record).map_err(unreadable)?;
        let at = |stop: ListError| places.quoting(number, &text, stop);
        if text.contains('\n') && text.matches('"').count() % 2 == 1 {
            return Err(at(Problem::from("a quote opens here and is not closed").into()));
        }
        for (number, comment) in comments {
            let done = table.comment(&comment, has_rows);
            done.map_err(|problem| places.quoting(number, &comment, problem))?;
        }
        if record.is_empty() {
            break;
        }
        if record.iter().all(str::is_empty) || table.takes_header(&record, has_rows) {
            continue;
        }
        match table.row(&record, is_ended, number, entries) {
            Ok(()) => has_rows = true,
            Err(ListError::Here(_)) if !has_rows && table.is_heading(&record, &text, entries) => {
                entries.list.notes.push(places.heading(number, &text));
                table.headings.push(record.clone());
            }
            Err(ListError::Here(_))
                if !has_rows && let Some(form) = unsupported::of_line(&text) =>
            {
                return Err(places.error(form));
            }
            Err(ListError::Here(_)) if table.columns.is_none() => break,
            Err(stop) => return Err(at(stop)),
        }
    }
    match has_rows || table.header.is_some() {
        true => Ok(()),
        false => Err(places.error(table.no_such_column())),
    }
}

struct CsvTable {
    choice: FieldChoice,
    separator: u8,
    /// For each of the choice's sources.
    columns: Option<Vec<Option<usize>>>,
    header: Option<StringRecord>,
    /// What stands above the first row and is not known to be the header.
    headings: Vec<StringRecord>,
}

impl CsvTable {
    /// The columns, if `titles` has each that was chosen by name.
    fn find(&self, titles: &StringRecord) -> Option<Vec<Option<usize>>> {
        let plain = |title: &str| {
            let title = words::unquote(title.trim_start_matches('#'));
            title.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
        };
        let columns = self.choice.sources.iter().map(|source| {
            let by_number = source.name.parse::<usize>().ok().and_then(|n| n.checked_sub(1));
            let mut named =
                (0..titles.len()).filter(|&at| plain(&titles[at]) == plain(&source.name));
            let column = by_number.or_else(|| named.next().filter(|_| named.next().is_none()));
            (column.is_some() || !source.is_chosen).then_some(column)
        });
        columns.collect()
    }

    fn is_by_name(&self) -> bool {
        self.choice.chosen().any(|name| name.parse::<usize>().is_err())
    }

    /// Concatenated files repeat the header.
    fn takes_header(&mut self, record: &StringRecord, has_rows: bool) -> bool {
        if !self.is_by_name() {
            let titles = self.headings.last().filter(|titles| titles.len() >= record.len());
            if !has_rows {
                self.columns = self.find(titles.unwrap_or(&StringRecord::new()));
            }
            return self.headings.last() == Some(record);
        }
        let is_chosen =
            |cell: &str| self.choice.chosen().any(|name| name.eq_ignore_ascii_case(cell));
        let may_be = !has_rows || record.iter().any(is_chosen);
        let Some(columns) = may_be.then(|| self.find(record)).flatten() else { return false };
        // A cell of an ordinary row may happen to hold a title.
        let is_known = |title| self.header.iter().flatten().any(|known| known == title);
        if has_rows && !record.iter().all(is_known) || record.iter().any(title::has_address) {
            return false;
        }
        (self.columns, self.header) = (Some(columns), Some(record.clone()));
        true
    }

    /// A comment above the rows may be their header.
    fn comment(&mut self, comment: &str, has_rows: bool) -> Result<(), Problem> {
        let record = csv_records::of_comment(comment, self.separator);
        let first_key = self.columns.iter().flatten().flatten().next().copied().unwrap_or(0);
        if comment.trim_start_matches('#').starts_with(char::is_alphanumeric)
            && first_key > 0
            && record.get(first_key).is_some_and(title::has_address)
        {
            return Err(
                "this may be a row or a comment; put its first cell in quotes, or a space after \
                 the #"
                    .into(),
            );
        }
        let is_wider = self.header.as_ref().is_none_or(|header| record.len() >= header.len());
        if !has_rows
            && is_wider
            && self.is_by_name()
            && !self.takes_header(&record, false)
            && record.len() > 1
        {
            self.headings = vec![record];
        }
        Ok(())
    }

    fn is_heading(&self, record: &StringRecord, text: &str, entries: &Entries<'_>) -> bool {
        let key = self.columns.iter().flatten().flatten().next().and_then(|&at| record.get(at));
        let is_title = |cell: &str| {
            cell.is_empty()
                || title::is_prose(cell, entries.row)
                || record.len() > 1
                    && cell.starts_with(char::is_alphabetic)
                    && !record
                        .iter()
                        .any(|cell| cell.starts_with(|first: char| first.is_ascii_digit()))
        };
        self.header.is_none()
            && self.headings.len() < title::MOST
            && !title::has_address(text)
            && key.is_none_or(is_title)
    }

    fn row(
        &mut self,
        record: &StringRecord,
        is_ended: bool,
        number: usize,
        entries: &mut Entries<'_>,
    ) -> Result<(), ListError> {
        let columns = self.columns.as_ref().ok_or_else(Problem::new)?;
        let titles = self.header.as_ref().or(self.headings.last().filter(|it| it.len() > 1));
        let width =
            titles.filter(|_| self.separator != b' ').map_or(record.len(), StringRecord::len);
        let may_shift = columns.iter().flatten().any(|&column| column > 0);
        if may_shift && record.iter().skip(width).any(|cell| !cell.is_empty()) {
            return Err(format!("the row has more cells than the header's {width}").into());
        }
        if !is_ended && record.len() < width {
            return Err(Problem::from("the last row is cut short").into());
        }
        let cell = |column| words::without_comment(record.get(column).unwrap_or_default());
        let cells: Vec<_> = columns.iter().map(|column| column.map(cell)).collect();
        let range = self.choice.range(&cells);
        let own = self.choice.sources.iter().zip(&cells).filter(|(it, _)| it.usage == Use::Key);
        let keys = own.filter_map(|(_, cell)| cell.filter(|cell| !cell.is_empty()));
        let whole = self.choice.is_by_parts().then_some("");
        let keys: Vec<_> = keys.chain(range.as_deref()).chain(whole).collect();
        if keys.is_empty() {
            let own =
                self.choice.sources.iter().filter(|it| matches!(it.usage, Use::Key | Use::Start));
            let own = list(own.map(|source| source.name.as_str()));
            return Err(format!("the row has nothing in column {own}").into());
        }
        keys.into_iter().try_for_each(|key| self.choice.add(key, &cells, entries, number))
    }

    fn no_such_column(&self) -> Problem {
        let wanted = list(self.choice.chosen());
        match self.headings.iter().max_by_key(|titles| titles.len()) {
            None => {
                format!("it has no header that names the column {wanted}; choose one by its number")
            }
            Some(titles) => format!(
                "no one column with keys is called {wanted}; the columns are {}",
                list(titles.iter())
            ),
        }
    }
}
