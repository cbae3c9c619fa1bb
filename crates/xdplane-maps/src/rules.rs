//! The definitions that Linux accepts for each type.

use crate::flags::{
    DESCRIPTOR, INNER_MAP, MMAPABLE, NO_COMMON_LRU, NO_PREALLOC, NUMA_NODE, PRESERVE_ELEMENTS,
    PROGRAM, ZERO_SEED,
};
use crate::{CreateError, Definition, Kind, MAX_KEY_SIZE, bloom, lpm, spin_lock};

/// Linux's largest single allocation.
const MAX_VALUE_SIZE: u32 = 4 << 20;
const MAX_PER_CPU_VALUE_SIZE: u32 = 32 << 10;
const MAX_STORAGE_SIZE: u32 = u16::MAX as u32;
/// `BPF_F_CLONE`, which copies a listener's storage to the sockets that it accepts.
const CLONE: u32 = 1 << 9;
/// The most that any x86-64 kernel is built for.
const MAX_CPUS: u32 = 8192;
const PAGE_SIZE: u32 = 4096;

/// The sizes that a key or a value may have.
#[derive(Clone, Copy)]
enum Size {
    Absent,
    U32,
    /// A `__u32`, and perhaps a program to run there.
    Target,
    /// A cgroup's id, and perhaps a direction.
    Group,
    Between(u32, u32),
}

impl Size {
    fn check(self, part: &str, size: u32, kind: Kind) -> Result<(), String> {
        let advice = match self {
            Self::Absent if size != 0 => format!("type {kind} has none, so remove it"),
            Self::U32 if size != 4 => format!("the {part} of type {kind} is a __u32"),
            Self::Target if size != 4 && size != 8 => format!("type {kind} takes 4 or 8"),
            Self::Group if size != 8 && size != 16 => {
                "declare a __u64 or a struct bpf_cgroup_storage_key".into()
            }
            Self::Between(least, most) if !(least..=most).contains(&size) => {
                format!("declare one of {least} to {most}")
            }
            _ => return Ok(()),
        };
        Err(format!("its {part} has {size} bytes; {advice}"))
    }
}

struct Rules {
    key: Size,
    value: Size,
    flags: u32,
}

impl Rules {
    fn of(kind: Kind) -> Option<Self> {
        use Size::{Absent, Between, Group, Target, U32};
        let (any_key, any_value) = (Between(1, MAX_KEY_SIZE), Between(1, MAX_VALUE_SIZE));
        let (huge_value, prefix) = (Between(1, i32::MAX as u32), Between(5, lpm::MAX_KEY_SIZE));
        let basic = NUMA_NODE | DESCRIPTOR;
        let data = basic | PROGRAM;
        let (key, value, flags) = match kind {
            Kind::ARRAY => (U32, huge_value, data | MMAPABLE | INNER_MAP),
            Kind::PERCPU_ARRAY => (U32, any_value, data),
            Kind::HASH | Kind::PERCPU_HASH => (any_key, any_value, data | NO_PREALLOC | ZERO_SEED),
            Kind::LRU_HASH | Kind::LRU_PERCPU_HASH => {
                (any_key, any_value, data | NO_COMMON_LRU | ZERO_SEED)
            }
            Kind::LPM_TRIE => (prefix, any_value, data | NO_PREALLOC),
            Kind::PROG_ARRAY | Kind::ARRAY_OF_MAPS | Kind::XSKMAP => (U32, U32, basic),
            Kind::HASH_OF_MAPS => (any_key, U32, data | NO_PREALLOC | ZERO_SEED),
            Kind::DEVMAP | Kind::DEVMAP_HASH => (U32, Target, basic),
            Kind::CPUMAP => (U32, Target, NUMA_NODE),
            Kind::QUEUE | Kind::STACK => (Absent, any_value, data),
            Kind::BLOOM_FILTER => (Absent, any_value, data | ZERO_SEED),
            Kind::PERF_EVENT_ARRAY => (U32, U32, basic | PRESERVE_ELEMENTS),
            Kind::RINGBUF => (Absent, Absent, NUMA_NODE),
            Kind::CGROUP_STORAGE | Kind::PERCPU_CGROUP_STORAGE => {
                (Group, Between(1, MAX_STORAGE_SIZE), data)
            }
            Kind::SK_STORAGE => (U32, Between(1, MAX_STORAGE_SIZE), NO_PREALLOC | CLONE),
            _ => return None,
        };
        Some(Self { key, value, flags })
    }
}

pub(crate) fn check(definition: &Definition) -> Result<(), CreateError> {
    let rules = Rules::of(definition.kind).ok_or(CreateError::Unsupported(definition.kind))?;
    check_flags(definition, rules.flags)
        .and_then(|()| check_sizes(definition, &rules))
        .and_then(|()| check_entries(definition))
        .and_then(|()| check_extra(definition))
        .and_then(|()| check_spin_lock(definition))
        .and_then(|()| check_inner(definition))
        .map_err(CreateError::Invalid)
}

