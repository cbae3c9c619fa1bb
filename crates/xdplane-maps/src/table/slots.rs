//! Which of a table's slots are free.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Hands out the slot freed last, as Linux does, and a fresh one only when none is free.
#[derive(Debug)]
#[repr(align(128))]
pub(super) struct Slots {
    max_entries: u32,
    capacity: u32,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    entries: u32,
    ever_used: u32,
    free: Vec<u32>,
}

impl Slots {
    pub(super) fn new(max_entries: u32, capacity: u32) -> Self {
        Self { max_entries, capacity, state: Mutex::default() }
    }

    /// A slot and the number of entries, once `added` (0 or 1) more are counted; `None` if full.
    pub(super) fn take(&self, added: u32) -> Option<(u32, u32)> {
        loop {
            let mut state = self.state();
            if added > self.max_entries - state.entries {
                return None;
            }
            if state.free.is_empty() && state.ever_used < self.capacity {
                let fresh = state.ever_used;
                state.ever_used += 1;
                state.free.push(fresh);
            }
            if let Some(slot) = state.free.pop() {
                state.entries += added;
                return Some((slot, state.entries));
            }
            // Every spare is in a replacement under way, which waits for nothing.
            drop(state);
            std::thread::yield_now();
        }
    }

    /// Frees a slot, and counts `removed` (0 or 1) entries fewer.
    pub(super) fn give_back(&self, slot: u32, removed: u32) {
        let mut state = self.state();
        state.entries -= removed;
        state.free.push(slot);
    }

    pub(super) fn entries(&self) -> u32 {
        self.state().entries
    }

    /// No slot from this one on has held an entry.
    pub(super) fn ever_used(&self) -> u32 {
        self.state().ever_used
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
