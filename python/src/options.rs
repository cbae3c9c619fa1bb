//! Programs, and the options with which they are loaded.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use pyo3::prelude::*;
use xdplane::{
    Backend, Conntrack, EngineBuilder, KernelTypes, MapFile, ProgramSource, Routes, Snapshot,
    Verdict,
};

use crate::errors::{Error, Result};

#[pyclass(frozen, from_py_object, module = "xdplane._native")]
#[derive(Clone)]
pub struct Program(pub ProgramSource);

#[pymethods]
impl Program {
    #[new]
    fn new(py: Python<'_>, folder: PathBuf, name: OsString) -> Result<Self> {
        Ok(Self(py.detach(|| ProgramSource::open_in(folder, name))?))
    }

    #[getter]
    fn path(&self) -> Option<PathBuf> {
        self.0.path().map(Into::into)
    }
}

#[derive(FromPyObject)]
enum Setting {
    Text(String),
    Bytes(Vec<u8>),
}

/// `None` leaves a choice to the program, which may be a snapshot with settings of its own.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    programs: Vec<Program>,
    set: Vec<(String, Setting)>,
    map_size: Vec<(String, u32)>,
    inner_size: Vec<(String, u32)>,
    inner_map: Vec<(String, String)>,
    map_type: Vec<(String, String)>,
    pub event_type: Vec<(String, String)>,
    hook: Vec<(String, String)>,
    priority: Vec<(String, u32)>,
    chain_on: Vec<(String, Vec<u32>)>,
    backend: Option<String>,
    workers: Option<usize>,
    seed: Option<u64>,
    fuel: Option<u32>,
    ifindex: Option<u32>,
    queue: Option<u32>,
    /// Nanoseconds since 1970.
    boot_time: Option<u64>,
    no_sockets: bool,
    routes: Option<PathBuf>,
    conntrack: Option<PathBuf>,
    btf: Option<PathBuf>,
    load_maps: Option<PathBuf>,
    /// The map file of an engine that is being copied.
    copied_maps: Option<String>,
}

impl Options {
    pub fn build(&self) -> Result<xdplane::Engine> {
        let mut engine = self.builder()?.build()?;
        for (field, type_name) in &self.map_type {
            engine.set_map_type(field, type_name)?;
        }
        if let Some(nanoseconds) = self.boot_time {
            engine.set_boot_time(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds))?;
        }
        Ok(engine)
    }

    pub fn builder(&self) -> Result<EngineBuilder> {
        let mut builder = self.chain()?;
        for (name, value) in &self.set {
            builder = match value {
                Setting::Text(text) => builder.set(name, text),
                Setting::Bytes(bytes) => builder.set_bytes(name, bytes),
            };
        }
        builder = self.map_size.iter().fold(builder, |it, (name, size)| it.map_size(name, *size));
        builder = self.inner_size.iter().fold(builder, |it, (name, n)| it.inner_size(name, *n));
        builder = self.inner_map.iter().fold(builder, |it, (name, like)| it.inner_map(name, like));
        for (function, hook) in &self.hook {
            builder = builder.hook(function, hook.parse().map_err(Error::invalid)?);
        }
        let backend = self.backend.as_deref().map(backend).transpose()?;
        builder = backend.into_iter().fold(builder, EngineBuilder::backend);
        builder = self.workers.into_iter().fold(builder, EngineBuilder::workers);
        builder = self.seed.into_iter().fold(builder, EngineBuilder::seed);
        builder = self.fuel.into_iter().fold(builder, EngineBuilder::fuel);
        builder = self.ifindex.into_iter().fold(builder, EngineBuilder::ifindex);
        builder = self.queue.into_iter().fold(builder, EngineBuilder::queue);
        if self.no_sockets {
            builder = builder.no_sockets();
        }
        if let Some(path) = &self.routes {
            builder = builder.routes(&Routes::open(path)?);
        }
        if let Some(path) = &self.conntrack {
            builder = builder.conntrack(&Conntrack::open(path)?);
        }
        if let Some(path) = &self.btf {
            builder = builder.btf(&KernelTypes::open(path)?);
        }
        if let Some(path) = &self.load_maps {
            builder = match Snapshot::is_at(path) {
                true => builder.starting_from(&Snapshot::open(path)?),
                false => builder.maps(&MapFile::open(path)?),
            };
        }
        if let Some(text) = &self.copied_maps {
            builder = builder.maps(&MapFile::from_reader(text.as_bytes())?);
        }
        Ok(builder)
    }

    fn chain(&self) -> Result<EngineBuilder> {
        let programs = Vec::from_iter(self.programs.iter().map(|program| &program.0));
        let mut builders = Vec::from_iter(programs.iter().map(|program| program.builder()));
        for (name, priority) in &self.priority {
            for at in ProgramSource::positions(&programs, name)? {
                builders[at] = builders[at].clone().priority(*priority);
            }
        }
        for (name, codes) in &self.chain_on {
            for at in ProgramSource::positions(&programs, name)? {
                let verdicts = codes.iter().copied().map(Verdict::from_code);
                builders[at] = builders[at].clone().chain_on(verdicts);
            }
        }
        let chain = builders.into_iter().reduce(EngineBuilder::then);
        chain.ok_or_else(|| Error::invalid("name at least one program".into()))
    }
}

fn backend(name: &str) -> Result<Backend> {
    match name {
        "jit" => Ok(Backend::Jit),
        "interp" => Ok(Backend::Interpreter),
        "kernel" => Ok(Backend::Kernel),
        _ => Err(Error::invalid(format!("the backend is jit, interp or kernel, not `{name}`"))),
    }
}
