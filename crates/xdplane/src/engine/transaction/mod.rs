//! Writes to maps that live programs are using. They wait until the new programs are in place, and
//! are undone if any of them fails.

pub(super) mod resize;

use std::collections::BTreeMap;
use std::fmt::Debug;

use xdplane_abi::map_type::Class;
use xdplane_arena::Arena;
use xdplane_kernel::Reference;

use crate::{Error, Map, Result};

#[derive(Debug, Default)]
pub(crate) struct Transaction {
    pub writes: Vec<Write>,
    /// Each old map and its resized successor, by the successor's index.
    pub resized: BTreeMap<usize, (Map, Map)>,
    pub lists: Vec<Box<dyn BulkUpdate>>,
}

/// A change to many entries of one map that has been checked, but not made yet.
pub(crate) trait BulkUpdate: Debug + Send {
    /// Makes the change, but only if `rest` succeeds too.
    fn apply_with(&self, rest: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

/// Bytes for a part of one value.
#[derive(Debug)]
pub(crate) struct Write {
    pub map: Map,
    pub key: u32,
    pub offset: usize,
    pub bytes: Vec<u8>,
}

pub(super) enum Undo {
    Write(Write),
    Remove(Map, u32),
    Reference(Reference),
}

impl Transaction {
    pub fn apply<T>(
        &self,
        arena: &Arena,
        references: Vec<Reference>,
        switch: impl FnOnce() -> Result<T>,
        revert: impl FnOnce(&T),
    ) -> Result<T> {
        let mut undo = Vec::new();
        let done = self.try_apply(arena, references, &mut undo, switch, revert);
        done.inspect_err(|_| undo.iter().rev().for_each(|step| step.apply(arena)))
    }

    fn try_apply<T>(
        &self,
        arena: &Arena,
        references: Vec<Reference>,
        undo: &mut Vec<Undo>,
        switch: impl FnOnce() -> Result<T>,
        revert: impl FnOnce(&T),
    ) -> Result<T> {
        // Fill empty slots before the switch, so that the new programs never find them empty.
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
            if self.resized.values().any(|(from, _)| from.store.kernel().is_some()) {
                xdplane_kernel::wait_for_programs().map_err(Error::from_kernel)?;
            }
            let mut resized = self.resized.values().zip(&copies);
            resized.try_for_each(|((from, to), copied)| resize::catch_up(from, to, copied))?;
            load(&self.lists)
        };
        finish().inspect_err(|_| revert(&switched)).map(|()| switched)
    }
}

fn load(lists: &[Box<dyn BulkUpdate>]) -> Result<()> {
    let Some((first, rest)) = lists.split_first() else { return Ok(()) };
    first.apply_with(&mut || load(rest))
}

fn write_reference(reference: &Reference, undo: &mut Vec<Undo>) -> Result<()> {
    undo.extend(reference.present().ok().map(Undo::Reference));
    reference.write().map_err(Error::from_kernel)
}

impl Write {
    /// In the arena only these bytes are written, so concurrent updates next to them are not lost.
    pub(super) fn apply(&self, arena: &Arena) -> Result<Undo> {
        let (Self { map, offset, bytes, .. }, key) = (self, self.key.to_ne_bytes());
        let Some(mut value) = map.get(key)? else {
            return map.store.write(&key, bytes).map(|()| Undo::Remove(map.clone(), self.key));
        };
        let part = &mut value[*offset..][..bytes.len()];
        let undo = Undo::Write(Self { map: map.clone(), bytes: part.to_vec(), ..*self });
        part.copy_from_slice(bytes);
        let in_arena = map.store.vm().filter(|_| map.class() == Class::Array);
        match in_arena.and_then(|map| map.lookup(&key, 0)) {
            Some(start) => arena.write(start + *offset as u32, bytes),
            None => map.store.write(&key, &value)?,
        }
        Ok(undo)
    }
}

impl Undo {
    /// Errors are ignored, because the one that caused the rollback matters more.
    fn apply(&self, arena: &Arena) {
        match self {
            Self::Write(write) => _ = write.apply(arena),
            Self::Remove(map, key) => _ = map.remove(key.to_ne_bytes()),
            Self::Reference(reference) => _ = reference.write(),
        }
    }
}
