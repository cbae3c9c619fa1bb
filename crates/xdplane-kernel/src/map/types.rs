//! The types that the kernel keeps of a map's keys and values.

use xdplane_object::btf::{Btf, TypeId};

use super::Map;
use crate::sys;

/// A map's types, as its maker declared them.
#[derive(Clone, Debug)]
pub struct MapTypes {
    /// All the types of the maker's object.
    pub btf: Btf,
    /// The key's.
    pub key: Option<TypeId>,
    /// The value's.
    pub value: Option<TypeId>,
}

impl Map {
    /// `None` if the kernel has none for this map, or will not show them.
    pub fn types(&self) -> Option<MapTypes> {
        let (id, [key, value]) = self.type_ids()?;
        Some(MapTypes { btf: loaded_types(id)?, key, value })
    }

    /// The id of its [`loaded_types`], and those of its key and its value among them.
    pub fn type_ids(&self) -> Option<(u32, [Option<TypeId>; 2])> {
        let (types, ids) = sys::map_types(self.raw().fd()).ok()?;
        (types != 0).then(|| (types, ids.map(|id| (id != 0).then_some(TypeId(id)))))
    }
}

/// The types that were loaded under an id, if the kernel shows them.
pub fn loaded_types(id: u32) -> Option<Btf> {
    Btf::parse(&sys::types_by_id(id).ok()?).ok()
}
