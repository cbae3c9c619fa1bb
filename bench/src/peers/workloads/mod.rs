//! What every peer starts from: a program, its maps' contents, and packets.

mod builtin;
mod corpus;
mod flow;

use anyhow::Result;
use fastrand::Rng;
use xdplane::bench::Layout;
use xdplane::{Backend, Engine, EngineBuilder, Object};

/// Packets in a warm workload.
const WARM: usize = 4096;

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// What xdplane should reach on a workload.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// This many times the faster of DPDK and rbpf, and close to native.
    Lead(f64),
    /// A part in the mean lead over the kernel.
    Kernel,
    None,
}

pub struct Recipe {
    pub name: &'static str,
    pub goal: Goal,
    make: fn(&mut Rng) -> Result<Workload>,
}

pub const RECIPES: [Recipe; 10] = [
    Recipe { name: "count", goal: Goal::Lead(2.5), make: builtin::count },
    Recipe { name: "bounce", goal: Goal::Lead(1.25), make: builtin::bounce },
    Recipe { name: "flows-64k", goal: Goal::Lead(3.0), make: builtin::flows_64k },
    Recipe { name: "flows-1m", goal: Goal::Lead(3.5), make: builtin::flows_1m },
    Recipe { name: "count-cold", goal: Goal::None, make: builtin::count_cold },
    Recipe { name: "block", goal: Goal::Kernel, make: builtin::block },
    Recipe { name: "tunnel", goal: Goal::Kernel, make: corpus::tunnel },
    Recipe { name: "balancer", goal: Goal::Kernel, make: corpus::balancer },
    Recipe { name: "firewall", goal: Goal::Kernel, make: corpus::firewall },
    Recipe { name: "xdp-filter", goal: Goal::Kernel, make: corpus::xdp_filter },
];

impl Recipe {
    /// The same every time.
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
    /// Whether a packet that ends so has been through the lookups that the workload is about.
    pub is_deep: fn(u32, &[u8]) -> bool,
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
            is_deep: |_, _| true,
        }
    }

    fn configured(self, configure: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        Self { builder: configure(self.builder), ..self }
    }

    fn holding<K: Into<Vec<u8>>, V: Into<Vec<u8>>>(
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
