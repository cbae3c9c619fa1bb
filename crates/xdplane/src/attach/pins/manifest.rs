//! What is stored beside pinned maps, as JSON. Pins outlive a release: fields may be added with a
//! default, and any other change needs a new format.
//!
//! Format 2 adds hooks. It is used only where they matter, so that a release which knows only
//! format 1 can still work on an XDP attachment, and never replaces half of a pipeline.

use crate::types::bail;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xdplane_abi::remedy::Remedy;
use xdplane_object::btf::{Btf, TypeId};
use xdplane_object::chain::{Actions, Added, Member, RunConfig};
use xdplane_object::{ByteRole, ByteUse, ByteUses, Global, MapSpec, Object};

use crate::attach::Mode;
use crate::attach::counters::Losses;
use crate::engine::{Installed, Settings, Sources};
use crate::{Error, ErrorKind, Hook, Loss, Result};

const XDP_FORMAT: u32 = 1;
const FORMAT: u32 = 2;
pub const MAPS: &str = "maps";
pub const OBJECTS: &str = "objects";
const LONGEST_NAME: usize = 200;

/// What lasts from an interface's first attachment, across replacements.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The driver's loss counters at that time.
    pub lost_before: Losses,
    /// The mode that was asked for, which also applies to any hook that is added later.
    pub mode: Option<Mode>,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    programs: Vec<StoredProgram>,
    maps: Vec<StoredMap>,
    globals: Vec<StoredGlobal>,
    /// In hex.
    btf: Option<String>,
    counters: usize,
    functions: BTreeMap<u32, String>,
    initialisers: BTreeSet<(usize, u32, u32)>,
    /// By the names of their causes.
    lost_before: BTreeMap<String, u64>,
    settings: Option<Settings>,
    /// Earlier programs, with those of their maps that no program uses.
    #[serde(default)]
    kept: Vec<Manifest>,
    reads_clock: Option<bool>,
    mode: Option<String>,
    #[serde(default)]
    predecessors: BTreeSet<u32>,
}

