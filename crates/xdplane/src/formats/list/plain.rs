//! Reads a list in plain text, a line at a time.

use xdplane_abi::remedy::Remedy;
use xdplane_object::value::{Problem, words};

use super::ambiguity::Ambiguities;
use super::entries::Entries;
use super::entry::ListEntry;
use super::header::Header;
use super::line::Reader;
use super::{range, title, unsupported, xdplane_dump};
use crate::map::shorten;
use crate::text_file::{Line, Lines};
use crate::types::list;
use crate::{Error, Result};

struct File<'a, 'b> {
    entries: &'a mut Entries<'b>,
    reader: Reader<'b>,
    entry: ListEntry,
    /// The lines that were taken for a title or a header.
    headings: Vec<(usize, String)>,
    /// The latest comment above the entries, which may be a table's header.
    comment: String,
    has_entries: bool,
}

pub(super) fn read(mut lines: Lines<'_>, entries: &mut Entries<'_>) -> Result<()> {
    let (row, places) = (entries.row, entries.places);
    let (reader, entry, mut ambiguities) =
        (Reader::new(row), ListEntry::new(row), Ambiguities::new(row));
    let mut file = File {
        entries,
        reader,
        entry,
        headings: Vec::new(),
        comment: String::new(),
        has_entries: false,
    };
    while let Some(whole) = lines.next().map_err(|cause| places.unreadable(cause))? {
        let Line { number, text, .. } = whole;
        if let Some(time) = xdplane_dump::boot_time(text) {
            file.entries.list.boot_time =
                Some(time.map_err(|why| places.quoting(number, text, why))?);
        }
        let (line, copies) = xdplane_dump::split_copies(words::without_comment(text), file.entries);
        let line = range::tighten(line);
        if !file.has_entries
            && let Some(comment) = text.strip_prefix('#').filter(|it| it.contains([',', ';', '\t']))
        {
            file.comment = comment.into();
        }
        if file.reader.skips(&line) || !file.has_entries && file.takes_heading(number, &line) {
            continue;
        }
        let done = file.reader.entry(&line, &mut file.entry);
        done.map_err(|problem| file.explain(number, text, problem))?;
        let done = ambiguities.note(&whole, &line, &file.entry);
        done.map_err(|problem| places.quoting(number, text, problem))?;
        let done = match copies {
            Some(copies) => xdplane_dump::add_copies(file.entries, &file.entry, copies, number),
            None => file.entries.add(&file.entry, number),
        };
        done.map_err(|stop| places.quoting(number, text, stop))?;
        file.has_entries = true;
    }
    if let Some((number, text, problem)) = ambiguities.remaining(file.reader.header.as_ref()) {
        return Err(places.quoting(number, &text, problem));
    }
    file.finish()
}

impl File<'_, '_> {
    /// If the line is no heading, it is the first entry, and the heading above may be its header.
    fn takes_heading(&mut self, number: usize, line: &str) -> bool {
        let (bare, row) = (line.split(" ;").next().unwrap_or(line), self.entries.row);
        let above = self.headings.last().map(|(_, above)| Header::new(above, line, row));
        self.reader.restart(above.filter(|header| header.suits(line) || header.suits(bare)));
        let is_heading = line.starts_with("sep=")
            || Header::new(line, "", row).is_certain()
            || self.reader.entry(line, &mut self.entry).is_err()
                && !self.reader.header.as_ref().is_some_and(Header::is_certain)
                && title::is_prose(bare, row);
        if is_heading && self.headings.len() < title::MOST {
            self.headings.push((number, line.into()));
            self.reader.restart(None);
            return true;
        }
        false
    }

    /// A line that is no entry may show that the file is of another form, or a table.
    fn explain(&self, number: usize, text: &str, problem: Problem) -> Error {
        let mut lines = self.headings.iter().map(|(_, line)| line.as_str()).chain([text]);
        let problem = match (lines.find_map(unsupported::of_line), self.columns(text)) {
            (Some(form), _) => form,
            (_, Some(columns)) => format!("{}; {columns}", shorten(&problem, 300)),
            _ => problem,
        };
        self.entries.places.quoting(number, text, problem)
    }

    fn columns(&self, line: &str) -> Option<String> {
        let has_address = |cell: &&str| title::has_address(cell);
        let (separator, cells) = ['\t', ';', ',', '|'].into_iter().find_map(|mark| {
            let cells: Vec<_> = words::cells(line, Some(mark)).collect();
            (cells.len() > 1).then_some((mark, cells))
        })?;
        let header = self.headings.iter().rev().map(|(_, line)| line).chain([&self.comment]);
        let titles = header.map(|line| words::cells(line, Some(separator)).map(words::unquote));
        let titles = titles.map(Vec::from_iter).find(|titles| titles.len() > 1);
        let columns = match titles {
            Some(titles) => list(titles.into_iter()),
            None if self.has_entries || !cells.iter().any(has_address) => return None,
            None if cells.iter().take(2).all(has_address) => {
                format!("1 to {}, or 1..2 for ranges", cells.len())
            }
            None => format!("1 to {}", cells.len()),
        };
        Some(format!("to read one column of a table, give {} one of: {columns}", Remedy::ListField))
    }

    fn finish(mut self) -> Result<()> {
        let (places, row) = (self.entries.places, self.entries.row);
        // An error page that was downloaded instead of a list must not count as an empty list.
        if let Some((number, line)) = self.headings.last().filter(|_| !self.has_entries)
            && !Header::new(line, "", row).is_certain()
        {
            let problem = self.reader.entry(line, &mut self.entry).err().unwrap_or_default();
            return Err(self.explain(*number, line, problem));
        }
        if let Some(form) = self.headings.iter().find_map(|(_, line)| unsupported::of_line(line)) {
            return Err(places.error(form));
        }
        let headings = self.headings.iter().map(|(number, line)| places.heading(*number, line));
        let missing = self.reader.header.iter().flat_map(|header| &header.missing);
        let missing = missing.filter(|path| path.contains('.'));
        let missing =
            missing.map(|path| format!("{}: the header has no column for {path}", places.name));
        self.entries.list.notes.extend(headings.chain(missing));
        Ok(())
    }
}
