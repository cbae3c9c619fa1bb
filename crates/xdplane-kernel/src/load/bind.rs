//! Turns the linker's indices into this kernel's descriptors and ids.

use std::collections::{BTreeMap, BTreeSet};

use xdplane_object::{Insn, Kfunc, LinkedProgram, Poisoned, pseudo};

use crate::host::vmlinux;
use crate::map::MapSet;
use crate::sys::{self, Fd};
use crate::{Error, Result};

/// The kernel's symbols that a program names.
#[derive(Default)]
pub struct Symbols {
    /// The types of the modules that have some.
    pub modules: Vec<Fd>,
    module_names: Vec<String>,
    /// Each one's id, and its module counted from 1; or why it cannot be used.
    known: BTreeMap<String, Result<(u32, usize), String>>,
}

impl Symbols {
    fn get(&mut self, name: &str) -> Result<(u32, usize), String> {
        if !self.known.contains_key(name) {
            let found = self.look_up(name);
            self.known.insert(name.into(), found);
        }
        self.known[name].clone()
    }

    fn look_up(&mut self, name: &str) -> Result<(u32, usize), String> {
        let (id, module) = vmlinux::symbol(name)?;
        let Some(module) = module else { return Ok((id.0, 0)) };
        if let Some(at) = self.module_names.iter().position(|known| *known == module) {
            return Ok((id.0, at + 1));
        }
        self.modules.push(sys::module_types(&module).map_err(|errno| {
            let fix = if errno.is_denial() { "; that needs root or CAP_SYS_ADMIN" } else { "" };
            format!(
                "cannot open the types of the module {module}, which has `{name}`: {errno}{fix}"
            )
        })?);
        self.module_names.push(module);
        Ok((id.0, self.modules.len()))
    }
}

/// Binds maps and kfuncs in place, and gives the indices of the maps.
pub fn bind(program: &mut LinkedProgram, maps: &MapSet) -> Result<(BTreeSet<usize>, Symbols)> {
    let (mut used, mut symbols) = (BTreeSet::new(), Symbols::default());
    for at in 0..program.insns.len() {
        let insn = program.insns[at];
        match (insn.code, insn.src) {
            (Insn::LDDW, pseudo::LOAD_MAP | pseudo::LOAD_MAP_VALUE) => {
                let index = insn.imm as u32 as usize;
                let map = maps.get(index)?;
                let imm = map.raw().fd().number() as i32;
                let src = if insn.src == pseudo::LOAD_MAP && map.only_key().is_none() {
                    pseudo::LOAD_MAP_FD
                } else {
                    pseudo::LOAD_MAP_FD_VALUE
                };
                program.insns[at] = Insn { src, imm, ..insn };
                used.insert(index);
            }
            // They would pass for descriptors of ours.
            (Insn::LDDW, pseudo::LOAD_MAP_FD | pseudo::LOAD_MAP_FD_VALUE) => {
                let problem = format!("instruction {at} names a map by descriptor, not by index");
                return Err(Error::BadArgument(problem));
            }
            (Insn::LDDW, pseudo::LOAD_EXTERN) | (Insn::CALL, pseudo::CALL_KFUNC) => {
                bind_kfunc(program, at, &mut symbols)?;
            }
            _ => {}
        }
    }
    program.poisoned.sort_by_key(|poisoned| poisoned.insn);
    Ok((used, symbols))
}

/// What the kernel lacks is poisoned, which matters only if the verifier finds a way to it.
fn bind_kfunc(program: &mut LinkedProgram, at: usize, symbols: &mut Symbols) -> Result<()> {
    let insn = program.insns[at];
    let Kfunc { name, weak } = program.kfuncs.get(insn.imm as usize).ok_or_else(|| {
        Error::BadArgument(format!("instruction {at} names a kfunc that the program does not list"))
    })?;
    let is_address = insn.code == Insn::LDDW;
    match symbols.get(name) {
        Ok((id, module)) if is_address => {
            program.insns[at].imm = id as i32;
            if let (1.., Some(high)) = (module, program.insns.get_mut(at + 1)) {
                high.imm = symbols.modules[module - 1].number() as i32;
            }
        }
        Ok((id, module)) => program.insns[at] = Insn { imm: id as i32, off: module as i16, ..insn },
        Err(_) if *weak && is_address => program.insns[at] = Insn { src: 0, imm: 0, ..insn },
        Err(reason) => {
            let slots = program.insns[at..].iter_mut().take(if is_address { 2 } else { 1 });
            slots.for_each(|slot| *slot = Insn::POISON);
            program.poisoned.push(Poisoned { insn: at, reason });
        }
    }
    Ok(())
}
