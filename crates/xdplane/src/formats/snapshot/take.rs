//! Takes a snapshot of programs that go on running.
//!
//! No program is stopped, so the maps are read twice. One whose second reading differs from the
//! first has changed meanwhile.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use xdplane_abi::map_type::{Class, TargetKind};
use xdplane_object::snapshot::{
    self as format, Contents, Header, Held, SavedObject, SavedSet, SavedSlot, Span,
};
use xdplane_object::{MapSpec, Outline};

use crate::engine::{MapSet, PreviousEngine, SlotValue, Source, clock, unqualified};
use crate::map::{Store, array_index};
use crate::{Engine, Error, Map, Result, Snapshot};

/// What a snapshot is to be of.
pub(crate) struct Subject {
    pub target: String,
    pub state: PreviousEngine,
    /// Empty if the code is not available.
    pub sources: Vec<Source>,
    /// The index of the interface that the programs are on.
    pub ifindex: Option<u32>,
    /// For a replay, its time and its boot time in nanoseconds. Live programs have the host's.
    pub replay_clock: Option<(u64, u64)>,
}

impl Snapshot {
    /// Takes a snapshot of an engine. That of a live one has the host's routes too.
    pub fn of_engine(engine: &Engine) -> Result<Self> {
        Subject::of(engine).take()
    }
}

impl Subject {
    pub fn of(engine: &Engine) -> Self {
        let worker = &engine.workers[0];
        let boot_time = worker.cpu.rx.boot_time;
        let time = (worker.time().as_nanos() as u64).max(boot_time);
        Self {
            target: engine.source.name.to_string(),
            state: PreviousEngine::of(engine),
            sources: engine.sources.clone(),
            ifindex: None,
            replay_clock: (!engine.is_live()).then_some((time, boot_time)),
        }
    }

    pub fn take(self) -> Result<Snapshot> {
        let mut header = Header {
            release: env!("CARGO_PKG_VERSION").into(),
            target: self.target.clone(),
            settings: serde_json::json!(self.state.settings),
            ifindex: self.ifindex,
            ..Header::default()
        };
        let mut data = Vec::new();
        header.objects = add_objects(&self.sources, &mut data);
        #[cfg(target_os = "linux")]
        if self.replay_clock.is_none() {
            add_network(&mut header, &mut data).map_err(Error::io)?;
        }
        let hasher = RandomState::new();
        let first = self.read(Some(&mut data), &hasher)?;
        (header.time, header.boot_time) = self.replay_clock.unwrap_or_else(host_clock);
        let second = self.read(None, &hasher)?.digests;
        let changed = first.digests.iter().filter(|&(map, digest)| second.get(map) != Some(digest));
        header.changed = changed.map(|((_, name), _)| name.clone()).collect();
        (header.map_sets, header.gaps) = (first.sets, first.gaps);
        Snapshot::from_bytes(&self.target, format::encode(&header, &data))
    }

    fn read(&self, data: Option<&mut Vec<u8>>, hasher: &RandomState) -> Result<Reading> {
        let is_live = self.replay_clock.is_none();
        let mut reader = Reader { data, hasher, is_live, found: Reading::default() };
        let done = self.state.map_sets.iter().try_for_each(|set| reader.read_set(set));
        done.map(|()| reader.found).map_err(|error| error.about(&self.target))
    }
}

fn host_clock() -> (u64, u64) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let booted = now.saturating_sub(clock::uptime().unwrap_or_default());
    (now.as_nanos() as u64, booted.as_nanos() as u64)
}

fn append(data: &mut Vec<u8>, bytes: &[u8]) -> Span {
    data.extend_from_slice(bytes);
    data.len() - bytes.len()..data.len()
}

/// An object that a chain has several times is stored once.
pub(super) fn add_objects(sources: &[Source], data: &mut Vec<u8>) -> Vec<SavedObject> {
    let mut stored = HashMap::new();
    let saved = sources.iter().map(|Source { object, function, added }| SavedObject {
        name: object.name.to_string(),
        function: function.clone(),
        added: added.is_some(),
        until: added.and_then(|added| added.until),
        bytes: stored.entry(object.bytes()).or_insert_with(|| append(data, object.bytes())).clone(),
    });
    saved.collect()
}

