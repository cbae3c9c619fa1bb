//! One entry as a list gives it: a key or a range of keys, and a value or a pattern of values.

use xdplane_abi::remedy::Remedy;
use xdplane_object::value::Problem;
use xdplane_object::value::words::{self, Word};

use super::range::{Notation, Range};
use super::row::{EntryPart, Row};

const MAX_PATTERN: u128 = 1 << 20;

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct ListEntry {
    /// The key and then the value. For a range, the first of each.
    pub bytes: Vec<u8>,
    /// Whether the text had a value, and not just a key.
    pub has_value: bool,
    pub keys: Option<Box<Keys>>,
    /// A mask of the value's bits that the text left out.
    pub unnamed: Option<Vec<u8>>,
}

/// A key with a range in it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Keys {
    pub range: Range,
    /// The key's words, of which that at `at` is the range.
    words: Vec<(Option<String>, String)>,
    at: usize,
    /// Whether the range is where a trie takes a prefix.
    pub takes_prefixes: bool,
    /// Values end to end, which the keys get in turn.
    pub pattern: Vec<u8>,
}

impl ListEntry {
    pub fn new(row: &Row<'_>) -> Self {
        Self { bytes: vec![0; row.size()], ..Self::default() }
    }

    /// `is_guess` means that only its position identifies the first word of the value.
    pub fn read(
        &mut self,
        row: &Row<'_>,
        words: &mut Vec<Word<'_>>,
        is_guess: bool,
    ) -> Result<(), Problem> {
        (self.keys, self.unnamed) = (None, None);
        let share = row.merges.then(|| row.key.share(words));
        match row.read(words, is_guess, &mut self.bytes) {
            Ok(has_value) => {
                self.has_value = has_value;
                self.unnamed = share.and_then(|at| row.value.layout.unnamed_bits(words.get(at..)?));
            }
            Err(problem) => return self.read_range(row, words.clone(), is_guess, problem),
        }
        let first =
            words.first().filter(|_| row.key.layout.is_opaque() && row.key.layout.size() == 2);
        match first.and_then(|word| Range::parse(word.text)?.ok()) {
            Some(Range { first, last, notation: Notation::Decimal }) => Err(format!(
                "`{first}-{last}` may be a range or two bytes; give the key a type with {}, or \
                 part the bytes with a colon",
                Remedy::MapType
            )),
            _ => Ok(()),
        }
    }

    /// `problem` is what is wrong with the words unless they have a range.
    fn read_range(
        &mut self,
        row: &Row<'_>,
        mut words: Vec<Word<'_>>,
        is_guess: bool,
        problem: Problem,
    ) -> Result<(), Problem> {
        let side = row.listed();
        if let Some(first) = words.first().filter(|first| first.text.starts_with('{'))
            && let Some(inside) = words::inside_brackets(first.text)
        {
            words.splice(..1, words::of(inside));
        }
        let (share, is_trie) = (side.share(&words), side.is_prefix());
        let found = words[..share].iter().enumerate().find_map(|(at, word)| {
            let text = words::unquote(word.text);
            Some((at, Range::parse(text).or_else(|| Range::of_prefix(text).filter(|_| !is_trie))?))
        });
        let (at, range) = found.ok_or(problem)?;
        let owned = |word: &Word<'_>| (word.name.map(String::from), word.text.into());
        let (range, own) = (range?, words[..share].iter().map(owned).collect());
        let mut keys = Keys { range, words: own, at, takes_prefixes: false, pattern: Vec::new() };
        let mut key = vec![0; side.layout.size()];
        keys.read(side, &range.text(range.last), &mut key)?;
        if is_trie && range.is_of_addresses() {
            let all = if range.notation == Notation::Ipv4 { "0.0.0.0/0" } else { "::/0" };
            keys.takes_prefixes = keys.read(side, all, &mut key).is_ok();
        }
        let first = range.text(range.first);
        let mut words = words;
        words[at].text = &first;
        if let [Word { name: None, text: "repeat" }, Word { name: None, text }] = words[share..] {
            keys.pattern = pattern(&row.value, text, &keys)?;
            self.has_value = true;
            keys.read(side, &first, &mut self.bytes[..key.len()])?;
        } else {
            self.has_value = row.read(&mut words, is_guess, &mut self.bytes)?;
            keys.pattern = self.bytes[key.len()..].to_vec();
        }
        self.keys = Some(keys.into());
        Ok(())
    }
}

impl Keys {
    /// The key that has `member` in place of the range.
    pub fn read(&self, side: &EntryPart<'_>, member: &str, out: &mut [u8]) -> Result<(), Problem> {
        let words = self.words.iter().map(|(name, text)| Word { name: name.as_deref(), text });
        let mut words: Vec<_> = words.collect();
        words[self.at].text = member;
        side.read(&mut words, out).map_err(|problem| problem.replace("`+", "`"))
    }
}

/// The values in `[1, 2, 10-19]`.
fn pattern(value: &EntryPart<'_>, text: &str, keys: &Keys) -> Result<Vec<u8>, Problem> {
    let items = words::inside_brackets(text).map(words::of).unwrap_or_default();
    if items.is_empty() || items.iter().any(|item| item.name.is_some()) {
        return Err("list the values to repeat, as in `repeat [1, 2, 3]`".into());
    }
    if keys.takes_prefixes {
        return Err("a range in a trie has one value, and cannot repeat several".into());
    }
    let (mut bytes, mut count, most) = (Vec::new(), 0_u128, keys.range.len().min(MAX_PATTERN));
    for item in items {
        let range = Range::parse(item.text).transpose()?;
        count = count.saturating_add(range.map_or(1, Range::len));
        if count > most {
            return Err(format!("this range can repeat up to {most} values"));
        }
        let texts = match range {
            Some(range) => (range.first..=range.last).map(|member| range.text(member)).collect(),
            None => vec![item.text.to_owned()],
        };
        for text in texts {
            bytes.extend(value.layout.parse(&text).map_err(|problem| format!("value: {problem}"))?);
        }
    }
    Ok(bytes)
}
