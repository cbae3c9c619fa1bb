//! Puts objects side by side in one, renumbering all that each refers to.

use std::cmp::Reverse;

use xdplane_abi::Hook;

use super::{Added, Member, RunConfig, names};
use crate::btf::build::{Builder, Shift};
use crate::compat::{self, TypedMap};
use crate::limits::{self, MAX_MEMBERS, MAX_OBJECT_INSNS};
use crate::parse::code::{Address, Body, CodeSection, Reference};
use crate::{Error, Global, KconfigVariable, MapSpec, Object, ProgramKind, Slot, XdpAttach};

/// An object for a chain or a pipeline, with those of its programs that are to run.
#[derive(Clone, Debug)]
pub struct Part {
    /// The object, which was not itself joined.
    pub object: Object,
    /// What messages call that.
    pub source: String,
    /// They share the object's maps. There is at least one, and at most one that is not for tc.
    pub entries: Vec<EntryPoint>,
}

/// A program of a [`Part`], which becomes a [`Member`].
#[derive(Clone, Copy, Debug, Default)]
pub struct EntryPoint {
    /// Its index in the object.
    pub program: usize,
    /// Where it runs.
    pub hook: Hook,
    /// Its place in the order that the programs were given.
    pub position: usize,
    /// Its priority and chain-call actions.
    pub config: RunConfig,
    /// As [`Member::added`].
    pub added: Option<Added>,
    /// As [`Member::is_allow`].
    pub is_allow: bool,
}

/// A part, with the index that each of its maps has got.
type Placed<'a> = (&'a Part, Vec<usize>);

impl Object {
    /// One object with all that the parts have. Each keeps its own maps, but those that are
    /// pinned by name are shared, as libbpf would share them. On each hook, members run by
    /// priority, and equals in the order given, after any that were [`Added`]. The object of a single part stays as it is.
    pub fn join(mut parts: Vec<Part>) -> Result<Object, Error> {
        let entries = parts.iter().map(|part| part.entries.len()).sum();
        limits::check(entries, MAX_MEMBERS, "programs in a chain")?;
        let mut joined = match &parts[..] {
            [only] => {
                let mut empty = Object::default();
                empty.add_members(only, &Vec::from_iter(0..only.object.maps.len()));
                Object { members: empty.members, ..parts.remove(0).object }
            }
            several => Self::side_by_side(several)?,
        };
        joined.members.sort_by_key(|it| {
            (it.hook, Reverse(it.added.map(|_| it.position)), it.config.priority, it.position)
        });
        Ok(joined)
    }

    fn side_by_side(parts: &[Part]) -> Result<Object, Error> {
        let sections = parts.iter().flat_map(|part| &part.object.code.sections);
        let insns = sections.map(|section| section.insns.len()).sum();
        limits::check(insns, MAX_OBJECT_INSNS, "instructions in the chain's objects")?;
        let (mut joined, mut types) = (Object::default(), Builder::after(None));
        let mut placed = Vec::new();
        for part in parts {
            check_can_chain(part)?;
            let maps = joined.place_maps(part, &placed)?;
            let shift = part.object.btf.as_ref().map(|btf| types.append(btf)).transpose()?;
            joined.add(part, &maps, shift.unwrap_or_default());
            placed.push((part, maps));
        }
        joined.btf = Some(types.finish());
        joined.qualify_clashes();
        joined.agree_on_frags();
        Ok(joined)
    }