#[cfg(target_os = "linux")]
fn add_network(header: &mut Header, data: &mut Vec<u8>) -> std::io::Result<()> {
    let links = xdplane_io::host::Link::all()?;
    header.routes = Some(append(data, crate::routes::dump::of_host(&links)?.as_bytes()));
    let own = links.iter().find(|link| Some(link.index) == header.ifindex);
    header.mac = own.map(|link| link.mac).filter(|mac| *mac != [0; 6]);
    header.interfaces = links.into_iter().map(|link| (link.index, link.name)).collect();
    Ok(())
}

#[derive(Default)]
struct Reading {
    sets: Vec<SavedSet>,
    /// By the number of a map's set and its name. The order of the entries does not matter.
    digests: BTreeMap<(usize, String), u64>,
    gaps: Vec<String>,
}

struct Reader<'a> {
    /// Where the contents go, unless only their digests are wanted.
    data: Option<&'a mut Vec<u8>>,
    hasher: &'a RandomState,
    is_live: bool,
    found: Reading,
}

/// One set, as far as it has been read. Its inner maps are appended as they are found.
struct Draft<'a> {
    set: &'a MapSet,
    object: xdplane_object::Object,
    contents: Vec<Option<Contents>>,
    slots: Vec<SavedSlot>,
    /// The index of each map that has one, by its id in the kernel or its index in the engine.
    indices: HashMap<usize, usize>,
}

