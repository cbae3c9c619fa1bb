//! Tracks the queues that have had packets recently, so that a worker can skip idle ones.

use std::ops::Deref;

/// A set of indices into a worker's queues.
#[derive(Debug, Default)]
pub(in crate::live) struct ActiveQueues {
    locations: Vec<usize>,
    /// By place.
    is_listed: Vec<bool>,
}

impl ActiveQueues {
    #[inline]
    pub fn add(&mut self, at: usize) {
        if self.is_listed.get(at) != Some(&true) {
            self.is_listed.resize(self.is_listed.len().max(at + 1), false);
            self.is_listed[at] = true;
            self.locations.push(at);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.locations.drain(..).for_each(|at| self.is_listed[at] = false);
    }
}

impl Deref for ActiveQueues {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.locations
    }
}
