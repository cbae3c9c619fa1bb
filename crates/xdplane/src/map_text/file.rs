//! Reads a whole text file into keys and values, without touching any map.

use super::header::{self, Header};
use super::row::Row;
use super::words::{self, Word};
use super::{Problem, Types};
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
}

impl<'a> Table<'a> {
    pub fn read(text: &'a str, types: &Types) -> Result<Self, Problem> {
        let row = Row::new(types);
        let (row_size, key_size) = (row.size(), types.key.size());
        let (bytes, lines, headings) = Default::default();
        let mut table = Self { text, bytes, row_size, key_size, lines, headings };
        let mut reader = Reader { row, header: None, words: Vec::new(), semicolon: None };
        let mut out = vec![0; row_size];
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
        }
        match table.headings.last() {
            // An error page in place of a list must not pass for an empty one.
            Some(&(number, line))
                if table.lines.is_empty() && !Header::new(line, &reader.row).is_certain() =>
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
        let above = self.headings.last().map(|&(_, above)| Header::new(above, &reader.row));
        reader.header = above.filter(|header| header.suits(line) || header.suits(bare));
        reader.semicolon = None;
        let is_heading = line.starts_with("sep=")
            || Header::new(line, &reader.row).is_certain()
            || reader.entry(line, out).is_err()
                && !reader.header.as_ref().is_some_and(Header::is_certain)
                && header::is_prose(bare, &reader.row);
        if is_heading && self.headings.len() < MAX_HEADINGS {
            self.headings.push((number, line));
            reader.header = None;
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

/// What a semicolon has meant in this file so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Semicolon {
    Comment,
    Separator,
}

struct Reader<'a, 'b> {
    row: Row<'b>,
    header: Option<Header<'a>>,
    words: Vec<Word<'a>>,
    semicolon: Option<Semicolon>,
}

impl<'a> Reader<'a, '_> {
    /// A semicolon may part two columns or start a comment. What reads only one way is read that
    /// way, and what reads both ways follows the lines above it.
    fn entry(&mut self, line: &'a str, out: &mut [u8]) -> Result<(), Problem> {
        if !line.contains(';') {
            return self.columns(line, out);
        }
        let marks = || words::outside(line).filter(|&(_, letter)| letter == ';').map(|(at, _)| at);
        let is_spaced = |at: usize| line[..at].ends_with(char::is_whitespace);
        let Some(first) = marks().next() else { return self.columns(line, out) };
        let separates = self.header.as_ref().is_some_and(|header| header.separator == Some(';'));
        let known = if separates { Some(Semicolon::Separator) } else { self.semicolon };
        if known == Some(Semicolon::Comment) && is_spaced(first) {
            return self.columns(&line[..first], out);
        }
        let Err(problem) = self.columns(line, out) else {
            if is_spaced(first) && known.is_none() {
                return self.check_one_meaning(line, first, out);
            }
            if line[first..].contains(|letter: char| letter != ';' && !letter.is_whitespace()) {
                self.semicolon = Some(Semicolon::Separator);
            }
            return Ok(());
        };
        let may_be_comment = |at: usize| match known {
            Some(Semicolon::Separator) => at > first && is_spaced(at),
            _ => is_spaced(at),
        };
        let is_comment = |&at: &usize| may_be_comment(at) || self.is_remark(&line[at + 1..], known);
        let start = marks().find(is_comment).ok_or(problem)?;
        let meaning = if start == first { Semicolon::Comment } else { Semicolon::Separator };
        self.semicolon = self.semicolon.or(Some(meaning));
        self.columns(&line[..start], out)
    }

    /// Whether the text is plainly not a value with a mistake in it.
    fn is_remark(&self, text: &str, known: Option<Semicolon>) -> bool {
        let is_sentence = text.split_whitespace().nth(1).is_some();
        let is_word = known != Some(Semicolon::Separator) && !self.row.value.takes_names();
        text.trim_start().starts_with(char::is_alphabetic)
            && !text.contains(['=', ';'])
            && (is_sentence || is_word)
    }

    fn check_one_meaning(&mut self, line: &'a str, at: usize, out: &[u8]) -> Result<(), Problem> {
        let mut without = out.to_vec();
        match self.columns(&line[..at], &mut without) {
            Ok(()) if without == out => Ok(()),
            Ok(()) => Err(format!(
                "`{}` may be a comment or a value; start a comment with #, or remove the \
                 space before the semicolon",
                &line[at..]
            )),
            Err(_) => {
                self.semicolon = Some(Semicolon::Separator);
                Ok(())
            }
        }
    }

    fn columns(&mut self, line: &'a str, out: &mut [u8]) -> Result<(), Problem> {
        if let Some(header) = &self.header {
            return header.read(line, &self.row, out);
        }
        words::split(line, &mut self.words);
        self.row.read(&mut self.words, out)
    }
}
