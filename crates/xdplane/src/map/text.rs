//! Keys and values as text. docs/reference/map-text.md describes the forms and the files.

use xdplane_abi::map_type::Class;
use xdplane_object::value::{Form, Layout};

use super::layout::Types;
use crate::{Error, ErrorKind, Map, Result};

/// Keys and values as text, by their C types: `10.0.0.0/8`, `DROP`, `{port=80, mac=2:0:0:0:0:1}`.
///
/// ```
/// use xdplane::{Engine, Object};
///
/// let engine = Engine::builder(&Object::builtin("count")?).build()?;
/// let map = engine.map("protocols")?;
/// map.load_text("counts.csv", "protocol,count\n6,40\n17,2 # UDP\n")?;
/// let copies = map.get_all(map.parse_key("17")?)?.unwrap_or_default();
/// assert_eq!(map.value_text(copies.concat()), "2");
/// # Ok::<(), xdplane::Error>(())
/// ```
impl Map {
    /// The bytes of a key. A prefix loses its host bits.
    pub fn parse_key(&self, text: &str) -> Result<Vec<u8>> {
        self.types().key.parse(text).map_err(|problem| self.bad_text("key", &problem))
    }

    /// The bytes of a value. Empty text gives 1, as for a key without a value in a list.
    pub fn parse_value(&self, text: &str) -> Result<Vec<u8>> {
        let layout = &self.types().value;
        let bytes = match self.class() {
            Class::Samples => self.parse_sample(text),
            _ if text.trim().is_empty() => one(layout),
            _ => layout.parse(text),
        };
        bytes.map_err(|problem| self.bad_text("value", &problem))
    }

    /// Gives a key the value in `text`. Fields that the text does not name keep the values that
    /// they have, in each copy.
    pub fn set_fields(&self, key: impl AsRef<[u8]>, text: &str) -> Result<()> {
        let (key, value, layout) = (key.as_ref(), self.parse_value(text)?, &self.types().value);
        let Some(mask) = layout.unnamed_bits(&layout.words(text)) else {
            return self.insert(key, value);
        };
        // A trie answers with any prefix that holds the key.
        let is_own = self.matched_prefix(key)?.is_none_or(|matched| matched == key);
        let Some(old) = self.get_all(key)?.filter(|_| is_own) else {
            return self.insert(key, value);
        };
        self.check_writable()?;
        let mut copies = self.value(&value)?.repeat(old.len());
        keep_bits(&mut copies, &old.concat(), &mask);
        self.store.write(key, &copies)
    }

    /// A key as text that [`parse_key`](Self::parse_key) reads.
    pub fn key_text(&self, key: impl AsRef<[u8]>) -> String {
        self.types().key.text(key.as_ref())
    }

    /// A value as text that [`parse_value`](Self::parse_value) reads.
    ///
    /// Several per-CPU copies, end to end, give their total: integers add up field by field, and
    /// anything else, such as an address, is the first that is not zero.
    pub fn value_text(&self, value: impl AsRef<[u8]>) -> String {
        let value = value.as_ref();
        self.untyped_sample(value).unwrap_or_else(|| self.types().value.text(value))
    }

    /// A key as JSON: a number, a string, or an array or object of them.
    pub fn key_json(&self, key: impl AsRef<[u8]>) -> String {
        self.types().key.json_text(key.as_ref())
    }

    /// A value, or the [total](Self::value_text) of several copies, as JSON.
    pub fn value_json(&self, value: impl AsRef<[u8]>) -> String {
        match self.untyped_sample(value.as_ref()) {
            Some(text) => serde_json::Value::from(text).to_string(),
            None => self.types().value.json_text(value.as_ref()),
        }
    }

    /// The same map, but with `field` read and shown as a `type_name`.
    ///
    /// The field is `key`, `value`, or a member as in `key.source`. The type is `ipv4`, `ipv6`,
    /// `ip`, `mac`, `port`, `interface`, `text`, `hex`, an integer such as `u16`, `i64` or `be32`,
    /// or members as in `source:ipv4,port:port,pad:hex2`.
    pub fn with_type(&self, field: &str, type_name: &str) -> Result<Self> {
        let mut types = self.types().clone();
        let (layout, path) = match field.split_once('.').unwrap_or((field, "")) {
            ("key", path) => (&mut types.key, path),
            ("value", path) => (&mut types.value, path),
            _ => return Err(self.bad_text(field, "a field starts with `key` or `value`")),
        };
        let described = match (self.class(), field) {
            (Class::Samples, "value") => Layout::of_form(type_name),
            _ => layout.describe(path, type_name),
        };
        *layout = described.map_err(|why| self.bad_text(field, &why))?;
        Ok(Self { store: self.store.clone(), declared: self.declared.with_types(types) })
    }

    /// A field that the map no longer has is passed over.
    pub(crate) fn with_types(self, types: &[(String, String)]) -> Self {
        types.iter().fold(self, |map, (field, name)| map.with_type(field, name).unwrap_or(map))
    }

    pub(crate) fn types(&self) -> &Types {
        self.declared.types(self)
    }

    /// Parses a key of a map of maps.
    pub(crate) fn inner_key(&self, text: &str) -> Result<Vec<u8>> {
        self.check_holds_maps().and_then(|()| self.parse_key(text))
    }

    pub(crate) fn no_inner_map(&self, key: &[u8]) -> Error {
        self.error(
            ErrorKind::NotFound,
            format!("it holds no map under the key {}", self.key_text(key)),
        )
    }

    fn bad_text(&self, what: &str, problem: &str) -> Error {
        self.error(ErrorKind::BadArgument, format!("{what}: {}", shorten(problem, 400)))
    }
}

/// The value 1, in the first field if there are several.
pub(crate) fn one(value: &Layout) -> Result<Vec<u8>, String> {
    let (mut bytes, columns) = (vec![0; value.size()], value.whole().columns());
    match columns.first().map(|&(_, part)| (part, &part.shape.form)) {
        Some((part, Form::Typed { .. } | Form::Number { .. })) => {
            value.part(part, "1", &mut bytes)?
        }
        Some((part, Form::Hex)) if !bytes.is_empty() => bytes[part.start] = 1,
        _ => return Err("the key needs a value, which in this map cannot be 1".into()),
    }
    Ok(bytes)
}

/// Gives each copy the bits under `mask` that it had in `old`.
pub(crate) fn keep_bits(copies: &mut [u8], old: &[u8], mask: &[u8]) {
    for ((new, old), mask) in copies.iter_mut().zip(old).zip(mask.iter().cycle()) {
        *new = *new & !mask | old & mask;
    }
}

pub(crate) fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// Splits `OUTER[KEY]`, the name of an inner map.
pub(crate) fn split_inner_name(name: &str) -> Option<(&str, &str)> {
    name.strip_suffix(']')?.split_once('[')
}