    /// The index that each of a part's maps will have.
    fn place_maps(&self, part: &Part, earlier: &[Placed<'_>]) -> Result<Vec<usize>, Error> {
        let mut unused = self.maps.len()..;
        let place = |spec: &MapSpec| {
            let shared = self.pinned_namesake(spec, part, earlier)?;
            Ok(shared.or_else(|| unused.next()).unwrap_or_default())
        };
        part.object.maps.iter().map(place).collect()
    }

    fn pinned_namesake(
        &self,
        spec: &MapSpec,
        part: &Part,
        earlier: &[Placed<'_>],
    ) -> Result<Option<usize>, Error> {
        let is_namesake = |other: &MapSpec| spec.pinned && other.pinned && other.name == spec.name;
        let found = earlier.iter().find_map(|(other, maps)| {
            let index = other.object.maps.iter().position(is_namesake)?;
            Some((other, index, maps[index]))
        });
        let Some((other, index, placed)) = found else { return Ok(None) };
        let shape = TypedMap { btf: part.object.btf.as_ref(), spec };
        let Some(change) = compat::change(other.object.typed_map(index), shape) else {
            return Ok(Some(placed));
        };
        let problem = format!(
            "it is pinned by name, so {} and {} share it, but in the latter {change}; \
             declare it alike in both, or rename one",
            other.source, part.source
        );
        Err(Error::bad_map(&spec.name, problem))
    }

    fn add(&mut self, part: &Part, maps: &[usize], types: Shift) {
        self.add_members(part, maps);
        let object = &part.object;
        let moves = Moves {
            types,
            maps,
            programs: self.programs.len(),
            sections: self.code.sections.len(),
            kfuncs: self.externs.kfuncs.len(),
            kconfig: self.externs.kconfig.len(),
        };
        for (spec, &index) in object.maps.iter().zip(maps) {
            let spec = moves.map(spec);
            match self.maps.get_mut(index) {
                Some(shared) => add_slots(shared, spec),
                None => self.maps.push(spec),
            }
        }
        let (globals, bodies) = (self.globals.len(), self.code.bodies.len());
        self.externs.kconfig.extend(object.externs.kconfig.iter().map(|variable| {
            KconfigVariable { global: globals + variable.global, ..variable.clone() }
        }));
        self.externs.kfuncs.extend_from_slice(&object.externs.kfuncs);
        self.globals.extend(object.globals.iter().map(|global| moves.global(global)));
        self.programs.extend_from_slice(&object.programs);
        self.code.entries.extend(object.code.entries.iter().map(|body| bodies + body));
        self.code.bodies.extend(object.code.bodies.iter().map(|body| moves.body(body)));
        self.code.sections.extend(object.code.sections.iter().map(|code| moves.section(code)));
        self.section_owners.resize(self.code.sections.len(), moves.programs);
    }

    /// Call it before the part's programs are added.
    fn add_members(&mut self, part: &Part, maps: &[usize]) {
        let first = self.programs.len();
        for &EntryPoint { program, hook, position, config, added, is_allow } in &part.entries {
            self.members.push(Member {
                name: names::for_member(&part.object.programs[program].name, &self.members),
                source: part.source.clone(),
                position,
                hook,
                config,
                slot: self.members.len() as u32 + 1,
                program: first + program,
                programs: first..first + part.object.programs.len(),
                maps: maps.into(),
                license: part.object.license.clone(),
                added,
                is_allow,
            });
        }
    }

    /// A chain takes multi-buffer frames only if every member does, and Linux wants whatever it
    /// leads to through a map to say the same.
    fn agree_on_frags(&mut self) {
        let takes_frags = |member: &Member| {
            matches!(self.programs[member.program].kind, ProgramKind::Xdp { frags: true, .. })
        };
        let all = self.members.iter().filter(|member| !member.hook.is_tc()).all(takes_frags);
        for program in &mut self.programs {
            if let ProgramKind::Xdp { frags, .. } = &mut program.kind {
                *frags &= all;
            }
        }
    }
}

fn check_can_chain(part: &Part) -> Result<(), Error> {
    let Some(entry) = part.entries.iter().find(|entry| !entry.hook.is_tc()) else { return Ok(()) };
    let spec = &part.object.programs[entry.program];
    match spec.kind {
        ProgramKind::Xdp { attach: XdpAttach::Device, .. } | ProgramKind::Unknown => Ok(()),
        _ => Err(Error::Unsupported(format!(
            "{}: `{}` is in SEC(\"{}\"), and only XDP programs for an interface can be chained",
            part.source, spec.name, spec.section
        ))),
    }
}

/// Where two objects initialise the same key of a shared map, the later wins, as if loaded later.
fn add_slots(shared: &mut MapSpec, later: MapSpec) {
    let slots: std::collections::BTreeMap<_, _> =
        shared.slots.drain(..).chain(later.slots).collect();
    shared.slots = slots.into_iter().collect();
}

/// Where the things of one part have gone.
struct Moves<'a> {
    types: Shift,
    maps: &'a [usize],
    programs: usize,
    sections: usize,
    kfuncs: usize,
    kconfig: usize,
}

impl Moves<'_> {
    fn map(&self, spec: &MapSpec) -> MapSpec {
        let slot = |&(key, slot): &(u32, Slot)| match slot {
            Slot::Map(map) => (key, Slot::Map(self.maps[map])),
            Slot::Program(program) => (key, Slot::Program(self.programs + program)),
        };
        MapSpec {
            key_type: spec.key_type.map(|id| self.types.id(id)),
            value_type: spec.value_type.map(|id| self.types.id(id)),
            inner: spec.inner.as_ref().map(|inner| Box::new(self.map(inner))),
            slots: spec.slots.iter().map(slot).collect(),
            ..spec.clone()
        }
    }

    fn global(&self, global: &Global) -> Global {
        let type_id = global.type_id.map(|id| self.types.id(id));
        Global { map: self.maps[global.map], type_id, ..global.clone() }
    }

    fn body(&self, body: &Body) -> Body {
        let type_id = body.type_id.map(|id| self.types.id(id));
        Body { start: self.address(body.start), type_id, ..body.clone() }
    }

    fn address(&self, address: Address) -> Address {
        Address { section: self.sections + address.section, ..address }
    }

    fn section(&self, section: &CodeSection) -> CodeSection {
        let mut section = section.clone();
        for (_, reference) in &mut section.references {
            match reference {
                Reference::Function(address) => *address = self.address(*address),
                Reference::Map(map) | Reference::Data { map, .. } => *map = self.maps[*map],
                Reference::Kfunc(kfunc) => *kfunc += self.kfuncs,
                Reference::Kconfig { variable, map, .. } => {
                    (*variable, *map) = (self.kconfig + *variable, self.maps[*map]);
                }
                Reference::Broken(_) => {}
            }
        }
        section.notes.functions.iter_mut().for_each(|(_, id)| *id = self.types.id(*id));
        for (_, line) in &mut section.notes.lines {
            line.file_offset = self.types.string(line.file_offset);
            line.text_offset = self.types.string(line.text_offset);
        }
        for (_, note) in &mut section.notes.co_re {
            note.type_id = self.types.id(note.type_id);
            note.access_offset = self.types.string(note.access_offset);
        }
        section
    }
}
