//! Puts an object's maps and programs into an environment.

use crate::types::bail;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use xdplane_abi::ProgramType;
use xdplane_abi::map_type::update;
use xdplane_abi::remedy::Remedy;
use xdplane_arena::Arena;
use xdplane_maps::{Definition, Map, Source};
use xdplane_object::{LinkedProgram, MapSpec, Object, ProgramKind, Slot};
use xdplane_vm::{Environment, LoadError, Options, Program, SlotChange};

use crate::map::{definition, vm_map};
use crate::{Error, ErrorKind, Result};

/// An object's maps, and those of its programs that have been needed so far.
#[derive(Debug)]
pub(crate) struct Loader {
    pub environment: Arc<Environment>,
    pub options: Options,
    /// By their index in the object.
    programs: BTreeMap<usize, Arc<Program>>,
    /// The maps that have had their static initialisers.
    pub filled: BTreeSet<u32>,
    /// The one type of the programs that use each program array, or are in it.
    array_types: ArrayTypes,
}

type ArrayTypes = BTreeMap<u32, &'static ProgramType>;
type Load = fn(LinkedProgram, Arc<Environment>, Options) -> Result<Program, LoadError>;

impl Loader {
    /// Creates the object's maps, except those that are `shared` with the previous engine.
    ///
    /// A per-CPU map that continues one from a snapshot of more CPUs gets a spare copy. That keeps
    /// the other CPUs' share of its totals.
    pub(crate) fn new(
        object: &Object,
        environment: Environment,
        options: Options,
        shared: &BTreeMap<usize, crate::Map>,
    ) -> Self {
        let (arena, workers) = (&environment.arena, environment.workers);
        let bytes = |spec: &MapSpec| {
            let copies = if spec.kind.is_per_cpu() { workers } else { 1 };
            let stride = u64::from(spec.value_size).next_multiple_of(8);
            stride.saturating_mul(u64::from(spec.max_entries) * u64::from(copies))
        };
        arena.keep_free(object.maps.iter().map(bytes).fold(0, u64::saturating_add));
        for (index, spec) in object.maps.iter().enumerate() {
            let old = shared.get(&index).map(|map| &map.store);
            let has_spare = old.is_some_and(|old| old.copies() > workers as usize);
            environment.add_map(match old.and_then(|old| old.vm()) {
                Some(map) => Ok(Arc::clone(map)),
                None => create(
                    arena,
                    definition(object, spec, workers),
                    spec,
                    workers + u32::from(has_spare),
                ),
            });
        }
        Self {
            environment: Arc::new(environment),
            options,
            programs: BTreeMap::new(),
            filled: BTreeSet::new(),
            array_types: ArrayTypes::new(),
        }
    }

    /// Loads a program, and whatever static initialisers put into the maps that it can reach.
    pub(crate) fn program(&mut self, object: &Object, index: usize) -> Result<Arc<Program>> {
        let program = self.load(object, index, Program::load)?;
        program.prepare().map_err(Error::from_load)?;
        self.initialise(object, &[Arc::clone(&program)], Vec::new())?;
        Ok(program)
    }

    /// As [`program`](Self::program), for one that tail calls will lead to.
    pub(crate) fn target(&mut self, object: &Object, index: usize) -> Result<()> {
        let target = self.load(object, index, Program::load_target)?;
        self.initialise(object, &[target], Vec::new())
    }

    /// Puts programs into an array, each at its index: all of them, or after an error none.
    pub(crate) fn insert_programs(
        &mut self,
        object: &Object,
        array: u32,
        programs: &[(u32, usize)],
    ) -> Result<()> {
        let (mut targets, mut changes) = (Vec::new(), Vec::new());
        for &(index, program) in programs {
            let target = self.load(object, program, Program::load_target)?;
            changes.push(SlotChange { array, index, program: Some(target.id()) });
            targets.push(target);
        }
        self.initialise(object, &targets, changes)
    }

    /// Applies the initialisers of the maps that `programs` are the first to reach, then `changes`.
    fn initialise(
        &mut self,
        object: &Object,
        programs: &[Arc<Program>],
        changes: Vec<SlotChange>,
    ) -> Result<()> {
        let (mut filled, mut initial) = (self.filled.clone(), Vec::new());
        let mut reached = programs.to_vec();
        let mut pending: Vec<_> = programs.iter().flat_map(|program| program.maps()).collect();
        while let Some(map) = pending.pop() {
            if !filled.insert(map) {
                continue;
            }
            for &(index, slot) in &object.maps[map as usize].slots {
                let outer = self.map(map)?;
                let in_initialiser = |problem: &dyn fmt::Display| {
                    unsupported(outer.definition(), format!("in its initialiser: {problem}"))
                };
                let Definition { kind, max_entries, .. } = *outer.definition();
                if kind.properties().indexed && index >= max_entries {
                    return Err(in_initialiser(&format_args!(
                        "key {index} is past its end: its max_entries is {max_entries}; {} raises \
                         that",
                        Remedy::MapSize
                    )));
                }
                let mut key = index.to_le_bytes().to_vec();
                key.resize(outer.definition().key_size as usize, 0);
                // What the host has put there already takes precedence.
                let is_free = !outer.contains(&key);
                match slot {
                    Slot::Map(inner) => {
                        let id = self.inner_map(map, inner as u32)?.to_le_bytes();
                        let store = || outer.update(&key, Source::Host(&id), update::ANY);
                        is_free.then(store).transpose().map_err(|errno| in_initialiser(&errno))?;
                    }
                    Slot::Program(target) => {
                        let target = self.load(object, target, Program::load_target)?;
                        pending.extend(target.maps());
                        let change = SlotChange { array: map, index, program: Some(target.id()) };
                        initial.extend(is_free.then_some(change));
                        reached.push(target);
                    }
                }
            }
        }
        let changes = [initial, changes].concat();
        let array_types = self.array_types(object, &reached, &changes)?;
        self.environment.change_slots(&changes).map_err(Error::from_load)?;
        (self.filled, self.array_types) = (filled, array_types);
        Ok(())
    }

