//! `devmap`, `devmap_hash`, `cpumap` and `xskmap`: the targets of `bpf_redirect_map`.
//!
//! A value is an ifindex, a queue size or a socket's queue number, perhaps followed by the id of
//! a program. What those numbers refer to, and whether it exists, is for the engine to decide. Only
//! the host changes these maps.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use xdplane_abi::map_type::update;
use xdplane_abi::{Errno, MapType};
use xdplane_arena::sync;
use xdplane_arena::sync::Mutex;
use xdplane_arena::{Arena, Words};

use super::hash::Hash;
use crate::containers::slab::Slab;
use crate::containers::sparse::Sparse;
use crate::store::{Store, check_flags, check_presence, forward_to};
use crate::{CreateError, Definition, Destination, Inline, Source, Target};

const MAX_QUEUE_SIZE: u32 = 16384;

/// A whole value, padded with zeroes to the longer of its two forms.
struct TargetValue([u8; 8]);

impl TargetValue {
    fn new(value: Source<'_>, value_size: u32) -> Result<Self, Errno> {
        let Source::Host(given) = value else { return Err(Errno::EINVAL) };
        let mut bytes = [0; 8];
        let len = given.len().min(value_size as usize);
        bytes[..len].copy_from_slice(&given[..len]);
        Ok(Self(bytes))
    }

    fn number(&self) -> u32 {
        u64::from_le_bytes(self.0) as u32
    }

    fn has_program(&self) -> bool {
        i64::from_le_bytes(self.0) >> 32 > 0
    }

    fn target(&self, kind: MapType, key: u32) -> Target {
        let destination = match kind {
            MapType::CPUMAP => Destination::Cpu(key),
            MapType::XSKMAP => Destination::Socket(self.number()),
            _ => Destination::Interface(self.number()),
        };
        Target::new(destination).with_program_of(u64::from_le_bytes(self.0))
    }
}

/// `devmap`, `cpumap` and `xskmap`. A value is one aligned word, so it is replaced atomically.
#[derive(Debug)]
pub(crate) struct ByIndex {
    kind: MapType,
    value_size: u32,
    slab: Slab,
    present: Sparse,
    /// See `Map::targets`.
    targets: Words,
    writer: Mutex<()>,
}

impl ByIndex {
    pub(crate) fn new(arena: &Arc<Arena>, definition: &Definition) -> Result<Self, CreateError> {
        let Definition { kind, value_size, max_entries, .. } = *definition;
        let slab = Slab::new(arena, definition, max_entries.into(), 1)?;
        Ok(Self {
            kind,
            value_size,
            slab,
            present: Sparse::new(max_entries)?,
            targets: Words::new(u64::from(max_entries) + 1)?,
            writer: Mutex::new(()),
        })
    }

    /// Whether the update leaves an entry: a zero ifindex or queue size removes it.
    fn keeps_entry(&self, index: u32, entry: &TargetValue, flags: u64) -> Result<bool, Errno> {
        if self.kind == MapType::XSKMAP {
            return check_presence(flags, self.present.get(index).is_some()).map(|()| true);
        }
        // To the flags, these two are arrays, in which every index exists.
        check_presence(flags, true)?;
        match (self.kind, entry.number()) {
            (MapType::DEVMAP, 0) if entry.has_program() => Err(Errno::EINVAL),
            (MapType::CPUMAP, size) if size > MAX_QUEUE_SIZE => Err(Errno::EOVERFLOW),
            (_, number) => Ok(number != 0),
        }
    }
}

impl Store for ByIndex {
    fn slab(&self) -> Option<&Slab> {
        Some(&self.slab)
    }

    fn len(&self) -> u32 {
        self.present.len()
    }

    fn find(&self, key: &[u8]) -> Option<u32> {
        self.present.index(key).filter(|&index| self.present.get(index).is_some())
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::Sparse(self.slab.layout(), self.present.address()))
    }

    fn target(&self, key: u32) -> Target {
        Target(self.targets.get(key as usize).map_or(0, |word| word.load(Acquire)))
    }

    fn targets(&self) -> Option<usize> {
        Some(self.targets.as_ptr().expose_provenance())
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        check_flags(flags)?;
        let index = self.present.index(key).ok_or(Errno::E2BIG)?;
        let entry = TargetValue::new(value, self.value_size)?;
        let _lock = sync::lock(&self.writer);
        let keeps_entry = self.keeps_entry(index, &entry, flags)?;
        if keeps_entry {
            self.slab.write(index, Source::Host(&entry.0));
        }
        self.present.replace(index, keeps_entry.then_some(0));
        let target = if keeps_entry { entry.target(self.kind, index) } else { Target::default() };
        self.targets[index as usize].store(target.0, Release);
        Ok(())
    }

    fn delete(&self, key: &[u8], _worker: u32) -> Result<(), Errno> {
        let index = self.present.index(key).ok_or(Errno::EINVAL)?;
        let _lock = sync::lock(&self.writer);
        self.present.replace(index, None);
        self.targets[index as usize].store(Target::default().0, Release);
        Ok(())
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        self.present.next_entry(slot, key)
    }
}

/// `devmap_hash`.
#[derive(Debug)]
pub(crate) struct ByKey {
    hash: Hash,
    value_size: u32,
}

impl ByKey {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let hash = Hash::new(arena, definition, workers)?.replacing_in_place();
        Ok(Self { hash, value_size: definition.value_size })
    }
}

impl Store for ByKey {
    forward_to!(hash);

    fn target(&self, key: u32) -> Target {
        let Hash { table, slab, .. } = &self.hash;
        let value = table.read(&key.to_le_bytes(), |slot| slab.word(slot));
        value
            .map(|value| TargetValue(value.to_le_bytes()).target(MapType::DEVMAP, key))
            .unwrap_or_default()
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        check_flags(flags)?;
        let entry = TargetValue::new(value, self.value_size)?;
        if entry.number() == 0 {
            return Err(Errno::EINVAL);
        }
        // Linux creates an entry here even under BPF_EXIST.
        self.hash.update(key, Source::Host(&entry.0), flags & !update::EXIST)
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        self.hash.next_entry(slot, key)
    }
}
