//! The totals of a run.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::PacketCounts;
use crate::{Fault, Loss, Unknown, Verdict};

/// What a replay or a live run has done.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) counts: PacketCounts,
    pub(crate) fault_sites: Vec<FaultSite>,
    pub(crate) sites: HashMap<FaultLocation, usize>,
    pub(crate) unknown_causes: Vec<UnknownCause>,
    pub(crate) elapsed: Duration,
    pub(crate) fraction_done: Option<f64>,
}

/// Faults are grouped by source line, since unrolling and inlining repeat one line many times.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FaultLocation {
    Line(Arc<str>, u32),
    Instruction { program: u32, pc: usize },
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

    /// The same totals, with a different elapsed time.
    pub(crate) fn over(self, elapsed: Duration) -> Self {
        Self { elapsed, ..self }
    }

    /// How much of the run is done, from 0 to 1, if that is known.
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

    /// How many packets, and how many callbacks of timers, ended in a fault.
    pub fn faults(&self) -> u64 {
        self.fault_sites.iter().map(FaultSite::count).sum()
    }

    /// How many times a timer has fired.
    pub fn timers(&self) -> u64 {
        self.counts.timers
    }

    /// How many of the [`faults`](Self::faults) were in the callback of a timer.
    pub fn timer_faults(&self) -> u64 {
        self.counts.timer_faults
    }

    /// The places that have faulted. The list only grows at its end.
    pub fn fault_sites(&self) -> &[FaultSite] {
        &self.fault_sites
    }

    /// How many packets' results depended on something that the engine lacks. They count under the
    /// verdicts that they got, but a live host may give others.
    pub fn unknown(&self) -> u64 {
        self.counts.unknown
    }

    /// What those depended on. The list only grows at its end.
    pub fn unknown_causes(&self) -> &[UnknownCause] {
        &self.unknown_causes
    }

    /// How many [`Event`](crate::Event)s the program emitted.
    pub fn events(&self) -> u64 {
        self.counts.events
    }

    /// For how many packets a `cgroup_skb` egress program asked the sender to slow down.
    pub fn congestion(&self) -> u64 {
        self.counts.congestion
    }

    /// How many copies tc programs sent with `bpf_clone_redirect`. They are not among the packets.
    pub fn clones(&self) -> u64 {
        self.counts.clones
    }

    /// How many packets no program could run on.
    pub fn skipped(&self) -> u64 {
        self.counts.skips.values().sum()
    }

    /// Each reason for a skip, with its number of packets.
    pub fn skips(&self) -> impl Iterator<Item = (impl fmt::Display + use<>, u64)> {
        self.counts.skips.iter().map(|(reason, packets)| (*reason, *packets))
    }

    /// How many packets the capture's snap length had cut. They ran at their original lengths.
    pub fn snapped(&self) -> u64 {
        self.counts.snapped
    }

    /// How many live packets reached a socket by direct receive. They count as REDIRECT.
    pub fn direct(&self) -> u64 {
        self.counts.direct
    }

    /// How many live packets the engine and its sockets have sent out of an interface.
    pub fn sent(&self) -> u64 {
        self.counts.queued.saturating_sub(self.lost(Loss::TxDropped))
    }

    /// How many live packets were lost for this cause.
    pub fn lost(&self, cause: Loss) -> u64 {
        self.counts.lost[cause as usize]
    }

    /// Each cause for which live packets were lost, with their number.
    pub fn losses(&self) -> impl Iterator<Item = (Loss, u64)> + use<> {
        Loss::ALL.into_iter().zip(self.counts.lost).filter(|&(_, packets)| packets > 0)
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.counts.add(&other.counts);
        self.add_unknowns(other.unknown_causes.iter().cloned());
        for site in &other.fault_sites {
            self.add_faults(site.location.clone(), site.packet, site.count, || site.fault.clone());
        }
    }

    pub(crate) fn add_unknowns(&mut self, causes: impl IntoIterator<Item = UnknownCause>) {
        for more in causes {
            let mut known = self.unknown_causes.iter_mut();
            match known.find(|known| known.unknown.cause == more.unknown.cause) {
                // A slower worker may bring an earlier packet.
                Some(known) if more.packet < known.packet => {
                    *known = UnknownCause { count: known.count + more.count, ..more };
                }
                Some(known) => known.count += more.count,
                None => self.unknown_causes.push(more),
            }
        }
    }

    /// Counts `count` faults at one location, the first of them on `packet`.
    pub(crate) fn add_faults(
        &mut self,
        location: FaultLocation,
        packet: u64,
        count: u64,
        fault: impl Fn() -> Fault,
    ) {
        let sites = &mut self.fault_sites;
        let index = *self.sites.entry(location).or_insert_with_key(|location| {
            sites.push(FaultSite { location: location.clone(), fault: fault(), packet, count: 0 });
            sites.len() - 1
        });
        let site = &mut sites[index];
        site.count += count;
        // A slower worker may bring an earlier packet.
        if packet < site.packet {
            (site.fault, site.packet) = (fault(), packet);
        }
    }
}

/// A source line that has faulted; without line information, an instruction.
#[derive(Clone, Debug)]
pub struct FaultSite {
    location: FaultLocation,
    fault: Fault,
    packet: u64,
    count: u64,
}

impl FaultSite {
    /// The first fault here.
    pub fn fault(&self) -> &Fault {
        &self.fault
    }

    /// The number of the packet that had it, or before which a timer's callback had it.
    pub fn packet(&self) -> u64 {
        self.packet
    }

    /// How many packets have faulted here.
    pub fn count(&self) -> u64 {
        self.count
    }
}

/// One thing that results have depended on, and that the engine lacks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnknownCause {
    /// The cause, as it was for the first such packet.
    pub unknown: Unknown,
    /// That packet's number.
    pub packet: u64,
    /// How many such packets there were.
    pub count: u64,
}
