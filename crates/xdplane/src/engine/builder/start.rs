//! Creates the maps, loads the program and starts the workers.

use std::sync::Arc;

use xdplane_abi::remedy::Remedy;
use xdplane_arena::Arena;
use xdplane_object::chain::Packing;
use xdplane_vm::{Environment, Options};

use super::Role;
use super::prepare::give_stand_in_templates;
use crate::engine::backend::kernel::{Kernel, Purpose, TestRunner};
use crate::engine::backend::vm::Loader;
use crate::engine::prepared::Prepared;
use crate::engine::replace::MapReuse;
use crate::engine::worker::{FaultCounter, Pipeline};
use crate::engine::{Program, Runtime, commit};
use crate::types::bail;
use crate::{Backend, Engine, EngineBuilder, Error, Object, Result, Routes, Worker};

const MAX_WORKERS: usize = 1024;

impl EngineBuilder {
    /// Creates the maps, and loads the program.
    pub fn build(self) -> Result<Engine> {
        self.with_snapshot()?.with_running_programs()?.build_programs()
    }

    fn build_programs(self) -> Result<Engine> {
        self.check_workers()?;
        let (hooked, carried) = self.clone().with_inherited_hooks();
        let (builder, prepared, settings, changes) = hooked.with_inherited_settings()?;
        let about = |error: Error| error.about(self.subject());
        let (mut engine, reuse) = builder.load(prepared).map_err(about)?;
        (engine.settings, engine.changes) = (settings, [carried, changes].concat());
        self.edit_changes(&mut engine);
        *engine.pending.get_mut() = engine.is_live().then(Default::default);
        engine.apply_map_types();
        engine.create_root_storage();
        self.maps.iter().try_for_each(|file| file.fill(&mut engine))?;
        if self.maps.is_some() {
            engine.note_stopped_timers();
        }
        if let Some(old) = &self.replaces {
            reuse.apply(old, &mut engine).map_err(about)?;
        }
        if let Ok(kernel) = engine.attachable()
            && let Some(by_name) = kernel.by_name()
        {
            by_name.initialise(&mut kernel.loaded(), &engine.object).map_err(about)?;
        }
        if !engine.is_live() {
            commit(&[&engine], || Ok(()), |()| {}).map_err(about)?;
        }
        Ok(engine)
    }

    fn worker_count(&self) -> usize {
        self.replaces.as_ref().map_or(self.workers, |old| old.workers as usize)
    }

    fn check_workers(&self) -> Result<()> {
        let message = match self.worker_count() {
            2.. if self.is_attachable() => {
                "Linux runs an attached program on the CPUs that receive, so it has no workers"
                    .into()
            }
            2..=MAX_WORKERS if self.chosen_backend() == Backend::Kernel => {
                "the kernel backend test-runs packets on one CPU, so it has one worker; use the \
                 jit backend for more"
                    .into()
            }
            1..=MAX_WORKERS => return Ok(()),
            count => format!("an engine has 1 to {MAX_WORKERS} workers, not {count}"),
        };
        bail!(BadArgument, "{message}")
    }

    fn check_ifindex(&self, index: u32) -> Result<()> {
        let routes = self.routes.as_ref().map(Routes::network);
        let problem = if self.arena.is_some() || self.is_attachable() {
            "it is for a replay; live packets arrive on a real interface"
        } else if self.chosen_backend() == Backend::Kernel && index != 1 {
            "the kernel's test run receives on interface 1; use the jit backend"
        } else if routes.is_some_and(|routes| routes.interface(index).is_none()) {
            "the routes file has no interface of that number"
        } else {
            return Ok(());
        };
        bail!(BadArgument, "{}: {problem}", Remedy::Ifindex.with(index))
    }

    fn check_queue(&self, queue: u32) -> Result<()> {
        let problem = if self.arena.is_some() || self.is_attachable() {
            "it is for a replay; live packets arrive on a real queue"
        } else if self.chosen_backend() == Backend::Kernel && queue != 0 {
            "the kernel's test run receives on queue 0; use the jit backend"
        } else if queue >= u16::MAX.into() {
            "Linux numbers an interface's queues from 0 to 65534"
        } else {
            return Ok(());
        };
        bail!(BadArgument, "{}: {problem}", Remedy::Queue.with(queue))
    }

