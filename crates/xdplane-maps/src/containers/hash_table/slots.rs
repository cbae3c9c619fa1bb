//! Which of a table's slots are free.

use xdplane_arena::sync::yield_now;
use xdplane_arena::{BatchGuard, BatchMutex};

/// Hands out the slot freed last, as Linux does, and a fresh one only when none is free.
#[derive(Debug)]
pub(super) struct Slots {
    state: BatchMutex<State>,
    /// With one worker, a writer holds `state` from start to end, and needs no other lock.
    has_one_worker: bool,
}

#[derive(Debug, Default)]
struct State {
    max_entries: u32,
    capacity: u32,
    entries: u32,
    ever_used: u32,
    evictions: u64,
    free: Vec<u32>,
}

/// Why a slot is freed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Removal {
    Replaced,
    Deleted,
    Evicted,
}

impl Slots {
    pub(super) fn new(max_entries: u32, capacity: u32, workers: u32) -> Self {
        let state = BatchMutex::new(State { max_entries, capacity, ..State::default() }, workers);
        Self { state, has_one_worker: workers == 1 }
    }

    /// The thread may call no other method until it has dropped the result.
    #[inline(always)]
    pub(super) fn writer(&self) -> Writer<'_> {
        Writer { slots: self, held: self.has_one_worker.then(|| self.state.lock()) }
    }

    pub(super) fn entries(&self) -> u32 {
        self.state.lock().entries
    }

    /// No slot from this one on has held an entry.
    #[inline]
    pub(super) fn ever_used(&self) -> u32 {
        self.state.lock().ever_used
    }

    pub(super) fn evictions(&self) -> u64 {
        self.state.lock().evictions
    }
}

/// The slots, during one change to the table.
pub(super) struct Writer<'a> {
    slots: &'a Slots,
    held: Option<BatchGuard<'a, State>>,
}

impl Writer<'_> {
    /// Whether every other writer is kept out of the whole table.
    #[inline]
    pub(super) fn is_exclusive(&self) -> bool {
        self.held.is_some()
    }

    /// A slot and the number of entries, once `added` (0 or 1) more are counted; `None` if full.
    #[inline(always)]
    pub(super) fn take(&mut self, added: u32) -> Option<(u32, u32)> {
        loop {
            let taken = self.with(|state| {
                (added <= state.max_entries - state.entries).then(|| state.take(added))
            });
            match taken? {
                Some(taken) => return Some(taken),
                // Every spare is in a replacement under way, which waits for nothing.
                None => yield_now(),
            }
        }
    }

    #[inline(always)]
    pub(super) fn release(&mut self, slot: u32, removal: Removal) {
        self.with(|state| {
            state.entries -= u32::from(removal != Removal::Replaced);
            state.evictions += u64::from(removal == Removal::Evicted);
            state.free.push(slot);
        });
    }

    #[inline(always)]
    fn with<T>(&mut self, change: impl FnOnce(&mut State) -> T) -> T {
        match &mut self.held {
            Some(state) => change(state),
            None => change(&mut self.slots.state.lock()),
        }
    }
}

impl State {
    #[inline]
    fn take(&mut self, added: u32) -> Option<(u32, u32)> {
        let slot = self.free.pop().or_else(|| {
            (self.ever_used < self.capacity).then(|| {
                self.ever_used += 1;
                self.ever_used - 1
            })
        })?;
        self.entries += added;
        Some((slot, self.entries))
    }
}
