//! Entries that name a program, a map or a redirect's target, and the programs that use a map.

use xdplane_abi::map_type::{Class, TargetKind, update};

use super::Map;
use crate::host::objects;
use crate::sys::{Fd, ObjectKind};
use crate::{ProgramHandle, ProgramInfo, Result};

/// What one key of a program array, a map of maps, a devmap or a cpumap is to hold.
#[derive(Debug)]
pub struct Reference {
    map: Map,
    key: Vec<u8>,
    /// Without one, the key is removed.
    value: Option<Vec<u8>>,
    /// What the value names, unless a [`Loaded`](crate::Loaded) keeps that open.
    _held: Option<Fd>,
}

impl Reference {
    pub(crate) fn new(map: &Map, key: &[u8], value: &[u8]) -> Self {
        Self { map: map.clone(), key: key.into(), value: Some(value.into()), _held: None }
    }

    pub(crate) fn value_at(&self, key: &[u8]) -> Option<&[u8]> {
        self.value.as_deref().filter(|_| self.key == key)
    }

    /// The interface that it names, if it is for a devmap.
    pub(crate) fn interface(&self) -> Option<u32> {
        let is_devmap = self.map.kind().targets() == Some(TargetKind::Interface);
        Some(u32::from_ne_bytes(*self.value.as_ref().filter(|_| is_devmap)?.first_chunk()?))
    }

    /// Whether the map has nothing under its key.
    pub fn is_new(&self) -> Result<bool> {
        Ok(self.map.lookup_any(&self.key)?.is_none())
    }

    /// What the key holds now. For a program or a map, that needs `CAP_SYS_ADMIN`.
    pub fn present(&self) -> Result<Self> {
        self.map.reference(&self.key)
    }

    /// Puts it into its map.
    pub fn write(&self) -> Result<()> {
        match &self.value {
            Some(value) => self.map.update_any(&self.key, value, update::ANY),
            None => self.map.delete(&self.key).map(drop),
        }
    }
}

impl Map {
    /// Its entries, for writing to another map of its type.
    pub fn references_for(&self, other: &Map) -> Result<Vec<Reference>> {
        let mut keys = Vec::new();
        self.read_key_by_key(|key, _| keys.push(key.to_vec()))?;
        keys.iter()
            .map(|key| Ok(Reference { map: other.clone(), ..self.reference(key)? }))
            .collect()
    }

    /// Linux gives an id where it takes a descriptor.
    fn reference(&self, key: &[u8]) -> Result<Reference> {
        let (mut value, mut held) = (self.lookup_any(key)?, None);
        let (at, kind) = match self.kind().class() {
            Class::Programs => (0, ObjectKind::Program),
            Class::Maps => (0, ObjectKind::Map),
            _ => (4, ObjectKind::Program),
        };
        let word = value.as_mut().and_then(|value| value.get_mut(at..)?.first_chunk_mut());
        if let Some(word) = word.filter(|word| **word != [0; 4]) {
            let fd = held.insert(objects::by_id(kind, u32::from_ne_bytes(*word))?);
            *word = fd.number().to_ne_bytes();
        }
        Ok(Reference { map: self.clone(), key: key.into(), value, _held: held })
    }

    /// The programs on this machine that use it. Asking needs `CAP_SYS_ADMIN`.
    pub fn users(&self) -> Result<Vec<ProgramInfo>> {
        let (id, programs) = (self.id()?, objects::ids(ObjectKind::Program)?.into_iter());
        // A program may have gone when its turn comes.
        let programs = programs.filter_map(|id| ProgramHandle::by_id(id).ok()?.info().ok());
        Ok(programs.filter(|program| program.map_ids.contains(&id)).collect())
    }
}
