//! Compares two engines' maps, by name.

use std::collections::{BTreeMap, BTreeSet};

use xdplane_abi::map_type::Class;
use xdplane_object::value::Layout;
use xdplane_object::{MapSpec, Slot};

use super::Comparison;
use super::entries::{self, KeyedValue};
use super::values::{self, Types};
use crate::map::Rows;
use crate::types::{Change, byte_changes};
use crate::{Engine, Map, Result};

const OTHER_KEYS: &str = "has changed its keys too much to pair its entries";

pub(super) struct Comparer<'a> {
    pub sides: [&'a Engine; 2],
    pub found: &'a mut Comparison,
}

/// Globals are compared by variable instead, because an edit can move them within their section.
fn declared_maps(engine: &Engine) -> Result<BTreeMap<&str, usize>> {
    let object = &engine.object;
    let has_globals = |index| object.globals.iter().any(|global| global.map == index);
    let indices = engine.stateful_maps()?.into_iter().map(|(index, _)| index);
    let declared = indices.filter(|&index| !object.maps[index].read_only && !has_globals(index));
    Ok(declared.map(|index| (object.maps[index].name.as_str(), index)).collect())
}

/// Each name, with what each side has by it.
pub(super) fn pair_up<'n, T: Copy>(
    named: [&BTreeMap<&'n str, T>; 2],
) -> Vec<(&'n str, [Option<T>; 2])> {
    let names: BTreeSet<_> = named.into_iter().flat_map(BTreeMap::keys).copied().collect();
    names.into_iter().map(|name| (name, named.map(|side| side.get(name).copied()))).collect()
}

impl<'a> Comparer<'a> {
    pub fn maps(&mut self) -> Result<()> {
        let sides = self.sides;
        for (name, pair) in pair_up([&declared_maps(sides[0])?, &declared_maps(sides[1])?]) {
            let subject = format!("map `{name}`");
            if let [Some(left), Some(right)] = pair {
                let specs = [&sides[0].object.maps[left], &sides[1].object.maps[right]];
                let obstacle = self.pair(&subject, [left, right], specs)?;
                self.found.maps += u64::from(obstacle.is_none());
                self.leave_out(&subject, obstacle);
            } else if let Some(index) = pair[0].or(pair[1]) {
                let side = usize::from(pair[0].is_none());
                self.only_in(side, &subject, may_hold_state(sides[side], index)?);
            }
        }
        Ok(())
    }

    /// A map or global that only one side has matters only if it was used.
    pub fn only_in(&mut self, side: usize, subject: &str, is_used: bool) {
        let what = format!("{subject} is only in {}", side_name(self.sides[side]));
        match is_used {
            true => self.found.leave_out(&what),
            false => self.found.notes.push(format!("{what}, and was left untouched")),
        }
    }

    fn leave_out(&mut self, subject: &str, why: Option<impl std::fmt::Display>) {
        why.into_iter().for_each(|why| self.found.leave_out(&format!("{subject} {why}")));
    }

    pub fn leave_out_incomparable(&mut self, subject: &str, name: &str, types: &Types<'_>) {
        let path = types.fields.incomparable().first();
        self.leave_out(subject, path.map(|path| format!("has changed the type of `{name}{path}`")));
    }

    /// Returns whether `value` has something in a field that the other side lacks.
    pub fn leave_out_extra(
        &mut self,
        subject: &str,
        name: &str,
        types: &Types<'_>,
        side: usize,
        value: &[u8],
    ) -> bool {
        let (path, owner) = (types.fields.extra_in_use(side, value), side_name(self.sides[side]));
        self.leave_out(subject, path.map(|path| format!("has `{name}{path}` only in {owner}")));
        path.is_some()
    }

