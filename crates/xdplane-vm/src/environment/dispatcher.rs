//! The dispatcher: links a new generation of code whenever a program array changes.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use xdplane_abi::helper::PacketEffect;
use xdplane_abi::map_type::update;
use xdplane_maps::Source;

use super::Environment;
use crate::analysis::ImageWords;
use crate::codegen::MachineCode;
use crate::error::LoadError;
use crate::limits;
use crate::link::x86::Router;
use crate::link::{Generation, Plan};

/// A change to one slot of a program array.
#[derive(Clone, Copy, Debug)]
pub struct SlotChange {
    /// The array's index in the environment.
    pub array: u32,
    /// Which of its slots.
    pub index: u32,
    /// The [id](crate::Program::id) of the slot's new program. `None` empties it.
    pub program: Option<u32>,
}

/// The id of the program in each filled slot, by array and index.
type Slots = BTreeMap<(u32, u32), u32>;

#[derive(Debug)]
pub(crate) struct Dispatcher {
    /// Held throughout a change, which may compile. Workers never take it.
    state: Mutex<State>,
    latest: Mutex<Arc<Generation>>,
    /// The address of `latest`. No other generation can have that of one which a worker holds.
    latest_address: AtomicUsize,
    /// The most that a target of any generation has done, as a number. It never falls, since a batch
    /// that was made ready for one generation may run on another.
    packet_effect: AtomicU8,
}

#[derive(Debug)]
struct State {
    plan: Plan,
    /// Whether targets notice truncated bytes, as they do from the first truncated packet on.
    watches_truncated: bool,
    /// Generations that a worker may still hold, kept so that no worker has to unmap one.
    retired: Vec<Arc<Generation>>,
}

impl Dispatcher {
    pub(crate) fn new() -> Self {
        let latest = Arc::new(Generation::default());
        let plan = Plan {
            entries: BTreeMap::new(),
            router: None,
            most_bytes: limits::MAX_DISPATCHER_BYTES,
        };
        Self {
            state: Mutex::new(State { plan, watches_truncated: false, retired: Vec::new() }),
            latest_address: AtomicUsize::new(Arc::as_ptr(&latest).addr()),
            latest: Mutex::new(latest),
            packet_effect: AtomicU8::new(0),
        }
    }

    /// The generation to run a batch on, given the one that the worker had.
    #[inline]
    pub(crate) fn refresh(&self, held: Option<Arc<Generation>>) -> Arc<Generation> {
        match held {
            Some(held) if Arc::as_ptr(&held).addr() == self.latest_address.load(Acquire) => held,
            _ => self.latest(),
        }
    }

    #[inline]
    pub(crate) fn packet_effect(&self) -> PacketEffect {
        use PacketEffect::{None, Pulls, Resizes, Writes};
        [None, Writes, Pulls, Resizes][usize::from(self.packet_effect.load(Acquire))]
    }

    /// What the programs in the arrays use of their contexts.
    pub(crate) fn image(&self) -> ImageWords {
        lock(&self.latest).image
    }

    #[cold]
    fn latest(&self) -> Arc<Generation> {
        Arc::clone(&lock(&self.latest))
    }

    fn publish(&self, state: &mut State, generation: Generation) {
        self.packet_effect.fetch_max(generation.packet as u8, Release);
        let generation = Arc::new(generation);
        let mut latest = lock(&self.latest);
        self.latest_address.store(Arc::as_ptr(&generation).addr(), Release);
        state.retired.push(std::mem::replace(&mut latest, generation));
        drop(latest);
        state.retired.retain(|old| Arc::strong_count(old) > 1);
    }
}

