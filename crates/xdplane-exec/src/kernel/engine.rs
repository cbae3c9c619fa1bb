//! Keeps the command's programs and maps in an environment of the VM.
//!
//! An environment never lets go of anything, whereas the command frees its objects one by one. So
//! objects enter the environment only when a run needs them, and once most of those have been freed
//! it is dropped. The next run fills a new one. Values are in the maps' own stores and last, and
//! references are written again from each map's table of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use rustix::time::{ClockId, DynamicClockId, Timespec, clock_gettime, clock_gettime_dynamic};
use xdplane::live::Plane;
use xdplane::unstable::hosted;
use xdplane_abi::map_type::{Class, update};
use xdplane_abi::{Errno, MapType};
use xdplane_arena::{Arena, Block};
use xdplane_maps::{CreateError, Definition, Source};
use xdplane_vm::watch::{Counts, Watch};
use xdplane_vm::{Cpu, Environment, RxInfo, SlotChange};

use super::map::Map;
use super::objects::Object;
use super::program::{Program, names_map};
use super::run::Outputs;
use crate::Error;
use crate::report::Report;
use crate::settings::Settings;

/// So many freed objects may stay in the environment, beyond one for each that is alive.
const SPARE_OBJECTS: usize = 32;
/// Holds the longest frame, with its room to grow.
const FRAME_BYTES: u64 = 2 << 20;

pub(super) fn clock(id: ClockId) -> u64 {
    nanoseconds(clock_gettime(id))
}