    /// Gives the reason if the two cannot be compared at all.
    fn pair(
        &mut self,
        subject: &str,
        indices: [usize; 2],
        specs: [&'a MapSpec; 2],
    ) -> Result<Option<&'static str>> {
        let maps = [self.sides[0].map_at(indices[0])?, self.sides[1].map_at(indices[1])?];
        let layouts = |part: fn(&MapSpec) -> (Option<_>, u32)| {
            [0, 1].map(|side| {
                let (id, size) = part(specs[side]);
                Layout::new(self.sides[side].object.btf.as_ref(), id, size as usize, "")
                    .into_words()
            })
        };
        let keys = layouts(|spec| (spec.key_type, spec.key_size));
        let values = layouts(|spec| (spec.value_type, spec.value_size));
        let (key, value) = (Types::new(&keys), Types::new(&values));
        let sizes = specs.map(|spec| (spec.max_entries, spec.extra));
        Ok(match maps[0].class() {
            _ if maps[0].kind().base() != maps[1].kind().base() => Some("has changed its type"),
            // A prefix's length counts bits, wherever the fields are.
            _ if !key.is_unchanged && maps[0].kind().has_prefix_keys() => Some(OTHER_KEYS),
            _ if !key.fields.incomparable().is_empty() => Some(OTHER_KEYS),
            Class::Array | Class::Keyed => self.entries(subject, &maps, &key, &value)?,
            Class::Sequence => self.items(subject, &maps, &value).map(|()| None)?,
            Class::Samples => self.samples(subject, &maps).map(|()| None)?,
            Class::Programs | Class::Maps => self.slots(subject, &maps, indices, specs, &key)?,
            Class::Set if sizes[0] != sizes[1] || !value.is_unchanged => {
                Some("has changed its size, its values or its number of hashes")
            }
            Class::Set => self.bits(subject, &maps),
            Class::Events => None,
        })
    }

    fn entries(
        &mut self,
        subject: &str,
        maps: &[Map; 2],
        key: &Types<'_>,
        value: &Types<'_>,
    ) -> Result<Option<&'static str>> {
        let rows = [Rows::of(&maps[0])?, Rows::of(&maps[1])?];
        let Some(pairs) = entries::pair(key, rows.each_ref().map(Rows::iter)) else {
            return Ok(Some(OTHER_KEYS));
        };
        let zeroes = maps.each_ref().map(|map| vec![0; map.value_size()]);
        let is_array = maps[0].class() == Class::Array;
        let values = pairs.map(|pair| {
            let first = |side: usize| pair[side].map(|(_, copies)| &copies[..zeroes[side].len()]);
            let values = [0, 1].map(|side| first(side).or(is_array.then_some(&zeroes[side])));
            (move || format!("key {}", key_text(maps, key, &pair)), values)
        });
        self.values(subject, value, values);
        Ok(None)
    }

    fn items(&mut self, subject: &str, maps: &[Map; 2], value: &Types<'_>) -> Result<()> {
        let items = [maps[0].items()?, maps[1].items()?];
        let values = (0..items[0].len().max(items[1].len())).map(|index| {
            let values = items.each_ref().map(|side| side.get(index).map(Vec::as_slice));
            (move || format!("item {}", index + 1), values)
        });
        self.values(subject, value, values);
        Ok(())
    }

    /// Samples are compared as bytes, since no type needs to fit them.
    fn samples(&mut self, subject: &str, maps: &[Map; 2]) -> Result<()> {
        let (samples, mut seen) = ([maps[0].items()?, maps[1].items()?], 0);
        for index in 0..samples[0].len().max(samples[1].len()) {
            let both = samples.each_ref().map(|side| side.get(index));
            if both[0] != both[1] {
                let text =
                    both.map(|it| it.map_or(Change::ABSENT.into(), |it| maps[0].value_text(it)));
                let subject = format!("{subject}, sample {}", index + 1);
                self.found
                    .add_differing_entry(&mut seen, || (subject, vec![Change::new("value", text)]));
            }
        }
        Ok(())
    }

    fn values<'v>(
        &mut self,
        subject: &str,
        types: &Types<'_>,
        pairs: impl Iterator<Item = (impl FnOnce() -> String, [Option<&'v [u8]>; 2])>,
    ) {
        self.leave_out_incomparable(subject, "value", types);
        let (mut seen, mut is_known) = (0, [types.is_unchanged; 2]);
        for (name, values) in pairs {
            for (side, value) in values.into_iter().enumerate() {
                if let Some(value) = value.filter(|_| !is_known[side]) {
                    is_known[side] = self.leave_out_extra(subject, "value", types, side, value);
                }
            }
            if values[0].zip(values[1]).is_none_or(|both| types.differ(both.into())) {
                let describe =
                    || (format!("{subject}, {}", name()), types.changes("value", values));
                self.found.add_differing_entry(&mut seen, describe);
            }
        }
    }

    fn bits(&mut self, subject: &str, maps: &[Map; 2]) -> Option<&'static str> {
        let [Some(left), Some(right)] = maps.each_ref().map(|map| map.store.vm()?.bitmap()) else {
            return Some("is a Bloom filter, whose bits Linux does not show");
        };
        if left != right {
            let describe = || (subject.into(), byte_changes("bits", [&left, &right]));
            self.found.add_differing_entry(&mut 0, describe);
        }
        None
    }

    fn slots(
        &mut self,
        subject: &str,
        maps: &[Map; 2],
        indices: [usize; 2],
        specs: [&'a MapSpec; 2],
        key: &Types<'_>,
    ) -> Result<Option<&'static str>> {
        let (sides, mut seen) = (self.sides, 0);
        let slots = [sides[0].runtime.slots(indices[0])?, sides[1].runtime.slots(indices[1])?];
        let slots = slots.each_ref().map(|side| side.iter().map(|(key, slot)| (&key[..], *slot)));
        let Some(pairs) = entries::pair(key, slots) else { return Ok(Some(OTHER_KEYS)) };
        for pair in pairs {
            let subject = format!("{subject}, key {}", key_text(maps, key, &pair));
            let held = pair.map(|entry| entry.map(|(_, slot)| slot));
            let names = [0, 1].map(|side| name_of(sides[side], held[side]));
            if let Some(change) = Change::between("value", names) {
                self.found.add_differing_entry(&mut seen, || (subject, vec![change]));
            } else if let [Some(Slot::Map(left)), Some(Slot::Map(right))] = held
                && let [Some(template), Some(other)] = specs.map(|spec| spec.inner.as_deref())
                && left >= sides[0].object.maps.len()
            {
                let subject = format!("{subject}: its inner map");
                let obstacle = self.pair(&subject, [left, right], [template, other])?;
                self.leave_out(&subject, obstacle);
            }
        }
        Ok(None)
    }
}