    /// The arrays' types once `programs` can run and `changes` are made. As in Linux, the first
    /// program to use or enter an array decides.
    fn array_types(
        &self,
        object: &Object,
        programs: &[Arc<Program>],
        changes: &[SlotChange],
    ) -> Result<ArrayTypes> {
        let is_array = |&map: &u32| object.maps[map as usize].kind.holds_programs();
        let users =
            programs.iter().flat_map(|it| it.maps().filter(is_array).map(move |at| (at, &**it)));
        let targets = changes.iter().filter_map(|change| {
            Some((change.array, self.programs().find(|(_, it)| Some(it.id()) == change.program)?.1))
        });
        let mut types = self.array_types.clone();
        for (array, program) in users.chain(targets) {
            let own = program.program_type();
            let other = *types.entry(array).or_insert(own);
            if other != own {
                bail!(
                    BadArgument,
                    "`{}`: {other} and {own} programs cannot call each other; give each type a \
                     program array of its own, in place of `{}`",
                    program.name(),
                    object.maps[array as usize].name
                );
            }
        }
        Ok(types)
    }

    pub(crate) fn programs(&self) -> impl Iterator<Item = (usize, &Program)> {
        self.programs.iter().map(|(&index, program)| (index, &**program))
    }

    pub(crate) fn map(&self, index: u32) -> Result<Arc<Map>> {
        vm_map(&self.environment, index)
    }

    fn load(&mut self, object: &Object, index: usize, load: Load) -> Result<Arc<Program>> {
        if let Some(program) = self.programs.get(&index) {
            return Ok(Arc::clone(program));
        }
        if object.programs[index].kind == ProgramKind::Other {
            return Err(crate::object::unsupported_type(&object.programs[index]));
        }
        let linked = object.link(index).map_err(Error::from_object)?;
        let program = load(linked, Arc::clone(&self.environment), self.options);
        let program = Arc::new(program.map_err(Error::from_load)?);
        if program.helpers().any(|helper| helper.reads == Some(xdplane_abi::helper::Source::Routes))
        {
            let prepared = self.environment.network.prepare_routes();
            prepared.map_err(Error::io)?;
        }
        self.programs.insert(index, Arc::clone(&program));
        Ok(program)
    }

    /// Creates an empty map from the template of a map of maps, and returns its index.
    pub(crate) fn add_inner_map(&self, outer: u32, size: Option<u32>) -> Result<u32> {
        let outer = self.map(outer)?;
        let outer = outer.definition();
        let mut template = outer.inner.as_deref().cloned().unwrap_or_default();
        if let Some(size) = size {
            (template.max_entries, template.guessed) = (size, false);
        }
        let inner = Map::new(&self.environment.arena, template, self.environment.workers);
        let inner = inner.map_err(|error| {
            Error::new(ErrorKind::Limit, format!("map `{}`: an inner map: {error}", outer.name))
        })?;
        Ok(self.environment.add_map(Ok(Arc::new(inner))))
    }

    /// Checks that a map matches the template, which the analysis relies on.
    pub(crate) fn inner_map(&self, outer: u32, inner: u32) -> Result<u32> {
        let (outer, candidate) = (self.map(outer)?, self.map(inner)?);
        if outer.definition().accepts_inner(candidate.definition()) {
            return Ok(inner);
        }
        let name = &candidate.definition().name;
        Err(unsupported(
            outer.definition(),
            format!("`{name}` differs from its `values` in type, sizes or flags"),
        ))
    }
}

fn unsupported(map: &Definition, problem: String) -> Error {
    Error::new(ErrorKind::Unsupported, format!("map `{}`: {problem}", map.name))
}

/// A failure is stored, and reported only to a program that can reach the map.
fn create(
    arena: &Arc<Arena>,
    definition: Definition,
    spec: &MapSpec,
    workers: u32,
) -> Result<Arc<Map>, String> {
    let about = |problem: &dyn fmt::Display| format!("map `{}`: {problem}", spec.name);
    let map = Map::new(arena, definition, workers).map_err(|error| about(&error))?;
    if let Some(data) = &spec.data {
        map.update(&[0; 4], Source::Host(data), update::ANY).map_err(|errno| about(&errno))?;
    }
    Ok(Arc::new(map))
}
