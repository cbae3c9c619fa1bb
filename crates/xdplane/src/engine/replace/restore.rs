//! Copies the maps of a snapshot into the engine that continues them.

use std::cmp::Reverse;

use xdplane_abi::map_type::{Class, TargetKind};
use xdplane_abi::remedy::Remedy;

use super::SavedEngine;
use crate::map::{SavedMap, interface_index};
use crate::types::bail;
use crate::{Engine, ErrorKind, Map, Result};

impl SavedEngine {
    /// Fills the new engine's map at `index`, except for entries that refer to something else.
    pub(super) fn restore(&self, from: &Map, new: &mut Engine, index: usize) -> Result<()> {
        let (Some(saved), to) = (from.store.saved(), new.map_at(index)?) else { return Ok(()) };
        let shape = |map: &Map| (map.kind(), map.key_size(), map.value_size());
        if shape(from) != shape(&to) {
            let problem = "in the snapshot it has another type, or keys or values of another size";
            return Err(to.error(ErrorKind::BadArgument, problem));
        }
        let note = match to.class() {
            Class::Array | Class::Keyed => self.restore_rows(saved, &to, new)?,
            Class::Sequence | Class::Samples => {
                saved.items().iter().try_for_each(|item| to.push(item)).map(|()| None)?
            }
            Class::Set if !saved.data().is_empty() => {
                let is_set =
                    to.store.vm().is_some_and(|it| it.restore_bitmap(saved.data()).is_ok());
                (!is_set).then(|| "it starts empty, since its bits cannot be set here".into())
            }
            _ => None,
        };
        new.notes.extend(note.map(|note| format!("{}: map `{}`: {note}", self.name, to.name())));
        Ok(())
    }

    /// Returns what the user should know.
    fn restore_rows(&self, saved: &SavedMap, to: &Map, new: &Engine) -> Result<Option<String>> {
        let (room, mut count, mut has_lost) = (to.store.copies(), 0, false);
        let seen = to.store.vm().map_or(room, |_| room.min(new.workers.len()));
        for (key, copies) in saved.rows() {
            count += 1;
            if saved.copies == seen {
                to.store.write(key, copies)?;
            } else if saved.copies < seen {
                to.store.write(key, &to.types().value.fit_from_host(copies, room))?;
            } else {
                let (kept, rest) = self.choose_copies(copies, to.value_size(), seen);
                has_lost |= room == seen && rest.iter().any(|&byte| byte != 0);
                let spare = (room > seen).then(|| to.types().value.fit(&rest, 1));
                to.store.write(key, &[kept, spare.unwrap_or_default()].concat())?;
            }
        }
        let mut held = count;
        if to.kind().evicts() && to.store.kernel().is_some() {
            held = 0;
            to.store.for_each(|_, _| held += 1)?;
        }
        Ok(match held < count {
            true => Some(format!("Linux has evicted {} of its {count} entries", count - held)),
            false => has_lost.then(|| {
                format!("only {seen} of each value's {} per-CPU copies are loaded", saved.copies)
            }),
        })
    }

    /// Splits a value's copies into `count` for the programs to see, and the rest. A sum would be
    /// a value that no CPU ever had, such as flags or timestamps added together.
    fn choose_copies(&self, copies: &[u8], size: usize, count: usize) -> (Vec<u8>, Vec<u8>) {
        let mut all = Vec::from_iter(copies.chunks(size).enumerate());
        let is_in_use = |copy: &[u8]| copy.iter().any(|&byte| byte != 0);
        all.sort_by_key(|&(cpu, copy)| Reverse((Some(cpu) == self.cpu, is_in_use(copy))));
        let mut kept = Vec::from_iter(all.into_iter().flat_map(|(_, copy)| copy).copied());
        let rest = kept.split_off(size * count);
        (kept, rest)
    }

    /// Makes a copy of an inner map for the map of maps at `outer`, and returns its index.
    pub(super) fn restore_inner(
        &self,
        from: &Map,
        new: &mut Engine,
        outer: usize,
    ) -> Result<usize> {
        let index = new.runtime.add_sized_inner_map(outer, Some(from.max_entries()))?;
        self.restore(from, new, index).map(|()| index)
    }

    /// Refuses to send real packets to an index that now belongs to another interface.
    pub(super) fn check_target(&self, new: &Engine, map: usize, ifindex: u32) -> Result<()> {
        let (spec, name) = (&new.object.maps[map], self.interfaces.get(&ifindex));
        let is_live_devmap = new.is_live() && spec.kind.targets() == Some(TargetKind::Interface);
        if !is_live_devmap || name.is_some_and(|name| interface_index(name) == Some(ifindex)) {
            return Ok(());
        }
        bail!(
            BadArgument,
            "map `{}` sends packets to interface {ifindex}, and here that is not {}; {} leaves its \
             entries out",
            spec.name,
            name.map_or("known to be the same", String::as_str),
            Remedy::FreshMap.with(&spec.name)
        )
    }
}
