//! `BPF_MAP_CREATE`. The rules for each type are those of `xdplane-maps`.

use std::sync::Arc;

use xdplane::unstable::hosted;
use xdplane_abi::map_type::{Capacity, Class, MAX_KEY_SIZE, Size, flags};
use xdplane_abi::{Errno, MapType};
use xdplane_maps::{CreateError, Definition};
use xdplane_object::btf::{Btf, Kind, TypeId};

use super::{INERT, Map};
use crate::caller::Caller;
use crate::kernel::attr::{Attr, require, require_or};
use crate::kernel::objects::{Access, Object};
use crate::kernel::ring::Ring;
use crate::kernel::{Answer, Kernel};
use crate::sys::memory::SharedArray;

/// Linux takes no BTF for these, or for maps of maps and of redirect targets.
const UNTYPED: [MapType; 5] = [
    MapType::PERF_EVENT_ARRAY,
    MapType::STACK_TRACE,
    MapType::CGROUP_ARRAY,
    MapType::SOCKMAP,
    MapType::SOCKHASH,
];

impl Kernel {
    pub(in crate::kernel) fn create_map(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        attr.ends_at(80)?;
        let [kind, key_size, value_size, max_entries, given_flags, template, _] =
            std::array::from_fn(|index| attr.u32(4 * index));
        let [interface, types, key, value, kernel_type] =
            std::array::from_fn(|at| attr.u32(44 + 4 * at));
        let (kind, name) = (MapType(kind), attr.name(28).unwrap_or_default());
        if !kind.is_supported() && !INERT.contains(&kind) {
            let what = format!("maps of type {kind}");
            let is_known = kind.0 != 0 && kind.to_string() != kind.0.to_string();
            return Err(if is_known {
                self.report.lacks(&what, Errno::EINVAL)
            } else {
                Errno::EINVAL
            });
        }
        if kind.base() == MapType::HASH && key_size > MAX_KEY_SIZE {
            return Err(self
                .report
                .lacks(&format!("keys of more than {MAX_KEY_SIZE} bytes"), Errno::E2BIG));
        }
        require(kernel_type == 0 && (key == 0 || value != 0))?;
        if interface != 0 {
            return Err(self.report.lacks("offloading", Errno::EINVAL));
        }
        let (flags, extra) = (given_flags & !flags::DESCRIPTOR, attr.u64(64));
        require(given_flags & flags::DESCRIPTOR & !kind.properties().flags == 0)?;
        let mut definition = Definition {
            name,
            kind,
            key_size,
            value_size,
            max_entries,
            flags,
            extra,
            ..Default::default()
        };

        let mut inner_types = None;
        if kind.holds_maps() {
            // Linux checks the map's own sizes and flags before it looks at the template.
            self.new_store(&Definition {
                inner: Some(Box::new(stand_in())),
                ..definition.clone()
            })?;
            let (template, _) = self.descriptors.map(caller, template)?;
            require_or(!template.kind().holds_programs(), Errno::ENOTSUPP)?;
            definition.inner = Some(Box::new(template.definition.clone()));
            inner_types = template.types.clone().map(|(types, _, value)| (types, value));
        }
        let types = (value != 0).then(|| self.descriptors.types(caller, types)).transpose()?;
        let types = types.map(|types| (types, TypeId(key), TypeId(value)));
        if let Some((types, key, value)) = &types {
            apply_types(&mut definition, &types.btf, *key, *value)?;
        }
        let store = match kind.is_supported() {
            true => self.new_store(&definition)?,
            false => {
                require(hosted::is_valid_elsewhere(&definition) && flags & flags::MMAPABLE == 0)?;
                self.new_store(&stand_in())?
            }
        };
        let access = attr.name(28).and(Access::of(given_flags))?;
        let no_memory = |_| Errno::ENOMEM;
        let ring = (kind == MapType::RINGBUF).then(|| Ring::new(max_entries));
        let shared = (flags & flags::MMAPABLE != 0)
            .then(|| SharedArray::new("bpf-map", &self.engine.arena, &store));
        let map = Map {
            id: self.maps.unused(),
            ring: ring.transpose().map_err(no_memory)?,
            shared: shared.transpose().map_err(no_memory)?,
            state: Default::default(),
            definition,
            types,
            inner_types,
            store,
        };
        self.descriptors.open(caller, Object::Map(self.maps.add(map)), access)
    }

    fn new_store(&mut self, definition: &Definition) -> Result<Arc<xdplane_maps::Map>, Errno> {
        let mut created = self.engine.new_store(definition.clone());
        if matches!(created, Err(CreateError::TooLarge(_))) {
            self.engine.collect(&mut self.report, true);
            created = self.engine.new_store(definition.clone());
        }
        created.map_err(|error| match error {
            CreateError::TooLarge(_) => {
                self.report.once(format!("map `{}`: {error}", definition.name));
                Errno::ENOMEM
            }
            _ if is_too_big(definition) => Errno::E2BIG,
            _ => Errno::EINVAL,
        })
    }
}

fn stand_in() -> Definition {
    Definition {
        kind: MapType::ARRAY,
        key_size: 4,
        value_size: 4,
        max_entries: 1,
        ..Default::default()
    }
}

/// Of a definition that is refused: whether Linux blames a size.
fn is_too_big(&Definition { kind, value_size, max_entries, .. }: &Definition) -> bool {
    let properties = kind.properties();
    let is_long = matches!(properties.value, Size::Between(_, most) if value_size > most);
    let is_many = properties.capacity == Capacity::TargetCpus && max_entries > 8192;
    is_many || !kind.has_prefix_keys() && (is_long || kind.is_per_cpu() && value_size > 32 << 10)
}

/// Checks that the types fit the map, and finds the fields of its value that Linux manages.
fn apply_types(map: &mut Definition, btf: &Btf, key: TypeId, value: TypeId) -> Result<(), Errno> {
    let (kind, has_key) = (map.kind, key != TypeId::VOID);
    require(btf.size_of(value) == Some(map.value_size))?;
    require(!has_key || btf.size_of(key) == Some(map.key_size))?;
    (map.spin_lock, map.timer) = (btf.spin_lock_offset(value), btf.timer_offset(value));
    if map.spin_lock.or(map.timer).is_some() {
        require_or(map.flags & flags::PROGRAM == 0, Errno::EACCES)?;
        let fits_lock =
            map.spin_lock.is_none() || !kind.is_supported() || kind.properties().takes_spin_lock;
        let fits_timer = map.timer.is_none() || kind.properties().takes_timer;
        require_or(fits_lock && fits_timer, Errno::EOPNOTSUPP)?;
    }
    let is_untyped = kind.holds_maps() || kind.holds_targets() || UNTYPED.contains(&kind);
    require_or(!is_untyped, Errno::ENOTSUPP)?;
    require(match (kind.class(), btf.kind_of(key)) {
        (Class::Array, Kind::Void) => {
            let is_section = matches!(btf.get(value).kind, Kind::DataSection { .. });
            kind == MapType::ARRAY && map.max_entries == 1 && is_section
        }
        (Class::Array, key) => matches!(key, Kind::Int { bits: 32, .. }),
        (Class::Set, _) => !has_key,
        (_, key) if kind.has_prefix_keys() => matches!(key, Kind::Struct { .. }),
        _ => has_key,
    })
}
