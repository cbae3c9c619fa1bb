//! The definitions that Linux accepts for each type.

use xdplane_abi::map_type::flags::{DESCRIPTOR, NO_COMMON_LRU, NO_PREALLOC, NUMA_NODE, PROGRAM};
use xdplane_abi::map_type::{Capacity, Class, Size};
use xdplane_abi::{MapType, timer};

use crate::{CreateError, Definition, spin_lock};

const MAX_PER_CPU_VALUE_SIZE: u32 = 32 << 10;
/// The most that any x86-64 kernel is built for.
const MAX_CPUS: u32 = 8192;
const PAGE_SIZE: u32 = 4096;

impl Definition {
    /// Refuses what Linux would refuse.
    pub fn check(&self) -> Result<(), CreateError> {
        if !self.kind.is_supported() {
            return Err(CreateError::Unsupported(self.kind));
        }
        let checks = [
            check_flags,
            check_sizes,
            check_entries,
            check_extra,
            check_spin_lock,
            check_timer,
            check_inner,
        ];
        checks.iter().try_for_each(|check| check(self)).map_err(CreateError::Invalid)
    }
}

fn check_size(part: &str, size: u32, allowed: Size, kind: MapType) -> Result<(), String> {
    let advice = match allowed {
        Size::Absent if size != 0 => format!("type {kind} has none, so remove it"),
        Size::U32 if size != 4 => format!("the {part} of type {kind} is a __u32"),
        Size::Target if size != 4 && size != 8 => format!("type {kind} takes 4 or 8"),
        Size::Cgroup if size != 8 && size != 16 => {
            "declare a __u64 or a struct bpf_cgroup_storage_key".into()
        }
        Size::Between(least, most) if !(least..=most).contains(&size) => {
            format!("declare one of {least} to {most}")
        }
        _ => return Ok(()),
    };
    Err(format!("its {part} has {size} bytes; {advice}"))
}

fn check_flags(&Definition { kind, flags, .. }: &Definition) -> Result<(), String> {
    let allowed = kind.properties().flags;
    let on_every_node =
        kind.is_per_cpu() && !kind.is_storage() || flags & allowed & NO_COMMON_LRU != 0;
    let stray = flags & if on_every_node { !allowed | NUMA_NODE } else { !allowed };
    Err(if stray != 0 {
        format!("type {kind} does not take the map_flags {stray:#x}; remove them")
    } else if flags & PROGRAM == PROGRAM {
        "it is both BPF_F_RDONLY_PROG and BPF_F_WRONLY_PROG; remove one".into()
    } else if flags & DESCRIPTOR == DESCRIPTOR {
        "it is both BPF_F_RDONLY and BPF_F_WRONLY; remove one".into()
    } else if kind.properties().needs_no_prealloc && flags & NO_PREALLOC == 0 {
        format!("type {kind} needs BPF_F_NO_PREALLOC; add it to the map_flags")
    } else {
        return Ok(());
    })
}

fn check_sizes(definition: &Definition) -> Result<(), String> {
    let Definition { kind, key_size, value_size, .. } = *definition;
    check_size("key", key_size, kind.properties().key, kind)?;
    if kind.is_per_cpu() && value_size > MAX_PER_CPU_VALUE_SIZE {
        return Err(format!(
            "its value has {value_size} bytes; a per-CPU value holds at most 32 KiB"
        ));
    }
    check_size("value", value_size, kind.properties().value, kind)
}

fn check_entries(definition: &Definition) -> Result<(), String> {
    let Definition { kind, value_size, max_entries, .. } = *definition;
    Err(match kind.properties().capacity {
        Capacity::Unbounded if max_entries == 0 => return Ok(()),
        Capacity::Unbounded => format!("type {kind} takes no max_entries; remove it"),
        _ if max_entries == 0 => "it has no max_entries; declare how many entries it holds".into(),
        Capacity::RingBytes if !max_entries.is_power_of_two() || max_entries < PAGE_SIZE => {
            format!("its max_entries is {max_entries}; make it a power of two, {PAGE_SIZE} or more")
        }
        Capacity::TargetCpus if max_entries > MAX_CPUS => {
            format!("its max_entries is {max_entries}; Linux has at most {MAX_CPUS} CPUs")
        }
        _ if kind.class() == Class::Sequence && max_entries >= u32::MAX / value_size => {
            "its items need 4 GiB or more; lower its max_entries".into()
        }
        _ => return Ok(()),
    })
}

fn check_extra(&Definition { kind, extra, .. }: &Definition) -> Result<(), String> {
    match kind.properties().max_hashes {
        most if extra <= most => Ok(()),
        0 => Err(format!("type {kind} does not take map_extra; remove it")),
        most => Err(format!("its map_extra is {extra}; ask for at most {most} hashes")),
    }
}

fn check_spin_lock(definition: &Definition) -> Result<(), String> {
    let Some(offset) = definition.spin_lock else { return Ok(()) };
    let room = definition.value_size.saturating_sub(offset);
    Err(if !definition.kind.properties().takes_spin_lock {
        format!("type {} cannot hold a bpf_spin_lock; use a hash or an array", definition.kind)
    } else if !definition.programs_write() {
        "programs cannot take a bpf_spin_lock in a read-only map; remove it".into()
    } else if !offset.is_multiple_of(spin_lock::SIZE) || room < spin_lock::SIZE {
        format!("its bpf_spin_lock is at offset {offset}; align it to 4 bytes, inside the value")
    } else {
        return Ok(());
    })
}

fn check_timer(definition: &Definition) -> Result<(), String> {
    let Definition { kind, value_size, spin_lock, timer: Some(offset), .. } = *definition else {
        return Ok(());
    };
    let overlaps = spin_lock.is_some_and(|lock| lock.wrapping_sub(offset) < timer::SIZE);
    Err(if !kind.properties().takes_timer {
        format!("type {kind} cannot hold a bpf_timer; use a hash, an lru_hash or an array")
    } else if !definition.programs_write() {
        "programs cannot use a bpf_timer in a read-only map; remove it".into()
    } else if !offset.is_multiple_of(8) || value_size.saturating_sub(offset) < timer::SIZE {
        format!("its bpf_timer is at offset {offset}; align it to 8 bytes, inside the value")
    } else if overlaps {
        "its bpf_timer and its bpf_spin_lock overlap; give each a member of its own".into()
    } else {
        return Ok(());
    })
}

fn check_inner(outer: &Definition) -> Result<(), String> {
    match (outer.kind.holds_maps(), outer.inner.as_deref()) {
        (false, None) => Ok(()),
        (false, Some(_)) => Err(format!("type {} holds no maps; remove its inner map", outer.kind)),
        (true, None) => Err("it has no inner map; declare one with __array(values, ...)".into()),
        (true, Some(inner)) if inner.kind.holds_maps() || inner.kind.holds_programs() => {
            Err(format!("type {} cannot be an inner map", inner.kind))
        }
        (true, Some(inner)) => inner.check().map_err(|error| format!("its inner map: {error}")),
    }
}
