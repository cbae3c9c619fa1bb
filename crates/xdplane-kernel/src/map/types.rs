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
        let (bytes, ids) = sys::map_types(self.raw().fd()).ok()?;
        let [key, value] = ids.map(|id| (id != 0).then_some(TypeId(id)));
        Some(MapTypes { btf: Btf::parse(&bytes).ok()?, key, value })
    }
}
