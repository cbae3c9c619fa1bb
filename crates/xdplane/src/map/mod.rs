//! A map, as seen from outside the program.

mod layout;
mod rows;
mod samples;
mod saved;
pub(crate) mod sizes;
mod store;
mod text;
mod vm;

pub(crate) use layout::{Declared, interface_index};
use std::sync::Arc;
pub(crate) use text::{keep_bits, one, shorten, split_inner_name};

pub(crate) use rows::{Rows, compare_keys};
pub(crate) use saved::SavedMap;
pub(crate) use store::{Store, definition};
pub(crate) use vm::{VmMap, array_index, vm_map};
use xdplane_abi::MapType;
use xdplane_abi::map_type::Class;
use xdplane_abi::remedy::Remedy;
use xdplane_maps::Definition;
use xdplane_object::MapSpec;
use xdplane_object::btf::Btf;
use xdplane_object::value::prefix;

use crate::{Error, ErrorKind, Result};

/// One of an [`Engine`](crate::Engine)'s maps. Any thread may use it, even while workers run.
///
/// Keys and values are bytes, laid out as the program's C types are. A per-CPU map has a copy of
/// each value for each worker.
#[derive(Clone, Debug)]
pub struct Map {
    pub(crate) store: Store,
    pub(crate) declared: Arc<Declared>,
}

impl Map {
    /// `spec` gives the ids of the key's and the value's types in `btf`.
    pub(crate) fn new(store: Store, btf: Option<&Btf>, spec: &MapSpec) -> Self {
        Self { store, declared: Declared::new(btf, spec) }
    }

    /// The name in the source, or for global data the section's.
    pub fn name(&self) -> &str {
        &self.definition().name
    }

    /// The bytes in a key.
    pub fn key_size(&self) -> usize {
        self.definition().key_size as usize
    }

    /// The bytes in a value.
    pub fn value_size(&self) -> usize {
        self.definition().value_size as usize
    }

    /// Its type as `bpftool` names it, such as `hash` or `percpu_array`.
    pub fn type_name(&self) -> String {
        self.kind().to_string().to_ascii_lowercase()
    }

    /// The most entries that it holds; for a ring buffer, its bytes.
    pub fn max_entries(&self) -> u32 {
        self.definition().max_entries
    }

    /// Whether it is fixed once loaded, as `.rodata` is.
    pub fn is_constant(&self) -> bool {
        self.definition().frozen
    }

