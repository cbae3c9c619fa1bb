//! What an attachment must remember about its programs after they have been loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use xdplane_abi::MapType;
use xdplane_abi::remedy::Remedy;
use xdplane_object::chain::{Counts, taps};
use xdplane_object::{Object, Slot};

use super::Kernel;
use crate::engine::{Settings, Source, clock};
use crate::map::{Store, split_inner_name};
use crate::object::unknown_name;
use crate::types::bail;
use crate::{Error, Map, Result, Setting, Stage};

/// The maps of an attachable engine or of a pinned attachment, with their definitions.
#[derive(Clone, Debug)]
pub(crate) struct Installed {
    /// It has maps, globals, types and members, but no code.
    pub object: Object,
    /// By their indices; `None` for one that could not be created.
    pub maps: Vec<Option<xdplane_kernel::Map>>,
    /// The index of the counters. That map and those after it are xdplane's own.
    pub counters: usize,
    /// The names of the loaded programs, by the kernel's ids.
    pub functions: BTreeMap<u32, String>,
    /// The static initialisers of program arrays: a map's index, a key and a program's id.
    pub initialisers: BTreeSet<(usize, u32, u32)>,
    /// `None` if they were not recorded.
    pub settings: Option<Settings>,
    /// Earlier programs, with those of their maps that no program uses.
    pub kept: Vec<Arc<Installed>>,
    /// Whether a program may read a clock that counts from boot.
    pub reads_clock: bool,
    /// The ids of replaced programs that the callbacks of timers may keep loaded.
    pub predecessors: BTreeSet<u32>,
    pub sources: Sources,
}

/// Where an attachment has its programs' objects.
#[derive(Clone, Debug)]
pub(crate) enum Sources {
    Given(Vec<Source>),
    /// In a blob, which few commands need to read.
    Pinned(xdplane_kernel::Map),
    /// An earlier release has pinned it.
    Unknown,
}

pub(crate) fn without_code(source: &Object) -> Object {
    let mut object = Object::default();
    (object.maps, object.globals) = (source.maps.clone(), source.globals.clone());
    (object.btf, object.members) = (source.btf.clone(), source.members.clone());
    object
}

impl Installed {
    pub fn new(
        kernel: &Kernel,
        source: &Object,
        settings: &Settings,
        kept: Vec<Arc<Self>>,
        sources: Sources,
    ) -> Result<Self> {
        let loaded = kernel.loaded();
        let ids = loaded.program_ids().map_err(Error::from_kernel)?;
        let mut initialisers = BTreeSet::new();
        for (map, spec) in source.maps.iter().enumerate() {
            let program = |&(key, slot): &(u32, Slot)| match slot {
                Slot::Program(index) => Some((map, key, *ids.get(&index)?)),
                Slot::Map(_) => None,
            };
            initialisers.extend(spec.slots.iter().filter_map(program));
        }
        let name = |(&index, &id): (&usize, &u32)| (id, source.programs[index].name.clone());
        Ok(Self {
            maps: (0..source.maps.len()).map(|index| loaded.map(index).ok().cloned()).collect(),
            counters: source.counters().unwrap_or(source.maps.len()),
            functions: ids.iter().map(name).collect(),
            object: without_code(source),
            initialisers,
            settings: Some(settings.clone()),
            kept,
            reads_clock: clock::reads_clock(source),
            predecessors: kernel.predecessors.clone(),
            sources,
        })
    }

    /// For programs that another loader has put into the kernel.
    pub fn foreign(
        object: Object,
        maps: Vec<Option<xdplane_kernel::Map>>,
        functions: BTreeMap<u32, String>,
    ) -> Self {
        Self {
            counters: maps.len(),
            object,
            maps,
            functions,
            initialisers: BTreeSet::new(),
            settings: None,
            kept: Vec::new(),
            reads_clock: true,
            predecessors: BTreeSet::new(),
            sources: Sources::Unknown,
        }
    }

    pub fn has_sources(&self) -> bool {
        !matches!(self.sources, Sources::Unknown)
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        match &self.sources {
            Sources::Given(all) => Ok(all.clone()),
            Sources::Pinned(blob) => {
                Source::unpack(&blob.read_blob().map_err(Error::from_kernel)?, &self.object.members)
            }
            Sources::Unknown => bail!(
                Unsupported,
                "an earlier release attached these programs, and did not store their objects; give \
                 the same programs to {} once, which keeps their maps, and then try again",
                Remedy::Replace
            ),
        }
    }

