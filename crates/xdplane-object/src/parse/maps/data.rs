//! Global data: each section is an array of one value, and its symbols are the variables.

use xdplane_abi::MapType;
use xdplane_abi::map_type::flags::READ_ONLY_PROGRAM;

use super::Maps;
use crate::btf::{Btf, Placement, TypeId};
use crate::elf::{Elf, Symbol};
use crate::limits::{self, MAX_DATA_BYTES, MAX_GLOBALS};
use crate::spec::section_name::is_in_family;
use crate::{Error, Global, MapSpec};

impl Maps {
    pub(super) fn read_data(&mut self, elf: &Elf, btf: Option<&Btf>) -> Result<(), Error> {
        for (index, section) in elf.sections.iter().enumerate() {
            let is = |family| is_in_family(section.name, family);
            if section.size == 0 || section.is_code || !(is(".data") || is(".bss") || is(".rodata"))
            {
                continue;
            }
            let described = btf.and_then(|btf| btf.data_section(section.name));
            let (type_id, places) = described.map_or((None, &[][..]), |(id, at)| (Some(id), at));
            let map = self.add_data(section.name, section.size, is(".rodata"), type_id)?;
            self.specs[map].data = Some(section.data.to_vec());
            self.by_section.insert(index, map);
            self.find_pointers(elf, index);
            for symbol in elf.symbols_in(index).filter(|symbol| is_variable(symbol)) {
                if symbol.value.saturating_add(symbol.size) > section.size {
                    let (name, section) = (symbol.name, section.name);
                    return Err(Error::damaged(format!("`{name}` is outside section `{section}`")));
                }
                let (offset, size) = (symbol.value as u32, symbol.size as u32);
                let type_id = btf.and_then(|btf| type_at(btf, places, offset, size));
                self.add_global(Global { name: symbol.name.into(), map, offset, size, type_id })?;
            }
        }
        Ok(())
    }

    /// Adds a map of `size` zero bytes of global data.
    pub fn add_data(
        &mut self,
        name: &str,
        size: u64,
        read_only: bool,
        value_type: Option<TypeId>,
    ) -> Result<usize, Error> {
        self.data_bytes = self.data_bytes.saturating_add(size.try_into().unwrap_or(usize::MAX));
        let what =
            format!("bytes of global data with section `{name}` (use a map for a large table)");
        limits::check(self.data_bytes, MAX_DATA_BYTES, &what)?;
        self.add(MapSpec {
            name: name.into(),
            kind: MapType::ARRAY,
            key_size: 4,
            value_size: size as u32,
            max_entries: 1,
            flags: if read_only { READ_ONLY_PROGRAM } else { 0 },
            value_type,
            data: Some(Vec::new()),
            read_only,
            ..MapSpec::default()
        })
    }

    pub fn add_global(&mut self, global: Global) -> Result<(), Error> {
        self.globals.push(global);
        limits::check(self.globals.len(), MAX_GLOBALS, "global variables")
    }
}

/// The compiler's own labels, for string literals and the like, start with `.L`.
fn is_variable(symbol: &Symbol) -> bool {
    symbol.size > 0 && !symbol.name.is_empty() && !symbol.name.starts_with(".L")
}

/// The type of the variable at an offset. An empty variable may share the offset, and comes first.
fn type_at(btf: &Btf, places: &[Placement], offset: u32, size: u32) -> Option<TypeId> {
    let index = places.binary_search_by_key(&(offset, size), |place| (place.offset, place.size));
    btf.get(places[index.ok()?].variable).kind.wrapped()
}
