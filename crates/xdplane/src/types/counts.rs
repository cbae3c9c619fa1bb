//! The packet counters behind a report.

use crate::Loss;
use std::collections::BTreeMap;
use xdplane_io::Skip;
use xdplane_vm::{Firing, Frame};

/// Enough to spread the cost of a batch, and few enough to stay in the first-level cache.
pub(crate) const MAX_BATCH: usize = 256;

/// ABORTED to REDIRECT.
pub(crate) const VERDICTS: usize = xdplane_abi::verdict::xdp::NAMES.len();

#[derive(Clone, Debug, Default)]
pub(crate) struct PacketCounts {
    /// By return code. Unknown codes are under ABORTED.
    pub verdicts: [u64; VERDICTS],
    pub bytes: u64,
    pub snapped: u64,
    /// Packets whose results depended on something that the engine lacks.
    pub unknown: u64,
    pub events: u64,
    pub congestion: u64,
    /// Runs of timers' callbacks, and those of them that faulted.
    pub timers: u64,
    pub timer_faults: u64,
    pub clones: u64,
    pub skips: BTreeMap<Skip, u64>,
    /// The number of the first packet with an unknown return code, and that code.
    pub first_unknown: Option<(u64, u32)>,
    /// Live packets that reached a socket by direct receive. They are among those redirected.
    pub direct: u64,
    /// Live packets that were put on a transmit ring.
    pub queued: u64,
    /// By cause.
    pub lost: [u64; Loss::ALL.len()],
}

impl PacketCounts {
    /// Counts a batch's verdicts, and returns whether any is unknown.
    #[inline]
    pub fn add_verdicts(&mut self, frames: &[Frame]) -> bool {
        const BITS: u32 = 10;
        const _: () = assert!(MAX_BATCH < 1 << BITS);
        // Six counters in one register. In memory, each increment would wait for the one before.
        let slot = |frame: &Frame| frame.verdict.min(VERDICTS as u32);
        let packed: u64 = frames.iter().map(|frame| 1 << (slot(frame) * BITS)).sum();
        let count = |slot: usize| packed >> (slot as u32 * BITS) & ((1 << BITS) - 1);
        for (code, total) in self.verdicts.iter_mut().enumerate() {
            *total += count(code);
        }
        self.verdicts[0] += count(VERDICTS);
        count(VERDICTS) > 0
    }

    /// As `add_verdicts`, but also returns the verdict if the whole batch has the same valid one.
    #[inline]
    pub fn add_live_verdicts(&mut self, frames: &[Frame]) -> (Option<u32>, bool) {
        let first = frames.first().map_or(0, |frame| frame.verdict);
        let differences = frames.iter().fold(0, |bits, frame| bits | (frame.verdict ^ first));
        match self.verdicts.get_mut(first as usize) {
            Some(total) if differences == 0 => {
                *total += frames.len() as u64;
                (Some(first), false)
            }
            _ => (None, self.add_verdicts(frames)),
        }
    }

    pub fn add_firing(&mut self, firing: &Firing<'_>) {
        self.timers += 1;
        self.timer_faults += u64::from(firing.fault.is_some());
        self.events += firing.events.count() as u64;
    }

    pub fn add(&mut self, other: &Self) {
        for (total, more) in self.verdicts.iter_mut().zip(other.verdicts) {
            *total += more;
        }
        self.bytes += other.bytes;
        self.snapped += other.snapped;
        self.unknown += other.unknown;
        self.events += other.events;
        self.congestion += other.congestion;
        self.timers += other.timers;
        self.timer_faults += other.timer_faults;
        self.clones += other.clones;
        self.direct += other.direct;
        self.queued += other.queued;
        self.lost.iter_mut().zip(other.lost).for_each(|(total, more)| *total += more);
        for (&reason, more) in &other.skips {
            *self.skips.entry(reason).or_default() += more;
        }
        self.first_unknown = self.first_unknown.into_iter().chain(other.first_unknown).min();
    }
}
