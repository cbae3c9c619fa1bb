//! A map in the VM. A program array may change only together with the dispatcher.

use std::ops::Deref;
use std::sync::Arc;

use xdplane_maps::{Definition, Map};
use xdplane_vm::{Environment, SlotChange};

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub(crate) struct VmMap {
    map: Arc<Map>,
    /// For a program array, its environment and its index there.
    owner: Option<(Arc<Environment>, u32)>,
    /// Its definition under the new name, if a replacement reused it under another name.
    renamed: Option<Arc<Definition>>,
}

impl VmMap {
    pub fn new(environment: &Arc<Environment>, index: u32) -> Result<Self> {
        let map = vm_map(environment, index)?;
        let holds_programs = map.definition().kind.holds_programs();
        Ok(Self {
            map,
            owner: holds_programs.then(|| (Arc::clone(environment), index)),
            renamed: None,
        })
    }

    pub fn named(self, name: Option<&String>) -> Self {
        let own = self.map.definition();
        let name = name.filter(|&name| *name != own.name).cloned();
        Self { renamed: name.map(|name| Arc::new(Definition { name, ..own.clone() })), ..self }
    }

    pub fn definition(&self) -> &Definition {
        self.renamed.as_deref().unwrap_or_else(|| self.map.definition())
    }

    /// Returns whether there was a program. `None` unless the key names a slot of a program array.
    pub fn remove_program(&self, key: &[u8]) -> Option<Result<bool>> {
        let (environment, array) = self.owner.as_ref()?;
        let index =
            Some(array_index(key)).filter(|&index| index < self.definition().max_entries)?;
        let removed =
            environment.change_slots(&[SlotChange { array: *array, index, program: None }]);
        let name = &self.definition().name;
        let about = |error| Error::from_load(error).about(format_args!("map `{name}`"));
        Some(removed.map(|count| count > 0).map_err(about))
    }
}

impl Deref for VmMap {
    type Target = Arc<Map>;

    fn deref(&self) -> &Arc<Map> {
        &self.map
    }
}

/// The index that a key of an array names. A key of another size names none that exists.
pub(crate) fn array_index(key: &[u8]) -> u32 {
    key.try_into().map_or(u32::MAX, u32::from_le_bytes)
}

pub(crate) fn vm_map(environment: &Environment, index: u32) -> Result<Arc<Map>> {
    let map = environment.map_or_reason(index).cloned();
    let map = map.unwrap_or_else(|| Err(format!("there is no map number {index}")));
    map.map_err(|reason| Error::new(ErrorKind::Unsupported, reason))
}
