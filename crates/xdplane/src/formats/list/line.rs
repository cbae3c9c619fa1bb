//! Parses one line of a file, using what the lines above it have shown.

use xdplane_object::value::{Problem, words};

use super::entry::ListEntry;
use super::header::Header;
use super::row::Row;

/// What a semicolon has meant in this file so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Semicolon {
    Comment,
    /// A comment with no space before it, which may have been a value with a mistake in it.
    TightComment,
    Separator,
}

pub(super) struct Reader<'a> {
    row: &'a Row<'a>,
    pub header: Option<Header>,
    semicolon: Option<Semicolon>,
}

impl<'a> Reader<'a> {
    pub fn new(row: &'a Row<'a>) -> Self {
        Self { row, header: None, semicolon: None }
    }

    /// Whether the line is blank, a comment, a rule of dashes or the header again. Spreadsheets
    /// save an empty row as its separators, and a row whose first cell is empty with one at its
    /// start.
    pub fn skips(&self, line: &str) -> bool {
        let is_comment = line.trim_start().strip_prefix(';').is_some_and(|rest| {
            let rest = rest.trim_start_matches(';');
            let has_cells = rest.contains(';') && !rest.contains(" ;");
            let separates = self.known() == Some(Semicolon::Separator);
            rest.starts_with(char::is_whitespace) || !has_cells && !separates
        });
        let is_rule = line.contains("---") && line.chars().all(|letter| "-+| ".contains(letter));
        is_comment
            || is_rule && !self.row.listed().takes_names()
            || line.chars().all(|letter| letter.is_whitespace() || ",;\"".contains(letter))
            || self.header.as_ref().is_some_and(|header| header.line == line)
    }

    fn known(&self) -> Option<Semicolon> {
        let separates = self.header.as_ref().is_some_and(|header| header.separator == Some(';'));
        if separates { Some(Semicolon::Separator) } else { self.semicolon }
    }

    /// Forgets the lines so far.
    pub fn restart(&mut self, header: Option<Header>) {
        (self.header, self.semicolon) = (header, None);
    }

    /// A semicolon may separate two columns or start a comment. If a line is valid both ways, it is
    /// read like the lines above it.
    pub fn entry(&mut self, line: &str, out: &mut ListEntry) -> Result<(), Problem> {
        if !line.contains(';') {
            return self.columns(line, out);
        }
        let marks = || words::outside(line).filter(|&(_, letter)| letter == ';').map(|(at, _)| at);
        let is_spaced = |at: usize| line[..at].ends_with(char::is_whitespace);
        let Some(first) = marks().next() else { return self.columns(line, out) };
        let known = self.known();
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

    fn check_one_meaning(&mut self, line: &str, at: usize, out: &ListEntry) -> Result<(), Problem> {
        let mut without = out.clone();
        match self.columns(&line[..at], &mut without) {
            Ok(()) if without.bytes == out.bytes => Ok(()),
            Ok(()) => Err(format!(
                "`{}` may be a comment or a value; start a comment with #, or remove the space \
                 before the semicolon",
                &line[at..]
            )),
            Err(_) => {
                self.semicolon = Some(Semicolon::Separator);
                Ok(())
            }
        }
    }

    fn columns(&self, line: &str, out: &mut ListEntry) -> Result<(), Problem> {
        if let Some(header) = &self.header {
            return header.read(line, self.row, out);
        }
        let mut words = words::of(line);
        let is_route = || self.row.may_be_route(line) && !line.contains([',', ';']);
        let is_guess =
            words.len() > 1 && words.iter().all(|word| word.name.is_none()) && !is_route();
        out.read(self.row, &mut words, is_guess)
    }
}
