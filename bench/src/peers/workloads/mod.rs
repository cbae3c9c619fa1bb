//! What every peer starts from: a program, its maps' contents, and packets.

mod builtin;
mod corpus;
mod flow;
mod linux;
mod list;
mod own;
mod rules;
mod synproxy;
mod tc;

use std::path::PathBuf;

use anyhow::Result;
use fastrand::Rng;
pub use list::{WORKLOADS, WorkloadSpec};
use xdplane::unstable::bench::Layout;
use xdplane::{Backend, Engine, EngineBuilder, Object};

use super::clang::{self, Cpu};

/// Packets in a warm workload.
const WARM: usize = 4096;

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

pub struct Workload {
    pub name: &'static str,
    builder: EngineBuilder,
    /// The program's name, if it is a built-in.
    pub builtin: Option<&'static str>,
    /// The C for the native build, or why there is none.
    pub source: Result<PathBuf, String>,
    pub packets: Vec<Vec<u8>>,
    pub layout: Layout,
    /// By map.
    pub contents: Vec<(&'static str, Entries)>,
    /// The maps that the program changes.
    pub written: &'static [&'static str],
    /// Whether a packet with this return code and these bytes did the lookups being measured.
    pub takes_long_path: fn(u32, &[u8]) -> bool,
    /// Hides the bytes of a finished packet in which runtimes may differ.
    pub make_comparable: fn(u32, &mut [u8]),
}

impl Workload {
    fn new(object: &Object, packets: Vec<Vec<u8>>) -> Self {
        Self {
            name: "",
            builder: Engine::builder(object),
            builtin: None,
            source: Err("the object comes without its source".into()),
            packets,
            layout: Layout::Packed,
            contents: Vec::new(),
            written: &[],
            takes_long_path: |_, _| true,
            make_comparable: |_, _| {},
        }
    }

    fn compiled(source: PathBuf, cpu: Cpu, packets: Vec<Vec<u8>>) -> Result<Self> {
        let object = Object::open(clang::for_ebpf(&source, cpu)?)?;
        Ok(Self { source: Ok(source), ..Self::new(&object, packets) })
    }

    fn configured(self, configure: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        Self { builder: configure(self.builder), ..self }
    }

    fn with_entries<K: Into<Vec<u8>>, V: Into<Vec<u8>>>(
        mut self,
        map: &'static str,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value.into()));
        self.contents.push((map, entries.collect()));
        self
    }

    /// With the default options, and its maps still empty.
    pub fn engine(&self, backend: Backend) -> Result<Engine> {
        Ok(self.builder.clone().backend(backend).build()?)
    }

    pub fn fill(&self, engine: &Engine) -> Result<()> {
        for (name, entries) in &self.contents {
            let map = engine.map(name)?;
            entries.iter().try_for_each(|(key, value)| map.insert(key, value))?;
        }
        Ok(())
    }
}

fn pick<T: Copy>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())]
}

fn several<T>(count: usize, make: impl FnMut() -> T) -> Vec<T> {
    std::iter::repeat_with(make).take(count).collect()
}
