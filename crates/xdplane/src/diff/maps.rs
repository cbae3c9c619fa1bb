//! Compares two engines' maps and globals, by name.

use std::cmp::Ordering;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use xdplane_object::{Global, MapSpec, Slot};

use super::values::{Layout, byte_changes};
use super::{Change, Comparison};
use crate::map::{Nature, Rows, compare_keys};
use crate::{Engine, Map, Result};

pub(super) fn compare(sides: [&Engine; 2], found: &mut Comparison) -> Result<()> {
    let mut comparer = Comparer { sides, found };
    let [left, right] = sides.map(declared_maps);
    for (name, pair) in comparer.pair_up("map", [left?, right?]) {
        let specs = [0, 1].map(|side| &sides[side].object.maps[pair[side]]);
        let compared = comparer.maps(&format!("map `{name}`"), pair, specs)?;
        comparer.found.maps += u64::from(compared);
    }
    comparer.globals()
}

/// Global data goes variable by variable instead, since an edit moves variables about.
fn declared_maps(engine: &Engine) -> Result<BTreeMap<&str, usize>> {
    let object = &engine.object;
    let has_globals = |index| object.globals.iter().any(|global| global.map == index);
    let indices = engine.stateful_maps()?.into_iter().map(|(index, _)| index);
    let declared = indices.filter(|&index| !object.maps[index].read_only && !has_globals(index));
    Ok(declared.map(|index| (object.maps[index].name.as_str(), index)).collect())
}

fn variables(engine: &Engine) -> BTreeMap<&str, &Global> {
    let globals = engine.object.globals.iter();
    let variables = globals.filter(|global| !engine.object.maps[global.map].read_only);
    variables.map(|global| (global.name.as_str(), global)).collect()
}

struct Comparer<'a> {
    sides: [&'a Engine; 2],
    found: &'a mut Comparison,
}

