//! What one engine leaves to the next.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use xdplane_arena::Arena;
use xdplane_kernel::ProgramHandle;
use xdplane_maps::Kind;
use xdplane_object::chain::Counts;
use xdplane_object::{Object, Slot};
use xdplane_vm::Network;

use super::{Inheritance, Predecessor, Write};
use crate::builder::Prepared;
use crate::installed::Installed;
use crate::map::Nature;
use crate::{Backend, Engine, Error, ErrorKind, Map, Result};

/// An engine's maps and surroundings, without its code. The successor keeps only what it shares.
#[derive(Debug)]
pub(crate) struct Legacy {
    pub backend: Backend,
    pub arena: Option<Arc<Arena>>,
    pub workers: u32,
    pub network: Option<Arc<dyn Network>>,
    /// Present if the programs were loaded to be attached.
    pub attached: Option<Arc<Installed>>,
    pub pin_dir: Option<PathBuf>,
    object: Object,
    maps: Vec<Option<Map>>,
    /// What the host has put into program arrays and maps of maps.
    entries: Result<Vec<Entry>>,
}

#[derive(Debug)]
struct Entry {
    holder: usize,
    key: Vec<u8>,
    held: Held,
}

#[derive(Debug)]
enum Held {
    Function(String),
    /// With its old index.
    Map(usize, Map),
    /// A program in the kernel that another process put there.
    Foreign(ProgramHandle),
    /// An interface or a queue's size, with the function that runs there.
    Target(u32, Option<String>),
}

impl Held {
    fn function(name: &str) -> Self {
        Self::Function(unqualified(name))
    }
}

fn unqualified(function: &str) -> String {
    function.rsplit(':').next().unwrap_or_default().into()
}

impl Legacy {
    pub fn of(engine: &Engine) -> Self {
        if let (Ok(kernel), Ok(installed)) = (engine.attachable(), Installed::of(engine)) {
            let pin_dir = kernel.by_name.as_ref().and_then(|by_name| by_name.directory.clone());
            return Self { pin_dir, ..Self::attached(&installed.into()) };
        }
        let maps: Vec<_> = (0..engine.object.maps.len()).map(|at| engine.map_at(at).ok()).collect();
        Self {
            backend: engine.backend,
            arena: Some(Arc::clone(&engine.environment.arena)),
            workers: engine.environment.workers,
            network: Some(Arc::clone(&engine.environment.network)).filter(|it| it.is_known()),
            object: engine.object.clone(),
            attached: None,
            pin_dir: None,
            entries: entries(engine, &maps),
            maps,
        }
    }

    pub fn attached(installed: &Arc<Installed>) -> Self {
        Self {
            backend: Backend::Kernel,
            arena: None,
            workers: 1,
            network: None,
            attached: Some(Arc::clone(installed)),
            pin_dir: None,
            object: installed.object.clone(),
            maps: (0..installed.maps.len()).map(|index| installed.map(index)).collect(),
            entries: attached_entries(installed),
        }
    }

    /// Decides what the successor gets, and gives the maps for it to share, by its indices.
    pub fn bequeath(
        &self,
        new: &mut Prepared,
        backend: Backend,
    ) -> Result<(Inheritance, BTreeMap<usize, Map>)> {
        if (backend == Backend::Kernel) != (self.backend == Backend::Kernel) {
            let problem = format!(
                "the {backend} back end cannot share the maps of the {} back end; \
                 carry them over in a map file",
                self.backend
            );
            return Err(Error::new(ErrorKind::BadArgument, problem));
        }
        let shape = |(at, map): (usize, &Option<Map>)| map.as_ref().map(|_| self.object.shape(at));
        let maps = self.maps.iter().enumerate().map(shape).collect();
        let old =
            Predecessor { members: &self.object.members, maps, globals: &self.object.globals };
        let value =
            |index: usize| self.maps[index].as_ref().map_or(Ok(None), |map| map.get([0; 4]));
        let found = new.inherit(&old, |index| Ok(value(index)?.unwrap_or_default()))?;

        let counters = self.object.counters().filter(|_| new.is_chain());
        let counters = counters.map(|was| (new.object.maps.len(), was));
        let pairs = found.shared.iter().map(|(&index, &was)| (index, was)).chain(counters);
        let maps = pairs.filter_map(|(index, was)| Some((index, self.maps[was].clone()?)));
        // Maps of maps and devmaps hold their own engine's indices; a map of events holds nothing.
        // Those of attached programs stay, as other processes may be using them.
        let is_private = |map: &Map| {
            matches!(map.nature(), Nature::Maps | Nature::Events)
                || map.0.vm().is_some() && map.0.may_name_programs()
        };
        let shared = maps.filter(|(_, map)| self.attached.is_some() || !is_private(map));
        let shared = shared.collect();
        Ok((found, shared))
    }

