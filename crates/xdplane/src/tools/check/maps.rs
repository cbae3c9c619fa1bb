//! The definitions of maps that libbpf and each release of Linux accept.

use xdplane_abi::MapType;
use xdplane_abi::map_type::flags::{MMAPABLE, NO_PREALLOC, PROGRAM};
use xdplane_abi::map_type::{Class, MAX_KEY_SIZE};
use xdplane_abi::remedy::Remedy;
use xdplane_maps::Definition;
use xdplane_object::btf::{Kind, TypeId};
use xdplane_object::{MapSpec, Object, Slot};

use super::Linux;
use crate::map::definition;

/// The types that came after the oldest release whose rules are known.
pub(super) const NEWER_TYPES: [(MapType, Linux); 5] = [
    (MapType::BLOOM_FILTER, Linux::new(5, 16)),
    (MapType::USER_RINGBUF, Linux::new(6, 1)),
    (MapType::CGRP_STORAGE, Linux::new(6, 2)),
    (MapType::ARENA, Linux::new(6, 9)),
    (MapType::INSN_ARRAY, Linux::new(6, 19)),
];

const LOCAL_STORAGE: [MapType; 4] =
    [MapType::SK_STORAGE, MapType::INODE_STORAGE, MapType::TASK_STORAGE, MapType::CGRP_STORAGE];

/// Why a map cannot be created and initialised, if it cannot. `exists` says that the running kernel
/// has just created it.
pub(super) fn refusal(
    object: &Object,
    spec: &MapSpec,
    linux: Linux,
    exists: bool,
) -> Option<String> {
    let check = || {
        if !exists {
            check_creation(object, spec, linux)?;
        }
        check_event_sizes(object, spec)?;
        check_initialisers(object, spec)
    };
    check().err()
}

fn check_creation(object: &Object, spec: &MapSpec, linux: Linux) -> Result<(), String> {
    let kind = spec.kind;
    if let Some((_, since)) = NEWER_TYPES.iter().find(|it| it.0 == kind && it.1 > linux) {
        return Err(format!("type {kind} came with Linux {since}; use another type"));
    }
    if LOCAL_STORAGE.contains(&kind) && spec.key_type.and(spec.value_type).is_none() {
        return Err(format!("type {kind} needs types; declare its key and its value with __type"));
    }
    match spec.inner.as_deref() {
        Some(inner) => check_creation(object, inner, linux)
            .map_err(|problem| format!("its inner map: {problem}"))?,
        None if kind.holds_maps() => {
            return Err(format!(
                "it has no inner map; declare one with __array(values, ...), or name the one that \
                 its loader gives it with {}",
                Remedy::InnerMap.with(&spec.name).with("MAP")
            ));
        }
        None => {}
    }
    if !kind.is_supported() {
        return check_type_that_the_engine_lacks(spec);
    }
    // libbpf tries again without types, so a lock or a timer is refused only where it is used.
    let mut plain = Definition { spin_lock: None, timer: None, ..definition(object, spec, 1) };
    // These two limits are the engine's own.
    if kind.properties().random_order || kind == MapType::HASH_OF_MAPS {
        plain.key_size = plain.key_size.min(MAX_KEY_SIZE);
    }
    if let Some(inner) = plain.inner.as_deref_mut().filter(|inner| !inner.kind.holds_maps())
        && !inner.kind.holds_programs()
    {
        let (kind, size) = (MapType::ARRAY, 4);
        *inner = Definition {
            kind,
            key_size: size,
            value_size: size,
            max_entries: 1,
            ..Default::default()
        };
    }
    plain.check().map_err(|error| error.to_string())
}

/// A `max_entries` of zero is left to the object's loader, as for the other types.
pub(in crate::tools) fn check_type_that_the_engine_lacks(spec: &MapSpec) -> Result<(), String> {
    let MapSpec { kind, key_size: key, value_size: value, max_entries, flags, .. } = *spec;
    let (is_valid, needs) = match kind {
        MapType::SOCKMAP | MapType::REUSEPORT_SOCKARRAY => {
            (key == 4 && matches!(value, 4 | 8), "a key of 4 bytes and a value of 4 or 8")
        }
        MapType::SOCKHASH => (
            (1..=512).contains(&key) && matches!(value, 4 | 8),
            "a key of 1 to 512 bytes and a value of 4 or 8",
        ),
        MapType::CGROUP_ARRAY => (key == 4 && value == 4, "a key and a value of 4 bytes each"),
        MapType::STACK_TRACE => (
            key == 4 && value > 0 && value.is_multiple_of(8),
            "a key of 4 bytes and a value of whole 8-byte addresses",
        ),
        _ if LOCAL_STORAGE.contains(&kind) => (
            key == 4 && max_entries == 0 && flags & NO_PREALLOC != 0,
            "an int as its key, BPF_F_NO_PREALLOC, and no max_entries",
        ),
        MapType::ARENA => {
            (key == 0 && value == 0 && flags & MMAPABLE != 0, "BPF_F_MMAPABLE, and no key or value")
        }
        MapType::STRUCT_OPS | MapType::INSN_ARRAY => return Ok(()),
        _ => return Err(format!("Linux has no map type {kind}; use a BPF_MAP_TYPE_ constant")),
    };
    if is_valid { Ok(()) } else { Err(format!("type {kind} needs {needs}; change its definition")) }
}

