//! What could make two right answers differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use xdplane_abi::helper::{Clock, Source};
use xdplane_abi::map_type::{Class, flags};
use xdplane_abi::remedy::Remedy;
use xdplane_maps::{Definition, Map};

use crate::engine::Runtime;
use crate::{Backend, Engine, Outcome};

/// Linux moves this many free entries of an LRU map to a CPU at once, evicting to make them up.
const LRU_BATCH: u64 = 128;

pub(super) struct Nondeterminism {
    /// Those that hold from the first packet on.
    always: BTreeSet<String>,
    /// The engine's LRU maps, each with the most entries that it has had.
    lru: Vec<(Arc<Map>, u64)>,
    /// The first packet whose result depended on each thing that a replay lacks, in words.
    unknowns: BTreeMap<xdplane_vm::Unknown, String>,
    /// Where one side is the kernel.
    kernel_cpus: Option<u64>,
}

impl Nondeterminism {
    pub fn new(sides: [&Engine; 2]) -> Self {
        let kernel_cpus = sides.iter().find_map(|engine| match &engine.runtime {
            Runtime::Kernel(kernel) => Some(kernel.loaded().possible_cpus() as u64),
            Runtime::Vm(_) => None,
        });
        let mut causes = Self {
            always: BTreeSet::new(),
            lru: Vec::new(),
            unknowns: BTreeMap::new(),
            kernel_cpus,
        };
        for engine in sides.into_iter().filter(|engine| engine.backend() != Backend::Kernel) {
            let maps = reachable_maps(engine);
            if kernel_cpus.is_some() {
                causes.always.extend(kernel_causes(engine, &maps));
            }
            let is_lru = |map: &Arc<Map>| map.definition().kind.evicts();
            causes.lru.extend(maps.into_iter().filter(is_lru).map(|map| (map, 0)));
        }
        causes.watch();
        causes
    }

    /// Notes how full the LRU maps are now.
    pub fn watch(&mut self) {
        for (map, peak) in &mut self.lru {
            *peak = map.len().max(*peak);
        }
    }

    /// Records what a packet's result depended on, as the engine saw it. Against the kernel, which
    /// has the real routes and sockets, those matter only if the two sides differ.
    pub fn note_unknowns(&mut self, packet: u64, sides: [&Engine; 2], outcomes: &[Outcome; 2]) {
        let ours = sides.iter().zip(outcomes).filter(|(side, _)| side.backend() != Backend::Kernel);
        for unknown in ours.flat_map(|(_, outcome)| outcome.unknowns()) {
            if self.kernel_cpus.is_none() || !unknown.cause.suits_bare_host() {
                let describe = || format!("packet {packet}: {unknown}");
                self.unknowns.entry(unknown.cause).or_insert_with(describe);
            }
        }
        // No timer fires in the kernel, which is right for as long as none does in the engine.
        if self.kernel_cpus.is_some() && outcomes.iter().any(|side| !side.timers().is_empty()) {
            self.unknowns.entry(xdplane_vm::Unknown::KernelTimers).or_insert_with(|| {
                format!(
                    "packet {packet}: a timer has fired in the engine, and the kernel's timers \
                     cannot follow the packets' clock; only the packets before it can be compared"
                )
            });
        }
    }

    /// Why even two sides that have agreed may differ on a live host, one sentence each.
    pub fn unknowns(&self) -> impl Iterator<Item = String> {
        self.unknowns.values().cloned()
    }

    /// Those that hold so far, one sentence each.
    pub fn list(&self) -> Vec<String> {
        let evictions = self.lru.iter().filter_map(|(map, peak)| self.eviction(map, *peak));
        self.always
            .iter()
            .cloned()
            .chain(evictions)
            .chain(self.unknowns())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    fn eviction(&self, map: &Map, peak: u64) -> Option<String> {
        let Definition { name, max_entries, flags, .. } = map.definition();
        let advice = format!("give it room with {}", Remedy::MapSize.with(name).with("N"));
        if map.evictions() > 0 {
            return Some(format!("LRU map `{name}` has evicted entries; {advice}"));
        }
        let cpus = self.kernel_cpus?;
        let shares = if flags & flags::NO_COMMON_LRU == 0 { 1 } else { cpus };
        let batches = if flags & flags::NO_COMMON_LRU == 0 { cpus } else { 0 };
        let may_have_evicted =
            peak > 0 && peak + LRU_BATCH * batches >= u64::from(*max_entries) / shares;
        may_have_evicted.then(|| {
            format!(
                "LRU map `{name}` has held {peak} of {max_entries} entries, and Linux evicts \
                 before a map is full; {advice}"
            )
        })
    }
}

/// The maps that programs name, and the inner maps of those.
fn reachable_maps(engine: &Engine) -> Vec<Arc<Map>> {
    let vm_map = |index: usize| engine.map_at(index).ok()?.store.vm().cloned();
    let mut maps: Vec<_> = engine.runtime.maps_in_use().into_iter().filter_map(vm_map).collect();
    let outers = maps.iter().filter(|map| map.definition().kind.holds_maps());
    let inner = outers.flat_map(|outer| outer.keys().filter_map(|key| outer.reference(&key)));
    let inner: Vec<_> = inner.filter_map(|index| vm_map(index as usize)).collect();
    maps.extend(inner);
    maps
}

fn kernel_causes(engine: &Engine, maps: &[Arc<Map>]) -> Vec<String> {
    let helpers = engine.runtime.vm_programs().flat_map(xdplane_vm::Program::helpers);
    let mut causes = Vec::new();
    let leftovers =
        engine.runtime.vm_programs().flat_map(|it| it.unwritten_leaks().into_iter().next());
    causes.extend(leftovers.map(|found| format!("{}: {}", found.place, found.message)));
    for helper in helpers {
        let cause = match helper.reads {
            Some(Source::Clock(Clock::Cookie)) => "the kernel's secret for SYN cookies",
            Some(Source::FlowHash) => "the kernel's secret for hashing flows",
            Some(Source::Routes) => "this host's routes and neighbours",
            Some(Source::Interfaces) => "this host's MTUs",
            Some(Source::Connections) => "a connection table that starts empty, and the real clock",
            Some(Source::SocketTable) => "this host's sockets",
            _ => continue,
        };
        causes.push(format!("in the kernel, {helper} depends on {cause}"));
    }
    let iterates = engine
        .calls(|helper| helper.map_operation == Some(xdplane_abi::map_type::Operation::ForEach));
    for Definition { name, kind, flags, .. } in maps.iter().map(|map| map.definition()) {
        match *kind {
            kind if kind.class() == Class::Set && flags & flags::ZERO_SEED == 0 => causes.push(
                format!("Linux seeds Bloom filter `{name}` at random, so its false positives vary"),
            ),
            kind if kind.properties().random_order && iterates => {
                causes.push(format!(
                    "bpf_for_each_map_elem may visit `{name}`, whose order is random in Linux"
                ));
            }
            _ => {}
        }
    }
    causes
}
