//! Puts a file's entries into a map, all or none.

use xdplane_maps::Kind;

use super::file::{Table, shorten};
use super::prefix;
use super::shape::Form;
use crate::map::{Nature, Rows};
use crate::{Error, ErrorKind, Map, Result, text_file};

/// What loading a text file into a map did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TextLoad {
    entries: usize,
    removed: usize,
    notes: Vec<String>,
}

impl TextLoad {
    /// How many different entries the file has.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// How many entries were removed because the file lacks them.
    pub fn removed(&self) -> usize {
        self.removed
    }

    /// What the user should know, such as that a line was taken for a title.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// A change to one key. Without a row, the key is removed.
struct Change<'a> {
    key: &'a [u8],
    row: Option<usize>,
    old: Option<&'a [u8]>,
}

struct Loader<'a> {
    map: &'a Map,
    name: &'a str,
    table: &'a Table<'a>,
}

pub(super) fn load(map: &Map, name: &str, bytes: &[u8], replaces: bool) -> Result<TextLoad> {
    let has_keys = !matches!(map.nature(), Nature::Sequence | Nature::Filter);
    if has_keys || replaces {
        map.check_has_values()?;
    }
    map.check_writable()?;
    let text = text_file::from_bytes(bytes).map_err(|error| error.about(name))?;
    let table = Table::read(&text, map.types());
    let table = table.map_err(|at| Error::new(ErrorKind::BadFile, format!("{name}:{at}")))?;
    let loader = Loader { map, name, table: &table };
    let (entries, removed) = if has_keys { loader.store(replaces)? } else { (loader.push()?, 0) };
    Ok(TextLoad { entries, removed, notes: loader.notes() })
}

