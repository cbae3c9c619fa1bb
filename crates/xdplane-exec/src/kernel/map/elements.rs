//! The commands that concern one element of a map.

use std::sync::Arc;

use xdplane_abi::map_type::{Class, update};
use xdplane_abi::{Errno, MapType};
use xdplane_arena::Block;
use xdplane_maps::{Source, spin_lock};

use super::Map;
use crate::caller::Caller;
use crate::kernel::attr::{Attr, require, require_or};
use crate::kernel::objects::Access;
use crate::kernel::{Answer, Kernel};

const KEY: usize = 8;
const VALUE: usize = 16;
const FLAGS: usize = 24;

pub(super) const READS: Access = Access { reads: true, writes: false };
pub(super) const WRITES: Access = Access { reads: false, writes: true };

impl Map {
    fn read_key(&self, caller: &mut dyn Caller, address: u64) -> Result<Vec<u8>, Errno> {
        require(self.definition.key_size != 0 || address == 0)?;
        caller.read(address, self.definition.key_size.into())
    }

    pub(super) fn check_lock(&self, flags: u64) -> Result<(), Errno> {
        require(flags & update::LOCK == 0 || self.definition.spin_lock.is_some())
    }

    /// Whether it is one of the hash maps of values.
    pub(super) fn is_hashed(&self) -> bool {
        self.kind().base() == MapType::HASH
    }
}

impl Kernel {
    /// A map whose descriptor allows this.
    pub(super) fn map_for(
        &mut self,
        caller: &mut dyn Caller,
        descriptor: u32,
        needed: Access,
    ) -> Result<Arc<Map>, Errno> {
        let (map, access) = self.descriptors.map(caller, descriptor)?;
        let may_write = access.writes && !map.state.lock().is_frozen;
        require_or((access.reads || !needed.reads) && (may_write || !needed.writes), Errno::EPERM)?;
        if map.kind().is_storage() || map.is_inert() {
            return Err(map.refuse_access(&mut self.report));
        }
        Ok(map)
    }

    pub(in crate::kernel) fn look_up_element(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(32)?;
        let map = self.map_for(caller, attr.u32(0), READS)?;
        require(attr.u64(FLAGS) & !update::LOCK == 0)?;
        map.check_lock(attr.u64(FLAGS))?;
        let key = map.read_key(caller, attr.u64(KEY))?;
        if map.kind().class() == Class::Set {
            let value = caller.read(attr.u64(VALUE), map.value_len())?;
            return self.through_arena(&value, |at| map.store.peek(at)).map(|_| 0);
        }
        caller.write(attr.u64(VALUE), &self.value(&map, &key, attr.u64(FLAGS))?).map(|()| 0)
    }

    pub(in crate::kernel) fn update_element(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(32)?;
        let map = self.map_for(caller, attr.u32(0), WRITES)?;
        map.check_lock(attr.u64(FLAGS))?;
        let key = map.read_key(caller, attr.u64(KEY))?;
        let value = caller.read(attr.u64(VALUE), map.value_len())?;
        self.update(caller, &map, (&key, &value), attr.u64(FLAGS)).map(|()| 0)
    }

    pub(in crate::kernel) fn delete_element(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(16)?;
        let map = self.map_for(caller, attr.u32(0), WRITES)?;
        self.delete(&map, &map.read_key(caller, attr.u64(KEY))?).map(|()| 0)
    }

    pub(in crate::kernel) fn next_key(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        attr.ends_at(24)?;
        let map = self.map_for(caller, attr.u32(0), READS)?;
        let key = (attr.u64(KEY) != 0).then(|| map.read_key(caller, attr.u64(KEY))).transpose()?;
        caller.write(attr.u64(VALUE), &self.key_after(&map, key.as_deref())?).map(|()| 0)
    }

    pub(in crate::kernel) fn take_element(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
    ) -> Answer {
        attr.ends_at(32)?;
        let flags = attr.u64(FLAGS);
        require(flags & !update::LOCK == 0)?;
        let map = self.map_for(caller, attr.u32(0), Access::ALL)?;
        map.check_lock(flags)?;
        let key = map.read_key(caller, attr.u64(KEY))?;
        let value = match map.kind().class() {
            Class::Sequence => {
                self.through_arena(&vec![0; map.value_len() as usize], |to| map.store.pop(to))?
            }
            Class::Keyed if map.is_hashed() => {
                let value = self.value(&map, &key, flags)?;
                self.delete(&map, &key).map(|()| value)?
            }
            _ => return Err(Errno::ENOTSUPP),
        };
        caller.write(attr.u64(VALUE), &value).map(|()| 0)
    }

