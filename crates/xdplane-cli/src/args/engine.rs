//! The options that say how a program is loaded.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Error, Result, ensure};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use xdplane::{
    Backend, Conntrack, Engine, EngineBuilder, KernelTypes, MapFile, Routes, Snapshot, TextLoad,
};

use super::chain::ChainArgs;
use super::map_text::{self, MapTextArgs, MapTexts};
use super::redirect::RedirectArgs;
use super::values;
use crate::load::input::{self, Input, Stream};
use crate::load::program::{self, Program};
use crate::process::console;

// These fields are part of the control protocol. A run never opens their paths: it gets the files'
// contents with the request.
#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// Set a global variable before the program is loaded, even a const volatile one (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::assignment)]
    set: Vec<(String, String)>,

    /// Set a map's max_entries (repeatable)
    #[arg(long, value_name = "NAME=N", value_parser = values::map_size)]
    map_size: Vec<(String, u32)>,

    /// Set the max_entries of the inner maps of a map of maps (repeatable)
    #[arg(long, value_name = "OUTER=N", value_parser = values::map_size)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inner_size: Vec<(String, u32)>,

    #[command(flatten)]
    pub map_text: MapTextArgs,

    /// Use the object's MAP as the inner map template of a map of maps that declares none
    /// (repeatable)
    #[arg(long, value_name = "OUTER=MAP", value_parser = values::assignment)]
    inner_map: Vec<(String, String)>,

    /// Answer bpf_fib_lookup and bpf_check_mtu from the saved output of ip addr, ip route, ip -6
    /// route and ip neigh
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_name")]
    pub routes: Option<PathBuf>,

    /// Answer the conntrack kfuncs from the saved output of conntrack -L
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_name", skip_serializing_if = "Option::is_none")]
    conntrack: Option<PathBuf>,

    /// Assume that the host has no sockets for these packets, so that socket lookups find nothing
    #[arg(long)]
    #[serde(skip)]
    no_sockets: bool,

    /// The index of the interface that replayed packets arrive on or leave by [default: 1]
    #[arg(long, value_name = "N", value_parser = values::positive::<u32>)]
    #[serde(skip_serializing_if = "Option::is_none")]
    ifindex: Option<u32>,

    /// The receive queue that replayed packets arrive on [default: 0]
    #[arg(long, value_name = "N")]
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<u32>,

    /// When the host booted, for the clocks that count from boot: seconds since 1970, or an RFC
    /// 3339 time [default: the time in a loaded dump, or else 1970]
    #[arg(long, value_name = "TIME", value_parser = values::moment)]
    #[serde(skip_serializing_if = "Option::is_none")]
    boot_time: Option<SystemTime>,

    /// Start with an empty map instead of reusing that of running programs or a snapshot
    /// (repeatable)
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    pub fresh_map: Vec<String>,

    /// Start from the maps and globals in a file that --dump-maps wrote, or from a snapshot's state
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_name")]
    pub load_maps: Option<PathBuf>,

    /// Resolve CO-RE relocations against the kernel types in this BTF or ELF file
    /// [default: the running kernel's]
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_name", skip_serializing_if = "Option::is_none")]
    pub btf: Option<PathBuf>,

    /// Put a function of the object into a program array (repeatable)
    #[arg(long, value_name = "MAP:KEY=FUNCTION", value_parser = values::tail_call)]
    tail_call: Vec<(String, u32, String)>,

    #[command(flatten)]
    pub redirects: RedirectArgs,

    /// Print the whole verifier log if the kernel rejects the program
    #[arg(long)]
    pub verifier_log: bool,

    /// Run the program in the JIT, in the reference interpreter, or in Linux, which needs root
    /// [default: jit; kernel for run -i]
    #[arg(long, value_enum)]
    backend: Option<BackendName>,

    /// Spread the flows over N worker threads, each of which the program sees as a CPU [default: 1;
    /// on an interface, one for each queue]
    #[arg(long, value_name = "N", value_parser = values::positive::<usize>)]
    workers: Option<usize>,

    /// Seed the generator and the program's random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// The loop iterations that one packet may take before it faults [default: 1M]
    #[arg(long, value_name = "N", value_parser = values::positive::<u32>)]
    fuel: Option<u32>,

    #[command(flatten)]
    pub chain: ChainArgs,
}

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BackendName {
    Jit,
    Interp,
    Kernel,
}

impl From<BackendName> for Backend {
    fn from(name: BackendName) -> Self {
        match name {
            BackendName::Jit => Self::Jit,
            BackendName::Interp => Self::Interpreter,
            BackendName::Kernel => Self::Kernel,
        }
    }
}

fn as_name<S: serde::Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(to)
}

