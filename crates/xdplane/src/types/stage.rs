//! The programs of a chain or a pipeline, and what each has decided.

use std::time::Duration;

use xdplane_object::chain::{Counts, Member};

use super::uptime;
use crate::{Hook, Verdict};

/// One program of a chain or a pipeline, with a snapshot of its counters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    member: Member,
    counts: Counts,
}

impl Stage {
    pub(crate) fn new(member: &Member, counts: Counts) -> Self {
        Self { member: member.clone(), counts }
    }

    /// The name of its function. The second of that name is `name#2`, and so on.
    pub fn name(&self) -> &str {
        &self.member.name
    }

    /// The path of its object, or the name of the built-in.
    pub fn object(&self) -> &str {
        &self.member.source
    }

    /// Its place, from 0, in the order that the programs were given.
    pub fn position(&self) -> usize {
        self.member.position
    }

    /// Where it runs.
    pub fn hook(&self) -> Hook {
        self.member.hook
    }

    /// On each hook, lower numbers run first.
    pub fn priority(&self) -> u32 {
        self.member.config.priority
    }

    /// The verdicts after which the next XDP program runs. A tc program has none: the next one
    /// runs if it returns -1.
    pub fn chain_on(&self) -> impl Iterator<Item = Verdict> + use<> {
        let is_tc = self.hook().is_tc();
        self.member.config.actions.codes().filter(move |_| !is_tc).map(Verdict::from_code)
    }

    /// Whether it was put [in front](crate::EngineBuilder::in_front) of running programs.
    pub fn is_added(&self) -> bool {
        self.member.added.is_some()
    }

    /// For a program that was added [for a time](crate::EngineBuilder::in_front_for), how much of
    /// that is left on this host's clock. It is zero once the program has expired.
    pub fn time_left(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.member.until()?).saturating_sub(uptime()?))
    }

    /// For an [`allow`](crate::Object::allowing) rule in a chain, the packets that have matched it.
    pub fn allowed(&self) -> Option<u64> {
        self.member.is_allow.then_some(self.counts.bytes)
    }

    /// The packets that it has run on.
    pub fn packets(&self) -> u64 {
        self.counts.packets()
    }

    /// The packets that got a verdict from it. ABORTED includes unknown codes and faults, and any
    /// [`Verdict::Unknown`] gives the count of all unknown codes.
    pub fn verdict(&self, verdict: Verdict) -> u64 {
        verdict.count_in(self.counts)
    }
}

impl Verdict {
    pub(crate) fn count_in(self, Counts { verdicts, unknown, .. }: Counts) -> u64 {
        match self {
            Self::Aborted => verdicts[0].wrapping_add(unknown),
            Self::Unknown(_) => unknown,
            known => verdicts[known.code() as usize],
        }
    }
}
