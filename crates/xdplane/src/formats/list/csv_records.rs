//! Cuts a CSV file into records.

use std::collections::VecDeque;
use std::io::{self, Read};

use csv::{Reader, ReaderBuilder, StringRecord, Trim};
use xdplane_object::value::words;

use super::range;
use crate::text_file::Lines;

/// The lines by which the separator is chosen.
const SAMPLE_LINES: usize = 64;
const MAX_COMMENTS: usize = 1000;

pub(super) struct CsvRecords<'a>(Reader<Feeder<'a>>);

impl<'a> CsvRecords<'a> {
    pub fn new(lines: Lines<'a>) -> io::Result<Self> {
        let feeder = Feeder::new(lines)?;
        Ok(Self(parser(feeder.separator).from_reader(feeder)))
    }

    pub fn separator(&self) -> u8 {
        self.0.get_ref().separator
    }

    /// At the end the record has no cells, and only the last comments come with it.
    pub fn next(&mut self, record: &mut StringRecord) -> io::Result<Raw> {
        self.0.read_record(record).map_err(io_error)?;
        Ok(std::mem::take(&mut self.0.get_mut().raw))
    }
}

/// The cells of a comment.
pub(super) fn of_comment(comment: &str, separator: u8) -> StringRecord {
    let line = prepare(comment.trim_start().trim_start_matches(['#', ';']), separator);
    let mut records = parser(separator).from_reader(line.as_bytes()).into_records();
    records.next().and_then(Result::ok).unwrap_or_default()
}

fn parser(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    builder
}

fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// A record as the file has it.
#[derive(Default)]
pub(super) struct Raw {
    pub number: usize,
    pub text: String,
    pub is_ended: bool,
    /// Those above it.
    pub comments: Vec<(usize, String)>,
}

/// Gives the parser one line at a time, so that each record's text and line number are known. It
/// withholds comments, whose quotes need not be balanced.
struct Feeder<'a> {
    sample: VecDeque<(usize, String, bool)>,
    lines: Lines<'a>,
    separator: u8,
    raw: Raw,
    unread: io::Cursor<String>,
}

impl<'a> Feeder<'a> {
    fn new(mut lines: Lines<'a>) -> io::Result<Self> {
        let (mut sample, mut rows) = (VecDeque::new(), Vec::new());
        while rows.len() < SAMPLE_LINES
            && sample.len() < MAX_COMMENTS
            && let Some(line) = lines.next()?
        {
            rows.extend((!is_comment(line.text)).then(|| line.text.to_owned()));
            sample.push_back((line.number, line.text.to_owned(), line.is_ended));
        }
        let (raw, unread) = Default::default();
        Ok(Self { sample, lines, separator: separator(&rows), raw, unread })
    }

    fn next_line(&mut self) -> io::Result<Option<(usize, String, bool)>> {
        match self.sample.pop_front() {
            Some(line) => Ok(Some(line)),
            None => Ok(self.lines.next()?.map(|it| (it.number, it.text.into(), it.is_ended))),
        }
    }
}

impl Read for Feeder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.position() as usize == self.unread.get_ref().len() {
            let Some((number, line, is_ended)) = self.next_line()? else {
                // The parser asks for more only from inside a quote.
                self.raw.text.extend((!self.raw.text.is_empty()).then_some('\n'));
                return Ok(0);
            };
            if !self.raw.text.is_empty() {
                self.raw.text.push('\n');
            } else if is_comment(&line) {
                let is_kept = self.raw.comments.len() < MAX_COMMENTS;
                self.raw.comments.extend(is_kept.then_some((number, line)));
                continue;
            } else {
                self.raw.number = number;
            }
            self.raw.text += &line;
            self.raw.is_ended = is_ended;
            self.unread = io::Cursor::new(prepare(&line, self.separator) + "\n");
        }
        self.unread.read(buffer)
    }
}

/// Or a blank line.
fn is_comment(line: &str) -> bool {
    let line = line.trim_start();
    let is_remark = line.starts_with("; ") && !line[1..].contains(';');
    words::without_comment(line).is_empty() || is_remark
}

/// The parser takes every space for a separator, and a quote only at the very start of a cell.
fn prepare(line: &str, separator: u8) -> String {
    match char::from(separator) {
        ' ' => range::tighten(line).split_whitespace().collect::<Vec<_>>().join(" "),
        mark => line.trim_start_matches(' ').replace(&format!("{mark} \""), &format!("{mark}\"")),
    }
}

/// The separator that gives the most records the same number of cells.
fn separator(rows: &[String]) -> u8 {
    let score = |separator| {
        let text: String = rows.iter().map(|row| prepare(row, separator) + "\n").collect();
        let records = parser(separator).from_reader(text.as_bytes()).into_records().flatten();
        let widths: Vec<_> = records.map(|record| record.len()).collect();
        let count = |width| widths.iter().filter(|&&other| other == width).count();
        let best =
            widths.iter().filter(|&&width| width > 1).map(|&width| (count(width), width)).max();
        (best.unwrap_or_default(), widths.len())
    };
    let best = b"|\t;,".iter().map(|&separator| (score(separator).0, separator));
    let ((count, _), best) = best.max_by_key(|&(score, _)| score).unwrap_or_default();
    let ((spaced, _), all) = score(b' ');
    if spaced > 2 * count && 2 * spaced > all { b' ' } else { best }
}