/// The files that options name. Each is read once, as it may be a pipe.
pub struct Files {
    routes: Option<Routes>,
    conntrack: Option<Conntrack>,
    maps: Option<MapFile>,
    snapshot: Option<Snapshot>,
    btf: Option<KernelTypes>,
    texts: MapTexts,
}

impl Files {
    /// Reads to its end each list that comes through a pipe. Other lists are read as they are
    /// loaded.
    pub fn complete(self) -> Result<Self> {
        self.texts.wait().map(|()| self)
    }

    /// Gives the programs the state in a snapshot.
    pub fn starting_from(self, snapshot: &Snapshot) -> Result<Self> {
        ensure!(self.snapshot.is_none(), "--load-maps is a second snapshot; give only one");
        Ok(Self { snapshot: Some(snapshot.clone()), ..self })
    }

    /// Without those that change the programs: see [`EngineArgs::of_host`].
    pub fn of_host(&self) -> Result<Self> {
        let (routes, conntrack, btf) =
            (self.routes.clone(), self.conntrack.clone(), self.btf.clone());
        let texts = MapTextArgs::default().open(Stream::open)?;
        Ok(Self { routes, conntrack, maps: None, snapshot: None, btf, texts })
    }
}

impl EngineArgs {
    pub fn backend(&self) -> Backend {
        self.chosen_backend().unwrap_or_default()
    }

    pub fn chosen_backend(&self) -> Option<Backend> {
        self.backend.map(Into::into)
    }

    /// The same, for a packet that arrived on a queue unless the user has chosen one.
    pub fn on_queue(&self, queue: u32) -> Self {
        Self { queue: self.queue.or(Some(queue)), ..self.clone() }
    }

    pub fn workers(&self) -> usize {
        self.workers.unwrap_or(1)
    }

    pub fn chosen_workers(&self) -> Option<usize> {
        self.workers
    }

