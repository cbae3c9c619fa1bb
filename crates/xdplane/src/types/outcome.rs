//! What became of a packet.

use std::fmt;

use xdplane_vm::skb::SkbVerdict;

use crate::{ClonedPacket, Event, Redirect, TimerRun, Tunnel};

/// What an XDP program returned, or the XDP verdict with the effect of another type's return code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// `XDP_ABORTED`, which is also the verdict after a [`Fault`].
    Aborted,
    /// `XDP_DROP`
    Drop,
    /// `XDP_PASS`
    Pass,
    /// `XDP_TX`
    Tx,
    /// `XDP_REDIRECT`
    Redirect,
    /// A code that Linux does not know. It drops the packet, and counts as ABORTED.
    Unknown(u32),
}

impl Verdict {
    /// The verdict for a return code.
    #[inline]
    pub fn from_code(code: u32) -> Self {
        match code {
            0 => Self::Aborted,
            1 => Self::Drop,
            2 => Self::Pass,
            3 => Self::Tx,
            4 => Self::Redirect,
            _ => Self::Unknown(code),
        }
    }

    /// The return code.
    #[inline]
    pub fn code(self) -> u32 {
        match self {
            Self::Aborted => 0,
            Self::Drop => 1,
            Self::Pass => 2,
            Self::Tx => 3,
            Self::Redirect => 4,
            Self::Unknown(code) => code,
        }
    }

    /// The name that it counts under, such as `DROP`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Aborted | Self::Unknown(_) => "ABORTED",
            Self::Drop => "DROP",
            Self::Pass => "PASS",
            Self::Tx => "TX",
            Self::Redirect => "REDIRECT",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(code) => f.pad(&format!("ABORTED (unknown code {code})")),
            known => f.pad(known.name()),
        }
    }
}

/// A runtime error in the program, such as a read past the packet. It ends that packet's run.
///
/// It displays as `file.c:LINE: what went wrong; what to do`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub(crate) message: String,
    pub(crate) line: Option<(u32, String)>,
}

impl Fault {
    /// The number of the source line, if the object was built with `-g`.
    pub fn line(&self) -> Option<u32> {
        self.line.as_ref().map(|(number, _)| *number)
    }

    /// The text of that line, if the object has it.
    pub fn line_text(&self) -> Option<&str> {
        self.line.as_ref().map(|(_, text)| text.as_str()).filter(|text| !text.is_empty())
    }
}

/// Why a packet's result may differ from a live host's. The result depended on something that the
/// engine does not have, such as bytes that were not captured, so a placeholder was used.
///
/// It displays as `file.c:LINE: what was missing; how to give it`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Unknown {
    pub(crate) cause: xdplane_vm::Unknown,
    pub(crate) message: String,
}

/// What a program did with one packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub(crate) verdict: Verdict,
    /// With zeroes for any bytes that a capture did not save.
    pub(crate) frame: Vec<u8>,
    /// Where those start.
    pub(crate) saved: usize,
    pub(crate) metadata: Vec<u8>,
    pub(crate) redirect: Option<Redirect>,
    pub(crate) unknowns: Vec<Unknown>,
    pub(crate) fault: Option<Fault>,
    pub(crate) events: Vec<Event>,
    pub(crate) timers: Vec<TimerRun>,
    pub(crate) skb_verdict: SkbVerdict,
    pub(crate) code: Option<i32>,
    pub(crate) clones: Vec<ClonedPacket>,
    pub(crate) tunnel: Option<Tunnel>,
}

impl Outcome {
    /// What the program returned, or [`Verdict::Aborted`] after a fault. After a tc program it is
    /// PASS if the packet goes on, DROP if it does not, or REDIRECT.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// What the last tc program to see the packet returned, such as 2 for `TC_ACT_SHOT`. `None` if
    /// no tc program saw it, or one faulted.
    pub fn code(&self) -> Option<i32> {
        self.code
    }

    /// The copies that tc programs sent with `bpf_clone_redirect`, in order.
    pub fn clones(&self) -> &[ClonedPacket] {
        &self.clones
    }

    /// The tunnel that a tc program chose with `bpf_skb_set_tunnel_key`.
    pub fn tunnel(&self) -> Option<&Tunnel> {
        self.tunnel.as_ref()
    }

    /// The `skb->tstamp` that a tc program left, which on egress is the earliest time for the packet
    /// to leave; otherwise zero.
    pub fn tstamp(&self) -> u64 {
        self.skb_verdict.departure
    }

    /// The packet as the program left it. That of a [cut packet](crate::Worker::run_truncated) ends where
    /// the saved bytes do.
    pub fn data(&self) -> &[u8] {
        &self.frame[..self.saved]
    }

    /// The length of [`data`](Self::data), plus whatever a snap length had cut off.
    pub fn original_len(&self) -> u32 {
        self.frame.len() as u32
    }

    /// Where the packet goes, if the verdict is REDIRECT.
    pub fn redirect(&self) -> Option<&Redirect> {
        self.redirect.as_ref()
    }

    /// What the result depended on and the engine lacked. Unless this is empty, a live host may
    /// give another result.
    pub fn unknowns(&self) -> &[Unknown] {
        &self.unknowns
    }

    /// The fault that ended the run, if there was one.
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    /// Whether a `cgroup_skb` egress program asked the sender to slow down, by returning 2 or 3.
    pub fn congestion(&self) -> bool {
        self.skb_verdict.congestion
    }

    /// The `skb->mark` that a tc or `cgroup_skb` program left; otherwise zero.
    pub fn mark(&self) -> u32 {
        self.skb_verdict.mark
    }

    /// The `skb->priority` that a tc or `cgroup_skb` program left; otherwise zero.
    pub fn priority(&self) -> u32 {
        self.skb_verdict.priority
    }

    /// The events that the program emitted, in order, including those before a fault.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The timers' callbacks that have run since the packet before, in order, and any that this one
    /// made run at once. Of those that only changed maps, it has at most the first 1,024.
    pub fn timers(&self) -> &[TimerRun] {
        &self.timers
    }

    /// The first fault of the packet or of its [`timers`](Self::timers).
    pub(crate) fn any_fault(&self) -> Option<&Fault> {
        self.timers.iter().find_map(TimerRun::fault).or(self.fault())
    }

    /// Its own events and those of its timers, in order.
    pub(crate) fn all_events(&self) -> impl Iterator<Item = &Event> {
        let timers = |follow| self.timers.iter().filter(move |run| run.follows_packet == follow);
        let [before, after] = [false, true].map(|follow| timers(follow).flat_map(TimerRun::events));
        before.chain(&self.events).chain(after)
    }
}
