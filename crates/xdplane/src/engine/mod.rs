//! A loaded program with its maps and workers.

pub(crate) mod backend;
pub(crate) mod builder;
pub(crate) mod clock;
mod maps;
mod notes;
pub(crate) mod replace;
mod targets;
pub(crate) mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use backend::Runtime;
use replace::Carried;
use xdplane_vm::Environment;

use crate::map::text::Declared;
use crate::object::{find_map, unknown_name};
use crate::{Backend, EngineBuilder, Map, Object, Outcome, Result, Worker};

/// A loaded program with its maps, ready for packets.
#[derive(Debug)]
pub struct Engine {
    pub(crate) source: Object,
    /// With the builder's globals and map sizes.
    pub(crate) object: xdplane_object::Object,
    pub(crate) program: usize,
    pub(crate) backend: Backend,
    pub(crate) environment: Arc<Environment>,
    pub(crate) runtime: Runtime,
    /// The maps that declare no size.
    pub(crate) sized_by_default: Vec<u32>,
    /// The maps of maps that were given no template.
    pub(crate) without_template: Vec<u32>,
    /// What the user has said of maps' types, by their index.
    pub(crate) map_types: HashMap<usize, Arc<Declared>>,
    /// What the builder had to say.
    pub(crate) notes: Vec<String>,
    /// Never empty.
    pub(crate) carried: Carried,
    pub(crate) workers: Vec<Worker>,
}

impl Engine {
    /// Starts to choose how `object` is loaded.
    pub fn builder(object: &Object) -> EngineBuilder {
        EngineBuilder::new(object)
    }

    /// The name of the program's function. A chain's is `xdplane_chain`: see
    /// [`stages`](Self::stages).
    pub fn program(&self) -> &str {
        &self.object.programs[self.program].name
    }

    /// What runs the program.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Runs one Ethernet frame on the first worker: see [`Worker::run`].
    pub fn run(&mut self, packet: impl AsRef<[u8]>) -> Result<Outcome> {
        self.workers[0].run(packet)
    }

    /// Runs frames in order on the first worker: see [`Worker::run_batch`].
    pub fn run_batch(
        &mut self,
        packets: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Outcome>> {
        self.workers[0].run_batch(packets)
    }

    /// The workers, each of which can be lent to a thread of its own.
    pub fn workers(&mut self) -> &mut [Worker] {
        &mut self.workers
    }

    /// A map, by its name in the source. Global data has its section's name, such as `.bss`.
    /// `OUTER[KEY]` is the inner map that a map of maps holds under a key.
    ///
    /// Where several programs of a chain have the name, put the [stage's](crate::Stage::name) and
    /// a colon before it, as in `filter:stats`. That goes for every name of a map or a global.
    pub fn map(&self, name: &str) -> Result<Map> {
        self.find_any_map(name).map(|(_, map)| map)
    }

    /// The maps and sections of globals, but for any that the back end cannot create.
    pub fn maps(&self) -> Vec<Map> {
        let own = 0..self.object.counters().unwrap_or(self.object.maps.len());
        own.filter_map(|index| self.map_at(index).ok()).collect()
    }

    /// The bytes that a global holds now.
    pub fn global(&self, name: &str) -> Result<Vec<u8>> {
        let globals = &self.object.globals;
        let names = globals.iter().map(|global| global.name.as_str());
        let global = self.object.global_index(name).map(|index| &globals[index]);
        let global = global.or_else(|| globals.iter().find(|global| global.name == name));
        let global = global.ok_or_else(|| unknown_name(&self.object, "global", name, names))?;
        let section = self.map_at(global.map)?.get([0; 4])?.unwrap_or_default();
        Ok(section.into_iter().skip(global.offset as usize).take(global.size as usize).collect())
    }

    pub(crate) fn find_map(&self, name: &str) -> Result<(usize, Map)> {
        let index = find_map(&self.object, name)?;
        Ok((index, self.map_at(index)?))
    }

    pub(crate) fn map_at(&self, index: usize) -> Result<Map> {
        let Map(store, declared) = self.runtime.map(&self.object, index)?;
        Ok(Map(store, self.map_types.get(&index).cloned().unwrap_or(declared)))
    }
}
