//! The maps of one set of programs, and what they mean.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use xdplane_abi::MapType;
use xdplane_abi::map_type::Class;
use xdplane_abi::remedy::Remedy;
use xdplane_kernel::ProgramHandle;
use xdplane_object::layout::Shape;
use xdplane_object::{Object, Slot};

use crate::engine::backend::kernel::installed::{Installed, without_code};
use crate::{Engine, Error, Map, Result};

#[derive(Clone, Debug)]
pub(crate) struct Generation {
    /// It has no code.
    pub object: Object,
    /// By their indices; `None` for one that does not exist, or has gone on to other programs.
    pub maps: Vec<Option<Map>>,
    /// A chain's counters. Those of attached programs are in `installed`.
    pub counters: Option<Map>,
    /// Present if the programs were loaded to be attached.
    pub installed: Option<Arc<Installed>>,
    /// What the host has put into program arrays and maps of maps.
    entries: Result<Vec<Entry>>,
}

#[derive(Clone, Debug)]
struct Entry {
    holder: usize,
    key: Vec<u8>,
    held: Held,
}

#[derive(Clone, Debug)]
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

pub(super) fn unqualified(name: &str) -> String {
    name.rsplit(':').next().unwrap_or_default().into()
}

impl Generation {
    pub fn of(engine: &Engine) -> Self {
        let maps: Vec<_> = (0..engine.object.maps.len()).map(|at| engine.map_at(at).ok()).collect();
        let (object, entries) = (without_code(&engine.object), entries(engine, &maps));
        let counters = engine.object.counters().and_then(|at| maps[at].clone());
        Self { object, maps, counters, installed: None, entries }
    }

    pub fn attached(installed: &Arc<Installed>) -> Self {
        Self {
            object: installed.object.clone(),
            maps: (0..installed.maps.len()).map(|index| installed.map(index)).collect(),
            counters: None,
            installed: Some(Arc::clone(installed)),
            entries: attached_entries(installed),
        }
    }

    pub fn shape(&self, index: usize) -> Option<Shape<'_>> {
        self.maps.get(index)?.as_ref().map(|_| self.object.shape(index))
    }

    /// The one value of a section of globals.
    pub fn section(&self, index: usize) -> Result<Vec<u8>> {
        let value = self.maps[index].as_ref().map(|map| map.get([0; 4])).transpose()?;
        Ok(value.flatten().unwrap_or_default())
    }

    /// Whether a map is called `name`, with or without its program's, or its program is.
    pub fn is_called(&self, index: usize, name: &str) -> bool {
        let own = &self.object.maps[index].name;
        let mut owners = self.object.members.iter().filter(|member| member.maps.contains(&index));
        own == name
            || owners
                .any(|it| [it.plain(own), &it.qualify(own), &it.name, &it.source].contains(&name))
    }

    /// Whether a map has state that would be lost with it.
    pub fn is_worth_keeping(&self, index: usize) -> bool {
        let (Some(map), spec) = (&self.maps[index], &self.object.maps[index]) else { return false };
        let is_own = self.object.members.iter().any(|member| member.maps.contains(&index));
        let has_state = match map.class() {
            Class::Events => false,
            Class::Programs => self.entries.iter().flatten().any(|entry| entry.holder == index),
            _ => !spec.read_only,
        };
        is_own && has_state
    }

    /// The same with only some of its maps, and without some of its globals.
    pub fn part(&self, maps: &BTreeSet<usize>, taken_globals: &BTreeSet<usize>) -> Self {
        fn only<T: Clone>(all: &[Option<T>], wanted: &BTreeSet<usize>) -> Vec<Option<T>> {
            (0..all.len()).map(|at| all[at].clone().filter(|_| wanted.contains(&at))).collect()
        }
        let mut object = self.object.clone();
        let globals = std::mem::take(&mut object.globals).into_iter().enumerate();
        let is_left = |at, map| maps.contains(&map) && !taken_globals.contains(&at);
        object.globals = globals.filter(|(at, it)| is_left(*at, it.map)).map(|it| it.1).collect();
        let installed = self.installed.as_deref().map(|old| {
            let (object, maps, kept) = (object.clone(), only(&old.maps, maps), Vec::new());
            let settings = Some(old.settings.iter().flat_map(|it| it.types()).collect());
            Arc::new(Installed { object, maps, kept, settings, ..old.clone() })
        });
        let mut entries = self.entries.clone();
        entries.iter_mut().for_each(|all| all.retain(|entry| maps.contains(&entry.holder)));
        Self { object, maps: only(&self.maps, maps), counters: None, installed, entries }
    }

    /// Gives the successor's own program arrays and the like the entries of these. `moved` leads
    /// from the old indices to the new.
    pub(super) fn refill(&self, mut moved: BTreeMap<usize, usize>, new: &mut Engine) -> Result<()> {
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
                        why.about(format!(
                            "entry {key} of `{map}` cannot be carried over ({} leaves it out)",
                            Remedy::FreshMap.with(map)
                        ))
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
}

fn attached_entries(installed: &Installed) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (holder, array) in installed.maps_where(MapType::holds_programs) {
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
        if !matches!(map.as_ref().map(Map::class), Some(Class::Programs | Class::Maps)) {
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