    /// The files that options name, each with its option.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, Option<&Path>)> {
        let own = [
            ("--routes", self.routes.as_deref()),
            ("--load-maps", self.load_maps.as_deref()),
            ("--btf", self.btf.as_deref()),
            ("--conntrack", self.conntrack.as_deref()),
        ];
        own.into_iter().chain(self.map_text.files())
    }

    /// The file of `--load-maps`, if that is a snapshot.
    pub fn snapshot_path(&self) -> Option<&Path> {
        self.load_maps.as_deref().filter(|path| Snapshot::is_at(path))
    }

    /// Only the options that describe the host and the run, and none that change the programs.
    pub fn of_host(&self) -> Self {
        let Self {
            no_sockets, ifindex, queue, boot_time, verifier_log, backend, seed, fuel, ..
        } = *self;
        Self {
            no_sockets,
            ifindex,
            queue,
            boot_time,
            verifier_log,
            backend,
            seed,
            fuel,
            ..Self::default()
        }
    }

    /// For a comparison with the kernel, whose test run receives on interface 1 whatever a snapshot
    /// says.
    pub fn as_in_test_run(&self) -> Self {
        Self { ifindex: self.ifindex.or(Some(1)), ..self.clone() }
    }

    pub fn files(&self) -> Result<Files> {
        let routes = self.routes.as_ref().map(Routes::open).transpose()?;
        let snapshot = self.snapshot_path().map(Snapshot::open).transpose()?;
        let maps = self.load_maps.as_ref().filter(|_| snapshot.is_none());
        let maps = maps.map(MapFile::open).transpose()?;
        let btf = self.btf.as_ref().map(KernelTypes::open).transpose()?;
        let conntrack = self.conntrack.as_ref().map(Conntrack::open).transpose()?;
        Ok(Files {
            routes,
            conntrack,
            maps,
            snapshot,
            btf,
            texts: self.map_text.open(Stream::open)?,
        })
    }

    /// Like [`files`](Self::files), from the contents that a client sent in the order of
    /// [`inputs`](Self::inputs).
    pub fn files_from(&self, sent: &mut impl Iterator<Item = Input>) -> Result<Files> {
        let mut take = |path: &Option<_>| path.as_ref().map(|_| input::next(sent)).transpose();
        let (routes, maps, btf) = (take(&self.routes)?, take(&self.load_maps)?, take(&self.btf)?);
        let conntrack = take(&self.conntrack)?;
        Ok(Files {
            conntrack: conntrack
                .map(|it| Conntrack::from_bytes(&it.bytes).context(it.name))
                .transpose()?,
            snapshot: None,
            texts: self.map_text.open(|_| input::next(sent).map(Stream::from))?,
            routes: routes.map(|it| Routes::from_bytes(&it.bytes).context(it.name)).transpose()?,
            maps: maps
                .map(|it| MapFile::from_reader(&it.bytes[..]).context(it.name))
                .transpose()?,
            btf: btf.map(|it| KernelTypes::from_bytes(&it.bytes).context(it.name)).transpose()?,
        })
    }

    /// Loads one program, or a chain.
    pub fn load(&self, programs: &[Program]) -> Result<Engine> {
        self.load_on(self.backend(), programs, &self.files()?)
    }

    pub fn load_on(&self, backend: Backend, programs: &[Program], files: &Files) -> Result<Engine> {
        let built = self.builder(programs, files)?.backend(backend).build();
        let mut engine = built.map_err(|error| self.with_log(error))?;
        self.fill(&mut engine, programs, files).map(|_| engine)
    }

    /// A builder with every option but the backend. Call [`fill`](Self::fill) on its engine.
    pub fn builder(&self, programs: &[Program], files: &Files) -> Result<EngineBuilder> {
        let mut builder = self.chain.builder(programs)?.workers(self.workers()).seed(self.seed);
        builder = self.fuel.into_iter().fold(builder, EngineBuilder::fuel);
        builder = self.ifindex.into_iter().fold(builder, EngineBuilder::ifindex);
        builder = self.queue.into_iter().fold(builder, EngineBuilder::queue);
        builder = files.routes.iter().fold(builder, EngineBuilder::routes);
        builder = files.conntrack.iter().fold(builder, EngineBuilder::conntrack);
        builder = files.maps.iter().fold(builder, EngineBuilder::maps);
        builder = files.snapshot.iter().fold(builder, EngineBuilder::starting_from);
        builder = self.fresh_map.iter().fold(builder, EngineBuilder::fresh_map);
        builder = files.btf.iter().fold(builder, EngineBuilder::btf);
        if self.no_sockets {
            builder = builder.no_sockets();
        }
        for (name, value) in &self.set {
            builder = builder.set(name, value);
        }
        for (name, size) in &self.map_size {
            builder = builder.map_size(name, *size);
        }
        for (outer, size) in &self.inner_size {
            builder = builder.inner_size(outer, *size);
        }
        for (outer, like) in &self.inner_map {
            builder = builder.inner_map(outer, like);
        }
        Ok(builder)
    }

    /// The names that `--set` is given.
    pub fn globals(&self) -> impl Iterator<Item = &str> {
        self.set.iter().map(|(name, _)| name.as_str())
    }

    /// A sentence for each entry that [`fill`](Self::fill) sets without a list.
    pub fn entries(&self) -> Vec<String> {
        let calls = self.tail_call.iter().map(|(map, key, it)| (&**map, *key, format!("`{it}`")));
        let all = calls.chain(self.redirects.entries());
        all.map(|(map, key, value)| format!("map `{map}`: entry {key} is {value}")).collect()
    }

    /// Applies the options that need the maps to exist. Returns what each map's lists do to it.
    pub fn fill(
        &self,
        engine: &mut Engine,
        programs: &[Program],
        files: &Files,
    ) -> Result<Vec<(String, TextLoad)>> {
        let label = program::label(programs);
        for (map, key, function) in &self.tail_call {
            let done =
                engine.insert_program(map, *key, function).map_err(|error| self.with_log(error));
            done.with_context(|| format!("{label}: --tail-call {map}:{key}={function}"))?;
        }
        self.redirects.apply(engine).with_context(|| label)?;
        let loads = files.texts.apply(engine)?;
        match self.boot_time {
            Some(time) => engine.set_boot_time(time).context("--boot-time")?,
            None => follow_boot_times(engine, &loads)?,
        }
        Ok(loads)
    }

    pub fn with_log(&self, error: xdplane::Error) -> Error {
        match error.verifier_log().filter(|log| !log.is_empty()) {
            Some(log) if self.verifier_log => console::say(log.trim_end()),
            Some(_) => return Error::msg(format!("{error}\n--verifier-log shows the whole log")),
            None => {}
        }
        error.into()
    }
}

/// Sets a replay's clocks as on the host that the lists were dumped from.
fn follow_boot_times(engine: &mut Engine, loads: &[(String, TextLoad)]) -> Result<()> {
    for (name, load) in loads {
        match (load.boot_time(), engine.boot_time()) {
            (_, own) if engine.is_live() => map_text::note_other_boot(name, load, own),
            (Some(dumped), None) => engine.set_boot_time(dumped)?,
            (Some(dumped), Some(known)) if map_text::is_other_boot(dumped, known) => {
                let [dumped, known] = [dumped, known].map(humantime::format_rfc3339_seconds);
                anyhow::bail!(
                    "the list for `{name}` is from a host that booted at {dumped}, and another dump \
                     from one that booted at {known}; choose one with --boot-time"
                );
            }
            _ => {}
        }
    }
    Ok(())
}
