//! Symbols that an object uses and does not define: kfuncs, kernel variables and `.kconfig`.

use std::collections::{HashMap, HashSet};

use crate::btf::{Btf, Kind, Linkage, Name, Placement, TypeId, without_flavour};
use crate::elf::{Elf, Home, Symbol};
use crate::limits::{self, MAX_GLOBALS};
use crate::parse::maps::Maps;
use crate::{Error, Global, KconfigState, KconfigVariable, Kfunc};

const KCONFIG: &str = ".kconfig";

#[derive(Clone, Debug, Default)]
pub struct Externs {
    pub kfuncs: Vec<Kfunc>,
    pub kconfig: Vec<KconfigVariable>,
    by_symbol: HashMap<usize, Extern>,
}

/// What an undefined symbol stands for.
#[derive(Copy, Clone, Debug)]
pub enum Extern {
    /// One of [`Externs::kfuncs`].
    Kernel(usize),
    /// The same if it is called, although nothing says that the kernel should provide it.
    Undeclared(usize),
    /// One of [`Externs::kconfig`], and its place.
    Kconfig { variable: usize, map: usize, offset: u32 },
}

impl Externs {
    /// Sorts out the undefined symbols, and adds the `.kconfig` map if any belongs there.
    pub fn read(elf: &Elf, mut btf: Option<&mut Btf>, maps: &mut Maps) -> Result<Externs, Error> {
        let mut externs = Externs::default();
        let kconfig = match btf.as_deref_mut() {
            Some(btf) => externs.add_kconfig(btf, maps)?,
            None => HashMap::new(),
        };
        let ksyms = btf.as_deref().map(ksym_names).unwrap_or_default();
        let is_extern = |symbol: &Symbol| symbol.home == Home::Undefined && !symbol.name.is_empty();
        for (index, symbol) in elf.symbols.iter().enumerate().filter(|(_, s)| is_extern(s)) {
            limits::check(externs.by_symbol.len() + 1, MAX_GLOBALS, "externs")?;
            let meaning = match kconfig.get(symbol.name) {
                Some(&meaning @ Extern::Kconfig { variable, .. }) => {
                    externs.kconfig[variable].weak = symbol.weak;
                    meaning
                }
                // A weak symbol that nobody provides is at address zero. Without BTF it might
                // instead be a `.kconfig` variable, which has an address in any case.
                _ if ksyms.contains(symbol.name)
                    || (symbol.weak && !looks_like_kconfig(symbol)) =>
                {
                    Extern::Kernel(externs.add_kfunc(symbol))
                }
                _ => Extern::Undeclared(externs.add_kfunc(symbol)),
            };
            externs.by_symbol.insert(index, meaning);
        }
        Ok(externs)
    }

    pub fn of_symbol(&self, index: usize) -> Option<Extern> {
        self.by_symbol.get(&index).copied()
    }

    fn add_kfunc(&mut self, symbol: &Symbol) -> usize {
        self.kfuncs.push(Kfunc { name: without_flavour(symbol.name).into(), weak: symbol.weak });
        self.kfuncs.len() - 1
    }

    /// Gives the `.kconfig` variables a map, and makes BTF describe them as defined there.
    fn add_kconfig(
        &mut self,
        btf: &mut Btf,
        maps: &mut Maps,
    ) -> Result<HashMap<Name, Extern>, Error> {
        let mut by_name = HashMap::new();
        let Some((section, declared @ [_, ..])) = btf.data_section(KCONFIG) else {
            return Ok(by_name);
        };
        let (variables, size) = lay_out(btf, declared)?;
        let map = maps.add_data(KCONFIG, size, true, Some(section))?;
        for (variable, &Placement { variable: id, offset, size }) in variables.iter().enumerate() {
            let (name, type_id) = (btf.get(id).name.clone(), btf.get(id).kind.wrapped());
            maps.add_global(Global { name: name.to_string(), map, offset, size, type_id })?;
            self.kconfig.push(KconfigVariable {
                name: name.to_string(),
                weak: false,
                state: KconfigState::Unknown,
                global: maps.globals.len() - 1,
            });
            by_name.insert(name, Extern::Kconfig { variable, map, offset });
            btf.set_linkage(id, Linkage::Global);
        }
        if let Some(kind) = btf.kind_mut(section) {
            *kind = Kind::DataSection { size: size as u32, variables };
        }
        Ok(by_name)
    }
}

/// Places variables one after another, each aligned; also gives the total size.
fn lay_out(btf: &Btf, declared: &[Placement]) -> Result<(Vec<Placement>, u64), Error> {
    let mut end = 0u64;
    let mut places = Vec::new();
    for &Placement { variable, .. } in declared {
        let size = kconfig_size(btf, variable)?;
        let offset = end.next_multiple_of(u64::from(size.min(8).next_power_of_two()));
        places.push(Placement { variable, offset: offset as u32, size });
        end = offset + u64::from(size);
    }
    Ok((places, end))
}

fn kconfig_size(btf: &Btf, variable: TypeId) -> Result<u32, Error> {
    btf.size_of(variable).filter(|&size| size > 0).ok_or_else(|| {
        let name = &btf.get(variable).name;
        Error::Unsupported(format!(
            "the __kconfig variable `{name}` has no size; make it an integer, a bool, \
             or a char array with a length"
        ))
    })
}

/// The names in `.ksyms`, and those of all extern functions.
fn ksym_names(btf: &Btf) -> HashSet<&str> {
    let declared = btf.data_section(".ksyms").map_or(&[][..], |(_, places)| places);
    let functions = btf.iter().map(|(_, ty)| ty);
    let functions =
        functions.filter(|ty| matches!(ty.kind, Kind::Function { linkage: Linkage::Extern, .. }));
    let all = declared.iter().map(|place| btf.get(place.variable)).chain(functions);
    all.map(|ty| ty.name.as_str()).collect()
}

fn looks_like_kconfig(symbol: &Symbol) -> bool {
    symbol.name.starts_with("CONFIG_") || symbol.name.starts_with("LINUX_")
}