    /// Completes the successor. Only its last steps touch what the old engine can see.
    pub fn hand_over(&self, mut found: Inheritance, new: &mut Engine) -> Result<()> {
        new.notes.append(&mut found.notes);
        self.refill(&found, new)?;
        if let Some(counters) = new.object.counters() {
            let counters = new.map_at(counters)?;
            let zero = |slot: &u32| counters.insert(slot.to_ne_bytes(), [0; Counts::SIZE]);
            found.new_slots.iter().try_for_each(zero)?;
        }
        found.writes.iter().try_for_each(|write| self.write(&new.map_at(write.map)?, write))
    }

    fn refill(&self, found: &Inheritance, new: &mut Engine) -> Result<()> {
        let pairs = found.shared.iter().chain(&found.program_arrays);
        let mut moved: BTreeMap<_, _> = pairs.map(|(&index, &was)| (was, index)).collect();
        for Entry { holder, key, held } in self.entries.as_ref().map_err(Error::clone)? {
            let Some(&holder) = moved.get(holder) else { continue };
            let spec = &new.object.maps[holder];
            let slot = match held {
                Held::Function(name) => {
                    let index = key.first_chunk().map_or(0, |key| u32::from_ne_bytes(*key));
                    let function = new.function_for(holder, name).ok();
                    let function = function.filter(|_| index < spec.max_entries);
                    new.notes.extend(function.is_none().then(|| {
                        format!(
                            "entry {index} of program array `{}` was `{name}`, and is not carried \
                             over: there is no longer such a function or such an entry",
                            spec.name
                        )
                    }));
                    function.map(Slot::Program)
                }
                Held::Foreign(program) => {
                    let array = new.map_at(holder)?;
                    let done = array.0.kernel().map(|array| array.insert_program(key, program));
                    let why_not = done.and_then(Result::err);
                    new.notes
                        .extend(why_not.map(|why| format!("an entry is not carried over: {why}")));
                    None
                }
                Held::Target(number, name) => {
                    let function = name.as_ref().map(|name| new.function_for(holder, name));
                    let key = key.first_chunk().map_or(0, |key| u32::from_ne_bytes(*key));
                    // Without its program the entry would let through what that one dropped.
                    let refused = |why: Error| {
                        let map = &spec.name;
                        why.about(format!("entry {key} of `{map}` cannot be carried over (--fresh-map {map} leaves it out)"))
                    };
                    let function = function.transpose().map_err(refused)?;
                    new.set_target(holder, key, *number, function)?;
                    None
                }
                Held::Map(was, inner) => {
                    let index = moved.get(was).copied().or_else(|| new.runtime.adopt(inner));
                    index.inspect(|&index| _ = moved.insert(*was, index)).map(Slot::Map)
                }
            };
            slot.map_or(Ok(()), |slot| new.runtime.set_slot(&new.object, holder, key, slot))?;
        }
        Ok(())
    }

    /// In the arena only these bytes change, so that workers lose no count in their neighbours.
    fn write(&self, section: &Map, Write { offset, bytes, .. }: &Write) -> Result<()> {
        let start = section.0.vm().and_then(|map| map.lookup(&[0; 4], 0));
        if let Some((arena, start)) = self.arena.as_ref().zip(start) {
            arena.write(start + *offset as u32, bytes);
            return Ok(());
        }
        let mut value = section.get([0; 4])?.unwrap_or_default();
        value[*offset..][..bytes.len()].copy_from_slice(bytes);
        section.insert([0; 4], value)
    }
}

fn attached_entries(installed: &Installed) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (holder, array) in installed.of_kind(Kind::PROG_ARRAY) {
        let ids = array.program_ids().map_err(Error::from_kernel)?.into_iter();
        for (key, id) in
            ids.filter(|&(key, id)| !installed.initialisers.contains(&(holder, key, id)))
        {
            let held = match installed.functions.get(&id) {
                Some(name) => Held::function(name),
                None => Held::Foreign(ProgramHandle::by_id(id).map_err(Error::from_kernel)?),
            };
            entries.push(Entry { holder, key: key.to_ne_bytes().into(), held });
        }
    }
    Ok(entries)
}

/// Static initialisers are left out: the successor has its own.
fn entries(engine: &Engine, maps: &[Option<Map>]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (holder, map) in maps.iter().enumerate() {
        if let Some(map) = map.as_ref().filter(|map| map.0.may_name_programs()) {
            for (key, number, function) in engine.targets(map)? {
                let held = Held::Target(number, function.map(unqualified));
                entries.push(Entry { holder, key: key.to_ne_bytes().into(), held });
            }
        }
        if !matches!(map.as_ref().map(Map::nature), Some(Nature::Programs | Nature::Maps)) {
            continue;
        }
        for (key, slot) in engine.runtime.slots(holder)? {
            let is_it =
                |(at, held): &(u32, Slot)| *held == slot && key.starts_with(&at.to_ne_bytes());
            let held = match slot {
                _ if engine.object.maps[holder].slots.iter().any(is_it) => continue,
                Slot::Map(index) => Held::Map(index, engine.map_at(index)?),
                Slot::Program(index) => Held::function(&engine.object.programs[index].name),
            };
            entries.push(Entry { holder, key, held });
        }
    }
    Ok(entries)
}
