//! Fills in what the compiler leaves to the loader, because only the ELF file knows it.

use std::sync::Arc;

use std::collections::HashMap;

use super::{Btf, Kind, Linkage, Placement, TypeId};
use crate::elf::{Elf, Home, SymbolKind};

/// The offsets of symbols, by section and name.
type Offsets<'a> = HashMap<(usize, &'a str), u64>;

impl Btf {
    /// Gives data sections their sizes, and variables their offsets.
    pub(crate) fn fix_up(&mut self, elf: &Elf) {
        let sections: HashMap<&str, usize> =
            elf.sections.iter().enumerate().map(|(index, section)| (section.name, index)).collect();
        let offsets = global_offsets(elf);
        for id in (1..self.types.len() as u32).map(TypeId) {
            let ty = self.get(id);
            let Kind::DataSection { variables, .. } = &ty.kind else { continue };
            let Some(&section) = sections.get(ty.name.as_str()) else {
                // A section of externs, to which a static linker may have given a size.
                Arc::make_mut(&mut self.types)[id.0 as usize].kind =
                    Kind::DataSection { size: 0, variables: variables.clone() };
                continue;
            };
            let size = u32::try_from(elf.sections[section].size).unwrap_or(0);
            let mut variables: Vec<Placement> = variables
                .iter()
                .filter_map(|place| self.locate(*place, section, &offsets))
                .filter(|place| u64::from(place.offset) + u64::from(place.size) <= size.into())
                .collect();
            variables.sort_by_key(|place| (place.offset, place.size));
            Arc::make_mut(&mut self.types)[id.0 as usize].kind =
                Kind::DataSection { size, variables };
        }
    }

    /// The offset of a static variable is already right; that of a global is its symbol's.
    fn locate(&self, place: Placement, section: usize, offsets: &Offsets) -> Option<Placement> {
        let variable = self.get(place.variable);
        let offset = match (&variable.kind, offsets.get(&(section, variable.name.as_str()))) {
            (Kind::Variable { linkage: Linkage::Static, .. }, _) => place.offset,
            (Kind::Variable { linkage: Linkage::Global, .. }, Some(&at)) => at.try_into().ok()?,
            _ => return None,
        };
        Some(Placement { offset, ..place })
    }

    /// Changes who can see a function or variable.
    pub(crate) fn set_linkage(&mut self, id: TypeId, new: Linkage) {
        if let Some(Kind::Function { linkage, .. } | Kind::Variable { linkage, .. }) =
            self.kind_mut(id)
        {
            *linkage = new;
        }
    }
}

fn global_offsets<'a>(elf: &Elf<'a>) -> Offsets<'a> {
    let mut offsets = Offsets::new();
    for symbol in elf.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Variable) {
        // A global wins over a static of the same name from another file.
        if let Home::Section(section) = symbol.home
            && !(symbol.local && offsets.contains_key(&(section, symbol.name)))
        {
            offsets.insert((section, symbol.name), symbol.value);
        }
    }
    offsets
}
