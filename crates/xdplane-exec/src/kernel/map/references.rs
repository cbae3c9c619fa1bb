//! The entries that user space gives as descriptors, and gets back as ids.

use std::sync::Arc;

use xdplane_abi::map_type::{TargetKind, update};
use xdplane_abi::{Errno, MapType};
use xdplane_maps::Source;

use super::Map;
use crate::caller::Caller;
use crate::kernel::Kernel;
use crate::kernel::attr::{require, require_or};
use crate::kernel::objects::Object;
use crate::kernel::program::{Program, XDP_CPUMAP, XDP_DEVMAP};

/// The first 32 bits of a key or a value. Zero if it has none.
pub(super) fn index(bytes: &[u8]) -> u32 {
    bytes.first_chunk().map_or(0, |word| u32::from_ne_bytes(*word))
}

impl Map {
    pub(super) fn reference_value(&self, key: &[u8]) -> Result<Vec<u8>, Errno> {
        require_or(self.kind() != MapType::XSKMAP, Errno::EOPNOTSUPP)?;
        let id = match self.state.lock().references.get(key) {
            Some(Object::Map(map)) => Some(map.id),
            Some(Object::Program(program)) => Some(program.id),
            _ => None,
        };
        if self.holds_references() {
            return id.map(|id| id.to_ne_bytes().into()).ok_or(Errno::ENOENT);
        }
        let mut value = self.store.read(key).ok_or(Errno::ENOENT)?;
        value
            .iter_mut()
            .skip(4)
            .zip(id.unwrap_or(0).to_ne_bytes())
            .for_each(|(to, byte)| *to = byte);
        Ok(value)
    }

    /// In an array of maps, the next index that has an entry.
    pub(super) fn filled_after(&self, key: Option<&[u8]>) -> Option<Vec<u8>> {
        let last = key.map(index).filter(|&last| last < self.definition.max_entries);
        let state = self.state.lock();
        let later = state.references.keys().map(|key| index(key)).filter(|&next| Some(next) > last);
        later.min().map(|next| next.to_ne_bytes().into())
    }

    /// The first program to use or enter a program array decides which others may.
    pub fn accepts(&self, program: &Program) -> bool {
        let own = (program.load_type.number, program.takes_fragments());
        *self.state.lock().owner.get_or_insert(own) == own
    }

    fn check_index(&self, key: &[u8]) -> Result<(), Errno> {
        let is_keyed = self.kind() == MapType::HASH_OF_MAPS;
        require_or(is_keyed || index(key) < self.definition.max_entries, Errno::E2BIG)
    }
}

impl Kernel {
    pub(super) fn set_reference(
        &mut self,
        caller: &mut dyn Caller,
        map: &Arc<Map>,
        (key, value): (&[u8], &[u8]),
        flags: u64,
    ) -> Result<(), Errno> {
        let is_keyed = map.kind() == MapType::HASH_OF_MAPS;
        require(is_keyed || flags == update::ANY)?;
        map.check_index(key)?;
        let object = self.descriptors.find(caller, index(value)).map(|(it, _)| it.clone());
        if map.kind() == MapType::PERF_EVENT_ARRAY {
            require_or(matches!(object, Ok(Object::PerfEvent(_))), Errno::EBADF)?;
        }
        let object = object?;
        require(match &object {
            Object::Map(inner) => map.definition.accepts_inner(&inner.definition),
            Object::Program(program) => map.kind().holds_programs() && map.accepts(program),
            Object::PerfEvent(_) => map.kind() == MapType::PERF_EVENT_ARRAY,
            _ => false,
        })?;
        if is_keyed {
            // Its own store has the keys, and so applies the flags and the limit.
            map.store.update(key, Source::Host(&[0; 4]), flags)?;
        }
        self.engine.refer(&mut self.report, map, key, Some(object))
    }

    pub(super) fn set_target(
        &mut self,
        caller: &mut dyn Caller,
        map: &Arc<Map>,
        (key, value): (&[u8], &[u8]),
        flags: u64,
    ) -> Result<(), Errno> {
        let (kind, number, program) = (map.kind(), index(value), index(&value[4..]) as i32);
        require(flags <= update::EXIST)?;
        require_or(
            !kind.properties().indexed || index(key) < map.definition.max_entries,
            Errno::E2BIG,
        )?;
        let is_taken = kind.properties().indexed || number != 0 && map.store.contains(key);
        let attach_type = match kind.targets() {
            Some(TargetKind::Socket) => {
                caller.file(number as i32).ok_or(Errno::EBADF)?;
                return Err(self.report.lacks("AF_XDP sockets in an xskmap", Errno::EOPNOTSUPP));
            }
            _ if flags == update::NO_EXIST && is_taken => return Err(Errno::EEXIST),
            Some(TargetKind::Interface) => {
                require(number == 0 || caller.has_interface(number))?;
                XDP_DEVMAP
            }
            _ => {
                require_or(number <= 16384, Errno::EOVERFLOW)?;
                require_or(index(key) < self.engine.cpus, Errno::ENODEV)?;
                XDP_CPUMAP
            }
        };
        let program = (program > 0).then(|| self.descriptors.program(caller, program as u32));
        let program = program.transpose().map_err(|_| Errno::EINVAL)?;
        let is_suited = |it: &Arc<Program>| number != 0 && it.load_type.attach_type == attach_type;
        require(program.as_ref().is_none_or(is_suited))?;
        map.store.update(key, Source::Host(&u64::from(number).to_ne_bytes()), flags)?;
        self.engine.refer(&mut self.report, map, key, program.map(Object::Program))
    }

    pub(super) fn remove_reference(&mut self, map: &Arc<Map>, key: &[u8]) -> Result<(), Errno> {
        if map.kind().holds_targets() || map.kind() == MapType::HASH_OF_MAPS {
            map.store.delete(key)?;
        } else {
            map.check_index(key)?;
            require_or(map.state.lock().references.contains_key(key), Errno::ENOENT)?;
        }
        self.engine.refer(&mut self.report, map, key, None)
    }
}
