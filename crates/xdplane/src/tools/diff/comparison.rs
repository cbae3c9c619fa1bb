//! What a comparison found.

use std::fmt;

use crate::types::Change;
use crate::{Error, Fault, Outcome, Verdict};

/// Whether two engines did the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Answer {
    /// Packets were compared, and nothing differed.
    Same,
    /// Something differed, and only the programs or backends can be the cause.
    Different,
    /// The comparison cannot decide: see [`Comparison::reasons`].
    Inconclusive,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Same => "same",
            Self::Different => "different",
            Self::Inconclusive => "inconclusive",
        })
    }
}

/// A packet, a map entry or a global that differs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    subject: String,
    packet: Option<u64>,
    changes: Vec<Change>,
}

impl Difference {
    /// What differs, such as `packet 7` or ``map `counts`, key 17``.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Wireshark's frame number, if it is a packet.
    pub fn packet(&self) -> Option<u64> {
        self.packet
    }

    /// How it differs.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }
}

/// What a [`Diff`](super::Diff) found. Its text may quote names from the user's objects.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    keep: usize,
    /// The first engine's, by return code.
    verdicts: [u64; 5],
    pub(super) skipped: u64,
    pub(super) maps: u64,
    differing_packets: u64,
    differing_entries: u64,
    differences: Vec<Difference>,
    faults: u64,
    first_fault: Option<(u64, Fault)>,
    pub(super) reasons: Vec<String>,
    pub(super) not_compared: Vec<String>,
    pub(super) notes: Vec<String>,
    pub(super) error: Option<Error>,
}

impl Comparison {
    /// Whether the two did the same.
    pub fn answer(&self) -> Answer {
        match (self.reasons.is_empty(), self.is_unchanged()) {
            (false, _) => Answer::Inconclusive,
            (true, true) => Answer::Same,
            (true, false) => Answer::Different,
        }
    }

    /// Why the answer is inconclusive, one sentence each.
    pub fn reasons(&self) -> &[String] {
        &self.reasons
    }

    /// How many packets ran on both sides.
    pub fn packets(&self) -> u64 {
        self.verdicts.iter().sum()
    }

    /// How many of them got this verdict from the first engine.
    pub fn verdict(&self, verdict: Verdict) -> u64 {
        self.verdicts[slot(verdict)]
    }

    /// How many packets no program could run on.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// How many maps were compared, global data aside.
    pub fn maps(&self) -> u64 {
        self.maps
    }

    /// How many packets differ in verdict, return code, redirect target, bytes, marks, clones,
    /// events, or in whether they faulted.
    pub fn differing_packets(&self) -> u64 {
        self.differing_packets
    }

    /// How many map entries and globals differ at the end.
    pub fn differing_entries(&self) -> u64 {
        self.differing_entries
    }

    /// The first packets that differ, then the first entries of each map.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// What could not be compared, and why, one sentence each. With any, the answer is not `Same`.
    pub fn not_compared(&self) -> &[String] {
        &self.not_compared
    }

    /// What was left out and has no bearing on the answer, such as an unused map of one side's.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// How many packets faulted on either side. A fault on both is no difference.
    pub fn faults(&self) -> u64 {
        self.faults
    }

    /// The first fault, with its packet's number.
    pub fn first_fault(&self) -> Option<(u64, &Fault)> {
        self.first_fault.as_ref().map(|(packet, fault)| (*packet, fault))
    }

    /// What ended the comparison early, such as a damaged capture.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    pub(super) fn new(keep: usize) -> Self {
        Self { keep, ..Self::default() }
    }

    pub(super) fn leave_out(&mut self, what: &str) {
        if !self.not_compared.iter().any(|known| known == what) {
            self.not_compared.push(what.into());
        }
    }

    pub(super) fn is_unchanged(&self) -> bool {
        self.differing_packets == 0 && self.differing_entries == 0
    }

    pub(super) fn add_packet(&mut self, number: u64, outcomes: &[Outcome; 2]) {
        self.verdicts[slot(outcomes[0].verdict())] += 1;
        if let Some(fault) = outcomes.iter().find_map(Outcome::any_fault) {
            self.faults += 1;
            self.first_fault.get_or_insert_with(|| (number, fault.clone()));
        }
    }

    pub(super) fn add_differing_packet(
        &mut self,
        number: u64,
        changes: impl FnOnce() -> Vec<Change>,
    ) {
        self.differing_packets += 1;
        if self.differences.len() < self.keep {
            let subject = format!("packet {number}");
            self.differences.push(Difference { subject, packet: Some(number), changes: changes() });
        }
    }

    /// `seen` counts the differing entries of one map.
    pub(super) fn add_differing_entry(
        &mut self,
        seen: &mut usize,
        describe: impl FnOnce() -> (String, Vec<Change>),
    ) {
        self.differing_entries += 1;
        *seen += 1;
        if *seen <= self.keep {
            let (subject, changes) = describe();
            self.differences.push(Difference { subject, packet: None, changes });
        }
    }
}

/// Unknown codes count as ABORTED.
fn slot(verdict: Verdict) -> usize {
    if verdict.code() <= Verdict::Redirect.code() { verdict.code() as usize } else { 0 }
}