fn nanoseconds(now: Timespec) -> u64 {
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub(crate) struct Engine {
    pub arena: Arc<Arena>,
    /// How many CPUs the host can have, which is how loaders size a per-CPU value.
    pub cpus: u32,
    pub(super) environment: Arc<Environment>,
    pub(super) settings: Settings,
    pub(super) frame: Block,
    /// Where a packet arrives, unless its run says otherwise.
    pub(super) rx: RxInfo,
    /// By id, each with its index in the environment.
    maps: HashMap<u32, (Weak<Map>, u32)>,
    pub(super) programs: BTreeMap<u32, (Weak<Program>, Arc<xdplane_vm::Program>)>,
    /// The maps that hold events, by index.
    pub(super) channels: BTreeMap<u32, Weak<Map>>,
    /// References that the environment's maps have yet to get.
    pending: Vec<(Arc<Map>, Vec<u8>)>,
    pub(super) workers: HashMap<u32, Cpu>,
    pub(super) outputs: Outputs,
    pub(super) runs: u64,
    /// How far a replay has put the programs' clock ahead of the host's.
    pub(super) skew: u64,
    /// What that clock read for the latest run.
    pub(super) latest: u64,
}

impl Engine {
    pub fn new(settings: &Settings, plane: Option<&Plane>) -> Result<Self, Error> {
        let arena = plane.map_or_else(Arena::new, |plane| Ok(hosted::arena(plane)));
        let arena = arena.map_err(Error::system("cannot start the engine"))?;
        let cpus =
            xdplane_kernel::possible_cpus().map_err(Error::system("cannot count the CPUs"))?;
        let cpus = cpus.len() as u32;
        if plane.is_some_and(|plane| plane.workers() > cpus as usize) {
            let remedy = xdplane_abi::remedy::Remedy::Workers;
            return Err(Error::System(format!(
                "a worker stands for one of {cpus} CPUs; lower {remedy}"
            )));
        }
        let frame =
            Block::new(&arena, FRAME_BYTES).map_err(Error::system("cannot start the engine"))?;
        let ahead = |id| {
            clock_gettime_dynamic(id)
                .map_or(0, nanoseconds)
                .saturating_sub(clock(ClockId::Monotonic))
        };
        let (boot_offset, tai_offset) =
            (ahead(DynamicClockId::Boottime), ahead(DynamicClockId::Tai));
        let (maps, programs, channels, pending, workers, outputs) = Default::default();
        Ok(Self {
            environment: settings.environment(&arena, cpus, plane.is_some()),
            settings: settings.clone(),
            rx: RxInfo { boot_offset, tai_offset, ..RxInfo::default() },
            runs: 0,
            skew: 0,
            latest: 0,
            arena,
            cpus,
            frame,
            maps,
            programs,
            channels,
            pending,
            workers,
            outputs,
        })
    }

    pub fn new_store(&self, definition: Definition) -> Result<Arc<xdplane_maps::Map>, CreateError> {
        xdplane_maps::Map::new(&self.arena, definition, self.cpus).map(Arc::new)
    }

    /// A number that changes whenever a program may have changed a map.
    pub fn activity(&self) -> u64 {
        if self.environment.is_live { clock(ClockId::Monotonic) } else { self.runs }
    }

    /// What the programs' clock reads.
    pub fn now(&self) -> u64 {
        clock(ClockId::Monotonic).saturating_add(self.skew)
    }

    /// A program, with all that it can reach, ready to run.
    pub fn program(
        &mut self,
        report: &mut Report,
        program: &Arc<Program>,
    ) -> Result<Arc<xdplane_vm::Program>, Errno> {
        let ready = self.add_program(program).and_then(|loaded| {
            self.write_pending()?;
            // While lines are counted, the interpreter runs everything.
            let compiled = (!self.settings.counts_lines).then(|| loaded.prepare());
            compiled.transpose().map(|_| loaded).map_err(|error| error.to_string())
        });
        ready.map_err(|why| cannot_run(report, &why))
    }

    fn add_program(&mut self, program: &Arc<Program>) -> Result<Arc<xdplane_vm::Program>, String> {
        if let Some((_, loaded)) = self.programs.get(&program.id) {
            return Ok(Arc::clone(loaded));
        }
        let indices = program.maps.iter().map(|map| self.add_map(map));
        let indices = indices.collect::<Result<Vec<_>, _>>()?;
        let mut code = program.code.clone();
        for insn in code.insns.iter_mut().filter(|insn| names_map(insn)) {
            insn.imm = indices[insn.imm as usize] as i32;
        }
        let environment = Arc::clone(&self.environment);
        let loaded = xdplane_vm::Program::load_target(code, environment, self.settings.options());
        let loaded = Arc::new(loaded.map_err(|error| format!("`{}`: {error}", program.code.name))?);
        self.programs.insert(program.id, (Arc::downgrade(program), Arc::clone(&loaded)));
        Ok(loaded)
    }

    fn add_map(&mut self, map: &Arc<Map>) -> Result<u32, String> {
        if let Some(&(_, index)) = self.maps.get(&map.id) {
            return Ok(index);
        }
        let about = |error| format!("map `{}`: {error}", map.definition.name);
        let store = if matches!(map.kind().class(), Class::Programs | Class::Maps) {
            self.new_store(map.definition.clone()).map_err(about)?
        } else if map.definition.max_entries == 1 && map.is_constant() {
            // As in Linux, code that these constants turn off is dead.
            let copy = self.new_store(Definition { frozen: true, ..map.definition.clone() });
            let (copy, value) = (copy.map_err(about)?, map.store.read(&[0; 4]).unwrap_or_default());
            _ = copy.update(&[0; 4], Source::Host(&value), update::ANY);
            copy
        } else {
            Arc::clone(&map.store)
        };
        let lacking = map
            .is_inert()
            .then(|| format!("map `{}`, of type {}", map.definition.name, map.kind()));
        let index = self.environment.add_map(lacking.map_or(Ok(store), Err));
        self.maps.insert(map.id, (Arc::downgrade(map), index));
        if map.kind().class() == Class::Events {
            self.channels.insert(index, Arc::downgrade(map));
        }
        let state = map.state.lock();
        self.pending.extend(state.references.keys().map(|key| (Arc::clone(map), key.clone())));
        Ok(index)
    }

    /// The map with an index in the environment.
    pub(super) fn map_at(&self, index: u32) -> Option<Arc<Map>> {
        self.maps.values().find(|(_, own)| *own == index)?.0.upgrade()
    }

    /// Makes an entry of a map lead to an object, or to none.
    pub fn refer(
        &mut self,
        report: &mut Report,
        map: &Arc<Map>,
        key: &[u8],
        object: Option<Object>,
    ) -> Result<(), Errno> {
        let old = match object {
            Some(object) => map.state.lock().references.insert(key.into(), object),
            None => map.state.lock().references.remove(key),
        };
        drop(old);
        if !self.maps.contains_key(&map.id) {
            return Ok(());
        }
        self.pending.push((Arc::clone(map), key.into()));
        self.write_pending().map_err(|why| cannot_run(report, &why))
    }

    /// Removes every program from a program array.
    pub fn empty(&mut self, array: &Arc<Map>) {
        let old = std::mem::take(&mut array.state.lock().references);
        if self.maps.contains_key(&array.id) {
            self.pending.extend(old.into_keys().map(|key| (Arc::clone(array), key)));
            _ = self.write_pending();
        }
    }

    /// A reference that cannot be written stays pending, so no run goes ahead without it.
    fn write_pending(&mut self) -> Result<(), String> {
        let (mut done, mut slots, mut written) = (0, Vec::new(), Ok(()));
        while let Some((map, key)) = self.pending.get(done).cloned() {
            written = written.and(self.write_reference(&map, &key).map(|slot| slots.extend(slot)));
            done += 1;
        }
        if !slots.is_empty() {
            self.environment.change_slots(&slots).map_err(|error| error.to_string())?;
        }
        written.map(|()| self.pending.clear())
    }

    /// The change to a program array is left to the caller, since each costs a relinking.
    fn write_reference(&mut self, map: &Map, key: &[u8]) -> Result<Option<SlotChange>, String> {
        let object = map.state.lock().references.get(key).cloned();
        let number = match &object {
            Some(Object::Map(inner)) => Some(self.add_map(inner)?),
            Some(Object::Program(program)) => Some(self.add_program(program)?.id()),
            _ => None,
        };
        let array = self.maps[&map.id].1;
        let Some(store) = self.environment.map(array) else { return Ok(None) };
        // Each of these has passed the same checks in the map's own store.
        _ = match (map.kind(), number) {
            (MapType::PROG_ARRAY, program) => {
                let index = key.first_chunk().map_or(0, |word| u32::from_ne_bytes(*word));
                return Ok(Some(SlotChange { array, index, program }));
            }
            (kind, Some(id)) if kind.holds_targets() => {
                let target = store.read(key).unwrap_or_default();
                let value = [target.get(..4).unwrap_or_default(), &(id + 1).to_ne_bytes()].concat();
                store.update(key, Source::Host(&value), update::ANY)
            }
            (_, Some(index)) => store.update(key, Source::Host(&index.to_ne_bytes()), update::ANY),
            (kind, None) if kind.holds_maps() => store.delete(key),
            _ => Ok(()),
        };
        Ok(None)
    }

    pub(super) fn worker(&mut self, cpu: u32) -> Result<&mut Cpu, Errno> {
        let index = cpu % self.cpus;
        if !self.workers.contains_key(&index) {
            let mut worker = Cpu::new(&self.environment, index).map_err(|_| Errno::ENOMEM)?;
            worker.watch =
                self.settings.counts_lines.then(|| Box::new(Watch::Counts(Counts::default())));
            worker.timers.serves_all_workers = true;
            self.workers.insert(index, worker);
        }
        self.workers.get_mut(&index).ok_or(Errno::ENOMEM)
    }

    /// Drops the environment if enough of its objects have been freed, or any if room `is_short`.
    pub fn collect(&mut self, report: &mut Report, is_short: bool) {
        let programs = self.programs.values().map(|(program, _)| program.strong_count() > 0);
        let maps = self.maps.values().map(|(map, _)| map.strong_count() > 0);
        let (all, alive) =
            (programs.len() + maps.len(), programs.clone().chain(maps).filter(|&it| it).count());
        let has_programs = programs.clone().any(|is_alive| is_alive);
        // A timer names its callback by its place in the environment.
        let has_timers = self.environment.has_timers()
            && self
                .maps
                .values()
                .filter_map(|(map, _)| map.upgrade())
                .any(|it| it.definition.timer.is_some());
        let is_in_use = has_timers || has_programs && self.environment.is_live;
        if all > alive
            && !is_in_use
            && (is_short || !has_programs || all > 2 * alive + SPARE_OBJECTS)
        {
            self.restart(report);
        }
    }

    /// Hands over the counts of lines, and starts with an empty environment.
    pub fn restart(&mut self, report: &mut Report) {
        if self.settings.counts_lines {
            let programs =
                self.programs.values().flat_map(|(_, it)| it.callbacks().chain([it.id()]));
            let programs = Vec::from_iter(programs);
            hosted::add_counts(
                &mut report.coverage,
                &self.environment,
                &Counts::default(),
                &programs,
            );
            for watch in self.workers.values().filter_map(|worker| worker.watch.as_deref()) {
                if let Watch::Counts(counts) = watch {
                    hosted::add_counts(&mut report.coverage, &self.environment, counts, &programs);
                }
            }
        }
        (self.maps, self.programs, self.channels, self.pending, self.workers) = Default::default();
        self.outputs.spare_watch = None;
        self.environment =
            self.settings.environment(&self.arena, self.cpus, self.environment.is_live);
    }
}

fn cannot_run(report: &mut Report, why: &str) -> Errno {
    report.fail(format!("the engine cannot run {why}"));
    Errno::EOPNOTSUPP
}
