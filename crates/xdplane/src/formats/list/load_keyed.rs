//! Applies lists to a hash map or a trie, with rollback after an error.

use std::collections::HashSet;

use xdplane_object::value::prefix;

use super::parsed::{Parsed, rank, too_many};
use crate::map::Rows;
use crate::{Error, Map, Result};

/// Twice what Linux sets aside for each CPU in an LRU map.
const FREE_PER_CPU: usize = 256;

/// A change to one key. Without a row, the key is removed.
struct Change<'a> {
    key: &'a [u8],
    row: Option<(&'a Parsed, usize)>,
    old: Option<&'a [u8]>,
}

pub(super) struct Plan<'a> {
    map: &'a Map,
    /// What messages call the lists.
    name: &'a str,
    before: &'a Rows,
    changes: Vec<Change<'a>>,
    pub entries: usize,
    pub added: usize,
    pub removed: usize,
}

impl<'a> Plan<'a> {
    /// A later list overrides those before it.
    pub fn new(
        map: &'a Map,
        lists: &'a [Parsed],
        before: &'a Rows,
        replaces: bool,
    ) -> Result<Self> {
        let mut changes = Vec::with_capacity(lists.iter().map(Parsed::len).sum());
        for list in lists.iter().rev() {
            for row in 0..list.len() {
                let (key, value) = list.get(row);
                map.value(&value[..map.value_size()]).map_err(|error| list.at_row(row, error))?;
                changes.push(Change { key, row: Some((list, row)), old: None });
            }
        }
        if lists.len() > 1 {
            changes.sort_by_key(|change| rank(map, change.key));
            changes.dedup_by_key(|change| change.key);
        }
        let (mut stale, mut plain) = (Vec::new(), Vec::new());
        for (key, old) in before.iter() {
            key.clone_into(&mut plain);
            if map.kind().has_prefix_keys() {
                prefix::clear_host_bits(&mut plain);
            }
            match changes.binary_search_by(|new| rank(map, new.key).cmp(&rank(map, &plain))) {
                Ok(at) => changes[at].old = Some(old),
                Err(_) => stale.push(Change { key, row: None, old: Some(old) }),
            }
        }
        let (entries, others) = (changes.len(), stale.len());
        let added = changes.iter().filter(|change| change.old.is_none()).count();
        let (name, removed) =
            (lists.last().map_or("", |it| &it.name), others * usize::from(replaces));
        check_room(map, entries, others - removed).map_err(|error| error.about(name))?;
        if replaces {
            // New entries come first where there is room, so that a filter never has a gap.
            let at = if entries + others <= map.max_entries() as usize { entries } else { 0 };
            changes.splice(at..at, stale);
        }
        Ok(Self { map, name, before, changes, entries, added, removed })
    }

    pub fn apply(&self) -> Result<()> {
        let mut copies = vec![0; self.map.value_size() * self.map.store.copies()];
        for (done, &Change { key, row, old }) in self.changes.iter().enumerate() {
            row.inspect(|&(list, row)| list.expand(key, list.get(row).1, old, &mut copies));
            let new = row.map(|_| &copies[..]);
            if new != old
                && let Err(error) = self.set(key, new)
            {
                let error =
                    row.into_iter().fold(error, |error, (list, row)| list.at_row(row, error));
                return Err(self.restore(self.changes[..done].iter().rev().map(Change::was), error));
            }
        }
        if self.map.kind().evicts() { self.check_none_evicted() } else { Ok(()) }
    }

    /// Takes back all that it has applied, because of `error`.
    pub fn undo(&self, error: Error) -> Error {
        self.restore(self.changes.iter().rev().map(Change::was), error)
    }

    fn check_none_evicted(&self) -> Result<()> {
        let (Self { map, changes, before, .. }, after) = (self, Rows::of(self.map)?);
        let removed: HashSet<_> =
            changes.iter().filter(|it| it.row.is_none()).map(|it| it.key).collect();
        // Where there is plenty of room, an earlier entry can only have been deleted by the
        // program.
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let is_tight = after.keys().count() + FREE_PER_CPU * cpus >= map.max_entries() as usize;
        let earlier = before.keys().filter(|_| is_tight);
        let wanted = changes.iter().map(|change| change.key).chain(earlier);
        let lost = after.missing(wanted.filter(|key| !removed.contains(key)));
        if lost.is_empty() {
            return Ok(());
        }
        let error =
            too_many(map, format_args!("it evicted {} entries during the load", lost.len()));
        let evicted = before.iter().filter(|(key, _)| lost.contains(key));
        let old = changes.iter().map(Change::was).chain(evicted.map(|(key, old)| (key, Some(old))));
        Err(self.restore(old, error.about(self.name)))
    }

    /// Whatever else fails, as much as possible is put back.
    fn restore<'k>(
        &self,
        old: impl Iterator<Item = (&'k [u8], Option<&'k [u8]>)>,
        error: Error,
    ) -> Error {
        match old.filter(|&(key, copies)| self.set(key, copies).is_err()).count() {
            0 => error,
            stuck => error.about(format_args!("{stuck} entries could not be put back after")),
        }
    }

    fn set(&self, key: &[u8], copies: Option<&[u8]>) -> Result<()> {
        match copies {
            Some(copies) => self.map.store.write(key, copies),
            None => self.map.store.delete(key).map(drop),
        }
    }
}

impl<'a> Change<'a> {
    fn was(&self) -> (&'a [u8], Option<&'a [u8]>) {
        (self.key, self.old)
    }
}

pub(super) fn check_room(map: &Map, entries: usize, others: usize) -> Result<()> {
    if entries + others <= map.max_entries() as usize || map.kind().is_storage() {
        return Ok(());
    }
    let others = if others > 0 { format!(", the map {others} others,") } else { String::new() };
    Err(too_many(map, format_args!("the list has {entries} entries{others}")))
}
