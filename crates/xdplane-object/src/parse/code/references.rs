//! Works out what each `lddw` and call refers to.
//!
//! A reference that leads nowhere is kept as [`Reference::Broken`], so that it affects only the
//! programs that reach it.

use std::collections::BTreeMap;

use super::{Address, Reference};
use crate::elf::{Elf, Home, Symbol};
use crate::limits::{self, MAX_POISONED};
use crate::parse::externs::{Extern, Externs};
use crate::parse::maps::Maps;
use crate::{Error, Insn, pseudo};

pub struct Resolver<'a> {
    elf: &'a Elf<'a>,
    maps: &'a Maps,
    externs: &'a Externs,
    has_btf: bool,
    broken: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(elf: &'a Elf, maps: &'a Maps, externs: &'a Externs, has_btf: bool) -> Self {
        Resolver { elf, maps, externs, has_btf, broken: 0 }
    }

    /// The references of one section, sorted by instruction.
    pub fn references(
        &mut self,
        section: usize,
        insns: &[Insn],
    ) -> Result<Vec<(usize, Reference)>, Error> {
        let symbols = self.relocated(section, insns.len())?;
        let mut symbols = symbols.into_iter().peekable();
        let mut references = Vec::new();
        for (index, &insn) in insns.iter().enumerate() {
            let outcome = match symbols.next_if(|(relocated, _)| *relocated == index) {
                Some((_, symbol)) => self.to_symbol(insn, symbol),
                None if insn.src == 0 || !matches!(insn.code, Insn::CALL | Insn::LDDW) => continue,
                None => self.without_symbol(insn, Address { section, insn: index }),
            };
            self.broken += usize::from(outcome.is_err());
            limits::check(self.broken, MAX_POISONED, "references that lead nowhere")?;
            references.push((index, outcome.unwrap_or_else(Reference::Broken)));
        }
        Ok(references)
    }

    /// The symbol of each instruction that has a relocation.
    fn relocated(&self, section: usize, len: usize) -> Result<BTreeMap<usize, usize>, Error> {
        let name = self.elf.sections[section].name;
        let relocations = self.elf.sections[section].relocations().map(|relocation| {
            let address = Address::of_byte(section, relocation.offset).filter(|at| at.insn < len);
            address.map(|address| (address.insn, relocation.symbol)).ok_or_else(|| {
                Error::damaged(format!("a relocation in section `{name}` is not at an instruction"))
            })
        });
        relocations.collect()
    }

    /// A call within one section needs no relocation. Any other pseudo instruction without one
    /// would pass for a linked one, with an index that nobody has checked.
    fn without_symbol(&self, insn: Insn, at: Address) -> Result<Reference, String> {
        if insn.code == Insn::CALL && insn.src == pseudo::CALL_LOCAL {
            return self.function(at.section, after_call((at.insn * Insn::SIZE) as u64, insn));
        }
        Err("the instruction names a map or a kernel object, but has no relocation to say which; \
             use the object as the compiler made it"
            .into())
    }

    fn to_symbol(&self, insn: Insn, index: usize) -> Result<Reference, String> {
        let symbol = self
            .elf
            .symbols
            .get(index)
            .ok_or("its relocation has no symbol; strip an object only with `llvm-strip -g`")?;
        let name = symbol.name;
        match (insn.code, symbol.home) {
            (Insn::CALL, Home::Section(section)) => {
                self.function(section, after_call(symbol.value, insn))
            }
            (Insn::LDDW, Home::Section(section)) => self.address(symbol, section, insn.imm),
            (Insn::CALL | Insn::LDDW, Home::Undefined) => self.external(insn, index),
            (_, Home::Common) => Err(format!("`{name}` has no storage; build with -fno-common")),
            _ => Err(format!("this instruction cannot refer to `{name}`")),
        }
    }

    fn function(&self, section: usize, byte: Option<u64>) -> Result<Reference, String> {
        let home = &self.elf.sections[section];
        byte.filter(|&byte| home.is_code && byte < home.data.len() as u64)
            .and_then(|byte| Address::of_byte(section, byte))
            .map(Reference::Function)
            .ok_or_else(|| format!("the function that it names is outside section `{}`", home.name))
    }

    /// A static's relocation names its section, and has the offset as its addend.
    fn address(&self, symbol: &Symbol, section: usize, addend: i32) -> Result<Reference, String> {
        let home = &self.elf.sections[section];
        let byte = symbol.value.checked_add_signed(addend.into());
        if home.is_code {
            return self.function(section, byte);
        }
        if let Some(map) = byte.and_then(|byte| self.maps.declared_at(section, byte)) {
            return Ok(Reference::Map(map));
        }
        let what =
            if symbol.name.is_empty() { "data".into() } else { format!("`{}`", symbol.name) };
        let Some(map) = self.maps.of_data_section(section) else {
            return Err(format!(
                "it uses {what} in section `{}`, which is neither a map nor global data; \
                 variables belong in .data, .bss or .rodata",
                home.name
            ));
        };
        let offset = byte.filter(|&byte| byte <= home.size);
        let offset = offset.ok_or_else(|| format!("{what} is outside section `{}`", home.name))?;
        self.maps.check_no_pointer(section, offset)?;
        Ok(Reference::Data { map, offset: offset as u32 })
    }

    fn external(&self, insn: Insn, index: usize) -> Result<Reference, String> {
        let name = self.elf.symbols[index].name;
        match self.externs.of_symbol(index) {
            Some(Extern::Kconfig { variable, map, offset }) if insn.code == Insn::LDDW => {
                let offset = offset.checked_add_signed(insn.imm);
                let offset = offset.filter(|&offset| offset <= self.maps.specs[map].value_size);
                let offset = offset.ok_or_else(|| format!("it reads outside `{name}`"))?;
                Ok(Reference::Kconfig { variable, map, offset })
            }
            Some(Extern::Kernel(kfunc)) => Ok(Reference::Kfunc(kfunc)),
            Some(Extern::Undeclared(kfunc)) if insn.code == Insn::CALL => {
                Ok(Reference::Kfunc(kfunc))
            }
            _ if self.has_btf => Err(format!(
                "`{name}` is declared but not defined; define it, \
                 or link in the object that does with `bpftool gen object`"
            )),
            _ => Err(format!("the extern `{name}` needs type information; build with -g")),
        }
    }
}

/// The byte that a call leads to: its immediate counts slots from the one after `base`.
fn after_call(base: u64, call: Insn) -> Option<u64> {
    base.checked_add_signed((i64::from(call.imm) + 1) * Insn::SIZE as i64)
}
