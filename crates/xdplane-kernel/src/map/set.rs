//! All the maps of one load, by the object's indices.

use std::collections::BTreeMap;

use xdplane_abi::map_type::update;
use xdplane_abi::remedy::Remedy;
use xdplane_object::{MapSpec, Sizing, Slot};

use super::Map;
use super::create::template;
use crate::host::cpus::Cpu;
use crate::sys::Fd;
use crate::{Error, Result};

/// A map that could not be made keeps its error, which is returned only if that map is used.
#[derive(Debug)]
pub struct MapSet(Vec<Result<Map>>);

impl MapSet {
    /// Creates the maps, and puts those that static initialisers name into their maps of maps.
    /// Those in `reused` are taken as they are.
    pub fn create(
        specs: &[MapSpec],
        reused: &BTreeMap<usize, Map>,
        btf: Option<&Fd>,
        cpu: Cpu,
    ) -> MapSet {
        let map = |(index, spec)| match reused.get(&index) {
            Some(existing) => existing.declared_as(spec),
            None => Map::create(spec, btf, cpu),
        };
        let mut table = MapSet(specs.iter().enumerate().map(map).collect());
        for index in (0..specs.len()).filter(|index| !reused.contains_key(index)) {
            if let Err(error) = table.nest(index) {
                table.0[index] = Err(error);
            }
        }
        table
    }

    fn nest(&self, outer: usize) -> Result<()> {
        let outer = self.get(outer)?;
        for &(key, slot) in &outer.spec().slots {
            if let Slot::Map(inner) = slot {
                outer.hold(&key.to_ne_bytes(), self.get(inner)?.raw().fd())?;
            }
        }
        Ok(())
    }

    pub fn get(&self, index: usize) -> Result<&Map> {
        let map = self.0.get(index);
        let map = map.ok_or_else(|| Error::BadArgument(format!("there is no map {index}")))?;
        map.as_ref().map_err(Error::clone)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The maps that exist, and their indices.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Map)> {
        self.0.iter().enumerate().filter_map(|(index, map)| Some((index, map.as_ref().ok()?)))
    }

    /// Adds a map.
    pub fn add(&mut self, map: Map) -> usize {
        self.0.push(Ok(map));
        self.0.len() - 1
    }
}

impl Map {
    /// Puts a program, a map or a perf event into a map that holds such things.
    pub(crate) fn hold(&self, key: &[u8], held: &Fd) -> Result<()> {
        self.update_any(key, &held.number().to_ne_bytes(), update::ANY)
    }

    /// Creates an empty map that this map of maps could hold, of the template's size or another.
    pub(crate) fn create_inner(
        &self,
        size: Option<u32>,
        btf: Option<&Fd>,
        cpu: Cpu,
    ) -> Result<Map> {
        if !self.kind().holds_maps() {
            return Err(self.bad("it is not a map of maps"));
        }
        let template = template(self.spec())?;
        // `Guesses` can watch only the maps that exist when a program is loaded.
        if size.is_none() && template.sizing == Sizing::Guessed {
            let name = &self.spec().name;
            let problem = format!(
                "its inner maps have no size; give one with {}",
                Remedy::InnerSize.with(name).with("N")
            );
            return Err(self.bad(problem));
        }
        let max_entries = size.unwrap_or(template.max_entries);
        Map::create(&MapSpec { max_entries, sizing: Sizing::Given, ..template.clone() }, btf, cpu)
    }
}