    fn load(&self, mut prepared: Prepared) -> Result<(Engine, MapReuse)> {
        let (backend, notes) = (self.chosen_backend(), self.notes()?);
        let without_template = match backend {
            Backend::Kernel => Vec::new(),
            _ => give_stand_in_templates(&mut prepared.object),
        };
        let reuse = match &self.replaces {
            Some(old) => {
                old.check_backend(backend)?;
                if self.role == Role::Whole {
                    old.keep_definitions(&mut prepared.object)?;
                }
                MapReuse::plan(old, &mut prepared, &self.discards, &self.refills)?
            }
            None => MapReuse::default(),
        };
        let source = match &self.programs[..] {
            [only] => only.object.clone(),
            _ => Object {
                name: self.subject(),
                parsed: Arc::new(prepared.object.clone()),
                bytes: Default::default(),
            },
        };
        let (prepared, mut runtime, program, environment) = self.start(prepared, &reuse)?;
        let program = Arc::new(program);
        let workers = (0..environment.workers).map(|index| {
            let pipeline = Pipeline::load(&prepared.object, prepared.entry, &mut runtime)?;
            Worker::new(&environment, &program, (pipeline, prepared.directions()), index)
        });
        let mut engine = Engine {
            workers: workers.collect::<Result<_>>()?,
            object: prepared.object,
            program: prepared.entry,
            backend,
            environment,
            source,
            sources: self.sources(),
            runtime,
            notes,
            sized_by_default: prepared.sized_by_default,
            without_template,
            map_types: Default::default(),
            settings: Default::default(),
            kept: Vec::new(),
            changes: Vec::new(),
            reused_maps: Default::default(),
            resumed: Default::default(),
            pending: Default::default(),
        };
        let counters = engine.object.counters().and_then(|index| engine.map_at(index).ok());
        let counter =
            counters.and_then(|map| Some(FaultCounter::new(map.store.vm()?, &engine.object)));
        engine.workers.iter_mut().for_each(|worker| worker.fault_counter = counter.clone());
        Ok((engine, reuse))
    }

    fn notes(&self) -> Result<Vec<String>> {
        let ignores_routes = self.routes.is_some() && self.chosen_backend() == Backend::Kernel;
        let note = format!(
            "the kernel uses this host's routes and interfaces, not those of {}",
            Remedy::Routes
        );
        Ok(self.direction_notes()?.into_iter().chain(ignores_routes.then_some(note)).collect())
    }

    fn chosen_network(&self) -> Option<Arc<dyn xdplane_vm::Network>> {
        let inherited = || self.replaces.as_ref()?.network.clone();
        self.routes
            .as_ref()
            .map(Routes::network)
            .or_else(|| self.network.clone())
            .or_else(inherited)
    }

    fn environment(&self) -> Result<Environment> {
        let arena = self.replaces.as_ref().and_then(|old| old.arena.clone()).or(self.arena.clone());
        let arena = arena.map_or_else(|| Arena::new().map_err(Error::from_arena), Ok)?;
        let mut environment = Environment::new(arena, self.worker_count() as u32);
        environment.seed = if self.seed == 0 { self.default_seed } else { self.seed };
        environment.has_no_sockets = self.has_no_sockets;
        environment.is_live = self.arena.is_some();
        if let Some(index) = self.ifindex {
            self.check_ifindex(index)?;
            environment.rx.interface = index;
        }
        if let Some(queue) = self.queue {
            self.check_queue(queue)?;
            environment.rx.queue = queue;
        }
        if self.conntrack.is_some() && self.chosen_backend() == Backend::Kernel {
            bail!(
                BadArgument,
                "{}: the kernel's connection table cannot be filled; use the jit backend",
                Remedy::Conntrack
            );
        }
        let inherited = || self.replaces.as_ref()?.connections.clone();
        let given = self.conntrack.as_ref().map(|connections| Arc::new(connections.table()));
        environment.connections = given.or_else(inherited).unwrap_or_default();
        if let Some(now) = crate::engine::clock::uptime().filter(|_| environment.is_live) {
            environment.connections.start_at(now.as_nanos() as u64);
        }
        if let Some(network) = self.chosen_network() {
            environment.network = network;
        }
        Ok(environment)
    }

    fn start(
        &self,
        mut prepared: Prepared,
        reuse: &MapReuse,
    ) -> Result<(Prepared, Runtime, Program, Arc<Environment>)> {
        let (mut environment, shared) = (self.environment()?, &reuse.shared);
        environment.hz = prepared.object.hz();
        let backend = match self.chosen_backend() {
            Backend::Jit => xdplane_vm::Backend::Jit,
            Backend::Interpreter => xdplane_vm::Backend::Interpreter,
            Backend::Kernel => {
                let (prepared, kernel) = match self.is_attachable() {
                    true => self.load_attachable(prepared, reuse)?,
                    false => prepared.fit_to_kernel(false, |it| {
                        let runner = TestRunner::new(it, &environment.arena, self.seed);
                        let reused = shared
                            .iter()
                            .filter_map(|(&at, map)| Some((at, map.store.kernel()?.clone())));
                        Kernel::load(it, &reused.collect(), Purpose::TestRun(runner.into()))
                    })?,
                };
                let kernel = Arc::new(kernel);
                let program = Program::Kernel(Arc::clone(&kernel));
                return Ok((prepared, Runtime::Kernel(kernel), program, Arc::new(environment)));
            }
        };
        if prepared.is_chain() {
            prepared.wrap(Packing::Whole, false)?;
        }
        let options = Options { backend, fuel: self.chosen_fuel(), ..Options::default() };
        let old = if reuse.restored.is_empty() { shared } else { &reuse.restored };
        let mut loader = Loader::new(&prepared.object, environment, options, old);
        let program = Program::Vm(loader.program(&prepared.object, prepared.entry)?);
        let environment = Arc::clone(&loader.environment);
        Ok((prepared, Runtime::Vm(loader), program, environment))
    }
}