#[derive(Serialize, Deserialize)]
struct StoredProgram {
    name: String,
    object: String,
    position: usize,
    /// Absent for XDP and `cgroup_skb` programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    hook: Option<String>,
    priority: u32,
    chain_on: u8,
    slot: u32,
    maps: Vec<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    added: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_allow: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredMap {
    name: String,
    /// The name of its pin, unless it could not be created or is only a template.
    file: Option<String>,
    kind: u32,
    key_size: u32,
    value_size: u32,
    max_entries: u32,
    flags: u32,
    extra: u64,
    by_name: bool,
    key_type: Option<u32>,
    value_type: Option<u32>,
    holds_globals: bool,
    read_only: bool,
    inner: Option<Box<StoredMap>>,
    #[serde(default)]
    uses: Vec<StoredUse>,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredUse {
    is_key: bool,
    start: usize,
    /// A character for each byte.
    roles: String,
    place: String,
}

#[derive(Serialize, Deserialize)]
struct StoredGlobal {
    name: String,
    map: usize,
    offset: u32,
    size: u32,
    type_id: Option<u32>,
}

impl Manifest {
    pub fn new(installed: &Installed, Origin { lost_before, mode }: &Origin) -> Self {
        let (object, files) = (&installed.object, pin_names(installed));
        let map = |(spec, file)| StoredMap { file, ..StoredMap::new(spec) };
        let mut settings = installed.settings.iter().flat_map(|all| &all.0);
        let has_hooks = !object.tc_members().is_empty() || settings.any(|it| it.hook().is_some());
        Self {
            format: if has_hooks { FORMAT } else { XDP_FORMAT },
            programs: object.members.iter().map(StoredProgram::new).collect(),
            maps: object.maps.iter().zip(files).map(map).collect(),
            globals: object.globals.iter().map(StoredGlobal::new).collect(),
            btf: object.btf.as_ref().map(|btf| hex::encode(btf.kernel_bytes())),
            counters: installed.counters,
            functions: installed.functions.clone(),
            initialisers: installed.initialisers.clone(),
            lost_before: lost_before.iter().map(|(cause, &n)| (cause.name().into(), n)).collect(),
            settings: installed.settings.clone(),
            kept: installed.kept.iter().map(|kept| Self::new(kept, &Origin::default())).collect(),
            reads_clock: Some(installed.reads_clock),
            mode: mode.map(|mode| mode.to_string()),
            predecessors: installed.predecessors.clone(),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a record is plain data")
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let Head { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if !(XDP_FORMAT..=FORMAT).contains(&format) {
            bail!(
                Unsupported,
                "this attachment is stored in format {format}, and this xdplane knows only \
                 {XDP_FORMAT} and {FORMAT}; use the release that made it, or {} it",
                Remedy::Detach
            );
        }
        let record: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        match record.is_consistent() {
            true => Ok(record),
            false => Err(damaged("it names a map that it does not have")),
        }
    }

    fn is_consistent(&self) -> bool {
        let of_programs = self.programs.iter().flat_map(|program| &program.maps);
        let mut indices = of_programs.chain(self.globals.iter().map(|global| &global.map));
        self.counters <= self.maps.len()
            && indices.all(|&map| map < self.counters)
            && self.kept.iter().all(Self::is_consistent)
    }

    /// Opens the maps that are pinned in a generation's folder.
    pub fn open(self, folder: &Path) -> Result<(Installed, Origin)> {
        let open = |(at, kept): (usize, Self)| Ok(kept.open(&kept_folder(folder, at))?.0.into());
        let kept = self.kept.into_iter().enumerate().map(open).collect::<Result<_>>()?;
        let objects = xdplane_kernel::Map::open_pinned(&folder.join(OBJECTS));
        let (sources, folder) =
            (objects.map_or(Sources::Unknown, Sources::Pinned), folder.join(MAPS));
        let types = |text| Btf::parse(&hex::decode(text).map_err(damaged)?).map_err(damaged);
        let mut object = Object::default();
        object.btf = self.btf.map(types).transpose()?;
        object.maps = self.maps.iter().map(StoredMap::spec).collect();
        object.members =
            self.programs.into_iter().map(StoredProgram::member).collect::<Result<_>>()?;
        object.globals = self.globals.into_iter().map(StoredGlobal::global).collect();
        let open = |(stored, spec): (&StoredMap, &MapSpec)| {
            let open =
                |file| xdplane_kernel::Map::open_pinned(&folder.join(file))?.declared_as(spec);
            stored.file.as_ref().map(open).transpose().map_err(damaged)
        };
        let maps = self.maps.iter().zip(&object.maps).map(open).collect::<Result<_>>()?;
        let Self { counters, functions, initialisers, lost_before, settings, .. } = self;
        let reads_clock = self.reads_clock.unwrap_or(true);
        let lost = |cause: Loss| Some((cause, *lost_before.get(cause.name())?));
        let lost_before = Loss::ALL.into_iter().filter_map(lost).collect();
        let installed = Installed {
            object,
            maps,
            counters,
            functions,
            initialisers,
            settings,
            kept,
            reads_clock,
            predecessors: self.predecessors,
            sources,
        };
        let mut modes = [Mode::Native, Mode::Generic, Mode::Tcx, Mode::Clsact].into_iter();
        let mode = modes.find(|mode| Some(mode.to_string()) == self.mode);
        Ok((installed, Origin { lost_before, mode }))
    }
}

/// Each map, with the path of its pin in a generation's folder.
pub fn pins<'a>(
    installed: &'a Installed,
    folder: &Path,
) -> Vec<(&'a xdplane_kernel::Map, PathBuf)> {
    let own = installed.maps.iter().zip(pin_names(installed));
    let own = own.filter_map(|(map, name)| Some((map.as_ref()?, folder.join(MAPS).join(name?))));
    let kept = installed.kept.iter().enumerate();
    own.chain(kept.flat_map(|(at, kept)| pins(kept, &kept_folder(folder, at)))).collect()
}

fn kept_folder(generation: &Path, position: usize) -> PathBuf {
    generation.join("kept").join(position.to_string())
}

/// A BPF file system allows no dot in a name. Like libbpf, put an underscore there.
fn pin_names(installed: &Installed) -> Vec<Option<String>> {
    let mut taken = BTreeSet::new();
    let name = |(index, map): (usize, &Option<xdplane_kernel::Map>)| {
        let plain = |it: char| if it.is_ascii_alphanumeric() || it == ':' { it } else { '_' };
        let name: String =
            map.as_ref()?.spec().name.chars().take(LONGEST_NAME).map(plain).collect();
        let is_free = !name.is_empty() && taken.insert(name.clone());
        Some(if is_free { name } else { format!("{name}-{index}") })
    };
    installed.maps.iter().enumerate().map(name).collect()
}

fn damaged(why: impl std::fmt::Display) -> Error {
    let problem = format!("the pinned state is damaged: {why}; {} clears it", Remedy::Detach);
    Error::new(ErrorKind::BadFile, problem)
}

impl StoredProgram {
    fn new(member: &Member) -> Self {
        let Member { name, source: object, position, config, slot, maps, .. } = member.clone();
        let (priority, chain_on) = (config.priority, config.actions.0);
        let hook = member.hook.is_tc().then(|| member.hook.to_string());
        let (added, until, is_allow) = (member.added.is_some(), member.until(), member.is_allow);
        Self {
            name,
            object,
            position,
            hook,
            priority,
            chain_on,
            slot,
            maps,
            added,
            until,
            is_allow,
        }
    }

    fn member(self) -> Result<Member> {
        let (added, is_allow) = (self.added.then_some(Added { until: self.until }), self.is_allow);
        let Self { name, object: source, position, hook, priority, chain_on, slot, maps, .. } =
            self;
        let config = RunConfig { priority, actions: Actions(chain_on) };
        let hook = hook.map_or(Ok(Hook::Xdp), |hook| hook.parse()).map_err(damaged)?;
        Ok(Member {
            name,
            source,
            position,
            hook,
            config,
            slot,
            maps,
            added,
            is_allow,
            ..Member::default()
        })
    }
}

impl StoredMap {
    fn new(spec: &MapSpec) -> Self {
        Self {
            name: spec.name.clone(),
            file: None,
            kind: spec.kind.0,
            key_size: spec.key_size,
            value_size: spec.value_size,
            max_entries: spec.max_entries,
            flags: spec.flags,
            extra: spec.extra,
            by_name: spec.pinned,
            key_type: spec.key_type.map(|id| id.0),
            value_type: spec.value_type.map(|id| id.0),
            holds_globals: spec.data.is_some(),
            read_only: spec.read_only,
            inner: spec.inner.as_deref().map(|inner| Box::new(Self::new(inner))),
            uses: spec.uses.get().iter().map(StoredUse::new).collect(),
        }
    }

    fn spec(&self) -> MapSpec {
        let uses = self.uses.clone();
        MapSpec {
            name: self.name.clone(),
            kind: xdplane_abi::MapType(self.kind),
            key_size: self.key_size,
            value_size: self.value_size,
            max_entries: self.max_entries,
            sizing: Default::default(),
            flags: self.flags,
            extra: self.extra,
            pinned: self.by_name,
            key_type: self.key_type.map(TypeId),
            value_type: self.value_type.map(TypeId),
            data: self.holds_globals.then(Vec::new),
            read_only: self.read_only,
            inner: self.inner.as_ref().map(|inner| Box::new(inner.spec())),
            slots: Vec::new(),
            uses: ByteUses::new(|| uses.into_iter().map(StoredUse::byte_use).collect()),
        }
    }
}

impl StoredUse {
    fn new(found: &ByteUse) -> Self {
        let roles = found.roles.iter().map(|&role| char::from(role as u8)).collect();
        Self { is_key: found.is_key, start: found.start, roles, place: found.place.clone() }
    }

    fn byte_use(self) -> ByteUse {
        let Self { is_key, start, roles, place } = self;
        ByteUse { is_key, start, roles: roles.bytes().map(ByteRole::from_byte).collect(), place }
    }
}

impl StoredGlobal {
    fn new(global: &Global) -> Self {
        let Global { name, map, offset, size, type_id } = global.clone();
        Self { name, map, offset, size, type_id: type_id.map(|id| id.0) }
    }

    fn global(self) -> Global {
        let Self { name, map, offset, size, type_id } = self;
        Global { name, map, offset, size, type_id: type_id.map(TypeId) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_format_is_told_from_damage() {
        let error = |bytes: &[u8]| Manifest::parse(bytes).err().unwrap().to_string();
        assert!(error(br#"{"format":3,"more":[]}"#).contains("stored in format 3"));
        assert!(error(br#"{"format":1}"#).contains("damaged: missing field"));
        assert!(error(b"\0").contains("damaged"));
    }
}
