//! An object without its code, as JSON. Pinned attachments and snapshots store it, so fields may
//! only be added, with a default.

use serde::{Deserialize, Serialize};
use xdplane_abi::Hook;

use crate::btf::{Btf, TypeId};
use crate::object::{Actions, Added, Member, RunConfig};
use crate::{ByteRole, ByteUse, ByteUses, Global, MapSpec, Object};

/// The members, maps, globals and types of an object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    programs: Vec<StoredProgram>,
    maps: Vec<StoredMap>,
    globals: Vec<StoredGlobal>,
    /// In hex.
    btf: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredMap {
    name: String,
    /// The name of its pin, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredUse {
    is_key: bool,
    start: usize,
    /// A character for each byte.
    roles: String,
    place: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredGlobal {
    name: String,
    map: usize,
    offset: u32,
    size: u32,
    type_id: Option<u32>,
}

impl Outline {
    /// Describes an object. `pins` has the name of each map's pin, for those that have one.
    pub fn new(object: &Object, pins: impl IntoIterator<Item = Option<String>>) -> Self {
        let mut pins = pins.into_iter();
        let map = |spec| StoredMap { file: pins.next().flatten(), ..StoredMap::new(spec) };
        Self {
            programs: object.members.iter().map(StoredProgram::new).collect(),
            maps: object.maps.iter().map(map).collect(),
            globals: object.globals.iter().map(StoredGlobal::new).collect(),
            btf: object.btf.as_ref().map(|btf| hex::encode(btf.kernel_bytes())),
        }
    }

    /// The name of each map's pin.
    pub fn pins(&self) -> impl ExactSizeIterator<Item = Option<&str>> {
        self.maps.iter().map(|map| map.file.as_deref())
    }

    /// Whether it has `count` maps, and its programs and globals use only those.
    pub fn keeps_within(&self, count: usize) -> bool {
        let of_programs = self.programs.iter().flat_map(|program| &program.maps);
        let mut indices = of_programs.chain(self.globals.iter().map(|global| &global.map));
        count <= self.maps.len() && indices.all(|&map| map < count)
    }

    /// The object that it describes, or what is wrong with it.
    pub fn object(&self) -> Result<Object, String> {
        let bytes = self.btf.as_ref().map(hex::decode).transpose().map_err(|it| it.to_string())?;
        let members = self.programs.iter().cloned().map(StoredProgram::member);
        Ok(Object {
            btf: bytes.map(|bytes| Btf::parse(&bytes)).transpose().map_err(|it| it.to_string())?,
            maps: self.maps.iter().map(StoredMap::spec).collect(),
            members: members.collect::<Result<_, _>>()?,
            globals: self.globals.iter().cloned().map(StoredGlobal::global).collect(),
            ..Object::default()
        })
    }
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

    fn member(self) -> Result<Member, String> {
        let (added, is_allow) = (self.added.then_some(Added { until: self.until }), self.is_allow);
        let Self { name, object: source, position, hook, priority, chain_on, slot, maps, .. } =
            self;
        let config = RunConfig { priority, actions: Actions(chain_on) };
        let hook = hook.map_or(Ok(Hook::Xdp), |hook| hook.parse())?;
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
