//! The maps of one set of programs, with their definitions and types.

use std::collections::BTreeSet;
use std::sync::Arc;

use xdplane_abi::map_type::Class;
use xdplane_kernel::ProgramHandle;
use xdplane_object::Object;
use xdplane_object::compat::TypedMap;

use super::{Installed, Sources};
use crate::{Error, Map, Result};

#[derive(Clone, Debug)]
pub(crate) struct MapSet {
    /// It has no code.
    pub object: Object,
    /// By map index. `None` if the map does not exist, or now belongs to newer programs.
    pub maps: Vec<Option<Map>>,
    /// A chain's counters. Those of attached programs are in `installed`.
    pub counters: Option<Map>,
    /// Present if the programs were loaded to be attached.
    pub installed: Option<Arc<Installed>>,
    /// What the host has put into program arrays and maps of maps.
    pub entries: Result<Vec<SlotEntry>>,
}

#[derive(Clone, Debug)]
pub(crate) struct SlotEntry {
    pub holder: usize,
    pub key: Vec<u8>,
    pub value: SlotValue,
}

#[derive(Clone, Debug)]
pub(crate) enum SlotValue {
    Function(String),
    /// With its old index.
    Map(usize, Map),
    /// A program in the kernel that another process put there.
    Foreign(ProgramHandle),
    /// An ifindex or a cpumap's queue size, with the function that runs there.
    Target(u32, Option<String>),
}

impl SlotValue {
    pub fn function(name: &str) -> Self {
        Self::Function(unqualified(name))
    }
}

pub(crate) fn unqualified(name: &str) -> String {
    name.rsplit(':').next().unwrap_or_default().into()
}

impl MapSet {
    pub fn attached(installed: &Arc<Installed>) -> Self {
        Self {
            object: installed.object.clone(),
            maps: (0..installed.maps.len()).map(|index| installed.map(index)).collect(),
            counters: None,
            installed: Some(Arc::clone(installed)),
            entries: attached_entries(installed),
        }
    }

    pub fn shape(&self, index: usize) -> Option<TypedMap<'_>> {
        self.maps.get(index)?.as_ref().map(|_| self.object.typed_map(index))
    }

    /// The one value of a section of globals.
    pub fn section(&self, index: usize) -> Result<Vec<u8>> {
        let value = self.maps[index].as_ref().map(|map| map.get([0; 4])).transpose()?;
        Ok(value.flatten().unwrap_or_default())
    }

    /// Whether `name` is the map's name, qualified or not, or the name of its program.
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

    /// A copy with only the given maps, and without the globals that were taken.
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
            Arc::new(Installed {
                object,
                maps,
                kept,
                settings,
                sources: Sources::Unknown,
                ..old.clone()
            })
        });
        let mut entries = self.entries.clone();
        entries.iter_mut().for_each(|all| all.retain(|entry| maps.contains(&entry.holder)));
        Self { object, maps: only(&self.maps, maps), counters: None, installed, entries }
    }
}

fn attached_entries(installed: &Installed) -> Result<Vec<SlotEntry>> {
    let mut entries = Vec::new();
    for (holder, array) in installed.program_arrays() {
        let ids = array.program_ids().map_err(Error::from_kernel)?.into_iter();
        for (key, id) in
            ids.filter(|&(key, id)| !installed.initialisers.contains(&(holder, key, id)))
        {
            let value = match installed.functions.get(&id) {
                Some(name) => SlotValue::function(name),
                None => SlotValue::Foreign(ProgramHandle::by_id(id).map_err(Error::from_kernel)?),
            };
            entries.push(SlotEntry { holder, key: key.to_ne_bytes().into(), value });
        }
    }
    Ok(entries)
}
