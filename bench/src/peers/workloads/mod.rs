//! What every peer starts from: a program, its maps' contents, and packets.

mod builtin;
mod corpus;
mod flow;

use anyhow::Result;
use fastrand::Rng;
use xdplane::unstable::bench::Layout;
use xdplane::{Backend, Engine, EngineBuilder, Object};

/// Packets in a warm workload.
const WARM: usize = 4096;

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// What xdplane should reach on a workload.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// This many times the faster of DPDK and rbpf, and close to native.
    Speedup(f64),
    /// Counts towards the mean speed-up over the kernel.
    Kernel,
    None,
}

pub struct WorkloadSpec {
    pub name: &'static str,
    pub goal: Goal,
    make: fn(&mut Rng) -> Result<Workload>,
}

pub const WORKLOADS: [WorkloadSpec; 10] = [
    WorkloadSpec { name: "count", goal: Goal::Speedup(2.5), make: builtin::count },
    WorkloadSpec { name: "bounce", goal: Goal::Speedup(1.25), make: builtin::bounce },
    WorkloadSpec { name: "flows-64k", goal: Goal::Speedup(3.0), make: builtin::flows_64k },
    WorkloadSpec { name: "flows-1m", goal: Goal::Speedup(3.5), make: builtin::flows_1m },
    WorkloadSpec { name: "count-cold", goal: Goal::None, make: builtin::count_cold },
    WorkloadSpec { name: "block", goal: Goal::Kernel, make: builtin::block },
    WorkloadSpec { name: "tunnel", goal: Goal::Kernel, make: corpus::tunnel },
    WorkloadSpec { name: "balancer", goal: Goal::Kernel, make: corpus::balancer },
    WorkloadSpec { name: "firewall", goal: Goal::Kernel, make: corpus::firewall },
    WorkloadSpec { name: "xdp-filter", goal: Goal::Kernel, make: corpus::xdp_filter },
];

impl WorkloadSpec {
    /// The seed is fixed, so that every run gets the same workload.
    pub fn make(&self) -> Result<Workload> {
        (self.make)(&mut Rng::with_seed(1))
    }
}

pub struct Workload {
    builder: EngineBuilder,
    /// The program's name, if it is a built-in.
    pub builtin: Option<&'static str>,
    pub packets: Vec<Vec<u8>>,
    pub layout: Layout,
    /// By map.
    pub contents: Vec<(&'static str, Entries)>,
    /// The maps that the program changes.
    pub written: &'static [&'static str],
    /// Whether a packet with this return code and these bytes did the lookups being measured.
    pub takes_long_path: fn(u32, &[u8]) -> bool,
}

impl Workload {
    fn new(object: &Object, packets: Vec<Vec<u8>>) -> Self {
        Self {
            builder: Engine::builder(object),
            builtin: None,
            packets,
            layout: Layout::Packed,
            contents: Vec::new(),
            written: &[],
            takes_long_path: |_, _| true,
        }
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
