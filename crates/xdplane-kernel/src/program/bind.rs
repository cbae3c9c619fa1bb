//! Turns the linker's indices into this kernel's descriptors and ids.

use std::collections::BTreeSet;

use xdplane_object::{Insn, Kfunc, LinkedProgram, Poisoned, pseudo};

use crate::map::Table;
use crate::{Error, Result, vmlinux};

/// The kernel's kinds of `lddw` for a map, and for an address inside its value.
pub const MAP_BY_FD: u8 = 1;
pub const MAP_VALUE_BY_FD: u8 = 2;

/// Binds maps and kfuncs in place, and gives the indices of the maps.
pub fn bind(program: &mut LinkedProgram, maps: &Table) -> Result<BTreeSet<usize>> {
    let mut used = BTreeSet::new();
    for at in 0..program.insns.len() {
        let insn = program.insns[at];
        match (insn.code, insn.src) {
            (Insn::LDDW, pseudo::LOAD_MAP | pseudo::LOAD_MAP_VALUE) => {
                let index = insn.imm as u32 as usize;
                let map = maps.get(index)?;
                let imm = map.raw().fd().number() as i32;
                let src = if insn.src == pseudo::LOAD_MAP && map.only_key().is_none() {
                    MAP_BY_FD
                } else {
                    MAP_VALUE_BY_FD
                };
                program.insns[at] = Insn { src, imm, ..insn };
                used.insert(index);
            }
            // They would pass for descriptors of ours.
            (Insn::LDDW, MAP_BY_FD | MAP_VALUE_BY_FD) => {
                let problem = format!("instruction {at} names a map by descriptor, not by index");
                return Err(Error::BadArgument(problem));
            }
            (Insn::LDDW, pseudo::LOAD_EXTERN) | (Insn::CALL, pseudo::CALL_KFUNC) => {
                bind_kfunc(program, at)?;
            }
            _ => {}
        }
    }
    program.poisoned.sort_by_key(|poisoned| poisoned.insn);
    Ok(used)
}

/// What the kernel lacks is poisoned, which matters only if the verifier finds a way to it.
fn bind_kfunc(program: &mut LinkedProgram, at: usize) -> Result<()> {
    let insn = program.insns[at];
    let Kfunc { name, weak } = program.kfuncs.get(insn.imm as usize).ok_or_else(|| {
        Error::BadArgument(format!("instruction {at} names a kfunc that the program does not list"))
    })?;
    let is_address = insn.code == Insn::LDDW;
    match vmlinux::symbol(name) {
        Ok(id) => program.insns[at].imm = id.0 as i32,
        Err(_) if *weak && is_address => program.insns[at] = Insn { src: 0, imm: 0, ..insn },
        Err(reason) => {
            let slots = program.insns[at..].iter_mut().take(if is_address { 2 } else { 1 });
            slots.for_each(|slot| *slot = Insn::POISON);
            program.poisoned.push(Poisoned { insn: at, reason });
        }
    }
    Ok(())
}