/// Programs cannot fill slots, and the maps that the object declares are compared by themselves.
fn may_hold_state(engine: &Engine, index: usize) -> Result<bool> {
    let map = engine.map_at(index)?;
    Ok(match map.class() {
        Class::Array | Class::Keyed => Rows::of(&map)?.iter().next().is_some(),
        Class::Sequence | Class::Samples => !map.items()?.is_empty(),
        Class::Set => map
            .store
            .vm()
            .and_then(|map| map.bitmap())
            .is_none_or(|bits| bits.iter().any(|&it| it != 0)),
        Class::Maps => engine.runtime.slots(index)?.iter().any(
            |(_, slot)| matches!(*slot, Slot::Map(inner) if inner >= engine.object.maps.len()),
        ),
        Class::Programs | Class::Events => false,
    })
}

fn key_text<T>(maps: &[Map; 2], types: &Types<'_>, pair: &[KeyedValue<'_, T>; 2]) -> String {
    let side = usize::from(pair[0].is_none());
    let (own, bytes) = (&maps[side].types().key, pair[side].as_ref().map_or(&[][..], |it| it.0));
    values::text(if own.is_untyped() { &types.layouts[side] } else { own }, bytes)
}

fn name_of(engine: &Engine, slot: Option<Slot>) -> String {
    match slot {
        None => Change::ABSENT.into(),
        Some(Slot::Program(index)) => format!("program `{}`", engine.object.programs[index].name),
        Some(Slot::Map(index)) => engine
            .object
            .maps
            .get(index)
            .map_or("an inner map".into(), |spec| format!("map `{}`", spec.name)),
    }
}

/// A snapshot's programs often have the same file names as those that it is compared with.
fn side_name(engine: &Engine) -> &str {
    engine.resumed.stands_for.as_deref().unwrap_or(&engine.source.name)
}
