//! Chooses the size of a replay's batches, and when a worker reports its progress.

use std::time::{Duration, Instant};

use crate::types::MAX_BATCH;

/// How often counters are collected and a request to stop is checked.
pub(super) const TICK: Duration = Duration::from_millis(10);

/// A packet takes nanoseconds, or milliseconds if the program loops until its fuel is gone. So a
/// batch starts as one packet, and grows only while batches are quick.
pub(super) struct BatchSizer {
    batch: usize,
    /// Packets since the clock was read.
    untimed: usize,
    last_reading: Instant,
    last_tick: Instant,
}

impl BatchSizer {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { batch: 1, untimed: 0, last_reading: now, last_tick: now }
    }

    pub fn batch(&self) -> usize {
        self.batch
    }

    /// Notes other work that takes about as long as a packet.
    pub fn add_work(&mut self) {
        self.untimed += 1;
    }

    /// Notes that some packets have run, and returns whether a tick has passed.
    #[inline]
    pub fn ticks_after(&mut self, packets: usize) -> bool {
        self.untimed += packets;
        self.untimed >= self.batch && self.ticks()
    }

    /// Reads the clock, and returns whether a tick has passed.
    pub fn ticks(&mut self) -> bool {
        let now = Instant::now();
        let was_slow = now - self.last_reading > TICK;
        self.batch = if was_slow { 1 } else { MAX_BATCH.min(self.batch * 2) };
        (self.untimed, self.last_reading) = (0, now);
        let is_due = now - self.last_tick >= TICK;
        if is_due {
            self.last_tick = now;
        }
        is_due
    }
}
