//! Turns bytes into JSON and into text that read back as the same bytes.

use serde_json::Value;

use super::output::{self, Output, Scalar, Tree};
use super::printer::{Printer, Style};
use super::{Layout, Part, Problem, digits};

impl Layout {
    /// Appends JSON. `bytes` is one value, or several copies whose counters are to be added up.
    pub fn write_json(&self, bytes: &[u8], out: &mut Vec<u8>) {
        self.show(bytes, Style::Json, &mut output::json(out));
    }

    /// The same JSON as a string.
    pub fn json_text(&self, bytes: &[u8]) -> String {
        digits::string(|out| self.write_json(bytes, out))
    }

    /// The same JSON as a tree.
    pub fn json(&self, bytes: &[u8]) -> Value {
        Tree::of(|tree| self.show(bytes, Style::Json, tree))
    }

    /// The same as text.
    pub fn text(&self, bytes: &[u8]) -> String {
        digits::string(|out| self.show(bytes, Style::Text, &mut output::text(out)))
    }

    /// As [`text`](Self::text), with the fields of padding that are zero too.
    pub fn full_text(&self, bytes: &[u8]) -> String {
        digits::string(|out| self.show(bytes, Style::Full, &mut output::text(out)))
    }

    /// Appends JSON by the C type alone, as docs/guides/events.md lists the forms.
    ///
    /// Whatever `bytes` is too short for is `null`; an array ends with its last whole element.
    pub fn write_plain_json(&self, bytes: &[u8], out: &mut Vec<u8>) {
        self.show_plain(bytes, &mut output::json(out));
    }

    /// The same JSON as a tree.
    pub fn plain_json(&self, bytes: &[u8]) -> Value {
        Tree::of(|tree| self.show_plain(bytes, tree))
    }

    /// One part of one value, as a tree whose leaves are text.
    pub fn part_tree(&self, part: Part<'_>, bytes: &[u8]) -> Value {
        Tree::of(|tree| {
            if Printer::new(self, bytes, Style::Text, tree).show(part).is_none() {
                tree.word(|text| digits::opaque(&bytes[part.range()], text));
            }
        })
    }

    /// One part of one value.
    pub fn part_text(&self, part: Part<'_>, bytes: &[u8]) -> String {
        flatten(&self.part_tree(part, bytes))
    }

    /// If the part at `path` is not what `text` says: what it says, and what is there.
    pub fn compare(
        &self,
        path: &str,
        text: &str,
        found: &[u8],
    ) -> Result<Option<[String; 2]>, Problem> {
        let (part, mut expected) = (self.find(path)?, vec![0; self.size()]);
        self.part(part, text, &mut expected)?;
        let shown = [&expected[..], found].map(|bytes| self.part_text(part, bytes));
        Ok((shown[0] != shown[1]).then_some(shown))
    }

    fn show(&self, copies: &[u8], style: Style, out: &mut impl Output) {
        let is_whole = copies.len() == self.size() || copies.len().is_multiple_of(self.size());
        if copies.is_empty() || !is_whole {
            return out.word(|text| digits::opaque(copies, text));
        }
        if self.is_untyped() {
            return out.word(|text| digits::opaque(&self.fit(copies, 1), text));
        }
        let start = out.position();
        let mut printer = Printer::new(self, copies, style, out);
        let shown = match self.unfolded {
            Some(_) => printer.show_trie_key(),
            None => printer.show(self.whole()),
        };
        // Keys that differ only between their fields must not look alike.
        if shown.is_none() || self.is_key && !is_zero(&printer.unshown) {
            drop(printer);
            out.truncate(start);
            out.word(|text| digits::prefixed_hex(copies, text));
        }
    }

    fn show_plain(&self, bytes: &[u8], out: &mut impl Output) {
        let start = out.position();
        if Printer::new(self, bytes, Style::Plain, out).show(self.whole()).is_none() {
            out.truncate(start);
            out.scalar(Scalar::Null);
        }
    }
}

/// What [`Layout::part_tree`] gives, as text.
pub fn flatten(value: &Value) -> String {
    render(value, &str::to_owned)
}

/// JSON as text that means the same.
pub(super) fn quoted(json: &Value) -> String {
    render(json, &|text| format!("\"{}\"", text.replace('"', "\"\"")))
}

fn render(value: &Value, string: &dyn Fn(&str) -> String) -> String {
    let join = |items: Vec<String>| items.join(", ");
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => {
            format!("[{}]", join(items.iter().map(|it| render(it, string)).collect()))
        }
        Value::Object(members) => {
            let members = members.iter().map(|(name, it)| format!("{name}={}", render(it, string)));
            format!("{{{}}}", join(members.collect()))
        }
        other => other.to_string(),
    }
}

/// Bytes in a form that cannot be taken for a number.
pub(super) fn hex(bytes: &[u8]) -> String {
    digits::string(|text| digits::opaque(bytes, text))
}

/// Bytes in the form that stands for all of a struct or an array.
pub fn all_bytes(bytes: &[u8]) -> String {
    digits::string(|text| digits::prefixed_hex(bytes, text))
}

/// Bytes for a message, cut short if there are many.
pub fn short_hex(bytes: &[u8]) -> String {
    const MOST: usize = 32;
    match bytes.len() {
        ..=MOST => hex::encode(bytes),
        len => format!("{}... ({len} bytes)", hex::encode(&bytes[..MOST])),
    }
}

#[inline]
pub(super) fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