impl Reader<'_> {
    fn read_set(&mut self, set: &MapSet) -> Result<()> {
        let is_own = |index: &usize| set.object.members.iter().any(|it| it.maps.contains(index));
        let own = (0..set.maps.len()).filter(is_own);
        let own = Vec::from_iter(own.filter_map(|index| Some((index, set.maps[index].as_ref()?))));
        let identify = |&(index, map): &(usize, &Map)| match map.store.kernel() {
            Some(map) if set.installed.is_some() => Some((map.id().ok()? as usize, index)),
            _ => Some((index, index)),
        };
        let (indices, contents) =
            (own.iter().filter_map(identify).collect(), vec![None; set.maps.len()]);
        let mut draft =
            Draft { set, object: set.object.clone(), contents, slots: Vec::new(), indices };
        for (index, map) in own {
            draft.contents[index] = Some(self.read_map(map, map.name())?);
            let first = draft.slots.len();
            self.read_slots(&mut draft, index, map)?;
            let slots =
                draft.slots[first..].iter().map(|it| self.hasher.hash_one((&it.key, &it.holds)));
            self.add_digest(map.name(), slots.fold(0, u64::wrapping_add));
        }
        let Draft { mut object, contents, slots, .. } = draft;
        for spec in &mut object.maps {
            spec.uses = Default::default();
            spec.inner.iter_mut().for_each(|inner| inner.uses = Default::default());
        }
        self.found.sets.push(SavedSet { outline: Outline::new(&object, []), contents, slots });
        Ok(())
    }

    fn read_map(&mut self, map: &Map, name: &str) -> Result<Contents> {
        let (len, mut digest) =
            (|data: &Option<&mut Vec<u8>>| data.as_ref().map_or(0, |it| it.len()), 0_u64);
        let (start, obstacle) = (len(&self.data), self.obstacle(map));
        let mut add = |first: &[u8], second: &[u8]| {
            digest = digest.wrapping_add(self.hasher.hash_one((first, second)));
            if let Some(data) = &mut self.data {
                data.extend_from_slice(first);
                data.extend_from_slice(second);
            }
        };
        match map.class() {
            _ if obstacle.is_some() || map.kind().holds_targets() => {}
            Class::Keyed => map.store.for_each(add)?,
            Class::Array => map.store.for_each(|key, copies| {
                if copies.iter().any(|&byte| byte != 0) {
                    add(key, copies);
                }
            })?,
            Class::Sequence | Class::Samples => {
                map.items()?.iter().for_each(|item| add(&(item.len() as u32).to_le_bytes(), item));
            }
            Class::Set => {
                let bits = map.store.vm().and_then(|map| map.bitmap());
                bits.iter()
                    .filter(|bits| bits.iter().any(|&byte| byte != 0))
                    .for_each(|it| add(it, &[]));
            }
            Class::Programs | Class::Maps | Class::Events => {}
        }
        self.found.gaps.extend(obstacle.map(|why| format!("map `{name}` is saved empty: {why}")));
        self.add_digest(name, digest);
        Ok(Contents { copies: map.store.copies() as u32, data: start..len(&self.data) })
    }

    /// Why a map's contents cannot be saved.
    fn obstacle(&self, map: &Map) -> Option<&'static str> {
        let (kind, is_in_kernel) = (map.kind(), map.store.kernel().is_some());
        Some(match map.class() {
            _ if !kind.is_supported() => "xdplane does not know its type",
            _ if kind.is_storage() => "its values belong to the host's sockets or cgroups",
            _ if !is_in_kernel => return None,
            _ if kind.targets() == Some(TargetKind::Socket) => "Linux does not show its sockets",
            Class::Sequence if self.is_live => {
                "Linux shows its items only by taking them from the program"
            }
            Class::Set => "Linux does not show a Bloom filter's bits",
            _ => return None,
        })
    }

    fn add_digest(&mut self, name: &str, more: u64) {
        let digest = self.found.digests.entry((self.found.sets.len(), name.into())).or_default();
        *digest = digest.wrapping_add(more);
    }

    /// Adds the entries of a map that refer to programs, maps, interfaces or CPUs.
    fn read_slots(&mut self, draft: &mut Draft<'_>, index: usize, map: &Map) -> Result<()> {
        let (set, mut found) = (draft.set, Vec::new());
        let entries = set.entries.as_ref().map_err(Error::clone)?;
        for entry in entries.iter().filter(|entry| entry.holder == index) {
            let holds = match &entry.value {
                SlotValue::Function(name) => Some(Held::Program(name.clone())),
                SlotValue::Target(number, function) => {
                    Some(Held::Target(*number, function.clone()))
                }
                SlotValue::Map(id, inner) => {
                    Some(self.inner(draft, (index, map), &entry.key, (*id, inner))?)
                }
                SlotValue::Foreign(_) => None,
            };
            found.push((entry.key.clone(), holds));
        }
        // A replacement shares the rest as they are, so the set does not list their entries.
        match map.store.kernel() {
            _ if self.obstacle(map).is_some() => {}
            Some(outer) if map.kind().holds_maps() && set.installed.is_some() => {
                for key in map.keys()? {
                    let Some(inner) = outer.inner_map(&key).map_err(Error::from_kernel)? else {
                        continue;
                    };
                    let (id, spec) =
                        (inner.id().map_err(Error::from_kernel)?, inner.spec().clone());
                    let inner = Map::new(Store::in_kernel(&set.object, inner, None), None, &spec);
                    let holds = self.inner(draft, (index, map), &key, (id as usize, &inner))?;
                    found.push((key, Some(holds)));
                }
            }
            Some(targets) if map.kind().holds_targets() => {
                let entries = targets.entries().map_err(Error::from_kernel)?.into_iter();
                found.extend(entries.map(|(key, value)| (key, target(set, &value))));
            }
            None if map.kind().holds_targets() && !map.store.may_name_programs() => {
                map.store.for_each(|key, value| found.push((key.into(), target(set, value))))?;
            }
            _ => {}
        }
        for (key, holds) in found {
            match holds {
                Some(holds) => draft.slots.push(SavedSlot { map: index, key, holds }),
                None => self.found.gaps.push(format!(
                    "entry {} of map `{}` is left out: it has a program from another loader",
                    array_index(&key),
                    map.name()
                )),
            }
        }
        Ok(())
    }

    /// Reads an inner map, unless another key has led to it already.
    fn inner(
        &mut self,
        draft: &mut Draft<'_>,
        (index, outer): (usize, &Map),
        key: &[u8],
        (id, inner): (usize, &Map),
    ) -> Result<Held> {
        if let Some(&known) = draft.indices.get(&id) {
            return Ok(Held::Map(known));
        }
        let own = inner.definition();
        let spec = MapSpec {
            name: format!("{}[{}]", outer.name(), outer.key_text(key)),
            kind: own.kind,
            key_size: own.key_size,
            value_size: own.value_size,
            max_entries: own.max_entries,
            ..draft.object.maps[index].inner.as_deref().cloned().unwrap_or_default()
        };
        draft.indices.insert(id, draft.contents.len());
        draft.contents.push(Some(self.read_map(inner, &spec.name)?));
        draft.object.maps.push(spec);
        Ok(Held::Map(draft.contents.len() - 1))
    }
}

/// The value of a devmap or a cpumap, unless it names a program that is not one of the set's.
fn target(set: &MapSet, value: &[u8]) -> Option<Held> {
    let mut words = value.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word));
    let (number, program) = (words.next()?, words.next().filter(|&id| id as i32 > 0));
    let name = |id| Some(unqualified(set.installed.as_ref()?.functions.get(&id)?));
    Some(Held::Target(number, program.map_or(Some(None), |id| name(id).map(Some))?))
}
