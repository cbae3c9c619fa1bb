//! Checks one saved map against the object's, and fills it.

use xdplane_abi::map_type::Class;
use xdplane_abi::remedy::Remedy;
use xdplane_object::{MapSpec, Slot};

use super::parse::{Content, Entries, SavedMap, SavedSlot, check_shape, mismatch};
use super::sizes;
use crate::map::array_index;
use crate::types::bail;
use crate::{Engine, Error, Map, Result};

/// A map that is being filled.
pub(super) struct Filler<'a> {
    engine: &'a mut Engine,
    index: usize,
    map: Map,
    spec: &'a MapSpec,
    /// For a program array, each index with its program. They go in together.
    programs: Vec<(u32, usize)>,
}

impl<'a> Filler<'a> {
    pub fn new(engine: &'a mut Engine, index: usize, map: Map, spec: &'a MapSpec) -> Self {
        Self { engine, index, map, spec, programs: Vec::new() }
    }

    pub fn fill(mut self, saved: &SavedMap, notes: &mut Vec<String>) -> Result<()> {
        check_shape(self.spec, saved)?;
        self.check_parts(saved)?;
        check_keys_differ(&saved.entries)?;
        if matches!(self.map.class(), Class::Programs | Class::Maps) {
            self.map.keys()?.iter().try_for_each(|key| self.map.remove(key).map(drop))?;
        }
        if let Some(bits) = &saved.bits {
            self.restore_bits(&bits.0, saved.hashes)?;
        }
        for (number, item) in (1..).zip(&saved.items) {
            self.map.push(&item.0).map_err(|error| self.about("item", number, error))?;
        }
        for index in 0..saved.entries.len() {
            let (key, bytes, content) = saved.entries.get(index);
            let done = self.put(key, bytes, content, notes);
            done.map_err(|error| self.about("entry", index + 1, error))?;
        }
        if self.programs.is_empty() {
            return Ok(());
        }
        self.engine.runtime.set_programs(&self.engine.object, self.index, &self.programs)
    }

    fn about(&self, part: &str, number: usize, error: Error) -> Error {
        let (message, own) = (error.to_string(), format!("map `{}`: ", self.map.name()));
        let problem = message.strip_prefix(&own).unwrap_or(&message);
        Error::new(error.kind(), format!("{part} {number}: {problem}"))
    }

    fn check_parts(&self, saved: &SavedMap) -> Result<()> {
        let (class, kind, most) = (self.map.class(), self.map.kind(), self.map.max_entries());
        let has_items = class.takes_pushes();
        let unsuitable = [
            ("entries", saved.entries.len() > 0 && (has_items || class == Class::Events)),
            ("items", !saved.items.is_empty() && !has_items),
            ("bits", saved.bits.is_some() && class != Class::Set),
        ];
        if let Some((part, _)) = unsuitable.iter().find(|(_, is_there)| *is_there) {
            return Err(mismatch(format!("a map of type {kind} has no `{part}`; remove them")));
        }
        // An LRU map would silently evict instead of failing.
        let count = saved.entries.len() + saved.items.len();
        if count > most as usize && !kind.is_storage() && class != Class::Set {
            bail!(
                Limit,
                "the file has {count} entries and its max_entries is {most}; {} raises that",
                Remedy::MapSize
            );
        }
        Ok(())
    }

    fn restore_bits(&self, bits: &[u8], hashes: Option<u64>) -> Result<()> {
        let Some(map) = self.map.store.vm() else {
            bail!(
                Unsupported,
                "Linux lets nobody set a Bloom filter's `bits`; list its values as `items`"
            );
        };
        let same_hashes = hashes.is_none_or(|hashes| hashes == super::writer::hashes(&self.map));
        if same_hashes && map.restore_bitmap(bits).is_ok() {
            return Ok(());
        }
        Err(mismatch(
            "its `bits` are those of a filter with another max_entries or number of hashes; list \
             its values as `items`",
        ))
    }

    fn put(
        &mut self,
        key: &[u8],
        bytes: &[u8],
        content: &Content,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.map.key(key)?;
        match (content, self.map.class()) {
            (Content::Value, Class::Array | Class::Keyed) => self.map.insert(key, bytes),
            (&Content::Copies(count), _) if self.map.kind().is_per_cpu() => {
                let workers = self.map.store.copies();
                self.map.value(&bytes[..bytes.len() / count])?;
                if count != workers && notes.is_empty() {
                    let how = if count > workers {
                        "integers were added up"
                    } else {
                        "the others start at zero"
                    };
                    notes.push(format!(
                        "saved with {count} per-CPU copies and loaded into {workers}; {how}"
                    ));
                }
                self.map.store.write(key, &self.map.types().value.fit(bytes, workers))
            }
            (Content::Slot(held), Class::Programs | Class::Maps) => {
                let slot = self.slot_for(held, notes)?;
                if let Slot::Program(program) = slot
                    && array_index(key) < self.spec.max_entries
                {
                    self.programs.push((array_index(key), program));
                    return Ok(());
                }
                self.engine.runtime.set_slot(&self.engine.object, self.index, key, slot)
            }
            _ => Err(self.wrong_content()),
        }
    }

    fn slot_for(&mut self, held: &SavedSlot, notes: &mut Vec<String>) -> Result<Slot> {
        match (held, self.spec.inner.as_deref()) {
            (SavedSlot::Program(name), None) => {
                self.engine.function_for(self.index, name).map(Slot::Program)
            }
            (SavedSlot::Map(name), Some(_)) => Ok(Slot::Map(self.engine.find_map(name)?.0)),
            (SavedSlot::Inner(saved), Some(template)) => {
                let size = sizes::inner_size(self.map.definition(), template, saved)?;
                let index = self.engine.runtime.add_sized_inner_map(self.index, size)?;
                let map = self.engine.map_at(index)?;
                let filled = Filler::new(self.engine, index, map, template).fill(saved, notes);
                filled.map(|()| Slot::Map(index)).map_err(|error| {
                    let problem = error.to_string().replace(
                        &format!("; {}", Remedy::MapSize),
                        &format!("; {}", Remedy::InnerSize),
                    );
                    Error::new(error.kind(), problem).about("its inner map")
                })
            }
            _ => Err(self.wrong_content()),
        }
    }

    fn wrong_content(&self) -> Error {
        let wanted = match self.map.class() {
            Class::Programs => "`program`",
            Class::Maps => "`map` or `inner`",
            _ => "`value`",
        };
        mismatch(format!("in a map of type {} an entry has {wanted}", self.map.kind()))
    }
}

fn check_keys_differ(entries: &Entries) -> Result<()> {
    let key = |index: usize| entries.get(index).0;
    let mut order: Vec<_> = (0..entries.len()).collect();
    order.sort_by_key(|&index| key(index));
    match order.windows(2).find(|pair| key(pair[0]) == key(pair[1])) {
        Some(pair) => {
            let (first, second) = (pair[0] + 1, pair[1] + 1);
            Err(mismatch(format!("entry {second}: entry {first} has the same key; remove one")))
        }
        None => Ok(()),
    }
}
