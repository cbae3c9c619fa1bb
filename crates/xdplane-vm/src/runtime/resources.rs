//! The arena, the maps and the network that the programs of one engine share.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use xdplane_arena::{Addr, Arena};
use xdplane_maps::Map;

use super::conntrack::ConnectionTable;
use super::directory::Directory;
use super::timers::Registry;
use super::{CodeGenerator, LoopbackOnly, Network, RxInfo};
use crate::isa::{MapOrReason, globals_of};

/// The part of an [`Environment`](crate::Environment) that programs and helpers use.
#[derive(Debug)]
pub struct Resources {
    /// Holds every frame, stack and map value.
    pub arena: Arc<Arena>,
    /// How many [`Cpu`](crate::Cpu)s may run at once.
    pub workers: u32,
    /// Whether the host is expected to change maps while packets run.
    pub is_live: bool,
    /// Decides the random numbers and the SYN cookies.
    pub seed: u64,
    /// How many jiffies make a second.
    pub hz: u32,
    /// Answers `bpf_fib_lookup` and `bpf_check_mtu`.
    pub network: Arc<dyn Network>,
    /// Answers the kernel functions of connection tracking.
    pub connections: Arc<ConnectionTable>,
    /// Whether the user has said that the host has no sockets, as the engine has none.
    pub has_no_sockets: bool,
    /// Where replayed packets arrive.
    pub rx: RxInfo,
    pub(crate) code_generator: CodeGenerator,
    pub(crate) directory: Directory,
    pub(crate) timers: Registry,
    /// What must be noted of a batch before it runs: see `program/arrivals.rs`.
    pub(crate) noted_on_arrival: AtomicU8,
    /// Generated code holds addresses within maps, so none is ever removed.
    maps: boxcar::Vec<MapOrReason>,
    /// The indices of those whose size is a guess.
    guessed: boxcar::Vec<u32>,
}

impl Resources {
    pub(crate) fn new(arena: Arc<Arena>, workers: u32) -> Self {
        Self {
            arena,
            workers,
            is_live: false,
            seed: 0,
            hz: xdplane_object::DEFAULT_HZ,
            network: Arc::new(LoopbackOnly),
            connections: Arc::default(),
            has_no_sockets: false,
            rx: RxInfo::default(),
            code_generator: CodeGenerator::for_host(),
            directory: Directory::new(),
            timers: Registry::new(),
            noted_on_arrival: AtomicU8::new(0),
            maps: boxcar::Vec::new(),
            guessed: boxcar::Vec::new(),
        }
    }

    /// Compiles every program with Cranelift, as on a processor that has no other code generator. This
    /// is for tests and comparisons, and must come before any program is loaded.
    pub fn use_cranelift(&mut self) {
        self.code_generator = CodeGenerator::Cranelift;
    }

    /// Whether a running program has nobody to race with.
    pub(crate) fn has_exclusive_access(&self) -> bool {
        self.workers == 1 && !self.is_live
    }

    /// Adds a map and returns its index. An object's maps come first, in its order.
    pub fn add_map(&self, map: MapOrReason) -> u32 {
        let index = self.maps.push(map) as u32;
        if let Some(map) = self.map(index) {
            self.directory.add(index, map, &self.arena);
            if map.definition().guessed {
                self.guessed.push(index);
            }
            if map.timers().is_some() {
                self.timers.maps.push(index);
            }
        }
        index
    }

    /// Whether any of the programs can start a timer, or has inherited one.
    #[inline]
    pub fn has_timers(&self) -> bool {
        !self.timers.callbacks.is_empty()
    }

    /// A map that has [outgrown](Map::is_outgrown) the size that was guessed for it.
    #[inline]
    pub fn outgrown(&self) -> Option<&Map> {
        if self.guessed.is_empty() {
            return None;
        }
        self.guessed.iter().filter_map(|(_, &index)| self.map(index)).find(|map| map.is_outgrown())
    }

    /// What was added at `index`.
    #[inline]
    pub fn map_or_reason(&self, index: u32) -> Option<&MapOrReason> {
        self.maps.get(index as usize)
    }

    /// The map at `index`, if it could be made.
    #[inline]
    pub fn map(&self, index: u32) -> Option<&Map> {
        self.map_or_reason(index)?.as_deref().ok()
    }

    /// A map that can hold globals, and where they start.
    pub(crate) fn globals(&self, index: u32) -> Option<(&Map, Addr)> {
        let map = self.map(index)?;
        Some((map, globals_of(map)?))
    }
}
