//! Turns the words of a line into a key and a value.

use xdplane_object::value::read::is_given;
use xdplane_object::value::words::{self, Word};
use xdplane_object::value::{self, Form, Layout, Part, Problem, join, no_field, prefix};

use crate::Map;
use crate::map::one;

/// In the name of a value's field or of its map, these show that an address is meant for the value.
const TARGETS: &str = "nat snat dnat nat44 nat64 rewrite rewrites translate translation \
                       translations nexthop nexthops hop gateway gateways gw backend backends \
                       real reals route routes fib tunnel tunnels public";
const FIELDS: &str = "ip ip4 ipv4 addr address to new dst src private host peer server target";

/// The key or the value.
pub(super) struct EntryPart<'a> {
    pub name: &'static str,
    pub layout: &'a Layout,
    pub columns: Vec<(String, Part<'a>)>,
}

pub(super) struct Row<'a> {
    /// The map's name.
    pub map: &'a str,
    pub key: EntryPart<'a>,
    pub value: EntryPart<'a>,
    /// Whether the fields that a line leaves out keep their present values.
    pub merges: bool,
    /// What a bare key gets.
    one: Result<Vec<u8>, Problem>,
}

impl<'a> EntryPart<'a> {
    fn new(name: &'static str, layout: &'a Layout) -> Self {
        let columns = if layout.size() == 0 { Vec::new() } else { layout.whole().columns() };
        Self { name, layout, columns }
    }

    /// Whether its text starts with a name, so that a typo could look like any other word.
    pub fn takes_names(&self) -> bool {
        self.columns.first().is_some_and(|(_, part)| match (&part.shape.form, &self.layout.btf) {
            (&Form::Typed { id, .. }, Some(btf)) => !btf.enumerators(id).is_empty(),
            (form, _) => matches!(form, Form::Text | Form::Interface),
        })
    }

    pub fn first_form(&self) -> Option<&Form> {
        self.columns.first().map(|(_, part)| &part.shape.form)
    }

    /// Whether it is a trie's key.
    pub fn is_prefix(&self) -> bool {
        self.layout.unfolded.is_some()
    }

    pub fn takes_addresses(&self) -> bool {
        let form = match self.first_form() {
            Some(Form::Array(element)) => Some(&element.form),
            form => form,
        };
        self.is_prefix() || matches!(form, Some(Form::Ipv4(_) | Form::Ipv6 | Form::Ip | Form::Mac))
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
    pub fn share(&self, words: &[Word<'_>]) -> usize {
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

    pub fn read(&self, words: &mut [Word<'_>], out: &mut [u8]) -> Result<(), Problem> {
        words.iter_mut().for_each(|word| *word = self.own(*word).unwrap_or(*word));
        out.fill(0);
        let done = self.layout.read(&self.columns, words, out);
        done.map_err(|problem| format!("{}: {problem}", self.name))
    }
}

impl<'a> Row<'a> {
    pub fn new(map: &'a Map) -> Self {
        let types = map.types();
        let (key, value) =
            (EntryPart::new("key", &types.key), EntryPart::new("value", &types.value));
        Self { map: map.name(), key, value, merges: false, one: one(&types.value) }
    }

    /// What a line starts with: the key, or in a map without keys the value.
    pub fn listed(&self) -> &EntryPart<'a> {
        if self.key.columns.is_empty() { &self.value } else { &self.key }
    }

    /// Whether the line is like a route, in which an address follows a prefix.
    pub fn may_be_route(&self, line: &str) -> bool {
        self.key.is_prefix() && line.contains('/')
    }

    /// Whether a key is one port, and a value is not known to be one.
    pub fn takes_ports(&self) -> bool {
        let is_port =
            |it: &EntryPart<'_>| matches!(&it.columns[..], [(path, _)] if path.contains("port"));
        let is_named = self.map.contains("port") || is_port(&self.key);
        self.key.columns.len() == 1
            && (is_named || self.key.layout.size() == 2)
            && !is_port(&self.value)
            && !names_a_target(self.map)
    }

    /// A field's path, starting with `key` or `value`.
    pub fn path(&self, field: &str) -> Result<String, Problem> {
        let word = Word { name: Some(field), text: "" };
        match [&self.key, &self.value].into_iter().find(|side| side.has(word)) {
            Some(side) if side.own(word).is_some() => Ok(field.into()),
            Some(side) => Ok(join(side.name, field)),
            None => Err(no_field(field, &[self.key.layout.whole(), self.value.layout.whole()])),
        }
    }

    pub fn size(&self) -> usize {
        self.key.layout.size() + self.value.layout.size()
    }

    /// Writes the key and then the value to `out`, and returns whether the words had a value.
    /// `is_guess` means that only its position identifies the first word of the value.
    pub fn read(
        &self,
        words: &mut Vec<Word<'_>>,
        mut is_guess: bool,
        out: &mut [u8],
    ) -> Result<bool, Problem> {
        let is_unknown = |word: &Word<'_>| !self.key.has(*word) && !self.value.has(*word);
        if let Some(first @ &Word { name: Some(key), text }) = words.first()
            && self.key.columns.len() == 1
            && is_unknown(first)
            && self.key.layout.parse(key).is_ok()
        {
            words.splice(..1, [Word::plain(key), Word::plain(text)]);
            is_guess = false;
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
        if let ([.., first], [second, ..], true) = (&*key_words, &*value_words, is_guess) {
            self.check_second_address(first.text, second.text)?;
        }
        self.key.read(key_words, key)?;
        if value_words.is_empty() {
            value.copy_from_slice(self.one.as_ref()?);
            return Ok(false);
        }
        self.value.read(value_words, value).map(|()| true)
    }

    /// After a bare address, a mask, the end of a range or another address could look like a value.
    fn check_second_address(&self, key: &str, value: &str) -> Result<(), Problem> {
        let (first, second) = (words::unquote(key), words::unquote(value));
        let (address, length) = first.split_once('/').unwrap_or((first, ""));
        let is_meant = || {
            let field = self.value.columns.first().map_or("", |(path, _)| path);
            self.value.takes_addresses()
                || has_word(field, FIELDS)
                || [field, self.map].into_iter().any(names_a_target)
        };
        let is_plain = (self.key.is_prefix() || self.key.columns.len() == 1)
            && !matches!(length, "32" | "128");
        if !is_plain || !second.contains(['.', ':', '-']) {
            Ok(())
        } else if value::address(address).is_none() {
            // A row's number, say, with the key in the next column.
            let is_shifted = self.key.takes_addresses() && first.parse::<u32>().is_ok();
            match is_shifted && value::address(second).is_some() && !is_meant() {
                true => Err(format!("`{first}` would be the key, and {second} its value")),
                false => Ok(()),
            }
        } else if prefix::is_mask(second) && (self.key.is_prefix() || !is_meant()) {
            Err(format!("join the mask to its address, as in {first}/{second}"))
        } else if value::address(second).is_some() && !is_meant() {
            Err(format!(
                "`{second}` would be the value of {first}; give each address a line of its own, or \
                 write `{first}={second}` if that is meant"
            ))
        } else {
            Ok(())
        }
    }
}

/// Whether a map, a field or a column of this name is for where packets are to go.
pub(super) fn names_a_target(name: &str) -> bool {
    has_word(name, TARGETS)
}

fn has_word(name: &str, known: &str) -> bool {
    let mut words = name.split(['_', '.', ':', ' ']);
    words.any(|word| known.split_whitespace().any(|known| known.eq_ignore_ascii_case(word)))
}