impl Environment {
    /// Makes all the changes, or after an error none. Any thread may call this while workers run:
    /// each batch that starts afterwards sees them. Returns how many of the slots held a program.
    pub fn change_slots(&self, changes: &[SlotChange]) -> Result<usize, LoadError> {
        let mut state = lock(&self.dispatcher.state);
        let (mut slots, mut were_filled) = (self.slots(), 0);
        for change in changes {
            self.check(change)?;
            let old = match change.program {
                Some(program) => slots.insert((change.array, change.index), program),
                None => slots.remove(&(change.array, change.index)),
            };
            were_filled += usize::from(old.is_some());
        }
        if were_filled == 0 && changes.iter().all(|change| change.program.is_none()) {
            return Ok(0);
        }
        let generation = self.link(&state, &slots)?;
        changes.iter().for_each(|change| self.store(change));
        self.dispatcher.publish(&mut state, generation);
        Ok(were_filled)
    }

    /// Puts the batch loop of a program that makes tail calls into this and every later generation.
    pub(crate) fn add_entry(&self, program: u32, code: MachineCode) -> Result<(), LoadError> {
        let mut state = lock(&self.dispatcher.state);
        let old = state.plan.entries.insert(program, code);
        match self.link(&state, &self.slots()) {
            Ok(generation) => self.dispatcher.publish(&mut state, generation),
            Err(error) if old.is_none() => {
                state.plan.entries.remove(&program);
                return Err(error);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Makes the targets in later generations fit for truncated packets.
    pub(crate) fn watch_truncated_in_targets(&self) {
        lock(&self.dispatcher.state).watches_truncated = true;
    }

    /// Replaces the way in which later generations reach a variable target, to measure another.
    ///
    /// # Safety
    /// The router's code runs unchecked. It must lead to the slot's program and change no register
    /// but the flags.
    #[expect(unsafe_code, reason = "the caller supplies machine code")]
    pub unsafe fn route_by(&self, router: Router) {
        lock(&self.dispatcher.state).plan.router = Some(router);
    }

    /// For tests: lowers the limit on a later generation's size, so that making it fails.
    #[doc(hidden)]
    pub fn limit_dispatcher(&self, bytes: usize) {
        lock(&self.dispatcher.state).plan.most_bytes = bytes.min(limits::MAX_DISPATCHER_BYTES);
    }

    fn link(&self, state: &State, slots: &Slots) -> Result<Generation, LoadError> {
        let program = |id| self.program(id).expect("a slot is checked before it is filled");
        let code_of = |id| program(id).as_target(self, state.watches_truncated);
        let mut generation = Generation::link(self, &state.plan, slots, code_of)?;
        for info in slots.values().map(|&id| &program(id).info) {
            generation.needs_cleanup |= info.needs_cleanup;
            generation.image = generation.image.with(info.image);
            generation.packet = generation.packet.max(info.packet);
        }
        Ok(generation)
    }

    fn slots(&self) -> Slots {
        let mut slots = Slots::new();
        let maps = (0..).map_while(|index| Some((index, self.map_or_reason(index)?)));
        for (array, map) in maps.filter_map(|(index, map)| Some((index, map.as_ref().ok()?))) {
            let (mut key, mut next) = ([0; 4], 0);
            while map.definition().kind.holds_programs()
                && let Some(index) = map.next_entry(next, &mut key)
            {
                let program = map.reference(&key).filter(|&id| self.program(id).is_some());
                slots.extend(program.map(|program| ((array, index), program)));
                next = index + 1;
            }
        }
        slots
    }

    fn check(&self, &SlotChange { array, index, program }: &SlotChange) -> Result<(), LoadError> {
        let array = self.map(array).map(|map| map.definition());
        let problem = match array.filter(|array| array.kind.holds_programs()) {
            None => "the map is not a prog_array".into(),
            Some(array) if index >= array.max_entries => {
                format!("index {index} is past its end: its max_entries is {}", array.max_entries)
            }
            _ if program.is_some_and(|id| self.program(id).is_none()) => "no such program".into(),
            _ => return Ok(()),
        };
        Err(LoadError::Limit(problem))
    }

    /// Once checked, a change can fail only by emptying a slot that is empty.
    fn store(&self, change: &SlotChange) {
        let key = change.index.to_le_bytes();
        let _ = self.map(change.array).map(|array| match change.program {
            Some(program) => array.update(&key, Source::Host(&program.to_le_bytes()), update::ANY),
            None => array.delete(&key),
        });
    }
}

/// Nothing here is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
