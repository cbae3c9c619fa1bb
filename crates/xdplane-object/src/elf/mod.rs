//! The sections, symbols and relocations of an ELF file, checked and borrowed from its bytes.

mod identify;

use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader};

use crate::Error;
use crate::bytes::{c_string, u64_at};
use crate::limits::{self, MAX_OBJECT_BYTES, MAX_SECTIONS, MAX_SYMBOLS};

/// An ELF file. Sections and symbols keep their ELF indices.
pub struct Elf<'a> {
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

pub struct Section<'a> {
    pub name: &'a str,
    /// Empty for a section of zeros, such as `.bss`.
    pub data: &'a [u8],
    pub size: u64,
    pub is_code: bool,
    /// The indices of the symbols defined in it, by address, without the section's own symbol.
    symbols: Vec<usize>,
    relocations: &'a [u8],
}

pub struct Symbol<'a> {
    pub name: &'a str,
    pub home: Home,
    pub value: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub local: bool,
    pub weak: bool,
    pub hidden: bool,
}

/// Where a symbol is defined.
#[derive(Copy, Clone, PartialEq, Eq)]
pub enum Home {
    Section(usize),
    Undefined,
    /// A tentative definition from `-fcommon`.
    Common,
    Elsewhere,
}

#[derive(Copy, Clone, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Variable,
    Section,
    Label,
}

/// A place in a section that refers to a symbol. The addend is in the section's bytes.
pub struct Relocation {
    pub offset: u64,
    /// Not yet checked against the symbol table.
    pub symbol: usize,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Elf<'a>, Error> {
        identify::check(bytes)?;
        limits::check(bytes.len(), MAX_OBJECT_BYTES, "bytes in the object")?;
        let header = FileHeader64::<Le>::parse(bytes)
            .map_err(|_| Error::damaged("the ELF header is not that of a 64-bit file"))?;
        let headers = header.section_headers(Le, bytes).map_err(|_| {
            Error::damaged("the section table is outside the file, which may be cut short")
        })?;
        limits::check(headers.len(), MAX_SECTIONS, "ELF sections")?;
        let names = headers
            .get(usize::from(header.e_shstrndx.get(Le).0))
            .and_then(|names| names.data(Le, bytes).ok())
            .ok_or_else(|| Error::damaged("the sections have no table of names"))?;
        let sections = headers.iter().map(|header| Section::read(header, names, bytes));
        let mut elf = Elf { sections: sections.collect::<Result<_, _>>()?, symbols: Vec::new() };
        // With this, work that is linear in each section is linear in the file.
        if elf.sections.iter().map(|section| section.data.len()).sum::<usize>() > bytes.len() {
            return Err(Error::damaged("its sections overlap"));
        }
        elf.read_symbols(headers)?;
        elf.attach_relocations(headers)?;
        Ok(elf)
    }

    /// The first section with a name.
    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The symbols defined in a section, by address.
    pub fn symbols_in(&self, section: usize) -> impl Iterator<Item = &Symbol<'a>> {
        self.sections[section].symbols.iter().map(|&index| &self.symbols[index])
    }

    fn read_symbols(&mut self, headers: &[SectionHeader64<Le>]) -> Result<(), Error> {
        let Some(table) = headers.iter().position(|header| header.sh_type(Le) == elf::SHT_SYMTAB)
        else {
            return Ok(());
        };
        let entries: &[Sym64<Le>] = object::pod::slice_from_all_bytes(self.sections[table].data)
            .map_err(|()| Error::damaged("the symbol table ends inside a symbol"))?;
        limits::check(entries.len(), MAX_SYMBOLS, "ELF symbols")?;
        let names = self.sections.get(headers[table].sh_link(Le) as usize);
        let names = names.ok_or_else(|| Error::damaged("the symbols have no table of names"))?.data;
        for (index, entry) in entries.iter().enumerate() {
            let symbol = Symbol::read(entry, names, self.sections.len())
                .ok_or_else(|| Error::damaged(format!("symbol {index} has no valid name")))?;
            if let Home::Section(home) = symbol.home
                && symbol.kind != SymbolKind::Section
            {
                self.sections[home].symbols.push(index);
            }
            self.symbols.push(symbol);
        }
        for section in &mut self.sections {
            section.symbols.sort_by_key(|&index| self.symbols[index].value);
        }
        Ok(())
    }

    fn attach_relocations(&mut self, headers: &[SectionHeader64<Le>]) -> Result<(), Error> {
        for (index, header) in headers.iter().enumerate() {
            let kind = header.sh_type(Le);
            if kind != elf::SHT_REL && kind != elf::SHT_RELA {
                continue;
            }
            let Section { name, data, .. } = self.sections[index];
            let target = self.sections.get_mut(header.sh_info(Le) as usize);
            let target =
                target.filter(|target| target.relocations.is_empty()).ok_or_else(|| {
                    Error::damaged(format!(
                        "the relocations in `{name}` have no section of their own"
                    ))
                })?;
            if kind == elf::SHT_REL {
                target.relocations = data;
            } else if target.is_code {
                return Err(Error::Unsupported(format!(
                    "section `{name}` holds RELA relocations, which eBPF does not use; \
                     build the object with clang"
                )));
            }
        }
        Ok(())
    }
}

impl<'a> Section<'a> {
    fn read(header: &SectionHeader64<Le>, names: &'a [u8], file: &'a [u8]) -> Result<Self, Error> {
        let name = names.get(header.sh_name(Le) as usize..).map(c_string);
        let name = name.ok_or_else(|| Error::damaged("a section has no valid name"))?;
        let data = header.data(Le, file).map_err(|_| {
            Error::damaged(format!("section `{name}` is outside the file, which may be cut short"))
        })?;
        Ok(Section {
            name,
            data,
            size: header.sh_size(Le),
            is_code: header.sh_flags(Le).contains(elf::SHF_EXECINSTR) && !data.is_empty(),
            symbols: Vec::new(),
            relocations: &[],
        })
    }

    pub fn relocations(&self) -> impl Iterator<Item = Relocation> {
        const NONE: u32 = 0;
        self.relocations.chunks_exact(16).filter_map(|entry| {
            let (offset, info) = (u64_at(entry, 0)?, u64_at(entry, 8)?);
            (info as u32 != NONE).then_some(Relocation { offset, symbol: (info >> 32) as usize })
        })
    }
}

impl<'a> Symbol<'a> {
    fn read(entry: &Sym64<Le>, names: &'a [u8], sections: usize) -> Option<Self> {
        let home = match entry.st_shndx.get(Le) {
            elf::SHN_UNDEF => Home::Undefined,
            elf::SHN_COMMON => Home::Common,
            index if usize::from(index.0) < sections => Home::Section(index.0.into()),
            _ => Home::Elsewhere,
        };
        let kind = match entry.st_type() {
            elf::STT_FUNC => SymbolKind::Function,
            elf::STT_OBJECT => SymbolKind::Variable,
            elf::STT_SECTION => SymbolKind::Section,
            _ => SymbolKind::Label,
        };
        Some(Symbol {
            name: c_string(names.get(entry.st_name.get(Le) as usize..)?),
            home,
            value: entry.st_value.get(Le),
            size: entry.st_size.get(Le),
            kind,
            local: entry.st_bind() == elf::STB_LOCAL,
            weak: entry.st_bind() == elf::STB_WEAK,
            hidden: matches!(entry.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL),
        })
    }
}
