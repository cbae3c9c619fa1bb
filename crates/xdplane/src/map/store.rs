//! The operations that are common to maps in the VM, in the kernel and in a snapshot.

use std::borrow::Cow;
use std::sync::Arc;

use xdplane_abi::Errno;
use xdplane_abi::map_type::{Capacity, flags, update};
use xdplane_abi::remedy::Remedy;
use xdplane_maps::{Definition, Source};
use xdplane_object::{MapSpec, Object, Sizing};

use super::{SavedMap, VmMap};
use crate::{Error, ErrorKind, Result};

/// Keys and values must have the map's sizes. A value is all its copies, one after another.
#[derive(Clone, Debug)]
pub(crate) enum Store {
    Vm(VmMap),
    /// With `copy`, only that CPU's copy of a per-CPU value is visible: the one that test runs use.
    Kernel {
        map: xdplane_kernel::Map,
        definition: Arc<Definition>,
        copy: Option<usize>,
    },
    Saved(SavedMap),
}

impl Store {
    pub fn in_kernel(object: &Object, map: xdplane_kernel::Map, copy: Option<usize>) -> Self {
        Self::Kernel { definition: Arc::new(definition(object, map.spec(), 1)), map, copy }
    }

    pub fn definition(&self) -> &Definition {
        match self {
            Self::Vm(map) => map.definition(),
            Self::Kernel { definition, .. } | Self::Saved(SavedMap { definition, .. }) => {
                definition
            }
        }
    }

    pub fn vm(&self) -> Option<&Arc<xdplane_maps::Map>> {
        if let Self::Vm(map) = self { Some(map) } else { None }
    }

    pub fn kernel(&self) -> Option<&xdplane_kernel::Map> {
        if let Self::Kernel { map, .. } = self { Some(map) } else { None }
    }

    pub fn saved(&self) -> Option<&SavedMap> {
        if let Self::Saved(map) = self { Some(map) } else { None }
    }

    pub fn copies(&self) -> usize {
        match self {
            Self::Vm(map) => map.copies() as usize,
            Self::Kernel { map, copy, .. } => copy.map_or(map.copy_count(), |_| 1),
            Self::Saved(map) => map.copies,
        }
    }

    /// Whether it is a devmap or cpumap whose values end in a program's id.
    pub fn may_name_programs(&self) -> bool {
        self.definition().kind.holds_targets() && self.definition().value_size == 8
    }