    /// Calls `visit` for each key in order, with all the copies of its value concatenated. An
    /// array's entries that are all zero are left out.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        self.check_has_values()?;
        Rows::of(self)?.iter().for_each(|(key, copies)| visit(key, copies));
        Ok(())
    }

    /// A key's value. Where each worker has a copy this is the first worker's: see
    /// [`get_all`](Self::get_all) and [`sum`](Self::sum).
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        Ok(self.get_all(key)?.and_then(|copies| copies.into_iter().next()))
    }

    /// Every copy of a key's value: one for each worker in a per-CPU map, else one.
    pub fn get_all(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<Vec<u8>>>> {
        self.check_has_values()?;
        let copies = self.store.read(self.key(key.as_ref())?)?;
        Ok(copies.map(|bytes| bytes.chunks(self.value_size()).map(<[u8]>::to_vec).collect()))
    }

    /// In an LPM trie, the key of the entry that [`get`](Self::get) finds: the longest prefix
    /// that holds `key`. In any other map it is `None`.
    pub fn matched_prefix(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        let key = self.key(key.as_ref())?;
        Ok(match self.store.vm() {
            Some(map) => map.matched_prefix(key),
            None if !self.kind().has_prefix_keys() => None,
            // Linux gives only the value.
            None => {
                let holders = self.keys()?.into_iter().filter(|known| prefix::holds(known, key));
                holders.max_by_key(|known| prefix::stored_length(known))
            }
        })
    }

    /// A counter's total over all its copies. The value must be an integer of up to 8 bytes.
    pub fn sum(&self, key: impl AsRef<[u8]>) -> Result<Option<u64>> {
        if self.value_size() > 8 {
            let problem =
                format!("its values have {} bytes, too many for a counter", self.value_size());
            return Err(self.error(ErrorKind::BadArgument, problem));
        }
        let number =
            |copy: Vec<u8>| copy.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
        Ok(self
            .get_all(key)?
            .map(|copies| copies.into_iter().map(number).fold(0, u64::wrapping_add)))
    }

    /// Creates or replaces an entry. In a per-CPU map every worker's copy gets the value.
    ///
    /// For program arrays and maps of maps see [`insert_program`](crate::Engine::insert_program)
    /// and [`insert_inner_map`](crate::Engine::insert_inner_map).
    pub fn insert(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.check_has_values()?;
        let (key, value) = (self.key(key.as_ref())?, self.value(value.as_ref())?);
        self.check_writable()?;
        self.store.write(key, &value.repeat(self.store.copies()))
    }

    /// Removes an entry, and returns whether there was one. An array's entries cannot be removed.
    ///
    /// A change to a program array reaches each worker with its next batch.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.check_writable()?;
        self.store.delete(self.key(key.as_ref())?)
    }

    /// Every key. An array has all its indices.
    pub fn keys(&self) -> Result<Vec<Vec<u8>>> {
        self.store.keys()
    }

    /// Adds a value to a queue, a stack or a Bloom filter, or a sample of any length to a user ring
    /// buffer.
    pub fn push(&self, value: impl AsRef<[u8]>) -> Result<()> {
        match self.class() {
            Class::Samples => self.push_sample(value.as_ref()),
            Class::Sequence | Class::Set => self.store.push(self.value(value.as_ref())?),
            _ => Err(self.wrong_type("a queue, a stack, a Bloom filter or a user ring buffer")),
        }
    }

    /// The values in a queue or a stack, or the samples that wait in a user ring buffer, in the
    /// order that they were pushed.
    ///
    /// Linux can only pop the values, so on the kernel backend they are removed and pushed again. No
    /// packet should run during the call.
    pub fn items(&self) -> Result<Vec<Vec<u8>>> {
        match self.class().has_items() {
            true => self.store.items(),
            false => Err(self.wrong_type("a queue, a stack or a user ring buffer")),
        }
    }

    pub(crate) fn definition(&self) -> &Definition {
        self.store.definition()
    }

    pub(crate) fn has_timers(&self) -> bool {
        self.definition().timer.is_some()
    }

    pub(crate) fn kind(&self) -> MapType {
        self.definition().kind
    }

    pub(crate) fn class(&self) -> Class {
        self.kind().class()
    }

    pub(crate) fn key<'a>(&self, key: &'a [u8]) -> Result<&'a [u8]> {
        self.sized("key", key, self.key_size())
    }

    pub(crate) fn value<'a>(&self, value: &'a [u8]) -> Result<&'a [u8]> {
        let value = self.sized("value", value, self.value_size())?;
        // Linux would take the number for one of this process's file descriptors.
        let program = value.get(4..).and_then(|rest| rest.try_into().ok()).map(i32::from_ne_bytes);
        if self.kind().holds_targets() && program.is_some_and(|program| program > 0) {
            let problem = "an entry cannot name a program by number; make its last 4 bytes zero";
            return Err(self.error(ErrorKind::BadArgument, problem));
        }
        Ok(value)
    }

    /// The ids of programs and inner maps are not exposed, because compiled code trusts them.
    pub(crate) fn check_has_values(&self) -> Result<()> {
        let instead: &str = match self.class() {
            Class::Array | Class::Keyed => return Ok(()),
            Class::Sequence | Class::Set | Class::Samples => {
                &format!("it has no keys; use {}", Remedy::Push)
            }
            Class::Programs => &format!("it holds programs, not values; use {}", Remedy::TailCall),
            Class::Maps => &format!("it holds maps, not values; use {}", Remedy::InnerMapByKey),
            Class::Events => "it carries events, and has no entries",
        };
        Err(self.error(ErrorKind::BadArgument, instead))
    }

    fn sized<'a>(&self, what: &str, bytes: &'a [u8], size: usize) -> Result<&'a [u8]> {
        if bytes.len() == size {
            return Ok(bytes);
        }
        let problem = format!("its {what}s have {size} bytes, not {}", bytes.len());
        Err(self.error(ErrorKind::BadArgument, problem))
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.definition().frozen {
            true => Err(self.error(
                ErrorKind::BadArgument,
                format!("it is constant once loaded; set it with {}", Remedy::Set),
            )),
            false => Ok(()),
        }
    }

    pub(crate) fn check_holds_maps(&self) -> Result<()> {
        if self.kind().holds_maps() { Ok(()) } else { Err(self.wrong_type("a map of maps")) }
    }

    pub(crate) fn wrong_type(&self, wanted: &str) -> Error {
        self.error(ErrorKind::BadArgument, format!("its type is {}, not {wanted}", self.kind()))
    }

    pub(crate) fn error(&self, kind: ErrorKind, problem: impl std::fmt::Display) -> Error {
        Error::new(kind, problem).about(format_args!("map `{}`", self.name()))
    }
}
