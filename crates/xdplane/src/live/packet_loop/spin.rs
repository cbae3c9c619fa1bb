//! Decides how long an idle thread spins before it sleeps.
//!
//! A wake-up costs time on the CPU that receives packets too, so under load a thread should keep
//! polling between bursts. But a trickle of packets must not keep a CPU busy. So each packet adds a
//! little time to a budget for spinning.

use std::hint;
use std::time::{Duration, Instant};

use super::shared::Shared;

const SPIN_PER_PACKET: Duration = Duration::from_micros(10);
const MOST: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(in crate::live) struct SpinBudget {
    never_sleeps: bool,
    /// Packets since the last check. The packet path only counts them, and reads no clock.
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

    /// Each poll takes the ring's cache line from its producer, so polls must be spaced out.
    pub fn pause() {
        (0..64).for_each(|_| hint::spin_loop());
    }
}