    /// Hides a program's id, which no other engine could restore.
    fn without_program<'a>(&self, value: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
        let id = value.last_chunk().map(|id| i32::from_ne_bytes(*id));
        match self.may_name_programs() && id.is_some_and(|id| id > 0) {
            true => [&value[..4], &[0; 4]].concat().into(),
            false => value,
        }
    }

    pub fn read(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.read_as_stored(key)?.map(|value| self.without_program(value.into()).into_owned()))
    }

    fn read_as_stored(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Vm(map) => Ok(map.read(key)),
            Self::Saved(map) => Ok(map.read(key)),
            Self::Kernel { map, copy, .. } => {
                let whole = map.lookup(key).map_err(Error::from_kernel)?;
                Ok(whole.map(|whole| shown(map, *copy, &whole).into()))
            }
        }
    }

    pub fn write(&self, key: &[u8], value: &[u8]) -> Result<()> {
        match self {
            Self::Vm(map) => {
                map.update(key, Source::Host(value), update::ANY).map_err(|e| self.refused(e))
            }
            Self::Kernel { map, copy: Some(copy), .. } if map.is_per_cpu() => {
                map.update_copy(key, *copy, value).map_err(Error::from_kernel)
            }
            Self::Kernel { map, .. } => {
                map.update(key, &map.whole(value), update::ANY).map_err(Error::from_kernel)
            }
            Self::Saved(_) => Err(self.refused(Errno::EPERM)),
        }
    }

    pub fn delete(&self, key: &[u8]) -> Result<bool> {
        match self {
            Self::Vm(map) if let Some(removed) = map.remove_program(key) => removed,
            Self::Vm(map) => match map.delete(key) {
                Ok(()) => Ok(true),
                Err(Errno::ENOENT) => Ok(false),
                Err(errno) => Err(self.refused(errno)),
            },
            Self::Kernel { map, .. } => map.delete(key).map_err(Error::from_kernel),
            Self::Saved(_) => Err(self.refused(Errno::EPERM)),
        }
    }

    /// Shows each key and its value, in no particular order. It may pass over an array's zeroes.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut visit = |key: &[u8], value: &[u8]| visit(key, &self.without_program(value.into()));
        match self {
            Self::Vm(map) => {
                let entries = map.keys_in_use().filter_map(|key| Some((map.read(&key)?, key)));
                entries.for_each(|(value, key)| visit(&key, &value));
                Ok(())
            }
            Self::Kernel { map, copy, .. } => map
                .for_each_in_use(|key, whole| visit(key, &shown(map, *copy, whole)))
                .map_err(Error::from_kernel),
            Self::Saved(map) => {
                map.rows().for_each(|(key, copies)| visit(key, copies));
                Ok(())
            }
        }
    }

    pub fn keys(&self) -> Result<Vec<Vec<u8>>> {
        match self {
            Self::Vm(map) => Ok(map.keys().collect()),
            Self::Kernel { map, .. } => map.keys().map_err(Error::from_kernel),
            Self::Saved(map) => Ok(map.rows().map(|(key, _)| key.into()).collect()),
        }
    }

    pub fn push(&self, value: &[u8]) -> Result<()> {
        match self {
            Self::Vm(map) => {
                map.push(Source::Host(value), update::ANY).map_err(|errno| self.refused(errno))
            }
            Self::Kernel { map, .. } => map.push(value, update::ANY).map_err(Error::from_kernel),
            Self::Saved(_) => Err(self.refused(Errno::EPERM)),
        }
    }

    /// Oldest first.
    pub fn items(&self) -> Result<Vec<Vec<u8>>> {
        match self {
            Self::Vm(map) => Ok(map.items()),
            Self::Saved(map) => Ok(map.items()),
            Self::Kernel { map, .. } => map.contents().map_err(Error::from_kernel),
        }
    }

    fn refused(&self, errno: Errno) -> Error {
        let Definition { name, max_entries, .. } = self.definition();
        let problem = xdplane_maps::describe(errno);
        let error = match errno {
            Errno::E2BIG | Errno::ENOSPC => Error::new(
                ErrorKind::Limit,
                format!(
                    "{problem}: its max_entries is {max_entries}; {} raises that",
                    Remedy::MapSize
                ),
            ),
            _ => Error::new(ErrorKind::BadArgument, problem),
        };
        error.about(format_args!("map `{name}`"))
    }
}

fn shown<'a>(map: &xdplane_kernel::Map, copy: Option<usize>, whole: &'a [u8]) -> Cow<'a, [u8]> {
    match copy {
        None if map.is_per_cpu() => map.copies(whole).flatten().copied().collect(),
        _ => map.copies(whole).nth(copy.unwrap_or(0)).unwrap_or(whole).into(),
    }
}

pub(crate) fn definition(object: &Object, spec: &MapSpec, workers: u32) -> Definition {
    let kind = spec.kind;
    let typed_value = object.btf.as_ref().zip(spec.value_type);
    Definition {
        name: spec.name.clone(),
        kind,
        key_size: spec.key_size,
        value_size: spec.value_size,
        max_entries: if spec.max_entries == 0 && kind.properties().capacity == Capacity::OnePerCpu {
            workers
        } else {
            spec.max_entries
        },
        guessed: spec.sizing == Sizing::Guessed,
        flags: spec.flags | if spec.read_only { flags::READ_ONLY_PROGRAM } else { 0 },
        frozen: spec.read_only,
        extra: spec.extra,
        spin_lock: typed_value.and_then(|(btf, value)| btf.spin_lock_offset(value)),
        timer: typed_value.and_then(|(btf, value)| btf.timer_offset(value)),
        inner: spec.inner.as_ref().map(|inner| Box::new(definition(object, inner, workers))),
    }
}
