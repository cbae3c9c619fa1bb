//! The string table, and names that point into it.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use crate::bytes::c_string;

/// NUL-terminated strings, back to back.
#[derive(Clone, Debug)]
pub(crate) struct Strings(Arc<str>);

impl Strings {
    /// The table quotes source lines, which may be in any encoding. Each byte that is not UTF-8
    /// becomes `?`, so that offsets keep their meaning.
    pub fn new(bytes: &[u8]) -> Strings {
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().map(|_| '?'));
        }
        Strings(text.into())
    }

    pub fn get(&self, offset: u32) -> Option<&str> {
        let rest = self.0.get(offset as usize..).filter(|rest| !rest.is_empty())?;
        Some(c_string(rest.as_bytes()))
    }

    pub fn name(&self, offset: u32) -> Option<Name> {
        let len = self.get(offset)?.len() as u32;
        Some(Name { table: self.0.clone(), base: 0, offset, len })
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// The name of a type, member or enumerator; empty if it has none. It acts as a `str`.
#[derive(Clone, Default)]
pub struct Name {
    table: Arc<str>,
    /// Where `table` starts among the strings of joined objects.
    base: u32,
    offset: u32,
    len: u32,
}

impl Name {
    /// A name outside any table, for types that are never encoded.
    pub(crate) fn new(text: &str) -> Name {
        Name { table: text.into(), base: 0, offset: 0, len: text.len() as u32 }
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.table[self.offset as usize..][..self.len as usize]
    }

    pub(super) fn offset(&self) -> u32 {
        self.base + self.offset
    }

    /// The name once its table lies `bytes` further on. No name stays offset 0, as Linux requires.
    pub(super) fn moved(&self, bytes: u32) -> Name {
        if self.is_empty() {
            return Name::default();
        }
        Name { base: self.base + bytes, ..self.clone() }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Name) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Name {}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self)
    }
}

/// Drops a `___suffix`, by which a program declares several versions of one kernel name.
pub(crate) fn without_flavour(name: &str) -> &str {
    let is_separator = |around: &[u8]| match around {
        [before, middle @ .., after] => middle == b"___" && *before != b'_' && *after != b'_',
        _ => false,
    };
    name.as_bytes().windows(5).rposition(is_separator).map_or(name, |before| &name[..=before])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_survive_text_that_is_not_utf8() {
        let strings = Strings::new(b"\0caf\xe9\0next\0");
        assert_eq!(strings.get(1), Some("caf?"));
        assert_eq!(strings.get(6), Some("next"));
        assert_eq!(strings.get(11), None);
    }

    #[test]
    fn a_flavour_is_three_underscores_inside_a_name() {
        assert_eq!(without_flavour("xdp_md___local"), "xdp_md");
        assert_eq!(without_flavour("a___b___c"), "a___b");
        for plain in ["__sk_buff", "___hidden", "four____bars", "trailing___"] {
            assert_eq!(without_flavour(plain), plain);
        }
    }
}
