//! Decides which functions are programs, and of what type.

use std::collections::HashSet;

use super::{Address, Body, Code, Visibility};
use crate::btf::{Btf, Kind, without_flavour};
use crate::elf::Elf;
use crate::section_name::{is_text, program_kind};
use crate::{ProgramKind, ProgramSpec};

/// The indices of the bodies that are programs, in order: the global functions of each named
/// section. An object with no such section has its programs in `.text`.
pub fn choose(elf: &Elf, bodies: &[Body], called: &HashSet<Address>) -> Vec<usize> {
    let in_text = |&index: &usize| is_text(elf.sections[bodies[index].start.section].name);
    let is_uncalled = |&index: &usize| !called.contains(&bodies[index].start);
    let (text, named): (Vec<usize>, Vec<usize>) = (0..bodies.len()).partition(in_text);
    let candidates =
        if named.is_empty() { text.into_iter().filter(is_uncalled).collect() } else { named };
    let mut entries = Vec::new();
    for section in candidates.chunk_by(|&a, &b| bodies[a].start.section == bodies[b].start.section)
    {
        let is_global = |&index: &usize| bodies[index].visibility != Visibility::Static;
        if section.iter().any(is_global) {
            entries.extend(section.iter().copied().filter(is_global));
        } else {
            entries.extend(section.iter().copied().filter(is_uncalled));
        }
    }
    entries
}

impl Code {
    /// The description of each program.
    pub fn programs(&self, elf: &Elf, btf: Option<&Btf>) -> Vec<ProgramSpec> {
        let describe = |body: &Body| {
            let section = elf.sections[body.start.section].name;
            let kind = match program_kind(section) {
                ProgramKind::Unknown if context(body, btf) == Some("__sk_buff") => {
                    ProgramKind::Other
                }
                kind => kind,
            };
            ProgramSpec { name: body.name.clone(), section: section.into(), kind }
        };
        self.entries.iter().map(|&index| describe(&self.bodies[index])).collect()
    }
}

/// The name of the structure that a function's first parameter points to.
fn context<'a>(body: &Body, btf: Option<&'a Btf>) -> Option<&'a str> {
    let btf = btf?;
    let Kind::Function { prototype, .. } = btf.get(body.type_id?).kind else { return None };
    let Kind::Prototype { params, .. } = &btf.get(prototype).kind else { return None };
    let context = btf.resolve(btf.pointee(params.first()?.type_id)?);
    Some(without_flavour(&btf.get(context).name))
}
