//! Names an inner map by its place, as in `outer[7]`.

use xdplane_object::Slot;

use crate::{Engine, ErrorKind, Map, Result};

impl Engine {
    /// As [`map`](Self::map), but where `OUTER[KEY]` holds no inner map yet, it gets an empty one.
    pub fn map_or_insert(&mut self, name: &str) -> Result<Map> {
        if let Some((outer, key)) = self.slot_named(name)?
            && self.inner_map(outer, &key)?.is_none()
        {
            return self.insert_inner_map(outer, key);
        }
        self.map(name)
    }

    /// One of the object's maps, or an inner one.
    pub(crate) fn find_any_map(&self, name: &str) -> Result<(usize, Map)> {
        let Some((outer, key)) = self.slot_named(name)? else { return self.find_map(name) };
        let (index, outer) = self.find_map(outer)?;
        match self.runtime.slot(index, &key)? {
            Some(Slot::Map(inner)) => Ok((inner, self.map_at(inner)?)),
            _ => {
                let problem = format!("it holds no map under the key {}", outer.key_text(key));
                Err(outer.error(ErrorKind::NotFound, problem))
            }
        }
    }

    fn slot_named<'a>(&self, name: &'a str) -> Result<Option<(&'a str, Vec<u8>)>> {
        let Some((outer, key)) = name.strip_suffix(']').and_then(|name| name.split_once('['))
        else {
            return Ok(None);
        };
        let (_, map) = self.find_map(outer)?;
        if !map.kind().holds_maps() {
            return Err(map.wrong_type("a map of maps"));
        }
        Ok(Some((outer, map.parse_key(key)?)))
    }
}