impl<'a> Comparer<'a> {
    /// Those that both sides have. The rest are noted.
    fn pair_up<T: Copy>(
        &mut self,
        sort: &str,
        named: [BTreeMap<&'a str, T>; 2],
    ) -> Vec<(&'a str, [T; 2])> {
        let names: BTreeSet<_> = named.iter().flat_map(BTreeMap::keys).copied().collect();
        let mut pairs = Vec::new();
        for name in names {
            match named.each_ref().map(|side| side.get(name).copied()) {
                [Some(left), Some(right)] => pairs.push((name, [left, right])),
                [left, _] => {
                    let owner = &self.sides[usize::from(left.is_none())].source.name;
                    self.found.not_compared.push(format!("{sort} `{name}` is only in {owner}"));
                }
            }
        }
        pairs
    }

    fn globals(&mut self) -> Result<()> {
        let mut sections = [BTreeMap::new(), BTreeMap::new()];
        let mut seen = 0;
        for (name, globals) in self.pair_up("global", self.sides.map(variables)) {
            let [layout, other] = [0, 1].map(|side| {
                Layout::new(
                    self.sides[side].object.btf.as_ref(),
                    globals[side].type_id,
                    globals[side].size,
                )
            });
            if !layout.matches(&other) {
                self.found.not_compared.push(format!("global `{name}` has changed its layout"));
                continue;
            }
            for side in 0..2 {
                if let Entry::Vacant(entry) = sections[side].entry(globals[side].map) {
                    entry.insert(
                        self.sides[side]
                            .map_at(globals[side].map)?
                            .get([0; 4])?
                            .unwrap_or_default(),
                    );
                }
            }
            let values = [0, 1].map(|side| {
                let Global { map, offset, size, .. } = *globals[side];
                sections[side][&map].get(offset as usize..offset as usize + size as usize)
            });
            if let [Some(left), Some(right)] = values
                && left != right
            {
                let describe = || (format!("global `{name}`"), layout.changes(name, [left, right]));
                self.found.add_differing_entry(&mut seen, describe);
            }
        }
        Ok(())
    }

    /// Says whether the two could be compared.
    fn maps(
        &mut self,
        subject: &str,
        indices: [usize; 2],
        specs: [&'a MapSpec; 2],
    ) -> Result<bool> {
        let maps = [self.sides[0].map_at(indices[0])?, self.sides[1].map_at(indices[1])?];
        let btf = self.sides.map(|engine| engine.object.btf.as_ref());
        let [key, other_key] =
            [0, 1].map(|at| Layout::new(btf[at], specs[at].key_type, specs[at].key_size));
        let [value, other_value] =
            [0, 1].map(|at| Layout::new(btf[at], specs[at].value_type, specs[at].value_size));
        let obstacle = match maps.each_ref().map(Map::nature) {
            [left, right] if left != right => Some("has changed its type"),
            _ if !key.matches(&other_key) => Some("has changed the layout of its keys"),
            _ if !value.matches(&other_value) => Some("has changed the layout of its values"),
            [Nature::Filter, _] if maps.iter().any(|map| map.0.vm().is_none()) => {
                Some("is a Bloom filter, whose bits Linux does not show")
            }
            [Nature::Filter, _]
                if (specs[0].max_entries, specs[0].extra)
                    != (specs[1].max_entries, specs[1].extra) =>
            {
                Some("has changed its size or its number of hashes")
            }
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            self.found.not_compared.push(format!("{subject} {obstacle}"));
            return Ok(false);
        }
        match maps[0].nature() {
            Nature::Array | Nature::Keyed => self.entries(subject, &maps, &key, &value)?,
            Nature::Sequence => self.items(subject, &maps, &value)?,
            Nature::Programs | Nature::Maps => self.slots(subject, indices, specs, &key)?,
            Nature::Filter => self.bits(subject, &maps),
            Nature::Events => {}
        }
        Ok(true)
    }

    fn entries(
        &mut self,
        subject: &str,
        maps: &[Map; 2],
        key: &Layout<'_>,
        value: &Layout<'_>,
    ) -> Result<()> {
        let (rows, size) = ([Rows::of(&maps[0])?, Rows::of(&maps[1])?], maps[0].value_size());
        let zero = (maps[0].nature() == Nature::Array).then(|| vec![0; size]);
        let show = |bytes| with_addresses(key.show(bytes), &maps[0], bytes);
        let mut seen = 0;
        for (bytes, values) in merge(rows.each_ref().map(Rows::iter)) {
            let values = values.map(|copies| copies.map(|all| &all[..size]).or(zero.as_deref()));
            if values[0] != values[1] {
                let describe =
                    || (format!("{subject}, key {}", show(bytes)), changes(value, values));
                self.found.add_differing_entry(&mut seen, describe);
            }
        }
        Ok(())
    }

    fn items(&mut self, subject: &str, maps: &[Map; 2], value: &Layout<'_>) -> Result<()> {
        let (items, mut seen) = ([maps[0].items()?, maps[1].items()?], 0);
        for index in 0..items[0].len().max(items[1].len()) {
            let values = items.each_ref().map(|side| side.get(index).map(Vec::as_slice));
            if values[0] != values[1] {
                let describe =
                    || (format!("{subject}, item {}", index + 1), changes(value, values));
                self.found.add_differing_entry(&mut seen, describe);
            }
        }
        Ok(())
    }

    fn bits(&mut self, subject: &str, maps: &[Map; 2]) {
        let bits = maps
            .each_ref()
            .map(|map| map.0.vm().and_then(|map| map.bloom_bits()).unwrap_or_default());
        if bits[0] != bits[1] {
            let changes = || byte_changes("bits", bits.each_ref().map(Vec::as_slice));
            self.found.add_differing_entry(&mut 0, || (subject.into(), changes()));
        }
    }

    fn slots(
        &mut self,
        subject: &str,
        indices: [usize; 2],
        specs: [&'a MapSpec; 2],
        key: &Layout<'_>,
    ) -> Result<()> {
        let sides = self.sides;
        let mut slots = [sides[0].runtime.slots(indices[0])?, sides[1].runtime.slots(indices[1])?];
        slots.iter_mut().for_each(|side| side.sort_by(|(a, _), (b, _)| compare_keys(a, b)));
        let mut seen = 0;
        for (bytes, held) in
            merge(slots.each_ref().map(|side| side.iter().map(|(key, slot)| (&key[..], *slot))))
        {
            let subject = format!("{subject}, key {}", key.show(bytes));
            let names = [0, 1].map(|side| name_of(sides[side], held[side]));
            if let Some(change) = Change::between("value", names) {
                self.found.add_differing_entry(&mut seen, || (subject, vec![change]));
            } else if let [Some(Slot::Map(left)), Some(Slot::Map(right))] = held
                && let [Some(template), Some(other)] = specs.map(|spec| spec.inner.as_deref())
                && left >= sides[0].object.maps.len()
            {
                self.maps(&format!("{subject}: its inner map"), [left, right], [template, other])?;
            }
        }
        Ok(())
    }
}

/// Adds the key's text where that shows an address and `plain` does not.
fn with_addresses(plain: String, map: &Map, key: &[u8]) -> String {
    let (text, marks) = (map.key_text(key), |text: &str| text.matches(['.', ':', '/']).count());
    match !map.types().key.is_opaque() && marks(&text) > marks(&plain) {
        true => format!("{plain} ({text})"),
        false => plain,
    }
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

fn changes(layout: &Layout<'_>, values: [Option<&[u8]>; 2]) -> Vec<Change> {
    match values {
        [Some(left), Some(right)] => layout.changes("value", [left, right]),
        _ => {
            let shown =
                values.map(|value| value.map_or(Change::ABSENT.into(), |value| layout.show(value)));
            vec![Change::new("value", shown)]
        }
    }
}

/// Each key of two sorted lists, with what each list has for it.
fn merge<'k, T>(
    lists: [impl Iterator<Item = (&'k [u8], T)>; 2],
) -> impl Iterator<Item = (&'k [u8], [Option<T>; 2])> {
    let [mut left, mut right] = lists.map(Iterator::peekable);
    std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some((a, _)), Some((b, _))) => compare_keys(a, b),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let pair = [left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge())];
        let key = pair.iter().flatten().next()?.0;
        Some((key, pair.map(|entry| entry.map(|(_, value)| value))))
    })
}
