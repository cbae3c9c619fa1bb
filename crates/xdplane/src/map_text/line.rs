//! Reads one line of a file, in the light of those above it.

use super::Problem;
use super::header::Header;
use super::row::Row;
use super::words::{self, Word};

/// What a semicolon has meant in this file so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Semicolon {
    Comment,
    /// A comment with no space before it, which may have been a value with a mistake in it.
    TightComment,
    Separator,
}

pub(super) struct Reader<'a, 'b> {
    pub row: Row<'b>,
    pub header: Option<Header<'a>>,
    words: Vec<Word<'a>>,
    semicolon: Option<Semicolon>,
    /// Whether the latest line had a value, and not just a key.
    pub had_value: bool,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(row: Row<'b>) -> Self {
        Self { row, header: None, words: Vec::new(), semicolon: None, had_value: false }
    }

    /// Forgets the lines so far.
    pub fn restart(&mut self, header: Option<Header<'a>>) {
        (self.header, self.semicolon) = (header, None);
    }

    /// A semicolon may part two columns or start a comment. What reads only one way is read that
    /// way, and what reads both ways follows the lines above it.
    pub fn entry(&mut self, line: &'a str, out: &mut [u8]) -> Result<(), Problem> {
        if !line.contains(';') {
            return self.columns(line, out);
        }
        let marks = || words::outside(line).filter(|&(_, letter)| letter == ';').map(|(at, _)| at);
        let is_spaced = |at: usize| line[..at].ends_with(char::is_whitespace);
        let Some(first) = marks().next() else { return self.columns(line, out) };
        let separates = self.header.as_ref().is_some_and(|header| header.separator == Some(';'));
        let known = if separates { Some(Semicolon::Separator) } else { self.semicolon };
        if known.is_some_and(|known| known != Semicolon::Separator) && is_spaced(first) {
            return self.columns(&line[..first], out);
        }
        let Err(problem) = self.columns(line, out) else {
            if is_spaced(first) && known.is_none() {
                return self.check_one_meaning(line, first, out);
            }
            if line[first..].contains(|letter: char| letter != ';' && !letter.is_whitespace()) {
                if known == Some(Semicolon::TightComment) {
                    return Err("a semicolon parts columns here, but on an earlier line what \
                                follows one is no value; start a comment with #"
                        .into());
                }
                self.semicolon = Some(Semicolon::Separator);
            }
            return Ok(());
        };
        let is_comment = |&at: &usize| {
            (at > first || known != Some(Semicolon::Separator))
                && (is_spaced(at) || self.is_remark(&line[at + 1..], known))
        };
        let Some(start) = marks().find(is_comment) else { return Err(problem) };
        let meaning = match start {
            _ if start > first => Semicolon::Separator,
            _ if is_spaced(start) => Semicolon::Comment,
            _ => Semicolon::TightComment,
        };
        self.semicolon = self.semicolon.or(Some(meaning));
        let done = self.columns(&line[..start], out);
        done.map_err(|shorter| if start > first { problem } else { shorter })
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
        self.had_value = match &self.header {
            Some(header) => header.read(line, &self.row, out)?,
            None => {
                words::split(line, &mut self.words);
                self.row.read(&mut self.words, out)?
            }
        };
        Ok(())
    }
}
