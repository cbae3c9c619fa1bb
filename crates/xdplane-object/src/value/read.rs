//! Turns words into the bytes of one key or value.

use std::net::IpAddr;

use serde_json::Value;

use super::part::{Columns, no_field};
use super::prefix::{self, Length};
use super::shape::Family;
use super::words::{self, Word};
use super::{Form, Layout, Part, Problem, family, scalar, show, text};

impl Layout {
    /// A whole value from its text.
    pub fn parse(&self, text: &str) -> Result<Vec<u8>, Problem> {
        let (mut out, columns) = (vec![0; self.size()], self.whole().columns());
        self.read(&columns, &self.words(text), &mut out).map(|()| out)
    }

    /// The words of a whole value's text.
    pub fn words<'a>(&self, text: &'a str) -> Vec<Word<'a>> {
        match self.shape.form {
            Form::Struct(_) => words::of(text),
            _ => vec![Word::plain(text.trim())],
        }
    }

    /// A mask of the bits that the words say nothing of, if they name only some of the fields.
    pub fn unnamed_bits(&self, words: &[Word<'_>]) -> Option<Vec<u8>> {
        words.iter().find(|word| word.name.is_some() || word.text.contains(['=', '{']))?;
        let (mut out, mut mask) = (vec![0; self.size()], vec![0xff; self.size()]);
        let columns = self.whole().columns();
        self.read_noting(&columns, words, &mut out, Some(&mut mask)).ok()?;
        columns.iter().any(|(_, part)| !part.is_zero(&mask)).then_some(mask)
    }

    /// A whole value from what [`json`](Self::json) gives.
    pub fn parse_json(&self, json: &Value) -> Result<Vec<u8>, Problem> {
        self.parse(&show::quoted(json))
    }

    /// `out` must be all zero, and `columns` this layout's.
    pub fn read(
        &self,
        columns: &Columns<'_>,
        words: &[Word<'_>],
        out: &mut [u8],
    ) -> Result<(), Problem> {
        self.read_noting(columns, words, out, None)
    }

    fn read_noting(
        &self,
        columns: &Columns<'_>,
        words: &[Word<'_>],
        out: &mut [u8],
        unnamed: Option<&mut [u8]>,
    ) -> Result<(), Problem> {
        let mut reader = Reader { layout: self, out, unnamed, length: Length::default() };
        match words {
            [only]
                if Self::is_whole(self.whole(), only)
                    || only.name.is_none()
                        && columns.len() > 1
                        && self.whole_address(self.whole(), only.text).is_some() =>
            {
                reader.part(self.whole(), only.text)?
            }
            _ => reader.fill(self.whole(), columns, words)?,
        }
        if self.unfolded.is_some() { reader.length.store(reader.out) } else { Ok(()) }
    }

    /// Whether the word stands for all of a record: its members in braces, or its bytes.
    pub fn is_whole(part: Part<'_>, word: &Word<'_>) -> bool {
        let text = words::unquote(word.text);
        word.name.is_none()
            && !part.members().is_empty()
            && (text.starts_with('{') || all_bytes(part, text).is_some())
    }

    /// Writes one part, and leaves the rest of `out` alone. What the text leaves out becomes zero.
    pub fn part(&self, part: Part<'_>, text: &str, out: &mut [u8]) -> Result<(), Problem> {
        part.clear(out);
        Reader { layout: self, out, unnamed: None, length: Length::default() }
            .part(part, text.trim())
    }

    /// An address for all the fields or elements of something that has its size.
    fn whole_address(&self, part: Part<'_>, text: &str) -> Option<Vec<u8>> {
        let size = Some(part.range().len()).filter(|size| matches!(size, 4 | 6 | 16))?;
        let address = (!self.is_key).then(|| text::address(words::unquote(text)))??;
        (address.len() == size && is_several(part)).then_some(address)
    }
}

struct Reader<'a> {
    layout: &'a Layout,
    out: &'a mut [u8],
    /// Loses the bits of each part that is read.
    unnamed: Option<&'a mut [u8]>,
    /// Of a trie's key.
    length: Length,
}

impl Reader<'_> {
    /// Words without names go to the columns in order, and must then leave none out.
    fn fill(
        &mut self,
        record: Part<'_>,
        columns: &Columns<'_>,
        words: &[Word<'_>],
    ) -> Result<(), Problem> {
        if self.layout.is_key && columns.len() > 1 {
            family::check_given(record, columns, words)?;
        }
        let in_order = words.iter().take_while(|word| word.name.is_none()).count();
        for (index, word) in words.iter().enumerate() {
            let (path, part) = match (word.name, columns.get(index)) {
                (Some(path), _) => {
                    let inner =
                        record.follow(path).filter(|it| !std::ptr::eq(it.shape, record.shape));
                    (path, inner.ok_or_else(|| no_field(path, &[record]))?)
                }
                (None, Some((path, part))) if index < in_order => (path.as_str(), *part),
                (None, _) => return Err(format!("`{}` is one word too many", word.text)),
            };
            if word.name.is_some() && is_given(path, columns, &words[..index]) {
                return Err(format!("`{path}` is given twice"));
            }
            self.part(part, word.text).map_err(|problem| match path {
                _ if path.is_empty() || columns.len() == 1 => problem,
                _ => format!("`{path}`: {problem}"),
            })?;
        }
        match columns.get(in_order).filter(|_| in_order == words.len() && !self.length.has_slash) {
            Some((path, _)) if path.is_empty() => Err("it is empty".into()),
            Some((path, _)) => Err(format!(
                "`{path}` is missing; give all of it in order, or name its members, as in {{{}=1}}",
                columns[0].0
            )),
            None => Ok(()),
        }
    }

    fn part(&mut self, part: Part<'_>, text: &str) -> Result<(), Problem> {
        let (layout, bare, plain) = (self.layout, words::unquote(text), part.plain());
        if let Some(mask) = &mut self.unnamed
            && !(matches!(part.shape.form, Form::Struct(_)) && bare.contains(['=', '"']))
        {
            part.clear(mask);
        }
        let has_parts = || plain.members().len() + plain.elements().len() > 0;
        match &part.shape.form {
            Form::Struct(_) | Form::Array(_)
                if let Some(bytes) =
                    all_bytes(part, bare).or_else(|| layout.whole_address(part, bare)) =>
            {
                self.out[part.range()].copy_from_slice(&bytes);
                self.length.note(part.range());
                Ok(())
            }
            Form::Struct(_) if bare == "{}" => Ok(()),
            Form::Struct(_) if let Ok(json @ Value::Object(_)) = serde_json::from_str(bare) => {
                self.fill(part, &part.columns(), &words::items(&show::quoted(&json)))
            }
            Form::Struct(_) => self.fill(part, &part.columns(), &words::items(bare)),
            Form::Array(_) => self.list(part, &words::items(bare)),
            Form::Text
                if text.starts_with('[') && has_parts() && self.part(plain, text).is_ok() =>
            {
                Ok(())
            }
            Form::Text => self.scalar(part, text),
            _ if has_parts() && !text.starts_with('"') && text.contains(['[', '{', ',', '=']) => {
                self.part(plain, text)
            }
            Form::Prefix { address, version } => self.prefix(part, address, *version, bare),
            _ => self.scalar(part, text).or_else(|problem| self.by_type(part, text).ok_or(problem)),
        }
    }

    fn list(&mut self, list: Part<'_>, items: &[Word<'_>]) -> Result<(), Problem> {
        let room = list.elements().len();
        if items.len() > room {
            return Err(format!("it has room for {room} elements, not {}", items.len()));
        }
        list.elements().zip(items).try_for_each(|(element, item)| match item.name {
            Some(name) => Err(format!("put `{name}={}` in braces", item.text)),
            None => self.part(element, item.text),
        })
    }

    fn scalar(&mut self, part: Part<'_>, text: &str) -> Result<(), Problem> {
        let (mut range, mut form, bare) = (part.range(), &part.shape.form, words::unquote(text));
        if let Family::Ipv4At(at) = part.shape.family
            && text::is_dotted(bare)
        {
            (range, form) = (part.start + at..part.start + at + 4, &Form::Ipv4(None));
        }
        self.length.note(range.clone());
        let out = &mut self.out[range];
        match self.layout.scalar(part, form, text, out)? {
            true => self.layout.reorder_text(part.shape, bare, out),
            false => Ok(()),
        }
    }

    fn prefix(
        &mut self,
        part: Part<'_>,
        form: &Form,
        version: Option<usize>,
        text: &str,
    ) -> Result<(), Problem> {
        let (address, length) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let (mut range, mut form) = (part.range(), form);
        let mut ipv4_at = match part.shape.family {
            Family::Ipv4At(at) => Some(at),
            _ => None,
        };
        if let Some(at) = version {
            let parsed = address.parse::<IpAddr>();
            let is_ipv4 = parsed.map_err(|_| scalar::not_an_address(address, "IP"))?.is_ipv4();
            self.out[at] = if is_ipv4 { 4 } else { 6 };
            ipv4_at = ipv4_at.or((range.len() == 16).then_some(0));
        }
        if let Some(at) = ipv4_at.filter(|_| text::is_dotted(address)) {
            (range, form) = (part.start + at..part.start + at + 4, &Form::Ipv4(None));
        }
        let out = &mut self.out[range.clone()];
        let has_open_order = self.layout.scalar(part, form, address, out)?;
        let is_mapped = matches!(form, Form::Ip) && !address.contains(':');
        let most = if is_mapped { 32 } else { range.len() * 8 };
        let given = length.map(|text| prefix::length(text.trim(), most)).transpose()?;
        let unused = most - given.unwrap_or(most);
        if let Some(length @ ..16) = given
            && let Ok(address) = address.parse()
        {
            prefix::check_not_cut(address, length)?;
        }
        if has_open_order {
            self.layout.reorder_prefix(part.shape, text, unused > 0, out)?;
        }
        self.length.note_prefix(range, given.map(|_| unused));
        Ok(())
    }

    /// Outside a key, what was taken for an address also accepts what its C type does.
    fn by_type(&mut self, part: Part<'_>, text: &str) -> Option<()> {
        let plain =
            Some(part.plain()).filter(|_| part.shape.plain.is_some() && !self.layout.is_key)?;
        let form = match &plain.shape.form {
            form @ Form::Typed { .. } => form,
            _ if self.layout.has_characters(part) => &Form::Text,
            Form::Array(_) if !part.shape.is_named_address || text == "0" => &Form::Hex,
            _ => return None,
        };
        self.layout.scalar(plain, form, text, &mut self.out[part.range()]).ok().map(drop)
    }
}

/// Whether text for its first member or element could not be text for all of it.
fn is_several(part: Part<'_>) -> bool {
    let mut members = part.members().iter().filter(|member| !member.shape.range.is_empty());
    match (members.next(), members.next()) {
        (Some(only), None) => {
            only.shape.range.len() < part.range().len() || {
                part.inner(&only.shape).bitfield().is_some()
            }
        }
        (first, _) => first.is_some() || part.elements().len() > 1,
    }
}

fn all_bytes(part: Part<'_>, text: &str) -> Option<Vec<u8>> {
    let bytes = text.strip_prefix("0x").filter(|_| is_several(part)).and_then(text::hex);
    bytes.filter(|bytes| bytes.len() == part.range().len())
}

/// Whether one of the earlier words has set the field at `path`.
pub fn is_given(path: &str, columns: &Columns<'_>, earlier: &[Word<'_>]) -> bool {
    earlier.iter().enumerate().any(|(index, word)| {
        word.name.or_else(|| columns.get(index).map(|(path, _)| path.as_str())) == Some(path)
    })
}
