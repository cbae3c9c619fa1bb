//! From an object and some choices to an engine.

use std::fmt;
use std::sync::Arc;

use xdplane_arena::Arena;
use xdplane_maps::Kind;
use xdplane_object::MapSpec;
use xdplane_vm::{Environment, Options};

use crate::kernel::Kernel;
use crate::loader::{self, Loader};
use crate::program::Program;
use crate::runtime::Runtime;
use crate::{Engine, Error, ErrorKind, MapFile, Object, Result, Routes, Worker};

const MAX_WORKERS: usize = 1024;

/// What runs the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Optimised machine code.
    #[default]
    Jit,
    /// The reference interpreter: the same results, much more slowly.
    Interpreter,
    /// Linux itself, by `BPF_PROG_TEST_RUN`. It needs root, has one worker, and attaches nothing.
    ///
    /// Calls that read the time, random numbers or the CPU's number are rewritten to give what the
    /// other back ends give, so runs are repeatable here too.
    Kernel,
}

/// The name that the command line uses.
impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Jit => "jit",
            Self::Interpreter => "interp",
            Self::Kernel => "kernel",
        })
    }
}

#[derive(Clone, Debug)]
enum Setting {
    Text(String),
    Bytes(Vec<u8>),
}

/// Choices for an [`Engine`]. Mistakes in them are reported by [`build`](Self::build).
#[derive(Clone, Debug)]
#[must_use]
pub struct EngineBuilder {
    object: Object,
    program: Option<String>,
    backend: Backend,
    workers: usize,
    fuel: u32,
    seed: u64,
    routes: Option<Routes>,
    globals: Vec<(String, Setting)>,
    map_sizes: Vec<(String, u32)>,
    templates: Vec<(String, String)>,
    maps: Option<MapFile>,
}

impl EngineBuilder {
    pub(crate) fn new(object: &Object) -> Self {
        Self {
            object: object.clone(),
            program: None,
            backend: Backend::default(),
            workers: 1,
            fuel: xdplane_vm::limits::DEFAULT_FUEL,
            seed: 0,
            routes: None,
            globals: Vec::new(),
            map_sizes: Vec::new(),
            templates: Vec::new(),
            maps: None,
        }
    }

    /// Chooses a program by its function's name. Needed only where the object has several.
    pub fn program(mut self, name: impl Into<String>) -> Self {
        self.program = Some(name.into());
        self
    }

