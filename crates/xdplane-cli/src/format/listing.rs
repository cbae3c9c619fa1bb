//! Source text and columns for a terminal.

use serde_json::{Value, json};
use xdplane::SourceLine;
pub use xdplane::unstable::terminal::columns;

use crate::process::console::escape;

const TAB_STOP: usize = 4;

/// A line of source with its indentation kept.
pub fn source_text(text: &str) -> String {
    let mut shown = String::new();
    for (index, part) in text.split('\t').enumerate() {
        let spaces = if index == 0 { 0 } else { TAB_STOP - shown.chars().count() % TAB_STOP };
        shown.extend(std::iter::repeat_n(' ', spaces));
        shown.push_str(&escape(part));
    }
    shown
}

/// Text for HTML or XML. XML cannot represent control characters, U+FFFE or U+FFFF, even as entities.
pub fn markup_text(text: &str) -> String {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
    let text = escape(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    entities.iter().fold(text, |text, (plain, entity)| text.replace(plain, entity))
}

/// A file's name, from the working directory if it lies below that.
pub fn short_path(path: &str) -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    let path = std::path::Path::new(path);
    let path = path.strip_prefix(folder).unwrap_or(path);
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

pub fn source_json(source: Option<&SourceLine>) -> Value {
    let field = |get: fn(&SourceLine) -> Value| source.map_or(Value::Null, get);
    json!({
        "file": field(|source| source.file.as_str().into()),
        "line": field(|source| source.line.into()),
        "column": field(|source| source.column.into()),
        "text": field(|source| source.text.as_str().into()),
    })
}
