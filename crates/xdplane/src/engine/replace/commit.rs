//! Switches to an engine, and writes what it has for the maps that are in use: all of it, or none.

use std::collections::BTreeMap;

use xdplane_abi::map_type::Class;
use xdplane_arena::Arena;
use xdplane_kernel::Reference;

use super::resize;
use crate::{Engine, Error, List, LoadMode, Map, MapUpdate, Result, TextLoad};

#[derive(Debug, Default)]
pub(crate) struct Pending {
    pub writes: Vec<Write>,
    /// Each old map, with the one of another size that continues it, by that one's index.
    pub resized: BTreeMap<usize, (Map, Map)>,
    pub lists: Vec<MapUpdate>,
}

/// Bytes for a part of one value.
#[derive(Debug)]
pub(crate) struct Write {
    pub map: Map,
    pub key: u32,
    pub offset: usize,
    pub bytes: Vec<u8>,
}

enum Undo {
    Write(Write),
    Remove(Map, u32),
    Reference(Reference),
}

impl Engine {
    /// Fills a map from lists, of which a later one overrides those before it.
    ///
    /// A map that continues one of a [replaced](crate::EngineBuilder::replacing) engine comes to
    /// hold just what the lists hold. If live programs may be using the map, it changes only when
    /// this engine is attached, and the result says what will happen then.
    pub fn load_lists<'a>(
        &mut self,
        map: &str,
        lists: impl IntoIterator<Item = List<'a>>,
    ) -> Result<TextLoad> {
        let is_new = self.find_any_map(map).is_err();
        self.map_or_insert(map)?;
        let (index, found) = self.find_any_map(map)?;
        let (declared, _) = self.find_map(map.split('[').next().unwrap_or(map))?;
        let is_among = |has: &dyn Fn(usize) -> bool| !is_new && (has(index) || has(declared));
        let is_inherited = is_among(&|index| self.carried.inherited.contains(&index));
        let by_name = self.attachable().ok().and_then(|kernel| kernel.by_name.as_ref());
        let is_pinned = is_among(&|index| by_name.is_some_and(|it| it.found.contains_key(&index)));
        let has_keys = !matches!(found.class(), Class::Sequence | Class::Set);
        let mode = if is_inherited && has_keys { LoadMode::Replace } else { LoadMode::Add };
        let update = found.prepare(lists, mode)?;
        let Some(pending) =
            self.carried.pending.get_mut().as_mut().filter(|_| is_inherited || is_pinned)
        else {
            return update.apply();
        };
        if let Some((old, _)) = pending.resized.get(&index).filter(|_| has_keys) {
            let done = update.apply_in_place_of(old)?;
            pending.resized.remove(&index);
            return Ok(done);
        }
        let planned = update.preview()?;
        pending.lists.push(update);
        Ok(planned)
    }

    /// Writes a value now, or when the engine is attached if live programs may be using the map.
    pub(crate) fn write_or_defer(&mut self, index: usize, write: Write) -> Result<()> {
        match self.carried.pending.get_mut() {
            Some(pending) if self.carried.inherited.contains(&index) => pending.writes.push(write),
            _ => _ = write.apply(&self.environment.arena)?,
        }
        Ok(())
    }

    /// `switch` puts the programs in place, and leaves the old ones there if it fails. `revert`
    /// puts the old ones back if the maps then refuse a change.
    pub(crate) fn commit<T>(
        &self,
        switch: impl FnOnce() -> Result<T>,
        revert: impl FnOnce(&T),
    ) -> Result<T> {
        Self::commit_all(&[self], switch, revert)
    }

    pub(crate) fn commit_all<T>(
        engines: &[&Self],
        switch: impl FnOnce() -> Result<T>,
        revert: impl FnOnce(&T),
    ) -> Result<T> {
        let (mut pending, mut references) = (Pending::default(), Vec::new());
        for engine in engines {
            let Pending { writes, resized, lists } =
                engine.carried.pending.lock().take().unwrap_or_default();
            pending.writes.extend(writes);
            let first = pending.resized.len();
            pending.resized.extend((first..).zip(resized.into_values()));
            pending.lists.extend(lists);
            references
                .extend(engine.attachable().into_iter().flat_map(|it| it.loaded().take_pending()));
        }
        let Some(arena) = engines.first().map(|engine| &*engine.environment.arena) else {
            return switch();
        };
        let mut undo = Vec::new();
        let done = pending.apply(arena, references, &mut undo, switch, revert);
        done.inspect_err(|_| undo.iter().rev().for_each(|step| step.apply(arena)))
    }
}

impl Pending {
    fn apply<T>(
        &self,
        arena: &Arena,
        references: Vec<Reference>,
        undo: &mut Vec<Undo>,
        switch: impl FnOnce() -> Result<T>,
        revert: impl FnOnce(&T),
    ) -> Result<T> {
        // The new programs must not find a slot empty, and the old ones can do without its being so.
        let mut later = Vec::new();
        for reference in references {
            match reference.is_new().map_err(Error::from_kernel)? {
                true => write_reference(&reference, undo)?,
                false => later.push(reference),
            }
        }
        let copies = self.resized.values().map(|(from, to)| resize::copy(from, to));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        let switched = switch()?;
        let mut finish = || {
            for write in &self.writes {
                undo.push(write.apply(arena)?);
            }
            later.iter().try_for_each(|reference| write_reference(reference, undo))?;
            if self.resized.values().any(|(from, _)| from.0.kernel().is_some()) {
                xdplane_kernel::wait_for_programs().map_err(Error::from_kernel)?;
            }
            let mut resized = self.resized.values().zip(&copies);
            resized.try_for_each(|((from, to), copied)| resize::catch_up(from, to, copied))?;
            load(&self.lists)
        };
        finish().inspect_err(|_| revert(&switched)).map(|()| switched)
    }
}

fn load(lists: &[MapUpdate]) -> Result<()> {
    let Some((first, rest)) = lists.split_first() else { return Ok(()) };
    first.apply_with(&mut || load(rest)).map(drop)
}

fn write_reference(reference: &Reference, undo: &mut Vec<Undo>) -> Result<()> {
    undo.extend(reference.present().ok().map(Undo::Reference));
    reference.write().map_err(Error::from_kernel)
}

impl Write {
    /// In the arena only these bytes change, so that workers lose no count in their neighbours.
    fn apply(&self, arena: &Arena) -> Result<Undo> {
        let (Self { map, offset, bytes, .. }, key) = (self, self.key.to_ne_bytes());
        let Some(mut value) = map.get(key)? else {
            return map.0.write(&key, bytes).map(|()| Undo::Remove(map.clone(), self.key));
        };
        let part = &mut value[*offset..][..bytes.len()];
        let undo = Undo::Write(Self { map: map.clone(), bytes: part.to_vec(), ..*self });
        part.copy_from_slice(bytes);
        let in_arena = map.0.vm().filter(|_| map.class() == Class::Array);
        match in_arena.and_then(|map| map.lookup(&key, 0)) {
            Some(start) => arena.write(start + *offset as u32, bytes),
            None => map.0.write(&key, &value)?,
        }
        Ok(undo)
    }
}

impl Undo {
    /// The error that led here matters more than any of these.
    fn apply(&self, arena: &Arena) {
        match self {
            Self::Write(write) => _ = write.apply(arena),
            Self::Remove(map, key) => _ = map.remove(key.to_ne_bytes()),
            Self::Reference(reference) => _ = reference.write(),
        }
    }
}