fn check_flags(&Definition { kind, flags, .. }: &Definition, allowed: u32) -> Result<(), String> {
    let on_every_node =
        kind.is_per_cpu() && !kind.is_storage() || flags & allowed & NO_COMMON_LRU != 0;
    let stray = flags & if on_every_node { !allowed | NUMA_NODE } else { !allowed };
    Err(if stray != 0 {
        format!("type {kind} does not take the map_flags {stray:#x}; remove them")
    } else if flags & PROGRAM == PROGRAM {
        "it is both BPF_F_RDONLY_PROG and BPF_F_WRONLY_PROG; remove one".into()
    } else if flags & DESCRIPTOR == DESCRIPTOR {
        "it is both BPF_F_RDONLY and BPF_F_WRONLY; remove one".into()
    } else if matches!(kind, Kind::LPM_TRIE | Kind::SK_STORAGE) && flags & NO_PREALLOC == 0 {
        format!("type {kind} needs BPF_F_NO_PREALLOC; add it to the map_flags")
    } else {
        return Ok(());
    })
}

fn check_sizes(definition: &Definition, rules: &Rules) -> Result<(), String> {
    let Definition { kind, key_size, value_size, .. } = *definition;
    rules.key.check("key", key_size, kind)?;
    if kind.is_per_cpu() && value_size > MAX_PER_CPU_VALUE_SIZE {
        return Err(format!(
            "its value has {value_size} bytes; a per-CPU value holds at most 32 KiB"
        ));
    }
    rules.value.check("value", value_size, kind)
}

fn check_entries(definition: &Definition) -> Result<(), String> {
    let Definition { kind, value_size, max_entries, .. } = *definition;
    Err(match kind {
        _ if kind.is_storage() && max_entries == 0 => return Ok(()),
        _ if kind.is_storage() => format!("type {kind} takes no max_entries; remove it"),
        _ if max_entries == 0 => "it has no max_entries; declare how many entries it holds".into(),
        Kind::RINGBUF if !max_entries.is_power_of_two() || max_entries < PAGE_SIZE => {
            format!("its max_entries is {max_entries}; make it a power of two, {PAGE_SIZE} or more")
        }
        Kind::CPUMAP if max_entries > MAX_CPUS => {
            format!("its max_entries is {max_entries}; Linux has at most {MAX_CPUS} CPUs")
        }
        Kind::QUEUE | Kind::STACK if max_entries >= u32::MAX / value_size => {
            "its items need 4 GiB or more; lower its max_entries".into()
        }
        _ => return Ok(()),
    })
}

fn check_extra(&Definition { kind, extra, .. }: &Definition) -> Result<(), String> {
    match kind {
        Kind::BLOOM_FILTER if extra > bloom::MAX_HASHES => {
            Err(format!("its map_extra is {extra}; ask for at most {} hashes", bloom::MAX_HASHES))
        }
        Kind::BLOOM_FILTER => Ok(()),
        _ if extra != 0 => Err(format!("type {kind} does not take map_extra; remove it")),
        _ => Ok(()),
    }
}

fn check_spin_lock(definition: &Definition) -> Result<(), String> {
    let Some(offset) = definition.spin_lock else { return Ok(()) };
    let room = definition.value_size.saturating_sub(offset);
    Err(
        if !matches!(
            definition.kind,
            Kind::HASH | Kind::ARRAY | Kind::CGROUP_STORAGE | Kind::SK_STORAGE
        ) {
            format!("type {} cannot hold a bpf_spin_lock; use a hash or an array", definition.kind)
        } else if !definition.programs_write() {
            "programs cannot take a bpf_spin_lock in a read-only map; remove it".into()
        } else if !offset.is_multiple_of(spin_lock::SIZE) || room < spin_lock::SIZE {
            format!(
                "its bpf_spin_lock is at offset {offset}; align it to 4 bytes, inside the value"
            )
        } else {
            return Ok(());
        },
    )
}

fn check_inner(outer: &Definition) -> Result<(), String> {
    match (outer.kind.holds_maps(), outer.inner.as_deref()) {
        (false, None) => Ok(()),
        (false, Some(_)) => Err(format!("type {} holds no maps; remove its inner map", outer.kind)),
        (true, None) => Err("it has no inner map; declare one with __array(values, ...)".into()),
        (true, Some(inner)) if inner.kind.holds_maps() || inner.kind == Kind::PROG_ARRAY => {
            Err(format!("type {} cannot be an inner map", inner.kind))
        }
        (true, Some(inner)) => check(inner).map_err(|error| format!("its inner map: {error}")),
    }
}
