//! Holds an engine's maps and programs, in the VM or in the kernel. Both are identified by their
//! index in the object. Inner maps that the host creates come after the object's own.

pub(crate) mod kernel;
pub(crate) mod program;
pub(crate) mod vm;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use kernel::Kernel;
use vm::Loader;
use xdplane_object::{MapSpec, Object, Slot};

use crate::map::{Store, VmMap, array_index};
use crate::{Error, Map, Result};

/// What runs the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Optimised machine code.
    #[default]
    Jit,
    /// The reference interpreter: the same results, much more slowly.
    Interpreter,
    /// Linux itself, by `BPF_PROG_TEST_RUN`. It needs root, has one worker, and attaches nothing.
    ///
    /// Calls that read the time, random numbers or the CPU's number are rewritten to give what the
    /// other backends give, so runs are repeatable here too.
    Kernel,
}

/// The name that the command line uses.
impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Jit => "jit",
            Self::Interpreter => "interp",
            Self::Kernel => "kernel",
        })
    }
}

/// The maps and programs of an engine, in the VM or in the kernel.
#[derive(Debug)]
pub(crate) enum Runtime {
    Vm(Loader),
    Kernel(Arc<Kernel>),
}

impl Runtime {
    pub fn map(&self, object: &Object, index: usize) -> Result<Map> {
        let store = match self {
            Self::Vm(loader) => {
                let name = object.maps.get(index).map(|spec| &spec.name);
                Store::Vm(VmMap::new(&loader.environment, index as u32)?.named(name))
            }
            Self::Kernel(kernel) => {
                let loaded = kernel.loaded();
                let map = loaded.map(index).map_err(Error::from_kernel)?.clone();
                Store::in_kernel(object, map, kernel.by_name().is_none().then(|| loaded.cpu_slot()))
            }
        };
        // An inner map that the host made has the name of its template.
        let mut templates = object.maps.iter().filter_map(|outer| outer.inner.as_deref());
        let name = &store.definition().name;
        let spec = object.maps.get(index).or_else(|| templates.find(|spec| spec.name == *name));
        Ok(Map::new(store, object.btf.as_ref(), spec.unwrap_or(&MapSpec::default())))
    }

    pub fn vm_programs(&self) -> impl Iterator<Item = &xdplane_vm::Program> {
        let loader = match self {
            Self::Vm(loader) => Some(loader),
            Self::Kernel(_) => None,
        };
        loader.into_iter().flat_map(Loader::programs).map(|(_, program)| program)
    }

    /// The maps that loaded programs refer to. Only these have had their static initialisers.
    pub fn maps_in_use(&self) -> BTreeSet<usize> {
        match self {
            Self::Vm(loader) => loader.filled.iter().map(|&map| map as usize).collect(),
            Self::Kernel(kernel) => kernel.loaded().named_maps(),
        }
    }

    pub fn slot(&self, map: usize, key: &[u8]) -> Result<Option<Slot>> {
        let loader = match self {
            Self::Vm(loader) => loader,
            Self::Kernel(kernel) => {
                return kernel.with_inner_maps(map)?.slot(map, key).map_err(Error::from_kernel);
            }
        };
        let map = loader.map(map as u32)?;
        let Some(id) = map.reference(key) else { return Ok(None) };
        if !map.definition().kind.holds_programs() {
            return Ok(Some(Slot::Map(id as usize)));
        }
        let program = loader.programs().find(|(_, program)| program.id() == id);
        Ok(program.map(|(index, _)| Slot::Program(index)))
    }

    pub fn slots(&self, map: usize) -> Result<Vec<(Vec<u8>, Slot)>> {
        match self {
            Self::Vm(loader) => {
                let value = |key: Vec<u8>| Ok(self.slot(map, &key)?.map(|slot| (key, slot)));
                loader.map(map as u32)?.keys().map(value).filter_map(Result::transpose).collect()
            }
            Self::Kernel(kernel) => {
                kernel.with_inner_maps(map)?.slots(map).map_err(Error::from_kernel)
            }
        }
    }

    /// Loads a program and all that it can reach, unless that has been done.
    pub fn load_program(&mut self, object: &Object, index: usize) -> Result<()> {
        match self {
            Self::Vm(loader) => loader.target(object, index),
            Self::Kernel(kernel) => kernel.loaded().load_program(index).map_err(Error::from_kernel),
        }
    }

    /// The key and the kind of slot must suit the map.
    pub fn set_slot(&mut self, object: &Object, map: usize, key: &[u8], slot: Slot) -> Result<()> {
        match self {
            Self::Vm(loader) => match slot {
                Slot::Program(index) => {
                    self.set_programs(object, map, &[(array_index(key), index)])
                }
                Slot::Map(inner) => {
                    let id = loader.inner_map(map as u32, inner as u32)?;
                    self.map(object, map)?.store.write(key, &id.to_le_bytes())
                }
            },
            Self::Kernel(kernel) => {
                kernel.loaded().set_slot(map, key, slot).map_err(Error::from_kernel)
            }
        }
    }

    /// Puts programs into a program array, and rebuilds the dispatcher only once.
    pub fn set_programs(
        &mut self,
        object: &Object,
        map: usize,
        programs: &[(u32, usize)],
    ) -> Result<()> {
        match self {
            Self::Vm(loader) => loader.insert_programs(object, map as u32, programs),
            Self::Kernel(_) => programs.iter().try_for_each(|&(index, program)| {
                self.set_slot(object, map, &index.to_le_bytes(), Slot::Program(program))
            }),
        }
    }

    /// Adds an inner map of another engine, which must use the same kind of runtime.
    pub fn adopt(&mut self, map: &Map) -> Option<usize> {
        Some(match self {
            Self::Vm(loader) => {
                loader.environment.add_map(Ok(Arc::clone(map.store.vm()?))) as usize
            }
            Self::Kernel(kernel) => kernel.loaded().adopt(map.store.kernel()?.clone()),
        })
    }

    pub fn add_inner_map(&mut self, outer: usize) -> Result<usize> {
        self.add_sized_inner_map(outer, None)
    }

    /// Creates an empty map from the template of a map of maps, optionally with another size.
    pub fn add_sized_inner_map(&mut self, outer: usize, size: Option<u32>) -> Result<usize> {
        match self {
            Self::Vm(loader) => {
                loader.add_inner_map(outer as u32, size).map(|index| index as usize)
            }
            Self::Kernel(kernel) => {
                kernel.loaded().add_inner_map(outer, size).map_err(Error::from_kernel)
            }
        }
    }
}