    pub fn map(&self, index: usize) -> Option<Map> {
        let map = self.maps.get(index)?.clone()?;
        let store = Store::in_kernel(&self.object, map, None);
        let types = self.settings.as_ref().map(|all| all.types_of(&self.object, index));
        let map = Map::new(store, self.object.btf.as_ref(), &self.object.maps[index]);
        Some(map.with_types(&types.unwrap_or_default()))
    }

    pub fn kept_maps(&self) -> Vec<Map> {
        self.kept.iter().flat_map(|kept| kept.own_maps()).collect()
    }

    pub fn settings(&self) -> Vec<Setting> {
        let section = |index| self.map(index)?.get([0; 4]).ok()?;
        self.settings.iter().flat_map(|all| all.in_force(&self.object, section)).collect()
    }

    pub fn boot_time(&self) -> Option<SystemTime> {
        clock::of_host().filter(|_| self.reads_clock || self.kept.iter().any(|it| it.reads_clock))
    }

    pub fn own_maps(&self) -> Vec<Map> {
        (0..self.counters).filter_map(|index| self.map(index)).collect()
    }

    pub fn map_id(&self, name: &str) -> Option<u32> {
        self.maps.get(self.object.map_index(name)?)?.as_ref()?.id().ok()
    }

    fn inner_map(&self, outer: &Map, key: &str) -> Result<Map> {
        let key = outer.inner_key(key)?;
        let inner = outer.store.kernel().map_or(Ok(None), |outer| outer.inner_map(&key));
        let inner = inner.map_err(Error::from_kernel)?.ok_or_else(|| outer.no_inner_map(&key))?;
        let spec = inner.spec().clone();
        Ok(Map::new(Store::in_kernel(&self.object, inner, None), self.object.btf.as_ref(), &spec))
    }

    pub fn map_named(&self, name: &str) -> Result<Map> {
        if let Some((outer, key)) = split_inner_name(name) {
            return self.inner_map(&self.map_named(outer)?, key);
        }
        let Self { object, counters, .. } = self;
        let index = object.map_index(name).filter(|index| index < counters);
        let names = object.maps[..*counters].iter().map(|spec| spec.name.as_str());
        let map = index.and_then(|index| self.map(index));
        map.ok_or_else(|| unknown_name(object, "map", name, names))
    }

    pub fn generated(&self, name: &str) -> Option<&xdplane_kernel::Map> {
        self.maps.iter().skip(self.counters).flatten().find(|map| map.spec().name == name)
    }

    pub fn counts(&self, slot: u32) -> Result<Counts> {
        let copies = self.map(self.counters).map(|map| map.store.read(&slot.to_ne_bytes()));
        Ok(Counts::sum(&copies.transpose()?.flatten().unwrap_or_default()))
    }

    pub fn stages(&self) -> Result<Vec<Stage>> {
        let members = self.object.members.iter();
        members.map(|member| Ok(Stage::new(member, self.counts(member.slot)?))).collect()
    }

    pub fn maps_where(
        &self,
        is_wanted: fn(MapType) -> bool,
    ) -> impl Iterator<Item = (usize, &xdplane_kernel::Map)> {
        let maps = self.maps.iter().enumerate().filter_map(|(at, map)| Some((at, map.as_ref()?)));
        maps.filter(move |(_, map)| is_wanted(map.spec().kind))
    }

    /// All but those of the tap points, whose programs are no part of the attachment.
    pub fn program_arrays(&self) -> impl Iterator<Item = (usize, &xdplane_kernel::Map)> {
        let is_for_taps = |at, name: &str| at >= self.counters && name.starts_with(taps::PREFIX);
        let arrays = self.maps_where(MapType::holds_programs);
        arrays.filter(move |&(at, map)| !is_for_taps(at, &map.spec().name))
    }

    pub fn tap_points(&self) -> Vec<xdplane_kernel::TapPoint> {
        xdplane_kernel::TapPoint::all(|name| self.generated(name))
    }

    /// Waits until no packet is running these programs. Call it before dropping their maps: Linux
    /// empties a program array that has no user, even while a packet is about to use it.
    pub fn wait_until_idle(&self) -> Result<()> {
        match self.program_arrays().next() {
            Some(_) => xdplane_kernel::wait_for_programs().map_err(Error::from_kernel),
            None => Ok(()),
        }
    }
}
