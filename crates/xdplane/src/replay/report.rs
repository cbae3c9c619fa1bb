//! The totals of a replay.

use std::fmt;
use std::time::Duration;

use super::tally::Counts;
use crate::{Fault, Verdict};

/// What a replay has done.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(super) counts: Counts,
    pub(super) fault_sites: Vec<FaultSite>,
    pub(super) elapsed: Duration,
    pub(super) fraction_done: Option<f64>,
}

impl Report {
    /// All packets: the sum of the verdicts and of those skipped.
    pub fn packets(&self) -> u64 {
        self.counts.verdicts.iter().sum::<u64>() + self.skipped()
    }

    /// The bytes of the frames that the program ran on, as it got them.
    pub fn bytes(&self) -> u64 {
        self.counts.bytes
    }

    /// The real time taken.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// How much of the run is done, from 0 to 1, unless there is no telling.
    pub fn fraction_done(&self) -> Option<f64> {
        self.fraction_done
    }

    /// How many packets got this verdict. Faults and unknown codes count as ABORTED.
    pub fn verdict(&self, verdict: Verdict) -> u64 {
        let verdicts = &self.counts.verdicts;
        *verdicts.get(verdict.code() as usize).unwrap_or(&verdicts[0])
    }

    /// The number of the first packet whose return code Linux does not know, and that code.
    pub fn first_unknown_code(&self) -> Option<(u64, u32)> {
        self.counts.first_unknown
    }

    /// How many packets ended in a fault.
    pub fn faults(&self) -> u64 {
        self.fault_sites.iter().map(FaultSite::count).sum()
    }

    /// The places that have faulted. The list only grows at its end.
    pub fn fault_sites(&self) -> &[FaultSite] {
        &self.fault_sites
    }

    /// How many [`Event`](crate::Event)s the program emitted.
    pub fn events(&self) -> u64 {
        self.counts.events
    }

    /// For how many packets a `cgroup_skb` egress program asked the sender to slow down.
    pub fn congestion(&self) -> u64 {
        self.counts.congestion
    }

    /// How many packets no program could run on.
    pub fn skipped(&self) -> u64 {
        self.counts.skips.values().sum()
    }

    /// Each reason for a skip, with its number of packets.
    pub fn skips(&self) -> impl Iterator<Item = (impl fmt::Display + use<>, u64)> {
        self.counts.skips.iter().map(|(reason, packets)| (*reason, *packets))
    }

    /// How many packets ran without their end, which the capture's snap length had cut off.
    pub fn snapped(&self) -> u64 {
        self.counts.snapped
    }
}

/// A source line that has faulted; without line information, an instruction.
#[derive(Clone, Debug)]
pub struct FaultSite {
    pub(super) fault: Fault,
    pub(super) packet: u64,
    pub(super) count: u64,
}

impl FaultSite {
    /// The first fault here.
    pub fn fault(&self) -> &Fault {
        &self.fault
    }

    /// The number of the packet that had it.
    pub fn packet(&self) -> u64 {
        self.packet
    }

    /// How many packets have faulted here.
    pub fn count(&self) -> u64 {
        self.count
    }
}
