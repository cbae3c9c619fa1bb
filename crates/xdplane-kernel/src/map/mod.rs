//! A map in the kernel, as seen from outside the program.

mod blob;
mod create;
mod entries;
mod existing;
mod grace;
mod mapped;
mod reference;
mod samples;
mod sequence;
mod set;
mod storage;
mod types;

use std::sync::Arc;

pub use grace::wait_for_programs;
pub use mapped::with_mappable_arrays;
pub use reference::Reference;
pub use set::MapSet;
pub use storage::stand_ins;
pub use types::{MapTypes, loaded_types};
use xdplane_abi::MapType;
use xdplane_abi::map_type::{Class, update};
use xdplane_abi::remedy::Remedy;
use xdplane_object::MapSpec;

use crate::sys::MapFd;
use crate::{Errno, Error, Result};

/// The classes whose entries are keys and values.
const KEYED: &[Class] = &[Class::Array, Class::Keyed];

/// A map in the kernel. Clones are the same map, and any thread may use one.
///
/// The value of a per-CPU map has a slot for each possible CPU, each rounded up to 8 bytes:
/// [`copies`](Self::copies) takes it apart.
#[derive(Clone, Debug)]
pub struct Map(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    raw: Arc<MapFd>,
    spec: MapSpec,
    /// For an array that stands in for cgroup storage, the key that its value has.
    only_key: Option<Vec<u8>>,
}

impl Map {
    /// The definition, with the `max_entries` that the kernel was given.
    pub fn spec(&self) -> &MapSpec {
        &self.0.spec
    }

    /// Whether each CPU has its own copy of a value.
    pub fn is_per_cpu(&self) -> bool {
        self.kind().is_per_cpu() && self.only_key().is_none()
    }

    /// The bytes in a whole value, with the slots of all CPUs.
    pub fn value_len(&self) -> usize {
        self.raw().value_len()
    }