    /// Chooses what runs the program. The default is the JIT.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = backend;
        self
    }

    /// Sets how many [`Worker`]s there are, from 1 (the default) to 1,024.
    pub fn workers(mut self, count: usize) -> Self {
        self.workers = count;
        self
    }

    /// Sets how many loop iterations one packet may take before it faults. The default is a million.
    pub fn fuel(mut self, iterations: u32) -> Self {
        self.fuel = iterations;
        self
    }

    /// Seeds the program's random numbers. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Gives `bpf_fib_lookup` and `bpf_check_mtu` a network to answer from. Without one there is
    /// only a loopback interface, which does not forward.
    pub fn routes(mut self, routes: &Routes) -> Self {
        self.routes = Some(routes.clone());
        self
    }

    /// Sets a global before the program is loaded, a `const volatile` one too.
    ///
    /// The name may go on into a struct or array, as in `config.ports[2]`. The value is read by
    /// the variable's type: a number, `true`, an enumerator, an IP or MAC address, a list.
    pub fn set(mut self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.globals.push((name.into(), Setting::Text(value.to_string())));
        self
    }

    /// Like [`set`](Self::set), with the variable's exact bytes.
    pub fn set_bytes(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.globals.push((name.into(), Setting::Bytes(value.as_ref().to_vec())));
        self
    }

    /// Overrides a map's `max_entries`.
    pub fn map_size(mut self, name: impl Into<String>, max_entries: u32) -> Self {
        self.map_sizes.push((name.into(), max_entries));
        self
    }

    /// Says that the inner maps of `outer` are shaped like the object's map `like`. That is for a
    /// map of maps which leaves it to its own loader, as legacy definitions must.
    pub fn inner_map(mut self, outer: impl Into<String>, like: impl Into<String>) -> Self {
        self.templates.push((outer.into(), like.into()));
        self
    }

    /// Starts each map that the file lists with the contents that it has there.
    ///
    /// [`set`](Self::set) takes precedence over saved globals, and saved constants are not loaded.
    pub fn maps(mut self, file: &MapFile) -> Self {
        self.maps = Some(file.clone());
        self
    }

    /// Creates the maps, and loads the program.
    pub fn build(self) -> Result<Engine> {
        if !(1..=MAX_WORKERS).contains(&self.workers) {
            let message = format!("an engine has 1 to {MAX_WORKERS} workers, not {}", self.workers);
            return Err(Error::new(ErrorKind::BadArgument, message));
        }
        if self.backend == Backend::Kernel && self.workers > 1 {
            let message = "the kernel back end test-runs packets on one CPU, so it has one worker; \
                           use the jit back end for more";
            return Err(Error::new(ErrorKind::BadArgument, message));
        }
        let mut object = xdplane_object::Object::clone(&self.object.parsed);
        self.maps.iter().try_for_each(|file| file.restore_globals(&mut object))?;
        let mut engine = self.load(object).map_err(|error| error.about(&self.object.name))?;
        self.maps.iter().try_for_each(|file| file.restore(&mut engine))?;
        Ok(engine)
    }

    fn load(&self, mut object: xdplane_object::Object) -> Result<Engine> {
        let index = self.object.choose(self.program.as_deref())?;
        self.configure(&mut object)?;
        let sized_by_default = give_default_sizes(&mut object);
        let without_template = self.give_stand_in_templates(&mut object);
        let mut environment =
            Environment::new(Arena::new().map_err(Error::from_arena)?, self.workers as u32);
        environment.seed = self.seed;
        if let Some(routes) = &self.routes {
            environment.network = routes.network();
        }
        let (runtime, program, environment) = self.start(&object, index, environment)?;
        let program = Arc::new(program);
        let workers =
            (0..environment.workers).map(|index| Worker::new(&environment, &program, index));
        let workers = workers.collect::<Result<_>>()?;
        Ok(Engine {
            object,
            program: index,
            backend: self.backend,
            environment,
            source: self.object.clone(),
            runtime,
            notes: self.notes(),
            sized_by_default,
            without_template,
            has_routes: self.routes.is_some(),
            map_types: Default::default(),
            workers,
        })
    }

    fn notes(&self) -> Vec<String> {
        let ignores_routes = self.routes.is_some() && self.backend == Backend::Kernel;
        let note = "the kernel uses this host's routes and interfaces, not those of --routes";
        ignores_routes.then(|| note.into()).into_iter().collect()
    }

    /// Hands the program to its back end.
    fn start(
        &self,
        object: &xdplane_object::Object,
        index: usize,
        environment: Environment,
    ) -> Result<(Runtime, Program, Arc<Environment>)> {
        let backend = match self.backend {
            Backend::Jit => xdplane_vm::Backend::Jit,
            Backend::Interpreter => xdplane_vm::Backend::Interpreter,
            Backend::Kernel => {
                let arena = Arc::clone(&environment.arena);
                let kernel = Arc::new(Kernel::load(object, index, self.seed, arena)?);
                let program = Program::Kernel(Arc::clone(&kernel));
                return Ok((Runtime::Kernel(kernel), program, Arc::new(environment)));
            }
        };
        let options = Options { backend, fuel: self.fuel, ..Options::default() };
        let mut loader = Loader::new(object, environment, options);
        let program = Program::Vm(loader.program(object, index)?);
        let environment = Arc::clone(&loader.environment);
        Ok((Runtime::Vm(loader), program, environment))
    }

    /// Sets the object's globals and sizes its maps.
    fn configure(&self, object: &mut xdplane_object::Object) -> Result<()> {
        for (name, setting) in &self.globals {
            let done = match setting {
                Setting::Text(text) => object.set_global(name, text),
                Setting::Bytes(bytes) => object.set_global_bytes(name, bytes),
            };
            done.map_err(Error::from_object)?;
        }
        for (name, size) in &self.map_sizes {
            declared_map(object, name)?.max_entries = *size;
        }
        for (outer, like) in &self.templates {
            let template = MapSpec { slots: Vec::new(), ..declared_map(object, like)?.clone() };
            declared_map(object, outer)?.inner = Some(Box::new(template));
        }
        Ok(())
    }

    /// A map of maps that stays empty can have any template, but only in the engine: Linux would
    /// verify the program against it. Returns the indices of the maps that got one.
    fn give_stand_in_templates(&self, object: &mut xdplane_object::Object) -> Vec<u32> {
        let stand_in = MapSpec {
            kind: Kind::HASH.0,
            key_size: 1,
            value_size: 1,
            max_entries: 1,
            ..MapSpec::default()
        };
        let mut given = Vec::new();
        for (index, spec) in (0..).zip(&mut object.maps) {
            if Kind(spec.kind).holds_maps()
                && spec.inner.is_none()
                && self.backend != Backend::Kernel
            {
                spec.inner = Some(Box::new(stand_in.clone()));
                given.push(index);
            }
        }
        given
    }
}

fn declared_map<'a>(object: &'a mut xdplane_object::Object, name: &str) -> Result<&'a mut MapSpec> {
    let declared = object.maps.iter().enumerate().filter(|(_, map)| map.data.is_none());
    match declared.clone().find(|(_, map)| map.name == name) {
        Some((index, _)) => Ok(&mut object.maps[index]),
        None => Err(Error::not_found("map", name, declared.map(|(_, map)| map.name.as_str()))),
    }
}

/// Returns the indices of the maps that got one.
fn give_default_sizes(object: &mut xdplane_object::Object) -> Vec<u32> {
    let mut sized = Vec::new();
    for (index, spec) in (0..).zip(&mut object.maps) {
        if let Some(size) = loader::default_size(spec) {
            spec.max_entries = size;
            sized.push(index);
        }
        if let Some(inner) = &mut spec.inner {
            inner.max_entries = loader::default_size(inner).unwrap_or(inner.max_entries);
        }
    }
    sized
}