impl Loader<'_> {
    fn store(&self, replaces: bool) -> Result<(usize, usize)> {
        let (mut changes, skip) = (self.distinct()?, self.unranked());
        let before = Rows::of(self.map)?;
        let mut stale = Vec::new();
        let mut plain = Vec::new();
        for (key, old) in before.iter() {
            key.clone_into(&mut plain);
            if self.map.kind() == Kind::LPM_TRIE {
                prefix::clear_host_bits(&mut plain);
            }
            match changes.binary_search_by(|new| rank(new.key, skip).cmp(&rank(&plain, skip))) {
                Ok(at) => changes[at].old = Some(old),
                Err(_) => stale.push(Change { key, row: None, old: Some(old) }),
            }
        }
        let (entries, others) = (changes.len(), stale.len());
        let evicts = matches!(self.map.kind(), Kind::LRU_HASH | Kind::LRU_PERCPU_HASH);
        self.check_room(entries, if replaces || evicts { 0 } else { others })?;
        if replaces {
            // New entries come first where there is room, so that a filter never has a gap.
            let has_room = entries + others <= self.map.definition().max_entries as usize;
            let at = if has_room { entries } else { 0 };
            changes.splice(at..at, stale);
        }
        self.apply(&changes)?;
        Ok((entries, if replaces { others } else { 0 }))
    }

    /// A change for each different key, by [`rank`]. A trie fills fastest in that order.
    fn distinct(&self) -> Result<Vec<Change<'_>>> {
        let (table, skip) = (self.table, self.unranked());
        let lead = |row| {
            let (mut lead, key) = ([0; 16], rank(table.get(row).0, skip).0);
            lead[..key.len().min(16)].copy_from_slice(&key[..key.len().min(16)]);
            u128::from_be_bytes(lead)
        };
        // Most comparisons end at the first bytes, without a look into the table.
        let mut order: Vec<_> = (0..table.len()).map(|row| (lead(row), row)).collect();
        let whole = |row| (rank(table.get(row).0, skip), row);
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| whole(a.1).cmp(&whole(b.1))));

        let mut changes: Vec<Change<'_>> = Vec::with_capacity(order.len());
        for (_, row) in order {
            let (key, value) = table.get(row);
            self.map.value(value).map_err(|error| self.at_row(row, error))?;
            match changes.last().filter(|last| last.key == key).and_then(|last| last.row) {
                None => changes.push(Change { key, row: Some(row), old: None }),
                Some(first) if table.get(first).1 == value => {}
                Some(first) => {
                    let line = table.line(first);
                    let problem = format!("line {line} gives the same key another value");
                    return Err(self.at_row(row, Error::new(ErrorKind::BadFile, problem)));
                }
            }
        }
        Ok(changes)
    }

    /// The bytes at the start of a key that count last in its rank.
    fn unranked(&self) -> usize {
        if self.map.kind() == Kind::LPM_TRIE { prefix::LENGTH } else { 0 }
    }

    fn check_room(&self, entries: usize, others: usize) -> Result<()> {
        let most = self.map.definition().max_entries;
        if entries + others <= most as usize || self.map.kind().is_storage() {
            return Ok(());
        }
        let others = if others > 0 { format!(", the map {others} others,") } else { String::new() };
        let problem = format!(
            "the file has {entries} entries{others} and its max_entries is {most}; \
             --map-size raises that"
        );
        Err(self.map.error(ErrorKind::Limit, problem).about(self.name))
    }

    fn apply(&self, changes: &[Change<'_>]) -> Result<()> {
        let mut copies = Vec::new();
        for (done, change) in changes.iter().enumerate() {
            copies.clear();
            if let Some(row) = change.row {
                (0..self.map.0.copies()).for_each(|_| copies.extend(self.table.get(row).1));
            }
            let new = change.row.map(|_| &copies[..]);
            if new == change.old {
                continue;
            }
            if let Err(error) = self.set(change.key, new) {
                // Whatever else fails, as much as possible is put back.
                let undone = changes[..done].iter().rev().map(|undo| self.set(undo.key, undo.old));
                let stuck = undone.filter(Result::is_err).count();
                let error =
                    change.row.into_iter().fold(error, |error, row| self.at_row(row, error));
                return Err(match stuck {
                    0 => error,
                    _ => error.about(format_args!("{stuck} entries could not be put back after")),
                });
            }
        }
        Ok(())
    }

    fn set(&self, key: &[u8], copies: Option<&[u8]>) -> Result<()> {
        let store = &self.map.0;
        match copies {
            Some(copies) => store.write(key, copies),
            None if self.map.nature() == Nature::Array => {
                store.write(key, &vec![0; self.map.value_size() * store.copies()])
            }
            None => store.delete(key).map(drop),
        }
    }

    fn push(&self) -> Result<usize> {
        if self.map.nature() == Nature::Sequence {
            // Linux cannot count a queue's items without taking them out.
            let held = self.map.0.vm().map_or(0, |map| map.len() as usize);
            self.check_room(self.table.len(), held)?;
        }
        for row in 0..self.table.len() {
            self.map.push(self.table.get(row).1).map_err(|error| self.at_row(row, error))?;
        }
        Ok(self.table.len())
    }

    fn at_row(&self, row: usize, error: Error) -> Error {
        let place = self.table.at_line(self.table.line(row), &error);
        Error::new(error.kind(), format!("{}:{place}", self.name))
    }

    fn notes(&self) -> Vec<String> {
        let (name, map, key) = (self.name, self.map.name(), &self.map.types().key);
        let headings = self.table.headings.iter().map(|(number, line)| {
            format!("{name}:{number}: `{}` was taken for a heading", shorten(line.trim(), 60))
        });
        let ports = key.whole().columns().into_iter().filter(|(path, part)| {
            let is_host_order = |id| key.btf.as_ref().is_some_and(|btf| !btf.is_big_endian(id));
            matches!(part.shape.form, Form::Typed { id, bits: 0, .. } if is_host_order(id))
                && part.range().len() == 2
                && if path.is_empty() { map } else { path }.contains("port")
        });
        let ports = ports.map(|(path, _)| {
            let path = super::shape::join("key", &path);
            format!(
                "{name}: {map}.{path} is not a __be16, so its numbers are in host order; if the \
                 program takes it straight from a packet, add --map-type {map}.{path}=port"
            )
        });
        let missing = self.table.missing.iter().filter(|path| path.contains('.'));
        let missing = missing.map(|path| format!("{name}: the header has no column for {path}"));
        let empty = (self.table.len() == 0).then(|| format!("{name} has no entries"));
        headings.chain(missing).chain(empty).chain(ports).collect()
    }
}

fn rank(key: &[u8], skip: usize) -> (&[u8], &[u8]) {
    (&key[skip..], &key[..skip])
}
