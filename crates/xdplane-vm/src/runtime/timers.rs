//! What the helpers for timers need: which callbacks there are, and which one is running.
//!
//! The timers themselves belong to their maps. `program/timers.rs` fires them.

use std::sync::atomic::AtomicU64;

use xdplane_arena::Addr;
use xdplane_object::ProgramKind;

use super::Resources;

/// A function that has been loaded as the callback for one map's timers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Callback {
    /// Stands for the linked program that has the function. No other in the process has the same,
    /// and an environment that inherits the callback keeps it.
    pub family: u32,
    pub function: usize,
    /// The kind of that linked program.
    pub kind: ProgramKind,
    /// The map, or a map of maps for the timers of its inner maps.
    pub home: u32,
    /// The id of the program that calls the function.
    pub program: u32,
    pub is_inherited: bool,
}

impl Callback {
    /// What a timer holds to lead here.
    pub(crate) fn id(&self) -> u64 {
        u64::from(self.family) << 32 | self.function as u64
    }

    /// Whether it can be called for the timers of the map with this index.
    pub(crate) fn serves(&self, index: u32, resources: &Resources) -> bool {
        let both = || resources.map(self.home).zip(resources.map(index));
        self.home == index
            || both().is_some_and(|(home, map)| home.definition().accepts_inner(map.definition()))
    }
}

/// The part of the [`Resources`] that concerns timers.
#[derive(Debug)]
pub(crate) struct Registry {
    /// The indices of the maps whose values have timers.
    pub maps: boxcar::Vec<u32>,
    pub callbacks: boxcar::Vec<Callback>,
    /// The id and the family of each program that sets a callback, or is one.
    pub families: boxcar::Vec<(u32, u32)>,
    /// No timer that a packet starts expires sooner than this many nanoseconds later.
    pub least_delay: AtomicU64,
}

impl Registry {
    pub(super) fn new() -> Self {
        let (maps, callbacks, families) = Default::default();
        Self { maps, callbacks, families, least_delay: AtomicU64::new(u64::MAX) }
    }

    pub(crate) fn callbacks(&self) -> impl Iterator<Item = &Callback> {
        self.callbacks.iter().map(|(_, callback)| callback)
    }

    pub(crate) fn family_of(&self, program: u32) -> Option<u32> {
        self.families.iter().find_map(|(_, &(id, family))| (id == program).then_some(family))
    }
}

/// One worker's state for timers.
#[derive(Debug, Default)]
pub struct TimerState {
    /// Whether it also fires the timers of the other workers, in their name. They must all take
    /// turns on one thread.
    pub serves_all_workers: bool,
    /// The time up to which it has fired them.
    pub(crate) clock: u64,
    /// Whether it has ever had more callbacks to run at once than it could.
    pub(crate) has_fallen_behind: bool,
    pub(crate) running: Option<Running>,
    /// That of the entry whose timer fired last.
    pub(crate) key: Vec<u8>,
}

/// The timer whose callback is running.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Running {
    pub map: u32,
    pub value: Addr,
    /// See [`xdplane_maps::Alarm::streak`].
    pub streak: u32,
    /// The time that the clock is moving to.
    pub until: u64,
    /// Whether a timer that is started for before then must wait until afterwards.
    pub is_behind: bool,
}
