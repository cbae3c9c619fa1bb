//! The peers, and the check that they agree.

use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xdplane::unstable::bench::{EngineLoop, Layout, PacketLoop};
use xdplane::{Backend, Engine};

use super::workloads::Workload;
use super::{native, unchecked};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Peer {
    /// Our JIT, with every safety measure
    Xdplane,
    /// librte_bpf's JIT, with our maps behind a plain helper
    Dpdk,
    /// The same, with a helper that is fitted to the key
    DpdkFitted,
    /// rbpf's JIT, with our maps behind a plain helper
    Rbpf,
    /// LLVM at -O3, with inline arrays and our other maps behind a plain helper
    Llvm,
    /// Linux's JIT and maps, less the harness; needs root
    Kernel,
    /// The same C by clang -O2 -march=native, with its maps and helpers inlined
    Native,
    /// The same, with xdplane's hash table inlined in place of its own
    NativeOurs,
}

/// A peer with the program loaded, and with its own maps and packets.
pub trait LoadedPeer: PacketLoop {
    fn values(&self, map: &str, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>>;

    /// The events of the packets that `results` ran last.
    fn events(&self) -> &[Vec<u8>] {
        &[]
    }
}

impl Peer {
    /// An error explains why this peer cannot run the workload.
    pub fn load(self, workload: &Workload) -> Result<Box<dyn LoadedPeer>> {
        match self {
            Self::Xdplane => Ok(Box::new(engine_loop(workload, Backend::Jit)?)),
            Self::Dpdk => unchecked::dpdk(workload, false),
            Self::DpdkFitted => unchecked::dpdk(workload, true),
            Self::Rbpf => unchecked::rbpf(workload),
            Self::Llvm => unchecked::llvm(workload),
            Self::Kernel => {
                let is_cold = workload.layout == Layout::Scattered;
                ensure!(!is_cold, "a test run has one buffer, so its frame is never cold");
                Ok(Box::new(engine_loop(workload, Backend::Kernel)?))
            }
            Self::Native => native::load(workload, false),
            Self::NativeOurs => native::load(workload, true),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

pub fn engine_loop(workload: &Workload, backend: Backend) -> Result<EngineLoop> {
    let engine = workload.engine(backend)?;
    workload.fill(&engine)?;
    Ok(EngineLoop::new(engine, &workload.packets, workload.layout)?)
}

impl LoadedPeer for EngineLoop {
    fn values(&self, map: &str, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        values(&self.engine, map, keys)
    }

    fn events(&self) -> &[Vec<u8>] {
        &self.events
    }
}

pub fn values(engine: &Engine, map: &str, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
    let map = engine.map(map)?;
    keys.iter().map(|key| Ok(map.get(key)?)).collect()
}

/// What xdplane did with a workload's first packets, which every peer must do too.
pub struct Expected {
    results: Vec<(u32, Vec<u8>)>,
    make_comparable: fn(u32, &mut [u8]),
    events: Vec<Vec<u8>>,
    maps: Vec<MapContents>,
}

struct MapContents {
    name: &'static str,
    keys: Vec<Vec<u8>>,
    values: Vec<Option<Vec<u8>>>,
}

impl Expected {
    pub fn of(ours: &mut EngineLoop, workload: &Workload, packets: usize) -> Result<Self> {
        let make_comparable = workload.make_comparable;
        let mut results = ours.results(0..packets.min(workload.packets.len()))?;
        results.iter_mut().for_each(|(code, bytes)| make_comparable(*code, bytes));
        let count =
            results.iter().filter(|(code, bytes)| (workload.takes_long_path)(*code, bytes)).count();
        ensure!(count > results.len() / 20, "only {count} packets take the program's long path");
        ensure!(results.iter().all(|&(code, _)| code != 0), "xdplane aborts packets");
        let contents = |&name| {
            let keys = ours.engine.map(name)?.keys()?;
            Ok(MapContents { name, values: ours.values(name, &keys)?, keys })
        };
        let maps = workload.written.iter().map(contents).collect::<Result<_>>()?;
        Ok(Self { results, make_comparable, events: ours.events.clone(), maps })
    }

    /// `loaded` must not have run yet.
    pub fn check(&self, loaded: &mut dyn LoadedPeer) -> Result<()> {
        let results = loaded.results(0..self.results.len()).context("it cannot run the packets")?;
        for (index, (ours, mut theirs)) in self.results.iter().zip(results).enumerate() {
            (self.make_comparable)(theirs.0, &mut theirs.1);
            ensure!(*ours == theirs, "packet {index} ends as {theirs:02x?}, not {ours:02x?}");
        }
        ensure!(loaded.events() == self.events, "it emits other events");
        for MapContents { name, keys, values } in &self.maps {
            ensure!(loaded.values(name, keys)? == *values, "map `{name}` ends with other values");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peers::group::Group;
    use crate::peers::workloads::{WORKLOADS, WorkloadSpec};

    #[test]
    fn peers_agree_and_one_that_has_counted_more_is_caught() {
        let count = WORKLOADS[0].make().unwrap();
        let mut ours = engine_loop(&count, Backend::Jit).unwrap();
        let expected = Expected::of(&mut ours, &count, 100).unwrap();
        for peer in Peer::value_variants() {
            let Ok(mut loaded) = peer.load(&count).inspect_err(|why| println!("{peer}: {why}"))
            else {
                continue;
            };
            expected.check(&mut *loaded).unwrap();
            let again = expected.check(&mut *loaded).unwrap_err().to_string();
            assert_eq!(again, "map `protocols` ends with other values", "{peer}");
        }
    }

    #[test]
    fn peers_agree_on_the_workloads_of_our_own_programs() {
        let is_own = |spec: &&WorkloadSpec| {
            [Group::Loops, Group::Helpers].contains(&spec.group) || spec.name.starts_with("rules")
        };
        for spec in WORKLOADS.iter().filter(is_own) {
            let Ok(workload) = spec.make().inspect_err(|why| println!("{why}")) else { continue };
            let mut ours = engine_loop(&workload, Backend::Jit).unwrap();
            let expected = Expected::of(&mut ours, &workload, 2000).unwrap();
            for peer in [Peer::Llvm, Peer::Kernel, Peer::Native] {
                match peer.load(&workload) {
                    Ok(mut loaded) => expected.check(&mut *loaded).expect(spec.name),
                    Err(why) => println!("{}, {peer}: {why}", spec.name),
                }
            }
        }
    }
}
