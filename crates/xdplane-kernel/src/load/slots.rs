//! Program arrays and maps of maps, in terms of the object's indices.

use std::collections::{BTreeSet, HashMap};

use xdplane_abi::map_type::Class;
use xdplane_object::Slot;

use crate::{Loaded, Map, Reference, Result, sys};

impl Loaded {
    /// What a program array or a map of maps holds under a key.
    pub fn slot(&self, map: usize, key: &[u8]) -> Result<Option<Slot>> {
        if let Some(fd) = self.pending_at(map, key) {
            let is_it = |held: &sys::Fd| held.number().to_ne_bytes() == fd;
            let program = self.programs.iter().find(|(_, program)| is_it(&program.fd));
            let inner = self.maps.iter().find(|(_, inner)| is_it(inner.raw().fd()));
            return Ok(program.map(|it| Slot::Program(*it.0)).or(inner.map(|it| Slot::Map(it.0))));
        }
        let map = self.holder(map)?;
        map.lookup_any(key)?.map(|id| identify(map, &self.slots_by_id(map)?, &id)).transpose()
    }

    /// Every key in use in a program array or a map of maps, with what it holds.
    pub fn slots(&self, map: usize) -> Result<Vec<(Vec<u8>, Slot)>> {
        let map = self.holder(map)?;
        let (by_id, mut slots) = (self.slots_by_id(map)?, Vec::new());
        map.read_key_by_key(|key, id| {
            slots.push(identify(map, &by_id, id).map(|slot| (key.to_vec(), slot)));
        })?;
        slots.into_iter().collect()
    }

    /// Puts a program into a program array, loading it if need be, or a map into a map of maps.
    /// [`Map::delete`] takes it out again.
    pub fn set_slot(&mut self, map: usize, key: &[u8], slot: Slot) -> Result<()> {
        let held = match (slot, self.holder(map)?.kind().holds_maps()) {
            (Slot::Program(index), false) => {
                self.load_program(index)?;
                self.programs[&index].fd.number()
            }
            (Slot::Map(index), true) => self.map(index)?.raw().fd().number(),
            (Slot::Program(_), true) => {
                return Err(self.map(map)?.bad("it holds maps, not programs"));
            }
            (Slot::Map(_), false) => return Err(self.map(map)?.bad("it holds programs, not maps")),
        };
        self.write_reference(map, key, &held.to_ne_bytes())
    }

    /// The entries that have [waited](crate::Options::defers_writes). They name what this holds
    /// open, so write them before it is dropped. No later entry waits.
    pub fn take_pending(&mut self) -> Vec<Reference> {
        std::mem::take(&mut self.pending).into_values().flatten().collect()
    }

    pub(crate) fn write_reference(&mut self, map: usize, key: &[u8], value: &[u8]) -> Result<()> {
        let reference = Reference::new(self.map(map)?, key, value);
        match self.pending.get_mut(&map) {
            Some(pending) => pending.push(reference),
            None => reference.write()?,
        }
        Ok(())
    }

    pub(crate) fn pending_at(&self, map: usize, key: &[u8]) -> Option<&[u8]> {
        self.pending.get(&map)?.iter().rev().find_map(|reference| reference.value_at(key))
    }

    /// Creates an empty map from the template of a map of maps, and gives its index, which follows
    /// those of the object's maps. [`set_slot`](Self::set_slot) puts it to use.
    /// `size` takes the place of the template's `max_entries`.
    pub fn add_inner_map(&mut self, outer: usize, size: Option<u32>) -> Result<usize> {
        let inner = self.map(outer)?.create_inner(size, self.btf.as_ref(), self.cpu)?;
        Ok(self.maps.add(inner))
    }

    /// The same for an inner map that exists already.
    pub fn adopt(&mut self, inner: Map) -> usize {
        self.maps.add(inner)
    }

    /// Gives an index to each map in a map of maps that has none, as when an earlier load or
    /// another process put it there. Any other kind of map is left alone.
    pub fn adopt_held(&mut self, outer: usize) -> Result<()> {
        let outer = self.map(outer)?.clone();
        let Some(template) = outer.spec().inner.as_deref() else { return Ok(()) };
        let (known, mut ids) = (self.slots_by_id(&outer)?, BTreeSet::new());
        outer.read_key_by_key(|_, id| {
            ids.extend(id.first_chunk().filter(|_| !known.contains_key(id)).copied());
        })?;
        for id in ids {
            self.adopt(Map::by_id(u32::from_ne_bytes(id))?.declared_as(template)?);
        }
        Ok(())
    }

    fn holder(&self, index: usize) -> Result<&Map> {
        let map = self.map(index)?;
        map.require("find programs or maps in", &[Class::Programs, Class::Maps])?;
        Ok(map)
    }

    /// All that a map might hold, by the bytes that a lookup gives for it.
    fn slots_by_id(&self, map: &Map) -> Result<HashMap<Vec<u8>, Slot>> {
        let entry = |fd, slot| Ok((sys::id(fd)?.to_ne_bytes().to_vec(), slot));
        let by_id: Result<_, _> = if map.kind().holds_programs() {
            self.programs
                .iter()
                .map(|(&at, program)| entry(&*program.fd, Slot::Program(at)))
                .collect()
        } else {
            self.maps.iter().map(|(at, inner)| entry(inner.raw().fd(), Slot::Map(at))).collect()
        };
        by_id.map_err(|errno| map.failed("identify the entries of", errno))
    }
}

fn identify(map: &Map, by_id: &HashMap<Vec<u8>, Slot>, id: &[u8]) -> Result<Slot> {
    by_id
        .get(id)
        .copied()
        .ok_or_else(|| map.bad("it holds something that another process put there"))
}
