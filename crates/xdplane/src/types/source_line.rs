//! A line of a program's source.

use xdplane_object::Line;

/// A line of a program's source, as an object built with `-g` records it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file, as the compiler named it.
    pub file: String,
    /// The line's number, from 1.
    pub line: u32,
    /// The column in bytes, from 1; 0 if unknown.
    pub column: u32,
    /// The line's text; empty if the compiler could not read the file.
    pub text: String,
}

impl SourceLine {
    pub(crate) fn new(Line { file, line, column, text, .. }: &Line) -> Self {
        Self { file: file.to_string(), line: *line, column: *column, text: text.to_string() }
    }

    /// Whether both are on one line, whatever their columns.
    pub fn is_same_line(&self, other: &Self) -> bool {
        (self.line, &self.file) == (other.line, &other.file)
    }
}
