//! The maps of an object: declared with BTF, declared the old way, or made of global data.

mod data;
mod declared;
mod legacy;
mod pointers;

use std::collections::{BTreeMap, HashMap};

use crate::btf::Btf;
use crate::elf::Elf;
use crate::limits::{self, MAX_MAPS};
use crate::{Error, Global, MapSpec};
pub use declared::{initialisers, tail_call_tags};

/// The maps and globals read so far, and where in the ELF file each came from.
#[derive(Default)]
pub struct Maps {
    pub specs: Vec<MapSpec>,
    pub globals: Vec<Global>,
    /// Declared maps, by section and byte offset.
    by_address: BTreeMap<(usize, u64), usize>,
    /// Maps of global data, by section.
    by_section: HashMap<usize, usize>,
    /// For a map with a `values` member, that member's offset in `.maps`.
    values_at: HashMap<usize, u64>,
    /// Maps in iproute2's layout, by the id that their definition gives them.
    pub(super) by_legacy_id: HashMap<u32, usize>,
    /// By section, the variables whose first value holds an address, in order.
    with_pointers: HashMap<usize, Vec<pointers::Holder>>,
    data_bytes: usize,
}

impl Maps {
    /// Reads every definition. Static initialisers wait for [`Maps::fill_slots`].
    pub fn read(elf: &Elf, btf: Option<&Btf>) -> Result<Maps, Error> {
        let mut maps = Maps::default();
        maps.read_legacy(elf, btf)?;
        maps.read_declared(elf, btf)?;
        maps.read_data(elf, btf)?;
        Ok(maps)
    }

    /// The map whose definition starts at a byte of a section.
    pub fn declared_at(&self, section: usize, offset: u64) -> Option<usize> {
        self.by_address.get(&(section, offset)).copied()
    }

    /// The map that holds a section of global data.
    pub fn of_data_section(&self, section: usize) -> Option<usize> {
        self.by_section.get(&section).copied()
    }

    fn add(&mut self, spec: MapSpec) -> Result<usize, Error> {
        self.specs.push(spec);
        limits::check(self.specs.len(), MAX_MAPS, "maps")?;
        Ok(self.specs.len() - 1)
    }
}
