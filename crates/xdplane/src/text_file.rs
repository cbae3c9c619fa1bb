//! Reads text files, which may be compressed or in UTF-16.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, ErrorKind, Result};

const MAX_BYTES: u64 = 512 << 20;
const MAX_LINE: usize = 16 << 20;
const HEAD_LEN: u64 = 4096;
const CHUNK_LEN: usize = 64 << 10;

/// Formats that users often supply by mistake, by their magic bytes.
const CONTAINERS: [(&str, &str); 4] = [
    ("PK\x03\x04", "a zip archive or an .xlsx workbook; unpack it, or save the sheet as CSV"),
    ("BZh91AY", "bzip2 data; unpack it with bunzip2"),
    ("7z\u{fffd}", "a 7-Zip archive; unpack it"),
    ("\x7fELF", "an ELF file, not a text file"),
];

/// A stream of UTF-8.
pub(crate) struct Text<'a> {
    head: String,
    stream: Box<dyn Read + 'a>,
    /// How many more bytes it may have.
    room: u64,
}

impl<'a> Text<'a> {
    /// Takes UTF-8, or UTF-16 with a byte-order mark, compressed or not. Other bytes become U+FFFD,
    /// which does no harm in a comment and shows in the error anywhere else.
    pub fn new(bytes: impl Read + 'a) -> Result<Self> {
        let bytes = xdplane_io::decompress(bytes).map_err(unreadable)?;
        let mut decoder = DecodeReaderBytesBuilder::new();
        let mut text = decoder.encoding(Some(UTF_8)).bom_override(true).build(bytes);
        let mut start = Vec::new();
        text.by_ref().take(HEAD_LEN).read_to_end(&mut start).map_err(unreadable)?;
        let head = String::from_utf8_lossy(&start).into_owned();
        check_is_text(&head).map_err(|problem| Error::new(ErrorKind::BadFile, problem))?;
        Ok(Self { head, stream: Box::new(Cursor::new(start).chain(text)), room: MAX_BYTES })
    }

    /// Removes the size limit, for a format that xdplane itself may write at any size.
    pub fn unlimited(self) -> Self {
        Self { room: u64::MAX, ..self }
    }

    /// Enough of its start to tell the format.
    pub fn head(&self) -> &str {
        &self.head
    }
}

impl Read for Text<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.stream.read(buffer)?;
        self.room = self.room.saturating_sub(len as u64);
        if self.room == 0 {
            let problem = format!("a text file must be under {} MiB", MAX_BYTES >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        Ok(len)
    }
}

fn check_is_text(head: &str) -> Result<(), String> {
    match CONTAINERS.iter().find(|(start, _)| head.starts_with(start)) {
        Some((_, what)) => Err(format!("it is {what}")),
        None if head.contains("\0ustar") => Err("it is a tar archive; unpack it".into()),
        None if head.contains('\0') => Err("it is not a text file, or is UTF-16 without a \
                                            byte-order mark; save it as UTF-8 text"
            .into()),
        None => Ok(()),
    }
}

/// An error from reading a [`Text`].
pub(crate) fn unreadable(cause: io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::FileTooLarge => ErrorKind::Limit,
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData => ErrorKind::BadFile,
        _ => ErrorKind::Io,
    };
    Error::new(kind, cause)
}

pub(crate) fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|cause| Error::cannot_read(path.display(), cause))
}

pub(crate) fn read(path: &Path) -> Result<String> {
    whole(open(path)?).map_err(|error| match error.kind() {
        ErrorKind::Io => error.about(format_args!("cannot read {}", path.display())),
        _ => error.about(path.display()),
    })
}

/// The same for a file that is already in memory.
pub(crate) fn from_bytes(bytes: &[u8]) -> Result<String> {
    whole(bytes)
}

fn whole(bytes: impl Read) -> Result<String> {
    io::read_to_string(Text::new(bytes)?).map_err(unreadable)
}

/// The lines of a [`Text`], which is read no further than they are.
pub(crate) struct Lines<'a> {
    text: Text<'a>,
    /// Whole lines, of which those before `at` have been given out.
    chunk: String,
    at: usize,
    /// The start of the line after them.
    partial: Vec<u8>,
    number: usize,
}

pub(crate) struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
    /// Only the last line can lack its line end.
    pub is_ended: bool,
}

impl<'a> Lines<'a> {
    pub fn new(text: Text<'a>) -> Self {
        Self { text, chunk: String::new(), at: 0, partial: Vec::new(), number: 0 }
    }

    pub fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        if self.at == self.chunk.len() {
            self.refill()?;
        }
        let rest = &self.chunk[self.at..];
        if rest.is_empty() {
            return Ok(None);
        }
        let len = rest.bytes().position(is_line_end).unwrap_or(rest.len());
        let (text, end) = rest.split_at(len);
        let returns = end.bytes().take(2).take_while(|&byte| byte == b'\r').count();
        self.at +=
            len + if end[returns..].starts_with('\n') { returns + 1 } else { returns.min(1) };
        self.number += 1;
        Ok(Some(Line { number: self.number, text: unmarked(text), is_ended: !end.is_empty() }))
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut bytes = std::mem::take(&mut self.partial);
        let end = loop {
            let old = bytes.len();
            if old > MAX_LINE {
                let problem = format!("line {} is over {} MiB", self.number + 1, MAX_LINE >> 20);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
            }
            bytes.resize(old + CHUNK_LEN, 0);
            let len = self.text.read(&mut bytes[old..])?;
            bytes.truncate(old + len);
            // A carriage return at the very end may have its line feed still to come.
            let new = bytes[old..].strip_suffix(b"\r").unwrap_or(&bytes[old..]);
            match new.iter().copied().rposition(is_line_end) {
                Some(last) => break old + last + 1,
                None if len == 0 => break old,
                None => {}
            }
        };
        self.partial = bytes.split_off(end);
        (self.chunk, self.at) = (String::from_utf8(bytes).map_err(io::Error::other)?, 0);
        Ok(())
    }
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Files that were joined may have a byte-order mark on any line, and an old DOS tool ends one with
/// Ctrl-Z.
fn unmarked(line: &str) -> &str {
    line.trim_matches(['\u{feff}', '\x1a'])
}

/// Each line with its number, without any `#` comment.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    raw_lines(text).map(|(number, line)| (number, without_comment(line)))
}

pub(crate) fn raw_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    (1..).zip(lines.map(unmarked))
}

fn without_comment(line: &str) -> &str {
    let starts_word = |at: usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    let start = line.match_indices('#').map(|(at, _)| at).find(|&at| starts_word(at));
    &line[..start.unwrap_or(line.len())]
}
