//! Turns the words of a line into a key and a value.

use std::net::Ipv4Addr;

use super::read::is_given;
use super::shape::{Form, Layout, Part, no_field};
use super::words::{self, Word};
use super::{Problem, Types, prefix};

/// The key or the value.
pub(super) struct Side<'a> {
    pub name: &'static str,
    pub layout: &'a Layout,
    pub columns: Vec<(String, Part<'a>)>,
}

pub(super) struct Row<'a> {
    pub key: Side<'a>,
    pub value: Side<'a>,
    /// What a bare key gets.
    one: Result<Vec<u8>, Problem>,
}

impl<'a> Side<'a> {
    fn new(name: &'static str, layout: &'a Layout) -> Self {
        let columns = if layout.size() == 0 { Vec::new() } else { layout.whole().columns() };
        Self { name, layout, columns }
    }

    /// Whether its text starts with a name, which a slip would turn into any other word.
    pub fn takes_names(&self) -> bool {
        self.columns.first().is_some_and(|(_, part)| match (&part.shape.form, &self.layout.btf) {
            (&Form::Typed { id, .. }, Some(btf)) => !btf.enumerators(id).is_empty(),
            (form, _) => matches!(form, Form::Text | Form::Interface),
        })
    }

    /// The word without a leading `key.` or `value.`, if it has this side's.
    fn own<'w>(&self, word: Word<'w>) -> Option<Word<'w>> {
        let name = word.name.filter(|&name| self.layout.whole().follow(name).is_none())?;
        match name.strip_prefix(self.name)? {
            "" => Some(Word::plain(word.text)),
            path => Some(Word { name: Some(path.strip_prefix('.')?), ..word }),
        }
    }

    fn has(&self, word: Word<'_>) -> bool {
        self.own(word).is_some()
            || word.name.is_some_and(|path| self.layout.whole().follow(path).is_some())
    }

    /// How many of the words, from the first, are this side's.
    fn share(&self, words: &[Word<'_>]) -> usize {
        let is_whole = |word: &Word<'_>| {
            word.name == Some(self.name) && self.own(*word).is_some()
                || Layout::is_whole(self.layout.whole(), word)
        };
        if words.first().is_some_and(is_whole) {
            return 1;
        }
        let unnamed = words.iter().take(self.columns.len()).take_while(|word| word.name.is_none());
        let is_new = |&at: &usize| {
            let path = words[at].name.unwrap_or_default();
            self.has(words[at]) && !is_given(path, &self.columns, &words[..at])
        };
        (unnamed.count()..words.len()).find(|at| !is_new(at)).unwrap_or(words.len())
    }

    fn read(&self, words: &mut [Word<'_>], out: &mut [u8]) -> Result<(), Problem> {
        words.iter_mut().for_each(|word| *word = self.own(*word).unwrap_or(*word));
        out.fill(0);
        let done = self.layout.read(&self.columns, words, out);
        done.map_err(|problem| format!("{}: {problem}", self.name))
    }
}

impl<'a> Row<'a> {
    pub fn new(types: &'a Types) -> Self {
        let (key, value) = (Side::new("key", &types.key), Side::new("value", &types.value));
        Self { key, value, one: one(&types.value) }
    }

    pub fn size(&self) -> usize {
        self.key.layout.size() + self.value.layout.size()
    }

    /// Writes the key and then the value to `out`, and says whether the words had a value.
    pub fn read(&self, words: &mut Vec<Word<'_>>, out: &mut [u8]) -> Result<bool, Problem> {
        let is_unknown = |word: &Word<'_>| !self.key.has(*word) && !self.value.has(*word);
        if let Some(first @ &Word { name: Some(key), text }) = words.first()
            && self.key.columns.len() == 1
            && is_unknown(first)
            && self.key.layout.parse(key).is_ok()
        {
            words.splice(..1, [Word::plain(key), Word::plain(text)]);
        }
        if let Some(path) = words.iter().find_map(|word| word.name.filter(|_| is_unknown(word))) {
            return Err(no_field(path, &[self.key.layout.whole(), self.value.layout.whole()]));
        }
        let (key, value) = out.split_at_mut(self.key.layout.size());
        if key.is_empty() {
            return self.value.read(words, value).map(|()| true);
        }
        let share = self.key.share(words);
        let (key_words, value_words) = words.split_at_mut(share);
        self.check_second_address(key_words, value_words)?;
        self.key.read(key_words, key)?;
        if value_words.is_empty() {
            value.copy_from_slice(self.one.as_ref()?);
            return Ok(false);
        }
        self.value.read(value_words, value).map(|()| true)
    }

    /// A mask, the end of a range or a list's next address would pass for a bare address's value.
    fn check_second_address(&self, key: &[Word<'_>], value: &[Word<'_>]) -> Result<(), Problem> {
        let (Some(first), Some(Word { name: None | Some("value"), text })) =
            (key.last(), value.first())
        else {
            return Ok(());
        };
        let (first, second) = (words::unquote(first.text), words::unquote(text));
        let takes_number = || {
            let form = self.value.columns.first().map(|(_, part)| &part.shape.form);
            matches!(form, Some(Form::Typed { .. }))
        };
        if self.key.layout.unfolded.is_none() || first.contains('/') {
            Ok(())
        } else if prefix::is_mask(second) {
            Err(format!("join the mask to its address, as in {first}/{second}"))
        } else if second.parse::<Ipv4Addr>().is_ok() && takes_number() {
            Err(format!(
                "`{second}` would be the value of {first}; give each prefix a line of its own, \
                 or a length if that is meant"
            ))
        } else {
            Ok(())
        }
    }
}

/// The value 1, in the first field if there are several.
pub(super) fn one(value: &Layout) -> Result<Vec<u8>, Problem> {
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
