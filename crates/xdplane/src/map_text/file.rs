//! Reads a whole text file into keys and values, without touching any map.

use super::header::{self, Header};
use super::line::Reader;
use super::row::Row;
use super::{Problem, Types, prefix, words};
use crate::text_file;

const MAX_HEADINGS: usize = 8;

/// A file's entries, in its order.
pub(super) struct Table<'a> {
    text: &'a str,
    /// Each key, then its value.
    bytes: Vec<u8>,
    row_size: usize,
    key_size: usize,
    lines: Vec<u32>,
    /// The lines that were taken for a title or a header.
    pub headings: Vec<(usize, &'a str)>,
    /// The fields of the value that the header has no column for.
    pub missing: Vec<String>,
}

impl<'a> Table<'a> {
    pub fn read(text: &'a str, types: &Types) -> Result<Self, Problem> {
        let row = Row::new(types);
        let (row_size, key_size) = (row.size(), types.key.size());
        let (bytes, lines, headings, missing) = Default::default();
        let mut table = Self { text, bytes, row_size, key_size, lines, headings, missing };
        let mut reader = Reader::new(row);
        let (mut out, mut has_values, mut first_gap) = (vec![0; row_size], false, None);
        let (mut may_be_lengths, mut first_network) = (types.key.unfolded.is_some(), None);
        for (number, line) in text_file::raw_lines(text) {
            let line = words::without_comment(line);
            if is_blank(line) || reader.header.as_ref().is_some_and(|header| header.line == line) {
                continue;
            }
            if table.lines.is_empty() && table.takes_heading(&mut reader, number, line, &mut out) {
                continue;
            }
            reader.entry(line, &mut out).map_err(|problem| table.at_line(number, problem))?;
            table.bytes.extend_from_slice(&out);
            table.lines.push(number as u32);
            has_values |= reader.had_value;
            if !reader.had_value && line.ends_with([',', ';']) {
                first_gap.get_or_insert(number);
            }
            if may_be_lengths {
                let prefix = prefix::in_two_columns(line).filter(|_| reader.had_value);
                may_be_lengths = prefix.is_some();
                let network = prefix.filter(|net| net.prefix_len() < net.max_prefix_len());
                first_network = first_network.or(network.map(|network| (number, network)));
            }
        }
        may_be_lengths &= !reader.header.as_ref().is_some_and(Header::tells_of_lengths);
        if let Some((number, network)) = first_network.filter(|_| may_be_lengths) {
            let (address, most) = (network.addr(), network.max_prefix_len());
            let problem = format!(
                "the second column may be lengths or values; write {network}, or \
                 {address}/{most} before a value"
            );
            return Err(table.at_line(number, problem));
        }
        if let Some(number) = first_gap.filter(|_| has_values) {
            return Err(table.at_line(number, "the value's cell is empty, but others are not"));
        }
        table.missing = reader.header.iter().flat_map(|header| header.missing.clone()).collect();
        match table.headings.last() {
            // An error page in place of a list must not pass for an empty one.
            Some(&(number, line))
                if table.lines.is_empty() && !Header::new(line, "", &reader.row).is_certain() =>
            {
                let problem = reader.entry(line, &mut out).err().unwrap_or_default();
                Err(table.at_line(number, problem))
            }
            _ => Ok(table),
        }
    }

    /// If the line is no heading, it is the first entry, and the heading above may be its header.
    fn takes_heading(
        &mut self,
        reader: &mut Reader<'a, '_>,
        number: usize,
        line: &'a str,
        out: &mut [u8],
    ) -> bool {
        let bare = line.split(" ;").next().unwrap_or(line);
        let above = self.headings.last().map(|&(_, above)| Header::new(above, line, &reader.row));
        reader.restart(above.filter(|header| header.suits(line) || header.suits(bare)));
        let is_heading = line.starts_with("sep=")
            || Header::new(line, "", &reader.row).is_certain()
            || reader.entry(line, out).is_err()
                && !reader.header.as_ref().is_some_and(Header::is_certain)
                && header::is_prose(bare, &reader.row);
        if is_heading && self.headings.len() < MAX_HEADINGS {
            self.headings.push((number, line));
            reader.restart(None);
            return true;
        }
        false
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn get(&self, index: usize) -> (&[u8], &[u8]) {
        self.bytes[index * self.row_size..][..self.row_size].split_at(self.key_size)
    }

    pub fn line(&self, index: usize) -> usize {
        self.lines[index] as usize
    }

    pub fn at_line(&self, number: usize, problem: impl std::fmt::Display) -> Problem {
        let line = text_file::raw_lines(self.text).nth(number - 1).map_or("", |(_, line)| line);
        format!(
            "{number}: {}, in `{}`",
            shorten(&problem.to_string(), 400),
            shorten(line.trim(), 120)
        )
    }
}

pub(super) fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// Or a comment. Spreadsheets save an empty row as its separators.
fn is_blank(line: &str) -> bool {
    line.trim_start().starts_with(';')
        || line.chars().all(|letter| letter.is_whitespace() || ",;\"".contains(letter))
}
