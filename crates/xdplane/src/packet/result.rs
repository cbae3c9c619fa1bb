//! The result of one packet's run, borrowed from its batch, and the offsets of a repeated pass.

use xdplane_io::{Record, Skip};
use xdplane_maps::Target;
use xdplane_vm::skb::SkbVerdict;
use xdplane_vm::{Events, Fault};

use crate::TimerRun;
use crate::engine::{Captured, TcLog};

/// What a program did with one packet.
#[derive(Clone, Copy, Default)]
pub(crate) struct PacketResult<'a> {
    pub code: u32,
    pub target: Target,
    /// The packet, if it ran on a copy.
    pub copy: Option<Captured<'a>>,
    /// Why it was not run.
    pub skip: Option<Skip>,
    /// They are searched on demand, for this packet's `index`.
    pub logs: Logs<'a>,
    pub index: usize,
}

/// What a batch has left besides its verdicts. Each list is in the order of the packets.
#[derive(Clone, Copy, Default)]
pub(crate) struct Logs<'a> {
    pub faults: &'a [Fault],
    pub unknowns: &'a [Fault],
    pub events: Option<&'a Events>,
    /// One for each packet of a tc or `cgroup_skb` program.
    pub skb_verdicts: &'a [SkbVerdict],
    /// The callbacks that have something to report, each with the index of its packet.
    pub timers: &'a [(usize, TimerRun)],
    pub tc: Option<&'a TcLog>,
}

impl<'a> PacketResult<'a> {
    #[inline]
    pub fn fault(&self) -> Option<&'a Fault> {
        self.first_in(self.logs.faults)
    }

    /// The first reason why the result may differ from a live host's.
    #[inline]
    pub fn unknown(&self) -> Option<&'a Fault> {
        self.first_in(self.logs.unknowns)
    }

    #[inline]
    pub fn skb_verdict(&self) -> Option<&'a SkbVerdict> {
        self.logs.skb_verdicts.get(self.index)
    }

    #[inline]
    pub fn events(&self) -> impl Iterator<Item = xdplane_vm::Event<'a>> + use<'a> {
        let index = self.index;
        self.logs.events.into_iter().flat_map(move |events| events.of_frame(index))
    }

    #[inline]
    pub fn timers(&self) -> impl Iterator<Item = &'a TimerRun> + use<'a> {
        let (all, index) = (self.logs.timers, self.index);
        let own = all[all.partition_point(|(at, _)| *at < index)..].iter();
        own.take_while(move |(at, _)| *at == index).map(|(_, run)| run)
    }

    #[inline]
    fn first_in(&self, all: &'a [Fault]) -> Option<&'a Fault> {
        let first = all.partition_point(|entry| entry.frame < self.index);
        all.get(first).filter(|entry| entry.frame == self.index)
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