    /// The copies in a whole value, without padding: one for each possible CPU, or else just one.
    pub fn copies<'a>(&self, value: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let size = self.spec().value_size as usize;
        value.chunks_exact(self.stride().max(1)).map(move |slot| &slot[..size])
    }

    /// How many [`copies`](Self::copies) a value has.
    pub fn copy_count(&self) -> usize {
        self.value_len().checked_div(self.stride()).unwrap_or(0).max(1)
    }

    /// The whole value that has these copies, which are given one after another.
    pub fn whole(&self, copies: &[u8]) -> Vec<u8> {
        let size = self.spec().value_size as usize;
        let padding = vec![0; self.stride() - size];
        copies.chunks(size.max(1)).flat_map(|copy| [copy, &padding]).flatten().copied().collect()
    }

    /// A key's whole value.
    pub fn lookup(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.require("look up keys in", KEYED)?;
        self.lookup_any(key)
    }

    /// Writes an entry, as one of the [`update`] flags allows. For a per-CPU map `value` is either
    /// a whole value, or one copy that every CPU gets.
    pub fn update(&self, key: &[u8], value: &[u8], flags: u64) -> Result<()> {
        self.require("update", KEYED)?;
        if value.len() == self.value_len() {
            return self.update_any(key, value, flags);
        }
        self.check_len("value", value, self.spec().value_size)?;
        let mut slot = value.to_vec();
        slot.resize(self.stride(), 0);
        self.update_any(key, &slot.repeat(self.value_len() / slot.len()), flags)
    }

    /// Writes one of the [`copies`](Self::copies) of a value, such as that at
    /// [`Loaded::cpu_slot`](crate::Loaded::cpu_slot). The others of a new entry are zero.
    /// No program should run meanwhile, as the others are read and written back.
    pub fn update_copy(&self, key: &[u8], slot: usize, value: &[u8]) -> Result<()> {
        self.check_len("value", value, self.spec().value_size)?;
        let mut whole = self.lookup(key)?.unwrap_or_else(|| vec![0; self.value_len()]);
        let copy = whole.chunks_mut(self.stride()).nth(slot);
        let copy = copy.ok_or_else(|| self.bad(format!("its values have no copy {slot}")))?;
        copy[..value.len()].copy_from_slice(value);
        self.update_any(key, &whole, update::ANY)
    }

    /// Removes an entry or empties a slot, and says whether there was one.
    pub fn delete(&self, key: &[u8]) -> Result<bool> {
        self.require("delete from", &[Class::Array, Class::Keyed, Class::Programs, Class::Maps])?;
        self.check_len("key", key, self.spec().key_size)?;
        if self.only_key() == Some(key) {
            return self.update_any(key, &vec![0; self.value_len()], update::ANY).map(|()| true);
        }
        self.raw().delete(key).map_err(|errno| self.failed("delete from", errno))
    }

    pub(crate) fn lookup_any(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.check_len("key", key, self.spec().key_size)?;
        let mut value = vec![0; self.value_len()];
        let found = self
            .raw()
            .lookup(self.real_key(key), &mut value)
            .map_err(|errno| self.failed("read", errno))?;
        Ok(found.then_some(value))
    }

    pub(crate) fn update_any(&self, key: &[u8], value: &[u8], flags: u64) -> Result<()> {
        self.check_len("key", key, self.spec().key_size)?;
        self.raw()
            .update(self.real_key(key), value, flags)
            .map_err(|errno| self.failed("update", errno))
    }

    pub(crate) fn raw(&self) -> &MapFd {
        &self.0.raw
    }

    pub(crate) fn kind(&self) -> MapType {
        self.spec().kind
    }

    fn stride(&self) -> usize {
        (self.spec().value_size as usize).next_multiple_of(if self.is_per_cpu() { 8 } else { 1 })
    }

    pub(crate) fn require(&self, verb: &str, allowed: &[Class]) -> Result<()> {
        let reason = match self.kind().class() {
            _ if !self.kind().properties().readable => {
                "the entries of its type cannot be reached from outside the kernel"
            }
            class if allowed.contains(&class) => return Ok(()),
            Class::Array | Class::Keyed => "it holds keys and values",
            Class::Sequence => "it is a queue or a stack",
            Class::Set => "it is a Bloom filter",
            Class::Programs | Class::Maps => "it holds programs or maps",
            Class::Events => "it carries events",
            Class::Samples => "it is a user ring buffer",
        };
        Err(Error::BadArgument(format!("cannot {verb} map `{}`: {reason}", self.spec().name)))
    }

    fn check_len(&self, what: &str, bytes: &[u8], size: u32) -> Result<()> {
        if bytes.len() == size as usize {
            return Ok(());
        }
        Err(self.bad(format!("its {what}s have {size} bytes, not {}", bytes.len())))
    }

    pub(crate) fn bad(&self, problem: impl std::fmt::Display) -> Error {
        Error::BadArgument(format!("map `{}`: {problem}", self.spec().name))
    }

    pub(crate) fn failed(&self, verb: &str, errno: Errno) -> Error {
        let hint: Option<&str> = match (errno, self.kind()) {
            (Errno::EPERM, _) if self.spec().read_only => Some("it is constant once loaded"),
            (_, kind) if kind.is_cgroup_storage() => {
                Some("it has an entry for just each cgroup that its programs are attached to")
            }
            (Errno::E2BIG | Errno::ENOSPC, _) => {
                Some(&format!("that is past its max_entries, which {} raises", Remedy::MapSize))
            }
            (Errno::EINVAL, kind) if kind.holds_programs() => {
                Some("its programs must agree on their section's type, such as xdp.frags")
            }
            (Errno::EINVAL, kind) if kind.holds_maps() => {
                Some("an inner map must have the type, sizes and flags of the template")
            }
            _ => None,
        };
        Error::with_hint(format!("{verb} map `{}`", self.spec().name), errno, hint)
    }
}
