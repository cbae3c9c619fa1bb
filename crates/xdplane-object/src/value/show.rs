//! Turns bytes into JSON and into text that read back as the same bytes.

use serde_json::Value;

use super::printer::{Printer, Style};
use super::{Layout, Part, Problem};

impl Layout {
    /// `bytes` is one value, or several copies whose counters are to be added up.
    pub fn json(&self, bytes: &[u8]) -> Value {
        self.shown(bytes, Style::Json)
    }

    /// The same as text.
    pub fn text(&self, bytes: &[u8]) -> String {
        flatten(&self.shown(bytes, Style::Text))
    }

    /// As [`text`](Self::text), with the fields of padding that are zero too.
    pub fn full_text(&self, bytes: &[u8]) -> String {
        flatten(&self.shown(bytes, Style::Full))
    }

    /// One part of one value, as a tree whose leaves are text.
    pub fn part_tree(&self, part: Part<'_>, bytes: &[u8]) -> Value {
        let shown = Printer::new(self, bytes, Style::Text).part(part, None);
        shown.unwrap_or_else(|| hex(&bytes[part.range()]).into())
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

    fn shown(&self, copies: &[u8], style: Style) -> Value {
        if self.size() == 0 || copies.is_empty() || !copies.len().is_multiple_of(self.size()) {
            return hex(copies).into();
        }
        if self.is_untyped() {
            return hex(&self.fit(copies, 1)).into();
        }
        let mut tree = Printer::new(self, copies, style);
        let shown = match self.unfolded {
            Some(_) => tree.trie_key(),
            None => tree.part(self.whole(), None),
        };
        // Keys that differ only between their fields must not look alike.
        let shown = shown.filter(|_| !self.is_key || is_zero(&tree.unshown));
        shown.unwrap_or_else(|| all_bytes(copies).into())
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
    match bytes.len() {
        1 => format!("{:#04x}", bytes[0]),
        2 | 4 | 8 => with_colons(bytes),
        _ => hex::encode(bytes),
    }
}

pub(super) fn with_colons(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}

/// Bytes in the form that stands for all of a struct or an array.
pub fn all_bytes(bytes: &[u8]) -> String {
    format!("0x{}", hex::encode(bytes))
}

/// Bytes for a message, cut short if there are many.
pub fn short_hex(bytes: &[u8]) -> String {
    const MOST: usize = 32;
    match bytes.len() {
        ..=MOST => hex::encode(bytes),
        len => format!("{}... ({len} bytes)", hex::encode(&bytes[..MOST])),
    }
}

pub(super) fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
