//! The result of one packet's run, borrowed from its batch, and the offsets of a repeated pass.

use xdplane_io::{Record, Skip};
use xdplane_maps::Target;
use xdplane_vm::Events;
use xdplane_vm::skb::SkbVerdict;

use crate::engine::Captured;

/// What a program did with one packet.
#[derive(Clone, Copy, Default)]
pub(crate) struct PacketResult<'a> {
    pub code: u32,
    pub fault: Option<&'a xdplane_vm::Fault>,
    /// The first reason why the result may differ from a live host's.
    pub unknown: Option<&'a xdplane_vm::Fault>,
    pub target: Target,
    /// The packet, if it ran on a copy.
    pub copy: Option<Captured<'a>>,
    /// The batch's events, and this packet's frame number among them. They are searched on demand.
    pub events: Option<(&'a Events, usize)>,
    /// The result of a `cgroup_skb` program.
    pub skb_verdict: Option<&'a SkbVerdict>,
    /// Why it was not run.
    pub skip: Option<Skip>,
}

impl<'a> PacketResult<'a> {
    #[inline]
    pub fn events(self) -> impl Iterator<Item = xdplane_vm::Event<'a>> {
        self.events.into_iter().flat_map(|(events, frame)| events.of_frame(frame))
    }
}

/// What to add to the packet numbers and timestamps of a repeated pass.
#[derive(Clone, Copy, Default)]
pub(crate) struct PassOffset {
    pub number: u64,
    pub nanos: u64,
    /// The part of `nanos` that only the program's clock gets.
    pub lead: u64,
}

impl PassOffset {
    #[inline]
    pub fn number(self, record: &Record) -> u64 {
        record.number.saturating_add(self.number)
    }

    #[inline]
    pub fn timestamp(self, record: &Record) -> u64 {
        record.timestamp.saturating_add(self.nanos)
    }

    /// The timestamp to write to a capture.
    #[inline]
    pub fn saved_timestamp(self, record: &Record) -> u64 {
        self.timestamp(record) - self.lead
    }

    pub fn times(self, count: u64) -> Self {
        let (number, nanos) = (self.number.saturating_mul(count), self.nanos.saturating_mul(count));
        Self { number, nanos, ..self }
    }
}
