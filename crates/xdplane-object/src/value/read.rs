//! Turns words into the bytes of one key or value.

use std::net::IpAddr;

use crate::value;

use super::shape::{Form, Layout, Part, no_field};
use super::words::{self, Word};
use super::{Problem, prefix, scalar};

pub type Columns<'a> = [(String, Part<'a>)];

impl Layout {
    /// A whole value from its text.
    pub fn parse(&self, text: &str) -> Result<Vec<u8>, Problem> {
        let (mut out, columns) = (vec![0; self.size()], self.whole().columns());
        let words = match self.shape.form {
            Form::Record(_) => words::of(text),
            _ => vec![Word::plain(text.trim())],
        };
        self.read(&columns, &words, &mut out).map(|()| out)
    }

    /// `out` must be all zero, and `columns` this layout's.
    pub fn read(
        &self,
        columns: &Columns<'_>,
        words: &[Word<'_>],
        out: &mut [u8],
    ) -> Result<(), Problem> {
        let fill = |out: &mut [u8]| match words {
            [only] if Self::is_whole(self.whole(), only) => self.part(self.whole(), only.text, out),
            _ => self.fill(self.whole(), columns, words, out),
        };
        if self.unfolded.is_none() {
            return fill(out);
        }
        out[..prefix::LENGTH].copy_from_slice(&prefix::UNSET);
        fill(out)?;
        let most = (self.size() - prefix::LENGTH) * 8;
        match prefix::stored_length(out) {
            _ if out.starts_with(&prefix::UNSET) => Err("it has no prefix".into()),
            length if length > most => Err(format!("a prefix has up to {most} bits, not {length}")),
            _ => {
                prefix::clear_host_bits(out);
                Ok(())
            }
        }
    }

    /// Whether the word stands for all of a record: its members in braces, or its bytes.
    pub fn is_whole(part: Part<'_>, word: &Word<'_>) -> bool {
        let text = words::unquote(word.text);
        let is_bytes = text.starts_with("0x") && text.len() == 2 + 2 * part.range().len();
        let is_several = || part.members().len() > 1;
        word.name.is_none()
            && !part.members().is_empty()
            && (text.starts_with('{') || is_bytes && is_several())
    }

    /// Words without names go to the columns in order, and must then leave none out.
    fn fill(
        &self,
        record: Part<'_>,
        columns: &Columns<'_>,
        words: &[Word<'_>],
        out: &mut [u8],
    ) -> Result<(), Problem> {
        let in_order = words.iter().take_while(|word| word.name.is_none()).count();
        for (index, word) in words.iter().enumerate() {
            let (path, part) = match (word.name, columns.get(index)) {
                (Some(path), _) => {
                    let inner = record.follow(path).filter(|part| !part.is(record));
                    (path, inner.ok_or_else(|| no_field(path, &[record]))?)
                }
                (None, Some((path, part))) if index < in_order => (path.as_str(), *part),
                (None, _) => return Err(format!("`{}` is one word too many", word.text)),
            };
            if word.name.is_some() && is_given(path, columns, &words[..index]) {
                return Err(format!("`{path}` is given twice"));
            }
            self.part(part, word.text, out).map_err(|problem| match path {
                _ if path.is_empty() || columns.len() == 1 => problem,
                _ => format!("{path}: {problem}"),
            })?;
        }
        match columns.get(in_order).filter(|_| in_order == words.len()) {
            Some((path, _)) if path.is_empty() => Err("it is empty".into()),
            Some((path, _)) => Err(format!("`{path}` is missing")),
            None => Ok(()),
        }
    }

    /// Writes one part, and leaves the rest of `out` alone.
    pub fn part(&self, part: Part<'_>, text: &str, out: &mut [u8]) -> Result<(), Problem> {
        let bare = words::unquote(text);
        let inside = || words::of(words::inside_brackets(bare).unwrap_or(bare));
        match &part.shape.form {
            Form::Record(_) | Form::List(_) if let Some(bytes) = all_bytes(part, bare) => {
                out[part.range()].copy_from_slice(&bytes);
                Ok(())
            }
            Form::Record(_) if bare == "{}" => Ok(()),
            Form::Record(_) => self.fill(part, &part.columns(), &inside(), out),
            Form::List(_) => self.list(part, &inside(), out),
            Form::Prefix { address, version } => self.prefix(part, address, *version, bare, out),
            form => {
                let out = &mut out[part.range()];
                scalar::read(self, form, text, out)?;
                let is_bytes = matches!(form, Form::Hex)
                    && value::address(bare).is_none()
                    && (bare.starts_with('0')
                        || bare.contains(':')
                        || value::hex(bare).as_deref() == Some(out));
                if !is_bytes && !bare.starts_with("0x") && !bare.starts_with("hton") {
                    self.reorder_text(part.shape, bare, out)?;
                }
                Ok(())
            }
        }
    }

    fn list(&self, list: Part<'_>, items: &[Word<'_>], out: &mut [u8]) -> Result<(), Problem> {
        let room = list.elements().len();
        if items.len() > room {
            return Err(format!("it has room for {room} elements, not {}", items.len()));
        }
        list.elements().zip(items).try_for_each(|(element, item)| match item.name {
            Some(name) => Err(format!("put `{name}={}` in braces", item.text)),
            None => self.part(element, item.text, out),
        })
    }

    fn prefix(
        &self,
        part: Part<'_>,
        form: &Form,
        version: Option<usize>,
        text: &str,
        key: &mut [u8],
    ) -> Result<(), Problem> {
        let (address, length) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let (mut range, mut form) = (part.range(), form);
        if let Some(at) = version {
            let parsed = address.parse::<IpAddr>();
            let is_ipv4 = parsed.map_err(|_| scalar::not_an_address(address, "IP"))?.is_ipv4();
            key[at] = if is_ipv4 { 4 } else { 6 };
            if is_ipv4 {
                (range.end, form) = (range.start + 4, &Form::Ipv4(None));
            }
        }
        scalar::read(self, form, address, &mut key[range.clone()])?;
        let is_mapped = matches!(form, Form::Ip) && !address.contains(':');
        let most = if is_mapped { 32 } else { range.len() * 8 };
        let given = length.map(|length| prefix::length(length.trim(), most)).transpose()?;
        if !address.starts_with("0x") {
            self.reorder_prefix(
                part.shape,
                text,
                given.is_some_and(|it| it < most),
                &mut key[range.clone()],
            )?;
        }
        if given.is_some() || key.starts_with(&prefix::UNSET) {
            let bits = (range.end - prefix::LENGTH) * 8 - (most - given.unwrap_or(most));
            key[..prefix::LENGTH].copy_from_slice(&(bits as u32).to_le_bytes());
        }
        let after = ((range.end - prefix::LENGTH) * 8).saturating_sub(prefix::stored_length(key));
        if most.saturating_sub(after) < 16 {
            prefix::check_not_cut(address, most.saturating_sub(after))?;
        }
        Ok(())
    }
}

fn all_bytes(part: Part<'_>, text: &str) -> Option<Vec<u8>> {
    let is_several = part.members().len() + part.elements().len() > 1;
    let bytes = text.strip_prefix("0x").filter(|_| is_several).and_then(value::hex);
    bytes.filter(|bytes| bytes.len() == part.range().len())
}

/// Whether one of the earlier words has set the field at `path`.
pub fn is_given(path: &str, columns: &Columns<'_>, earlier: &[Word<'_>]) -> bool {
    earlier.iter().enumerate().any(|(index, word)| {
        word.name.or_else(|| columns.get(index).map(|(path, _)| path.as_str())) == Some(path)
    })
}
