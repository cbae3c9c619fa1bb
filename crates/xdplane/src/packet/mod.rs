//! One packet of a replay, after its run.

pub(crate) mod checksums;
pub(crate) mod fields;
pub(crate) mod headers;
pub(crate) mod layers;
mod result;
mod summary;
pub(crate) mod tapped;

use std::fmt;
use std::time::Duration;

pub(crate) use result::{Logs, PacketResult, PassOffset};
use xdplane_io::Record;

use crate::engine::Program;
use crate::{ClonedPacket, Direction, Event, Fault, Redirect, TimerRun, Tunnel, Unknown, Verdict};

/// A packet, and what the program did with it.
#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub(crate) program: &'a Program,
    /// Where `record` finds the packet.
    pub(crate) buffer: &'a [u8],
    pub(crate) record: &'a Record,
    pub(crate) shift: PassOffset,
    pub(crate) ran: PacketResult<'a>,
}

impl<'a> Packet<'a> {
    pub(crate) fn new(
        program: &'a Program,
        buffer: &'a [u8],
        record: &'a Record,
        ran: PacketResult<'a>,
    ) -> Self {
        Self { program, buffer, record, shift: PassOffset::default(), ran }
    }

    /// Wireshark's frame number, from 1. On later passes it goes on rising.
    #[inline]
    pub fn number(&self) -> u64 {
        self.shift.number(self.record)
    }

    /// When it was captured, since 1970. On later passes it is moved forward.
    #[inline]
    pub fn timestamp(&self) -> Duration {
        Duration::from_nanos(self.shift.timestamp(self.record))
    }

    /// What the program returned; `None` if the packet was [skipped](Self::skipped).
    #[inline]
    pub fn verdict(&self) -> Option<Verdict> {
        self.skipped().is_none().then(|| Verdict::from_code(self.ran.code))
    }

    /// The Ethernet frame as the program left it, as far as the capture saved it; empty if the
    /// capture holds no such frame.
    #[inline]
    pub fn data(&self) -> &[u8] {
        self.ran.copy.map_or_else(|| &self.buffer[self.record.range()], |copy| copy.bytes)
    }

    /// The length of [`data`](Self::data), plus whatever a snap length had cut off.
    #[inline]
    pub fn original_len(&self) -> u32 {
        self.ran.copy.map_or(self.record.original_len, |copy| copy.len)
    }

    /// The fault that ended the run, if there was one.
    #[inline]
    pub fn fault(&self) -> Option<Fault> {
        self.ran.fault().map(|fault| self.program.fault(fault))
    }

    /// Where the packet goes, if the verdict is REDIRECT.
    #[inline]
    pub fn redirect(&self) -> Option<Redirect> {
        let PacketResult { code, target, logs, index, .. } = self.ran;
        self.program.redirect(code, target, None, || logs.tc?.next_hop(index))
    }

    /// The direction that it ran in, if the engine has tc programs.
    #[inline]
    pub fn direction(&self) -> Option<Direction> {
        self.ran.logs.tc.filter(|_| self.skipped().is_none())?.direction(self.ran.index)
    }

    /// The direction that the input gives it, if any.
    #[doc(hidden)]
    pub fn marked_direction(&self) -> Option<Direction> {
        self.record.direction().map(Direction::of_mark)
    }

    /// See [`Outcome::code`](crate::Outcome::code).
    #[inline]
    pub fn code(&self) -> Option<i32> {
        self.ran.logs.tc?.code(self.ran.index)
    }

    /// See [`Outcome::clones`](crate::Outcome::clones).
    pub fn clones(&self) -> Vec<ClonedPacket> {
        self.ran.logs.tc.map_or(Vec::new(), |log| log.clones_of(self.ran.index, self.program))
    }

    /// See [`Outcome::tunnel`](crate::Outcome::tunnel).
    pub fn tunnel(&self) -> Option<Tunnel> {
        self.ran.logs.tc?.tunnel(self.ran.index)
    }

    /// See [`Outcome::tstamp`](crate::Outcome::tstamp).
    pub fn tstamp(&self) -> u64 {
        self.code().and(self.ran.skb_verdict()).map_or(0, |skb_verdict| skb_verdict.departure)
    }

    /// Why the result may differ from a live host's, if it may.
    #[inline]
    pub fn unknown(&self) -> Option<Unknown> {
        self.program.unknown(self.ran.unknown()?)
    }

    /// See [`Outcome::congestion`](crate::Outcome::congestion).
    #[inline]
    pub fn congestion(&self) -> bool {
        self.ran.skb_verdict().is_some_and(|skb_verdict| skb_verdict.congestion)
    }

    /// See [`Outcome::mark`](crate::Outcome::mark).
    #[inline]
    pub fn mark(&self) -> u32 {
        self.ran.skb_verdict().map_or(0, |skb_verdict| skb_verdict.mark)
    }

    /// See [`Outcome::priority`](crate::Outcome::priority).
    #[inline]
    pub fn priority(&self) -> u32 {
        self.ran.skb_verdict().map_or(0, |skb_verdict| skb_verdict.priority)
    }

    /// What the program sent to user space, in order.
    #[inline]
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.ran.events().map(|event| self.program.event(event))
    }

    /// As [`Outcome::timers`](crate::Outcome::timers), without the callbacks that only changed maps.
    /// Live packets have none.
    #[inline]
    pub fn timers(&self) -> impl Iterator<Item = &'a TimerRun> + use<'a> {
        self.ran.timers()
    }

    /// How many [`events`](Self::events) there are.
    #[doc(hidden)]
    #[inline]
    pub fn event_count(&self) -> usize {
        self.ran.events().count()
    }

    /// Why no program could run on this packet, if none could.
    #[inline]
    pub fn skipped(&self) -> Option<impl fmt::Display + use<>> {
        self.record.skip().or(self.ran.skip)
    }
}

impl fmt::Debug for Packet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packet")
            .field("number", &self.number())
            .field("verdict", &self.verdict())
            .field("data", &self.data())
            .finish_non_exhaustive()
    }
}