    /// Lends bytes to an operation that only takes an address in the arena, and returns them.
    fn through_arena(
        &self,
        bytes: &[u8],
        operation: impl FnOnce(u32) -> Result<(), Errno>,
    ) -> Result<Vec<u8>, Errno> {
        let (arena, mut bytes) = (&self.engine.arena, bytes.to_vec());
        let block = Block::new(arena, bytes.len() as u64).map_err(|_| Errno::ENOMEM)?;
        arena.write(block.start(), &bytes);
        operation(block.start())?;
        arena.read(block.start(), &mut bytes);
        Ok(bytes)
    }

    /// A key's value, as the caller gets it.
    pub(super) fn value(&self, map: &Map, key: &[u8], flags: u64) -> Result<Vec<u8>, Errno> {
        let (kind, size) = (map.kind(), map.definition.value_size as usize);
        match kind.class() {
            Class::Sequence => self.through_arena(&vec![0; size], |to| map.store.peek(to)),
            Class::Events => Err(Errno::ENOTSUPP),
            _ if map.holds_references() || kind.holds_targets() => map.reference_value(key),
            _ if kind.is_per_cpu() => {
                let values = map.store.read(key).ok_or(Errno::ENOENT)?;
                let padding = &[0; 7][..size.next_multiple_of(8) - size];
                Ok(values
                    .chunks(size)
                    .flat_map(|value| [value, padding])
                    .flatten()
                    .copied()
                    .collect())
            }
            _ => {
                let offset = map.definition.spin_lock.filter(|_| flags & update::LOCK != 0);
                let lock = offset.and_then(|offset| Some(map.store.lookup(key, 0)? + offset));
                require_or(
                    lock.is_none_or(|at| spin_lock::lock(&self.engine.arena, at)),
                    Errno::EBUSY,
                )?;
                let value = map.store.read(key).ok_or(Errno::ENOENT);
                lock.inspect(|&at| spin_lock::unlock(&self.engine.arena, at));
                value
            }
        }
    }

    pub(super) fn update(
        &mut self,
        caller: &mut dyn Caller,
        map: &Arc<Map>,
        (key, value): (&[u8], &[u8]),
        flags: u64,
    ) -> Result<(), Errno> {
        let (kind, size) = (map.kind(), map.definition.value_size as usize);
        match kind.class() {
            Class::Sequence | Class::Set => return map.store.push(Source::Host(value), flags),
            _ if map.holds_references() => self.set_reference(caller, map, (key, value), flags)?,
            _ if kind.holds_targets() => self.set_target(caller, map, (key, value), flags)?,
            Class::Events => return Err(Errno::ENOTSUPP),
            _ if kind.is_per_cpu() => {
                let copies = value.chunks(size.next_multiple_of(8)).map(|copy| &copy[..size]);
                map.store.update(key, Source::Host(&copies.collect::<Vec<_>>().concat()), flags)?;
            }
            _ => map.store.update(key, Source::Host(value), flags)?,
        }
        map.note_key(key);
        Ok(())
    }

    pub(super) fn delete(&mut self, map: &Arc<Map>, key: &[u8]) -> Result<(), Errno> {
        match map.kind().class() {
            _ if map.holds_references() || map.kind().holds_targets() => {
                self.remove_reference(map, key)
            }
            Class::Set => Err(Errno::EOPNOTSUPP),
            Class::Events => Err(Errno::ENOTSUPP),
            _ => map.store.delete(key),
        }
    }

    pub(super) fn key_after(&self, map: &Map, key: Option<&[u8]>) -> Result<Vec<u8>, Errno> {
        let (kind, entries) = (map.kind(), map.definition.max_entries);
        let next = match kind.class() {
            Class::Sequence => return Err(Errno::EINVAL),
            Class::Set => return Err(Errno::EOPNOTSUPP),
            Class::Events if map.ring.is_some() => return Err(Errno::ENOTSUPP),
            _ if kind.properties().indexed || kind == MapType::PERF_EVENT_ARRAY => {
                let index = key.map(super::references::index).filter(|&index| index < entries);
                let next = index.map_or(0, |index| index + 1);
                (next < entries).then(|| next.to_ne_bytes().into())
            }
            _ => map.key_after(key, self.engine.activity()),
        };
        next.ok_or(Errno::ENOENT)
    }
}
