//! `queue` and `stack`.
//!
//! Programs only ever copy items in and out, so the items live outside the arena, under one lock,
//! in a buffer that grows with their number.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use xdplane_arena::{Addr, Arena};

use crate::store::Store;
use crate::{Definition, Errno, Kind, Source, update};

#[derive(Debug)]
pub(crate) struct Queue {
    arena: Arc<Arena>,
    item_size: usize,
    max_bytes: usize,
    newest_first: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The items end to end, oldest first.
    bytes: VecDeque<u8>,
    /// An item on its way in or out, in one piece.
    passing: Vec<u8>,
}

impl Queue {
    pub(crate) fn new(arena: &Arc<Arena>, definition: &Definition) -> Self {
        let item_size = definition.value_size as usize;
        Self {
            arena: Arc::clone(arena),
            item_size,
            max_bytes: item_size * definition.max_entries as usize,
            newest_first: definition.kind == Kind::STACK,
            state: Mutex::default(),
        }
    }

    /// Copies the next item to `to`, and returns its place.
    fn copy_next(&self, state: &mut State, to: Addr) -> Result<Range<usize>, Errno> {
        let Some(newest) = state.bytes.len().checked_sub(self.item_size) else {
            self.arena.zero(to, self.item_size as u32);
            return Err(Errno::NoEntry);
        };
        let start = if self.newest_first { newest } else { 0 };
        let place = start..start + self.item_size;
        let item = match state.bytes.as_slices().0.get(place.clone()) {
            Some(in_one_piece) => in_one_piece,
            None => {
                state.passing.clear();
                state.passing.extend(state.bytes.range(place.clone()));
                &state.passing
            }
        };
        self.arena.write(to, item);
        Ok(place)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for Queue {
    fn len(&self) -> u32 {
        (self.state().bytes.len() / self.item_size) as u32
    }

    fn push(&self, value: Source<'_>, flags: u64) -> Result<(), Errno> {
        if flags != update::ANY && flags != update::EXIST {
            return Err(Errno::Invalid);
        }
        let State { bytes, passing } = &mut *self.state();
        if bytes.len() == self.max_bytes {
            if flags != update::EXIST {
                return Err(Errno::TooBig);
            }
            bytes.drain(..self.item_size);
        }
        passing.resize(self.item_size, 0);
        value.copy_to(&self.arena, passing);
        bytes.extend(passing.iter());
        Ok(())
    }

    fn pop(&self, to: Addr) -> Result<(), Errno> {
        let mut state = self.state();
        let place = self.copy_next(&mut state, to)?;
        state.bytes.drain(place);
        Ok(())
    }

    fn peek(&self, at: Addr) -> Result<(), Errno> {
        self.copy_next(&mut self.state(), at).map(drop)
    }

    fn items(&self) -> Vec<Vec<u8>> {
        self.state().bytes.make_contiguous().chunks(self.item_size).map(Vec::from).collect()
    }
}
