//! Says where in a list something is wrong.

use std::io;

use xdplane_object::value::Problem;

use crate::map::shorten;
use crate::{Error, ErrorKind, text_file};

/// Why reading ends at an entry.
pub(super) enum ListError {
    /// The entry is wrong. Its reader says where it is.
    Here(Error),
    /// The error is complete, and may be about an earlier entry.
    Whole(Error),
}

impl From<Problem> for ListError {
    fn from(problem: Problem) -> Self {
        Self::Here(Error::new(ErrorKind::BadFile, problem))
    }
}

impl From<Error> for ListError {
    fn from(error: Error) -> Self {
        Self::Whole(error)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Locator<'a> {
    /// What messages call the list.
    pub name: &'a str,
    /// What is counted: `line`, or in JSON `entry`.
    pub unit: &'static str,
}

impl Locator<'_> {
    pub fn at(self, number: usize, error: Error) -> Error {
        match self.unit {
            "line" => error.about(format_args!("{}:{number}", self.name)),
            unit => error.about(format_args!("{}: {unit} {number}", self.name)),
        }
    }

    pub fn quoting(self, number: usize, text: &str, stop: impl Into<ListError>) -> Error {
        let error = match stop.into() {
            ListError::Here(error) => error,
            ListError::Whole(error) => return error,
        };
        let problem =
            match (shorten(&error.to_string(), 600), shorten(&text.trim().replace('\n', " "), 120))
            {
                (problem, text) if text.is_empty() => problem,
                (problem, text) => format!("{problem}, in `{text}`"),
            };
        self.at(number, Error::new(error.kind(), problem))
    }

    /// An error about the list as a whole.
    pub fn error(self, problem: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::BadFile, problem).about(self.name)
    }

    pub fn unreadable(self, cause: io::Error) -> Error {
        text_file::unreadable(cause).about(self.name)
    }

    pub fn bad_json(self, error: serde_json::Error) -> Error {
        match error.classify() {
            serde_json::error::Category::Io => self.unreadable(error.into()),
            serde_json::error::Category::Eof => {
                self.error(format!("{error}; the JSON is cut short"))
            }
            _ => self.error(format!("it is not valid JSON: {error}")),
        }
    }

    pub fn heading(self, number: usize, line: &str) -> String {
        format!("{}:{number}: `{}` was taken for a heading", self.name, shorten(line.trim(), 60))
    }
}
