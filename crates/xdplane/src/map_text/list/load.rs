//! Puts a file's entries into a map, all or none.

use std::collections::HashSet;

use xdplane_maps::Kind;
use xdplane_object::value::{Form, Order, prefix, shape};

use super::array;
use super::entries::Entries;
use crate::map::{Nature, Rows};
use crate::{Error, Map, Result};

/// Twice what Linux sets aside for each CPU in an LRU map.
const FREE_PER_CPU: usize = 256;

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
    table: &'a Entries<'a>,
}

pub(super) fn load(mut table: Entries<'_>, replaces: bool) -> Result<TextLoad> {
    table.finish()?;
    let mut notes = std::mem::take(&mut table.notes);
    let loader = Loader { map: table.map, table: &table };
    let (entries, removed) = match table.map.nature() {
        Nature::Sequence | Nature::Filter => (loader.push()?, 0),
        Nature::Array => array::fill(&table, replaces)?,
        _ => loader.store(replaces)?,
    };
    notes.extend(loader.notes());
    let (types, name) = (table.map.types(), table.map.name());
    notes.extend(types.key.order_notes(&format!("{name}.key")));
    notes.extend(types.value.order_notes(&format!("{name}.value")));
    Ok(TextLoad { entries, removed, notes })
}

impl Loader<'_> {
    fn store(&self, replaces: bool) -> Result<(usize, usize)> {
        let (table, mut changes) = (self.table, Vec::with_capacity(self.table.len()));
        for row in 0..table.len() {
            let (key, value) = table.get(row);
            self.map
                .value(&value[..self.map.value_size()])
                .map_err(|error| self.at_row(row, error))?;
            changes.push(Change { key, row: Some(row), old: None });
        }
        let before = Rows::of(self.map)?;
        let mut stale = Vec::new();
        let mut plain = Vec::new();
        for (key, old) in before.iter() {
            key.clone_into(&mut plain);
            if self.map.kind() == Kind::LPM_TRIE {
                prefix::clear_host_bits(&mut plain);
            }
            match changes.binary_search_by(|new| table.rank(new.key).cmp(&table.rank(&plain))) {
                Ok(at) => changes[at].old = Some(old),
                Err(_) => stale.push(Change { key, row: None, old: Some(old) }),
            }
        }
        let (entries, others) = (changes.len(), stale.len());
        self.check_room(entries, if replaces { 0 } else { others })?;
        if replaces {
            // New entries come first where there is room, so that a filter never has a gap.
            let has_room = entries + others <= self.map.definition().max_entries as usize;
            let at = if has_room { entries } else { 0 };
            changes.splice(at..at, stale);
        }
        self.apply(&changes)?;
        if matches!(self.map.kind(), Kind::LRU_HASH | Kind::LRU_PERCPU_HASH) {
            self.check_none_evicted(&changes, &before)?;
        }
        Ok((entries, if replaces { others } else { 0 }))
    }

    /// Linux keeps free entries for each CPU, so it evicts from a map that is only nearly full.
    fn check_none_evicted(&self, changes: &[Change<'_>], before: &Rows) -> Result<()> {
        let after = Rows::of(self.map)?;
        let kept: HashSet<_> = after.iter().map(|(key, _)| key).collect();
        let removed: HashSet<_> =
            changes.iter().filter(|it| it.row.is_none()).map(|it| it.key).collect();
        // Where there is plenty of room, an earlier entry can only have been deleted by the program.
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let is_tight = kept.len() + FREE_PER_CPU * cpus >= self.map.max_entries() as usize;
        let earlier = before.iter().map(|(key, _)| key).filter(|_| is_tight);
        let wanted = changes.iter().map(|change| change.key).chain(earlier);
        let lost: HashSet<_> =
            wanted.filter(|key| !kept.contains(key) && !removed.contains(key)).collect();
        if lost.is_empty() {
            return Ok(());
        }
        let error =
            self.table.too_many(format_args!("it evicted {} entries during the load", lost.len()));
        let new = changes.iter().map(|change| (change.key, change.old));
        let old = before
            .iter()
            .filter(|(key, _)| lost.contains(key))
            .map(|(key, value)| (key, Some(value)));
        Err(self.undo(new.chain(old), error.about(self.table.places.name)))
    }

    /// Whatever else fails, as much as possible is put back.
    fn undo<'k>(
        &self,
        old: impl Iterator<Item = (&'k [u8], Option<&'k [u8]>)>,
        error: Error,
    ) -> Error {
        match old.filter(|&(key, copies)| self.set(key, copies).is_err()).count() {
            0 => error,
            stuck => error.about(format_args!("{stuck} entries could not be put back after")),
        }
    }

    fn check_room(&self, entries: usize, others: usize) -> Result<()> {
        let most = self.map.definition().max_entries;
        if entries + others <= most as usize || self.map.kind().is_storage() {
            return Ok(());
        }
        let others = if others > 0 { format!(", the map {others} others,") } else { String::new() };
        let error = self.table.too_many(format_args!("the list has {entries} entries{others}"));
        Err(error.about(self.table.places.name))
    }

    fn apply(&self, changes: &[Change<'_>]) -> Result<()> {
        let mut copies = Vec::new();
        let repeats = self.map.value_size() * self.map.0.copies() / self.table.value_size;
        for (done, change) in changes.iter().enumerate() {
            copies.clear();
            if let Some(row) = change.row {
                (0..repeats).for_each(|_| copies.extend(self.table.get(row).1));
            }
            let new = change.row.map(|_| &copies[..]);
            if new == change.old {
                continue;
            }
            if let Err(error) = self.set(change.key, new) {
                let error =
                    change.row.into_iter().fold(error, |error, row| self.at_row(row, error));
                let old = changes[..done].iter().rev().map(|undo| (undo.key, undo.old));
                return Err(self.undo(old, error));
            }
        }
        Ok(())
    }

    fn set(&self, key: &[u8], copies: Option<&[u8]>) -> Result<()> {
        let store = &self.map.0;
        match copies {
            Some(copies) => store.write(key, copies),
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
        self.table.places.at(self.table.number(row), error)
    }

    fn notes(&self) -> Vec<String> {
        let (name, map, key) = (self.table.places.name, self.map.name(), &self.map.types().key);
        let ports = key.whole().columns().into_iter().filter(|(path, part)| {
            let is_host_order = |id| key.btf.as_ref().is_some_and(|btf| !btf.is_big_endian(id));
            matches!(part.shape.form, Form::Typed { id, bits: 0, .. } if is_host_order(id))
                && matches!(part.shape.order, Order::Declared)
                && part.range().len() == 2
                && if path.is_empty() { map } else { path }.contains("port")
        });
        let ports = ports.map(|(path, _)| {
            let path = shape::join("key", &path);
            format!(
                "{name}: {map}.{path} is not a __be16 and the program does not show its byte order, \
                 so its numbers are in host order; for network order, add --map-type {map}.{path}=port"
            )
        });
        let empty = self.table.is_empty().then(|| format!("{name} has no entries"));
        empty.into_iter().chain(ports).collect()
    }
}
