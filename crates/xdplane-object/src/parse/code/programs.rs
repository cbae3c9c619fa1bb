//! Decides which functions are programs, and of what type.

use std::collections::{HashMap, HashSet};

use super::{Address, Body, Code, Visibility};
use crate::btf::{Btf, Kind, TypeId, without_flavour};
use crate::elf::Elf;
use crate::parse::maps;
use crate::spec::section_name::{is_text, program_kind};
use crate::{ProgramKind, ProgramSpec};

/// The indices of the bodies that are programs, in order: the functions of each named section, but
/// for static ones that are only called. An object with no such section has its programs in `.text`.
pub fn choose(
    elf: &Elf,
    btf: Option<&Btf>,
    bodies: &[Body],
    called: &HashSet<Address>,
) -> Vec<usize> {
    let section = |body: &Body| elf.sections[body.start.section].name;
    let tagged: HashSet<_> =
        btf.into_iter().flat_map(maps::tail_call_tags).map(|(id, _)| id).collect();
    let targets = maps::initialisers(elf).into_iter().filter_map(|it| it.target);
    let in_arrays: HashSet<_> =
        targets.filter_map(|(section, byte)| Address::of_byte(section, byte)).collect();
    let is_uncalled = |&index: &usize| !called.contains(&bodies[index].start);
    let (text, named): (Vec<usize>, Vec<usize>) =
        (0..bodies.len()).partition(|&index| is_text(section(&bodies[index])));
    let has_sections = !named.is_empty();
    let candidates =
        if has_sections { named } else { text.into_iter().filter(is_uncalled).collect() };
    let mut entries = Vec::new();
    for group in candidates.chunk_by(|&a, &b| bodies[a].start.section == bodies[b].start.section) {
        let is_global = |&index: &usize| bodies[index].visibility != Visibility::Static;
        let has_global = group.iter().any(is_global);
        entries.extend(group.iter().filter(|&index| {
            let body = &bodies[*index];
            // Code that no symbol names has its section's name.
            let stands_alone = !has_global || (has_sections && body.name != section(body));
            is_global(index)
                || (is_uncalled(index) && stands_alone)
                || in_arrays.contains(&body.start)
                || body.type_id.is_some_and(|id| tagged.contains(&id))
        }));
    }
    entries
}

impl Code {
    /// The index of each program, by its BTF function.
    pub fn programs_by_type(&self) -> HashMap<TypeId, usize> {
        let programs = self.entries.iter().zip(0..);
        programs.filter_map(|(&body, index)| Some((self.bodies[body].type_id?, index))).collect()
    }

    /// The description of each program.
    pub fn programs(&self, elf: &Elf, btf: Option<&Btf>) -> Vec<ProgramSpec> {
        let describe = |body: &Body| {
            let section = elf.sections[body.start.section].name;
            // iproute2 takes a section of any name for tc.
            let kind = match program_kind(section) {
                ProgramKind::Unknown if context(body, btf) == Some("__sk_buff") => ProgramKind::TC,
                kind => kind,
            };
            let is_static = body.visibility == Visibility::Static;
            ProgramSpec { name: body.name.clone(), section: section.into(), kind, is_static }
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