/// What a member of the map's definition in `SEC(".maps")` points to.
fn attribute(object: &Object, spec: &MapSpec, name: &str) -> Option<TypeId> {
    let btf = object.btf.as_ref()?;
    let mut variables = btf.data_section(".maps")?.1.iter().map(|place| place.variable);
    let variable = variables.find(|&variable| btf.get(variable).name.as_str() == spec.name)?;
    btf.pointee(btf.field(variable, name)?.type_id)
}

/// The parser corrects the sizes of an event map, so they are read again as they were declared.
fn check_event_sizes(object: &Object, spec: &MapSpec) -> Result<(), String> {
    let (Some(btf), Class::Events | Class::Samples) = (&object.btf, spec.kind.class()) else {
        return Ok(());
    };
    let number = |name| match btf.kind_of(attribute(object, spec, name)?) {
        Kind::Array { len, .. } => Some(*len),
        _ => None,
    };
    let key = number("key_size").or_else(|| btf.size_of(spec.key_type?));
    let sizes = [("key", key, spec.key_size), ("value", number("value_size"), spec.value_size)];
    match sizes.into_iter().find(|&(_, declared, right)| declared.is_some_and(|it| it != right)) {
        None => Ok(()),
        Some((part, _, 0)) => Err(format!("type {} has no {part}; remove it", spec.kind)),
        Some((part, ..)) => {
            Err(format!("the {part} of type {} has 4 bytes; make it an int", spec.kind))
        }
    }
}

/// Whether it is an event map that names the type of its records, which only some loaders allow.
pub(super) fn names_its_records(object: &Object, spec: &MapSpec) -> bool {
    let declared = || object.btf.as_ref()?.size_of(spec.value_type?);
    matches!(spec.kind.class(), Class::Events | Class::Samples)
        && declared().is_some_and(|size| size != spec.value_size)
}

fn check_initialisers(object: &Object, spec: &MapSpec) -> Result<(), String> {
    for &(key, slot) in &spec.slots {
        if spec.kind.properties().indexed && key >= spec.max_entries {
            let most = spec.max_entries;
            return Err(format!(
                "its initialiser has key {key}; raise its max_entries from {most}"
            ));
        }
        if let Slot::Map(inner) = slot
            && let [outer, inner] = [spec, &object.maps[inner]].map(|it| definition(object, it, 1))
            && !outer.accepts_inner(&inner)
        {
            let name = inner.name;
            return Err(format!(
                "`{name}` differs from its `values` in type, sizes or flags; declare both alike"
            ));
        }
    }
    Ok(())
}

/// Why Linux takes the map only without its types, and so knows of no lock or timer in it.
pub(super) fn loss_of_types(object: &Object, spec: &MapSpec) -> Option<String> {
    let (btf, value) = object.btf.as_ref().zip(spec.value_type)?;
    let (has_lock, has_timer) =
        (btf.spin_lock_offset(value).is_some(), btf.timer_offset(value).is_some());
    let (kind, properties) = (spec.kind, spec.kind.properties());
    let is_index = |key| matches!(btf.kind_of(key), Kind::Int { bits: 32, .. });
    Some(if !has_lock && !has_timer {
        return None;
    } else if has_lock && !properties.takes_spin_lock && !LOCAL_STORAGE.contains(&kind) {
        format!("type {kind} cannot hold a bpf_spin_lock; use a hash or an array")
    } else if has_timer && !properties.takes_timer {
        format!("type {kind} cannot hold a bpf_timer; use a hash, an lru_hash or an array")
    } else if spec.flags & PROGRAM != 0 {
        "a lock or a timer needs a map that programs can read and write".into()
    } else if spec.data.is_some() {
        return None;
    } else if spec.key_type.is_none() {
        "a lock or a timer needs a map whose key is declared with __type".into()
    } else if kind.is_array() && !spec.key_type.is_some_and(is_index) {
        "a lock or a timer needs an array whose key is a plain __u32".into()
    } else {
        return None;
    })
}
