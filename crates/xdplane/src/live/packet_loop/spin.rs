//! When a reader that finds nothing goes to sleep.
//!
//! Waking it costs the CPU that receives packets as well as its own, so under load it should keep
//! looking between bursts. But a trickle of packets must not keep a CPU busy. So each packet earns
//! a little looking.

use std::hint;
use std::time::{Duration, Instant};

use super::shared::Shared;

const SPIN_PER_PACKET: Duration = Duration::from_micros(10);
const MOST: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(in crate::live) struct SpinBudget {
    never_sleeps: bool,
    /// Since it was last asked. The packet path only counts, and reads no clock.
    packets: usize,
    until: Instant,
}

impl SpinBudget {
    pub fn new(common: &Shared) -> Self {
        Self { never_sleeps: common.settings.busy_poll, packets: 0, until: Instant::now() }
    }

    #[inline]
    pub fn earn(&mut self, packets: usize) {
        self.packets += packets;
    }

    pub fn is_spent(&mut self) -> bool {
        let (now, packets) = (Instant::now(), std::mem::take(&mut self.packets));
        let earned = SPIN_PER_PACKET * packets.try_into().unwrap_or(u32::MAX);
        self.until = (self.until.max(now) + earned).min(now + MOST);
        !self.never_sleeps && self.until <= now
    }

    /// Each look takes the ring's cache line from the sender, so looks must not come too often.
    pub fn pause() {
        (0..64).for_each(|_| hint::spin_loop());
    }
}
