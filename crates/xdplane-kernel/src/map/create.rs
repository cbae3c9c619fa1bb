//! From a definition to a map with its first contents.

use std::sync::Arc;

use xdplane_abi::map_type::flags::NO_COMMON_LRU;
use xdplane_abi::map_type::{Capacity, update};
use xdplane_abi::remedy::Remedy;
use xdplane_object::{MapSpec, Sizing};

use super::{Map, Shared};
use crate::host::cpus::Cpu;
use crate::sys::{self, Fd, MapFd, MapRequest, memlock};
use crate::{Errno, Error, Result};

impl Map {
    pub(crate) fn create(spec: &MapSpec, btf: Option<&Fd>, cpu: Cpu) -> Result<Map> {
        let spec = MapSpec { max_entries: capacity(spec, cpu), ..spec.clone() };
        let inner = match spec.kind.holds_maps() {
            true => {
                let template = MapSpec { sizing: Sizing::Given, ..template(&spec)?.clone() };
                Some(Map::create(&template, btf, cpu)?)
            }
            false => None,
        };
        let actual = without_eviction(&spec);
        let request = MapRequest { spec: &actual, btf: None, inner: inner.as_ref().map(Map::raw) };
        // Many kinds of map refuse types, and which ones depends on the kernel's version.
        let typed = btf.filter(|_| spec.value_type.is_some());
        let typed =
            typed.and_then(|btf| MapFd::create(MapRequest { btf: Some(btf), ..request }).ok());
        let raw = typed.map_or_else(|| MapFd::create(request), Ok);
        let raw = raw.map_err(|errno| not_created(&spec, errno))?;
        let map = Map(Arc::new(Shared { raw: Arc::new(raw), spec, only_key: None }));
        map.initialise()?;
        Ok(map)
    }

    /// Frozen data lets the verifier treat it as constants, and skip the code that they rule out.
    fn initialise(&self) -> Result<()> {
        if let Some(data) = self.spec().data.as_ref().filter(|data| !data.is_empty()) {
            let mut value = data.clone();
            value.resize(self.spec().value_size as usize, 0);
            self.update(&[0; 4], &value, update::ANY)?;
        }
        if self.spec().read_only {
            self.raw().freeze().map_err(|errno| self.failed("freeze", errno))?;
        }
        Ok(())
    }
}

/// The shape of the maps that a map of maps holds.
pub fn template(outer: &MapSpec) -> Result<&MapSpec> {
    outer.inner.as_deref().ok_or_else(|| {
        Error::Unsupported(format!(
            "map `{}` does not say what maps it holds; declare `__array(values, struct ...)`, or \
             name a map of that shape with {}",
            outer.name,
            Remedy::InnerMap
        ))
    })
}

/// Linux evicts silently, and before a map is full. So where the size is a guess, a plain
/// hash map stands in: it acts the same until it is full, and then fails, which `Guesses` notices.
fn without_eviction(spec: &MapSpec) -> MapSpec {
    if spec.sizing != Sizing::Guessed || !spec.kind.evicts() {
        return MapSpec { data: None, ..spec.clone() };
    }
    let (kind, flags) = (spec.kind.without_eviction(), spec.flags & !NO_COMMON_LRU);
    MapSpec { kind, flags, ..spec.clone() }
}

fn capacity(spec: &MapSpec, cpu: Cpu) -> u32 {
    match (spec.kind.properties().capacity, spec.max_entries) {
        (Capacity::OnePerCpu, 0) => cpu.limit as u32,
        (Capacity::RingBytes, bytes @ 1..) => ring_bytes(bytes, sys::page_size() as u32),
        (_, entries) => entries,
    }
}

/// A ring is a power of two of whole pages, and the source cannot know the size of a page.
fn ring_bytes(wanted: u32, page: u32) -> u32 {
    wanted.max(page).checked_next_power_of_two().unwrap_or(wanted)
}

fn not_created(spec: &MapSpec, errno: Errno) -> Error {
    let hint: Option<&str> = match errno {
        Errno::EINVAL if spec.max_entries == 0 && !spec.kind.is_cgroup_storage() => {
            Some(&format!("give it a size with {}", Remedy::MapSize))
        }
        Errno::EINVAL => Some("this kernel lacks its type, or the type refuses its sizes or flags"),
        Errno::E2BIG | Errno::ENOMEM => Some(&format!("make it smaller with {}", Remedy::MapSize)),
        Errno::EPERM if memlock::applies_to(&sys::release()) => {
            Some("before Linux 5.11 maps count as locked memory; raise the limit (ulimit -l)")
        }
        _ => None,
    };
    Error::with_hint(format!("create map `{}`", spec.name), errno, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_fits_any_size_of_page() {
        assert_eq!(ring_bytes(4096, 4096), 4096);
        assert_eq!(ring_bytes(4096, 65_536), 65_536);
        assert_eq!(ring_bytes(100_000, 16_384), 131_072);
    }
}
