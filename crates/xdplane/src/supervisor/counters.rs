//! Counters in the form that status, metrics and summaries show. The field names are JSON keys.

#![allow(missing_docs, reason = "the manual describes the JSON keys")]

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Direction, Loss, Map, Stage, Verdict};

/// In the order of their return codes.
pub const VERDICTS: [Verdict; 5] =
    [Verdict::Aborted, Verdict::Drop, Verdict::Pass, Verdict::Tx, Verdict::Redirect];

/// Counts by name. As JSON they are an object that keeps their order.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts(serde_json::Map<String, Value>);

impl Counts {
    pub fn by_verdict(count: impl Fn(Verdict) -> u64) -> Self {
        VERDICTS.into_iter().map(|verdict| (verdict, count(verdict))).collect()
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).and_then(Value::as_u64).unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.keys().map(|name| (name.as_str(), self.get(name)))
    }
}

impl<Name: ToString> FromIterator<(Name, u64)> for Counts {
    fn from_iter<I: IntoIterator<Item = (Name, u64)>>(counts: I) -> Self {
        Self(counts.into_iter().map(|(name, count)| (name.to_string(), count.into())).collect())
    }
}

/// One program of a chain, and its own verdicts.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProgramCounters {
    pub name: String,
    pub object: String,
    /// Only where there are tc programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    pub priority: u32,
    pub chain_on: Vec<String>,
    pub packets: u64,
    pub verdicts: Counts,
    /// Only for an `allow` rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub added: bool,
    /// Only for a program that was added for a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<f64>,
}

impl ProgramCounters {
    pub fn all(stages: &[Stage]) -> Vec<Self> {
        let has_tc = stages.iter().any(|stage| stage.hook().is_tc());
        let of = |stage: &Stage| Self {
            name: stage.name().into(),
            object: stage.object().into(),
            hook: has_tc.then(|| stage.hook().to_string()),
            priority: stage.priority(),
            chain_on: stage.chain_on().map(|verdict| verdict.name().into()).collect(),
            packets: stage.packets(),
            verdicts: Counts::by_verdict(|verdict| stage.verdict(verdict)),
            allowed: stage.allowed(),
            added: stage.is_added(),
            seconds_left: stage.time_left().map(|left| left.as_secs_f64()),
        };
        stages.iter().map(of).collect()
    }
}

/// What became of packets on real interfaces.
#[derive(Default)]
pub struct LiveTotals {
    /// A sentence on how each interface was used.
    pub modes: Vec<String>,
    /// The kernel does not count these.
    pub sent: Option<u64>,
    pub captured: Option<u64>,
    pub lost: Vec<(Loss, u64)>,
    /// The packets and events that an output lacks.
    pub unwritten: u64,
}

impl LiveTotals {
    /// Adds packets that were lost outside the plane.
    pub fn add_loss(&mut self, cause: Loss, packets: u64) {
        match self.lost.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, count)) => *count += packets,
            None => self.lost.extend((packets > 0).then_some((cause, packets))),
        }
    }
}

/// What the built-in `meter` has counted for one cgroup, direction and protocol.
#[derive(Clone, Serialize, Deserialize)]
pub struct MeterRow {
    /// The cgroup's path, if it is a real one that still exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    pub cgroup_id: u64,
    pub direction: String,
    pub protocol: u8,
    pub packets: u64,
    pub bytes: u64,
}

impl MeterRow {
    /// Reads the map `traffic`. An entry that is deleted meanwhile is left out.
    pub fn all(traffic: &Map) -> Vec<Self> {
        let word = |bytes: &[u8], index: usize| {
            bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_ne_bytes)
        };
        let row = |key: Vec<u8>| {
            let copies = traffic.get_all(&key).ok()??;
            let total =
                |index| copies.iter().map(|copy| word(copy, index)).fold(0, u64::wrapping_add);
            Some(Self {
                cgroup: None,
                cgroup_id: word(&key, 0),
                direction: Direction::BOTH.get(usize::from(*key.get(8)?))?.to_string(),
                protocol: *key.get(12)?,
                packets: total(0),
                bytes: total(1),
            })
        };
        let mut keys = traffic.keys().unwrap_or_default();
        keys.sort();
        keys.into_iter().filter_map(row).collect()
    }
}
