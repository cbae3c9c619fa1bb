//! Puts lists into a map, all or none.

use std::time::SystemTime;

use xdplane_abi::map_type::Class;
use xdplane_abi::remedy::Remedy;
use xdplane_object::value::{Form, Order, join};

use super::parsed::Parsed;
use super::{load_array, load_keyed};
use crate::engine::BulkUpdate;
use crate::map::Rows;
use crate::{Map, Result};

/// What loading a text file into a map did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TextLoad {
    entries: usize,
    added: usize,
    removed: usize,
    notes: Vec<String>,
    boot_time: Option<SystemTime>,
}

impl TextLoad {
    /// How many different entries the file has.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// How many of them the map lacked. An array lacks none.
    pub fn added(&self) -> usize {
        self.added
    }

    /// How many entries were removed because the file lacks them.
    pub fn removed(&self) -> usize {
        self.removed
    }

    /// What the user should know, such as that a line was taken for a title.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The boot time of the host that the file was dumped on, if the file gives it.
    pub fn boot_time(&self) -> Option<SystemTime> {
        self.boot_time
    }
}

/// What happens to a map's existing entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadMode {
    /// Other entries stay.
    Add,
    /// Other entries stay, and so do the fields that a line does not name.
    Merge,
    /// Other entries are removed.
    Replace,
}

/// Lists that have been read and checked by [`Map::prepare`]. The map has not changed yet.
#[derive(Debug)]
pub struct MapUpdate {
    pub(super) map: Map,
    pub(super) lists: Vec<Parsed>,
    pub(super) replaces: bool,
}

impl MapUpdate {
    /// Whether the lists have no entry at all.
    pub fn is_empty(&self) -> bool {
        self.lists.iter().all(Parsed::is_empty)
    }

    /// The values of the lists' single entries.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.lists.iter().flat_map(|list| (0..list.len()).map(move |row| list.get(row).1))
    }

    /// What [`apply`](Self::apply) would do now.
    pub(crate) fn preview(&self) -> Result<TextLoad> {
        self.load(None)
    }

    /// Changes the map. After an error it is as it was. A running program sees the entries change
    /// one by one, and never misses a key that is in both the map and a list.
    pub fn apply(&self) -> Result<TextLoad> {
        self.load(Some(&mut || Ok(())))
    }

    /// Applies it to a new map that replaces `old`. The counts are relative to `old`.
    pub(crate) fn apply_in_place_of(&self, old: &Map) -> Result<TextLoad> {
        let done = self.apply()?;
        let (before, after) = (Rows::of(old)?, Rows::of(&self.map)?);
        let added = before.missing(after.keys()).len().min(done.added);
        Ok(TextLoad { added, removed: after.missing(before.keys()).len(), ..done })
    }

    /// Changes that can be undone are made before `rest`, and the others after it.
    fn load(&self, rest: Option<&mut dyn FnMut() -> Result<()>>) -> Result<TextLoad> {
        let Self { map, lists, replaces } = self;
        let (entries, added, removed) = match map.class() {
            Class::Sequence | Class::Set | Class::Samples => {
                let count = self.count_items()?;
                rest.map_or(Ok(()), |rest| rest().and_then(|()| self.push()))?;
                (count, count, 0)
            }
            Class::Array => {
                let plan = load_array::Plan::new(map, lists, *replaces)?;
                rest.map_or(Ok(()), |rest| rest().and_then(|()| plan.apply()))?;
                (plan.entries(), 0, plan.stale.len())
            }
            _ => {
                let before = Rows::of(map)?;
                let plan = load_keyed::Plan::new(map, lists, &before, *replaces)?;
                if let Some(rest) = rest {
                    plan.apply()?;
                    rest().map_err(|error| plan.undo(error))?;
                }
                (plan.entries, plan.added, plan.removed)
            }
        };
        let boot_time = lists.iter().find_map(|list| list.boot_time);
        Ok(TextLoad { entries, added, removed, notes: self.notes(), boot_time })
    }

    fn count_items(&self) -> Result<usize> {
        let count = self.lists.iter().map(Parsed::len).sum();
        if let Some(last) = self.lists.last().filter(|_| self.map.class() == Class::Samples) {
            self.map.check_room_for(self.values()).map_err(|error| error.about(&last.name))?;
        }
        if let Some(last) = self.lists.last().filter(|_| self.map.class() == Class::Sequence) {
            // Linux cannot count a queue's items without taking them out.
            let held = self.map.store.vm().map_or(0, |map| map.len() as usize);
            load_keyed::check_room(&self.map, count, held)
                .map_err(|error| error.about(&last.name))?;
        }
        Ok(count)
    }

    fn push(&self) -> Result<()> {
        self.lists.iter().try_for_each(|list| {
            let push = |row| self.map.push(list.get(row).1).map_err(|it| list.at_row(row, it));
            (0..list.len()).try_for_each(push)
        })
    }

    fn notes(&self) -> Vec<String> {
        self.lists.iter().flat_map(|list| list.notes.clone()).collect()
    }
}

impl BulkUpdate for MapUpdate {
    fn apply_with(&self, rest: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.load(Some(rest)).map(drop)
    }
}

pub(super) fn notes_for(map: &Map, list: &Parsed) -> Vec<String> {
    let (name, types, map) = (&list.name, map.types(), map.name());
    let ports = types.key.whole().columns().into_iter().filter(|(path, part)| {
        let is_host_order = |id| types.key.btf.as_ref().is_some_and(|btf| !btf.is_big_endian(id));
        matches!(part.shape.form, Form::Typed { id, bits: 0, .. } if is_host_order(id))
            && matches!(part.shape.order, Order::Declared)
            && part.range().len() == 2
            && if path.is_empty() { map } else { path }.contains("port")
    });
    let ports = ports.map(|(path, _)| {
        let path = join("key", &path);
        format!(
            "{name}: {map}.{path} is not a __be16 and the program does not show its byte order, so \
             its numbers are in host order; for network order, add {}",
            Remedy::MapType.with(format!("{map}.{path}")).with("port")
        )
    });
    let empty = list.is_empty().then(|| format!("{name} has no entries"));
    let keys = types.key.order_notes(&format!("{map}.key"));
    let values = types.value.order_notes(&format!("{map}.value"));
    empty.into_iter().chain(ports).chain(keys).chain(values).collect()
}
