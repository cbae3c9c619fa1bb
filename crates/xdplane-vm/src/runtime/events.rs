//! What programs send to user space: ring-buffer records, perf records and printed text.
//!
//! The engine is their only reader and keeps up by definition, so there is no ring. A ring
//! buffer is full only when one packet's own records fill it.

use std::ops::Range;
use std::sync::Arc;

use xdplane_arena::{Addr, Arena, Block};

use super::Origin;
use crate::limits::MAX_EVENT_BYTES;

/// What a ring buffer spends on each record besides its bytes.
const RECORD_HEADER: u64 = 8;

/// Where an event was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// To the ring buffer with this index.
    Ring(u32),
    /// To the perf event array with this index.
    Perf(u32),
    /// Through `bpf_trace_printk` or `bpf_trace_vprintk`.
    Print,
}

/// One thing that a program emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// The packet's index in its batch.
    pub frame: usize,
    /// Where it was sent.
    pub channel: Channel,
    /// The record or text.
    pub bytes: &'a [u8],
}

#[derive(Debug)]
struct Emitted {
    frame: usize,
    channel: Channel,
    bytes: Range<usize>,
    /// False while a record is only reserved, and if it is discarded.
    sent: bool,
}

/// A ring-buffer record that a program fills in place. It stays addressable until its packet ends.
#[derive(Debug)]
struct Reservation {
    addr: Addr,
    size: u32,
    /// Its entry, until it is submitted or discarded.
    entry: Option<usize>,
    origin: Origin,
}

/// A ring buffer's positions, in bytes since the start.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Positions {
    pub consumed: u64,
    pub produced: u64,
}

/// One batch's events.
#[derive(Debug, Default)]
pub struct Events {
    entries: Vec<Emitted>,
    bytes: Vec<u8>,
    /// The first entry of the running packet.
    first_of_packet: usize,
    /// Bytes that the running packet has emitted, headers included.
    spent: u64,
    /// The rings that have been used, with their maps' indices.
    rings: Vec<(u32, Positions)>,
    /// In the order of their addresses.
    reservations: Vec<Reservation>,
    /// Holds the reservations.
    block: Option<Block>,
}

impl Events {
    /// In the order that they were emitted or reserved.
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.sent(&self.entries)
    }

    /// The events of one packet.
    #[inline]
    pub fn of_frame(&self, frame: usize) -> impl Iterator<Item = Event<'_>> {
        let from = &self.entries[self.entries.partition_point(|entry| entry.frame < frame)..];
        self.sent(&from[..from.partition_point(|entry| entry.frame == frame)])
    }

    fn sent<'a>(&'a self, entries: &'a [Emitted]) -> impl Iterator<Item = Event<'a>> {
        entries.iter().filter(|entry| entry.sent).map(|entry| Event {
            frame: entry.frame,
            channel: entry.channel,
            bytes: &self.bytes[entry.bytes.clone()],
        })
    }

    /// Keeps a copy of an event that was emitted elsewhere. Frames must not go backwards.
    pub fn add(&mut self, Event { frame, channel, bytes }: Event<'_>) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.entries.push(Emitted { frame, channel, bytes: start..self.bytes.len(), sent: true });
    }

    /// Forgets the events, and keeps each ring's positions.
    #[inline]
    pub fn clear(&mut self) {
        self.entries.clear();
        self.bytes.clear();
        self.first_of_packet = 0;
    }

    /// Adds an event of `len` zeroes and returns them, unless the packet has emitted too much.
    #[inline]
    pub(crate) fn push(&mut self, channel: Channel, len: u32) -> Option<&mut [u8]> {
        self.spent =
            Some(self.spent + record_size(len)).filter(|&spent| spent <= MAX_EVENT_BYTES)?;
        let bytes = self.bytes.len()..self.bytes.len() + len as usize;
        self.bytes.resize(bytes.end, 0);
        self.entries.push(Emitted { frame: 0, channel, bytes: bytes.clone(), sent: true });
        Some(&mut self.bytes[bytes])
    }

    /// As [`push`](Self::push), if a ring of `capacity` bytes has room.
    #[inline]
    pub(crate) fn push_to_ring(&mut self, map: u32, capacity: u32, len: u32) -> Option<&mut [u8]> {
        let ring = match self.rings.iter().position(|&(index, _)| index == map) {
            Some(at) => &mut self.rings[at].1,
            None => &mut self.rings.push_mut((map, Positions::default())).1,
        };
        let produced = ring.produced + record_size(len);
        if produced - ring.consumed >= capacity.into()
            || self.spent + record_size(len) > MAX_EVENT_BYTES
        {
            return None;
        }
        ring.produced = produced;
        self.push(Channel::Ring(map), len)
    }

    /// How many bytes have gone through a ring, headers included.
    pub fn produced(&self, map: u32) -> u64 {
        self.positions(map).produced
    }

    pub(crate) fn positions(&self, map: u32) -> Positions {
        self.rings
            .iter()
            .find(|&&(index, _)| index == map)
            .map(|&(_, ring)| ring)
            .unwrap_or_default()
    }

    /// Reserves a zeroed record in a ring.
    #[inline]
    pub(crate) fn reserve(
        &mut self,
        arena: &Arc<Arena>,
        map: u32,
        capacity: u32,
        size: u32,
        origin: Origin,
    ) -> Option<Addr> {
        if self.block.is_none() {
            self.block = Block::new(arena, MAX_EVENT_BYTES).ok();
        }
        let addr = self.block.as_ref()?.start() + self.spent as u32;
        self.push_to_ring(map, capacity, size)?;
        let entry = self.entries.len() - 1;
        self.entries[entry].sent = false;
        self.reservations.push(Reservation { addr, size, entry: Some(entry), origin });
        arena.zero(addr, size);
        Some(addr)
    }

    /// The size of the record that was reserved at `addr`.
    pub(crate) fn reserved(&self, addr: Addr) -> Option<u32> {
        Some(self.reservations[self.reservation_at(addr)?].size)
    }

    #[inline]
    fn reservation_at(&self, addr: Addr) -> Option<usize> {
        self.reservations.binary_search_by_key(&addr, |reservation| reservation.addr).ok()
    }

    /// Submits or discards a record. `None` if there is no open one at `addr`.
    #[inline]
    pub(crate) fn release(&mut self, arena: &Arena, addr: Addr, send: bool) -> Option<()> {
        let at = self.reservation_at(addr)?;
        let entry = &mut self.entries[self.reservations[at].entry.take()?];
        if send {
            arena.read(addr, &mut self.bytes[entry.bytes.clone()]);
            entry.sent = true;
        }
        Some(())
    }

    /// Gives the packet's events its index. If it left a record open, says who reserved it.
    pub(crate) fn end_packet(&mut self, frame: usize) -> Option<Origin> {
        if std::mem::take(&mut self.spent) == 0 {
            return None;
        }
        self.entries[self.first_of_packet..].iter_mut().for_each(|entry| entry.frame = frame);
        self.first_of_packet = self.entries.len();
        self.rings.iter_mut().for_each(|(_, ring)| ring.consumed = ring.produced);
        self.reservations.drain(..).find_map(|open| open.entry.and(Some(open.origin)))
    }
}

fn record_size(len: u32) -> u64 {
    (u64::from(len) + RECORD_HEADER).next_multiple_of(8)
}
