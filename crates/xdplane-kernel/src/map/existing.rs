//! Maps that outlive a load: found by id or by path, pinned, and used again.

use std::path::Path;
use std::sync::Arc;

use xdplane_object::MapSpec;

use super::{Map, Shared};
use crate::host::objects;
use crate::sys::{self, Fd, MapFd, ObjectKind};
use crate::{Error, ProgramHandle, Result};

impl Map {
    /// Opens any map on the machine. Its [`spec`](Self::spec) has a short name and no types.
    pub fn by_id(id: u32) -> Result<Map> {
        Map::adopt(objects::by_id(ObjectKind::Map, id)?)
    }

    /// Opens a pinned map. Its [`spec`](Self::spec) has a short name and no types.
    pub fn open_pinned(path: &Path) -> Result<Map> {
        Map::adopt(objects::open_pinned(ObjectKind::Map, path)?)
    }

    fn adopt(fd: Fd) -> Result<Map> {
        let (raw, spec) =
            MapFd::adopt(fd).map_err(|errno| Error::system("describe a map", errno))?;
        Ok(Map(Arc::new(Shared { raw: Arc::new(raw), spec, only_key: None })))
    }

    /// The number by which the kernel knows it.
    pub fn id(&self) -> Result<u32> {
        sys::id(self.raw().fd()).map_err(|errno| self.failed("describe", errno))
    }

    /// Makes the map outlive this process. A program array keeps its programs only while it is
    /// pinned or open.
    pub fn pin(&self, path: &Path) -> Result<()> {
        objects::pin(self.raw().fd(), path)
    }

    /// Each index in use of a program array, with the id of its program.
    pub fn program_ids(&self) -> Result<Vec<(u32, u32)>> {
        let word = |bytes: &[u8]| bytes.first_chunk().map_or(0, |word| u32::from_ne_bytes(*word));
        let mut ids = Vec::new();
        self.read_key_by_key(|key, id| ids.push((word(key), word(id))))?;
        Ok(ids)
    }

    /// Puts a program that someone else loaded into a program array.
    pub fn insert_program(&self, key: &[u8], program: &ProgramHandle) -> Result<()> {
        self.hold(key, &program.0)
    }

    /// What a map of maps holds under a key, with the types of its template.
    pub fn inner_map(&self, key: &[u8]) -> Result<Option<Map>> {
        let id = self.lookup_any(key)?.and_then(|id| id.first_chunk().copied());
        let Some(id) = id else { return Ok(None) };
        let map = Map::by_id(u32::from_ne_bytes(id))?;
        self.spec().inner.as_ref().map_or(Ok(map.clone()), |it| map.declared_as(it)).map(Some)
    }

    /// The same map under the name and types of a definition, which must agree with it on type
    /// and on the sizes of key and value.
    pub fn declared_as(&self, declared: &MapSpec) -> Result<Map> {
        let actual = self.spec();
        let shapes = [
            ("type", actual.kind.0, declared.kind.0),
            ("key size", actual.key_size, declared.key_size),
            ("value size", actual.value_size, declared.value_size),
        ];
        if let Some((what, has, wants)) = shapes.into_iter().find(|(_, has, wants)| has != wants) {
            return Err(Error::BadArgument(format!(
                "map `{}` exists with {what} {has}, but is declared with {wants}",
                declared.name
            )));
        }
        let spec =
            MapSpec { max_entries: actual.max_entries, flags: actual.flags, ..declared.clone() };
        Ok(Map(Arc::new(Shared {
            raw: Arc::clone(&self.0.raw),
            spec,
            only_key: self.0.only_key.clone(),
        })))
    }
}

impl ProgramHandle {
    /// Opens the maps that it uses.
    pub fn maps(&self) -> Result<Vec<Map>> {
        self.info()?.map_ids.into_iter().map(Map::by_id).collect()
    }
}
