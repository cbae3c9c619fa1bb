//! Filling program arrays and maps of maps, as a program's own loader would.

use xdplane_maps::Kind;
use xdplane_object::Slot;

use crate::{Engine, ErrorKind, Map, Result};

impl Engine {
    /// Puts another function of the object into a program array, for `bpf_tail_call` to find.
    /// [`Map::remove`] takes it out again.
    pub fn insert_program(&mut self, array: &str, index: u32, function: &str) -> Result<()> {
        let (array, map) = self.find_map(array)?;
        if map.kind() != Kind::PROG_ARRAY {
            return Err(map.wrong_type("a prog_array"));
        }
        let size = map.definition().max_entries;
        if index >= size {
            let problem = format!("index {index} is past its end: its max_entries is {size}");
            return Err(map.error(ErrorKind::Limit, problem));
        }
        let program = Slot::Program(self.source.choose(Some(function))?);
        self.runtime.set_slot(&self.object, array, &index.to_ne_bytes(), program)
    }

    /// The map that a map of maps holds under a key.
    pub fn inner_map(&self, outer: &str, key: impl AsRef<[u8]>) -> Result<Option<Map>> {
        let outer = self.find_outer_map(outer, key.as_ref())?;
        match self.runtime.slot(outer, key.as_ref())? {
            Some(Slot::Map(inner)) => self.map_at(inner).map(Some),
            _ => Ok(None),
        }
    }

    /// Puts a new, empty map under a key of a map of maps, and returns it.
    ///
    /// Its memory is freed with the engine, not when it is replaced or removed.
    pub fn insert_inner_map(&mut self, outer: &str, key: impl AsRef<[u8]>) -> Result<Map> {
        let outer = self.find_outer_map(outer, key.as_ref())?;
        let inner = self.runtime.add_inner_map(outer)?;
        self.runtime.set_slot(&self.object, outer, key.as_ref(), Slot::Map(inner))?;
        self.map_at(inner)
    }

    fn find_outer_map(&self, name: &str, key: &[u8]) -> Result<usize> {
        let (index, map) = self.find_map(name)?;
        if !map.kind().holds_maps() {
            return Err(map.wrong_type("a map of maps"));
        }
        map.key(key).map(|_| index)
    }
}
