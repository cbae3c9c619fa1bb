//! The code of an object: its sections, what their instructions refer to, and their functions.

mod functions;
mod programs;
mod references;

use std::collections::HashMap;

use crate::btf::ext::{self, Notes};
use crate::btf::{Btf, Linkage, TypeId};
use crate::elf::Elf;
use crate::limits::{self, MAX_OBJECT_INSNS};
use crate::parse::externs::Externs;
use crate::parse::maps::Maps;
use crate::{Error, Insn};

/// All the code of an object, not yet linked.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// By ELF index. A section that holds no code is empty here.
    pub sections: Vec<CodeSection>,
    /// Sorted by address. They do not overlap.
    pub bodies: Vec<Body>,
    /// For each program, the index of its body.
    pub entries: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct CodeSection {
    pub insns: Vec<Insn>,
    /// Sorted by instruction index, and at most one for each.
    pub references: Vec<(usize, Reference)>,
    pub notes: Notes,
}

/// The place of an instruction in the object.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub section: usize,
    pub insn: usize,
}

/// What an `lddw` or a call names.
#[derive(Clone, Debug)]
pub enum Reference {
    Function(Address),
    Map(usize),
    Data {
        map: usize,
        offset: u32,
    },
    /// An index into [`Externs::kfuncs`].
    Kfunc(usize),
    /// A place in the `.kconfig` map, within one of [`Externs::kconfig`].
    Kconfig {
        variable: usize,
        map: usize,
        offset: u32,
    },
    /// Nothing usable, for this reason.
    Broken(String),
}

/// The extent of a function.
#[derive(Clone, Debug)]
pub struct Body {
    pub name: String,
    pub start: Address,
    pub len: usize,
    pub visibility: Visibility,
    pub type_id: Option<TypeId>,
}

#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub enum Visibility {
    Static,
    /// Global to the linker, but verified as if it were static.
    Hidden,
    Global,
}

impl Code {
    pub fn read(
        elf: &Elf,
        btf: Option<&Btf>,
        maps: &Maps,
        externs: &Externs,
    ) -> Result<Code, Error> {
        let code = elf.sections.iter().filter(|section| section.is_code);
        let insns = code.map(|section| section.data.len() / Insn::SIZE).sum();
        limits::check(insns, MAX_OBJECT_INSNS, "instructions in the object")?;
        let mut notes = match (btf, elf.section(".BTF.ext")) {
            (Some(btf), Some(section)) => ext::parse(section.data, btf)?,
            _ => HashMap::new(),
        };
        let mut resolver = references::Resolver::new(elf, maps, externs, btf.is_some());
        let mut sections = vec![CodeSection::default(); elf.sections.len()];
        for (index, section) in elf.sections.iter().enumerate().filter(|(_, s)| s.is_code) {
            let (slots, []) = section.data.as_chunks() else {
                let name = section.name;
                return Err(Error::damaged(format!("section `{name}` ends inside an instruction")));
            };
            let insns: Vec<Insn> = slots.iter().copied().map(Insn::from_bytes).collect();
            let references = resolver.references(index, &insns)?;
            let notes = notes.remove(section.name).unwrap_or_default();
            sections[index] = CodeSection { insns, references, notes };
        }
        let called = functions::called(&sections);
        let bodies = functions::find(elf, &sections, &called)?;
        let entries = programs::choose(elf, btf, &bodies, &called);
        Ok(Code { sections, bodies, entries })
    }

    /// The index of the body that starts at an address.
    pub fn body_at(&self, address: Address) -> Option<usize> {
        self.bodies.binary_search_by_key(&address, |body| body.start).ok()
    }

    /// The index of the program that starts at an address.
    pub fn program_at(&self, address: Address) -> Option<usize> {
        self.entries.binary_search(&self.body_at(address)?).ok()
    }

    /// Linux goes by BTF in deciding to verify a function on its own, and the compiler writes
    /// nothing of `__hidden` there.
    pub fn mark_hidden_functions_static(&self, btf: &mut Btf) {
        let hidden = self.bodies.iter().filter(|body| body.visibility == Visibility::Hidden);
        for id in hidden.filter_map(|body| body.type_id) {
            btf.set_linkage(id, Linkage::Static);
        }
    }
}

impl Address {
    /// The instruction at a byte offset, if one can start there.
    pub fn of_byte(section: usize, offset: u64) -> Option<Address> {
        let offset = usize::try_from(offset).ok().filter(|offset| offset % Insn::SIZE == 0)?;
        Some(Address { section, insn: offset / Insn::SIZE })
    }
}

impl Body {
    /// Those of its section's sorted `items` that fall inside it, indexed from its start.
    pub fn own<'a, T>(&self, items: &'a [(usize, T)]) -> impl Iterator<Item = (usize, &'a T)> {
        let first = items.partition_point(|(insn, _)| *insn < self.start.insn);
        let from_start = items[first..].iter().map(|(insn, item)| (insn - self.start.insn, item));
        from_start.take_while(|(offset, _)| *offset < self.len)
    }
}
