//! What programs send to user space: ring-buffer records, perf records and printed text.
//!
//! The engine is their only reader and keeps up by definition, so there is no ring. A ring
//! buffer is full only when one packet's own records fill it, unless it has a [`Backlog`].
//!
//! The pass `inline_events` appends to the same two logs as the helpers do. Each entry has its
//! packet's index, so nothing is left to do when a packet ends, unless a record is still open.

use std::sync::Arc;

use xdplane_arena::{Addr, Arena, Block};

use super::Origin;
use super::log::Log;
use crate::limits::MAX_EVENT_BYTES;

/// What a ring buffer spends on each record besides its bytes.
pub(crate) const RECORD_HEADER: u64 = 8;

/// Generated code copies this many bytes at a time, so it needs as many spare ones in the log.
pub(crate) const COPY_STEP: u32 = 16;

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

/// An entry of the log. Generated code writes each field.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Emitted {
    /// Where its bytes are in their log. Each event takes as much room there as in a ring.
    pub start: u64,
    pub len: u32,
    pub map: u32,
    pub frame: u32,
    pub kind: Kind,
    pub state: State,
    /// The instruction that reserved it.
    pub program: u32,
    pub pc: u32,
}

/// A [`Channel`] without its map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    #[default]
    Ring,
    Perf,
    Print,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum State {
    /// Sent in one step. Any other record was reserved, and is addressable until its packet ends.
    #[default]
    Output,
    Submitted,
    Open,
    Discarded,
}

/// A ring buffer's positions, in bytes since the start.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Positions {
    pub consumed: u64,
    pub produced: u64,
}

#[derive(Debug)]
struct Ring {
    map: u32,
    /// The packet of this batch for which the positions hold. For any other, the ring is empty.
    frame: Option<u32>,
    positions: Positions,
}

/// How far a reader outside the engine has fallen behind. Only the interpreter takes it into account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    /// It has yet to read this many bytes of a ring buffer.
    Bytes(u64),
    /// A perf event array has no event for this worker.
    NoReader,
}

/// One batch's events.
#[derive(Debug, Default)]
pub struct Events {
    /// By the index of a map.
    pub backlogs: Vec<(u32, Backlog)>,
    pub(crate) entries: Log<Emitted>,
    pub(crate) bytes: Log<u8>,
    /// The packet of the latest entry, and where that packet's bytes start.
    pub(crate) frame: u32,
    pub(crate) frame_start: u64,
    /// The start of `block`, or zero.
    pub(crate) records: Addr,
    /// The address of the open record that generated code has reserved, or zero; and its entry.
    pub(crate) open: Addr,
    pub(crate) open_entry: usize,
    /// The rings that have been used. They are brought up to date only when that is needed.
    rings: Vec<Ring>,
    /// How many of the entries the rings include.
    accounted: usize,
    /// Holds the running packet's reserved records, at the same offsets as they have in the log.
    block: Option<Block>,
}

impl Events {
    /// In the order that they were emitted or reserved.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.sent(self.entries.iter())
    }

    /// How many there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.is_sent()).count()
    }

    /// The events of one packet.
    #[inline]
    pub fn of_frame(&self, frame: usize) -> impl Iterator<Item = Event<'_>> {
        let (entries, is_earlier) = (&*self.entries, |it: &Emitted| (it.frame as usize) < frame);
        // Where events are many, each packet usually has one.
        let first = match entries.get(frame.wrapping_sub(1)..frame + 1) {
            Some([before, own]) if is_earlier(before) && !is_earlier(own) => frame,
            _ => entries.partition_point(is_earlier),
        };
        self.sent(entries[first..].iter().take_while(move |entry| entry.frame as usize == frame))
    }

    #[inline]
    fn sent<'a>(
        &'a self,
        entries: impl Iterator<Item = &'a Emitted>,
    ) -> impl Iterator<Item = Event<'a>> {
        entries.filter(|entry| entry.is_sent()).map(|entry| Event {
            frame: entry.frame as usize,
            channel: match entry.kind {
                Kind::Ring => Channel::Ring(entry.map),
                Kind::Perf => Channel::Perf(entry.map),
                Kind::Print => Channel::Print,
            },
            bytes: &self.bytes[entry.start as usize..][..entry.len as usize],
        })
    }

    /// Keeps a copy of an event that was emitted elsewhere. Frames must not go backwards.
    pub fn add(&mut self, Event { frame, channel, bytes }: Event<'_>) {
        self.append(frame as u32, channel, bytes.len() as u32).copy_from_slice(bytes);
        self.accounted = self.entries.len;
    }

    /// Forgets the events, and keeps each ring's positions.
    #[inline]
    pub fn clear(&mut self) {
        if self.entries.len > 0 {
            self.account();
            self.rings.iter_mut().for_each(|ring| ring.frame = None);
            (self.entries.len, self.bytes.len, self.accounted, self.frame_start) = (0, 0, 0, 0);
        }
    }

    #[inline]
    fn append(&mut self, frame: u32, channel: Channel, len: u32) -> &mut [u8] {
        let start = self.bytes.len as u64;
        (self.frame_start, self.frame) = (start - self.spent(frame), frame);
        let (kind, map) = match channel {
            Channel::Ring(map) => (Kind::Ring, map),
            Channel::Perf(map) => (Kind::Perf, map),
            Channel::Print => (Kind::Print, 0),
        };
        self.entries.extend(1, 0)[0] =
            Emitted { start, len, map, frame, kind, ..Emitted::default() };
        &mut self.bytes.extend(record_size(len) as usize, COPY_STEP as usize)[..len as usize]
    }

    /// The bytes that the running packet has emitted, headers included.
    #[inline]
    fn spent(&self, frame: u32) -> u64 {
        if frame == self.frame { self.bytes.len as u64 - self.frame_start } else { 0 }
    }

    /// Adds an event for the caller to fill, unless the packet has emitted too much.
    #[inline]
    pub(crate) fn push(&mut self, frame: u32, channel: Channel, len: u32) -> Option<&mut [u8]> {
        let fits = self.spent(frame) + record_size(len) <= MAX_EVENT_BYTES;
        fits.then(|| self.append(frame, channel, len))
    }

    /// As [`push`](Self::push), if a ring of `capacity` bytes has room.
    #[inline]
    pub(crate) fn push_to_ring(
        &mut self,
        frame: u32,
        (map, capacity): (u32, u32),
        len: u32,
    ) -> Option<&mut [u8]> {
        let unread = self.unread(map);
        let fits_after = |used: u64| unread + used + record_size(len) < capacity.into();
        let fits = fits_after(self.spent(frame)) || {
            let Positions { consumed, produced } = self.positions(frame, map);
            fits_after(produced - consumed)
        };
        if fits { self.push(frame, Channel::Ring(map), len) } else { None }
    }

    /// The bytes of earlier batches that are still in a ring.
    #[inline]
    pub(crate) fn unread(&self, map: u32) -> u64 {
        match self.backlogs.iter().find(|(index, _)| *index == map) {
            Some(&(_, Backlog::Bytes(bytes))) => bytes,
            _ => 0,
        }
    }

    /// How many bytes have gone through a ring, headers included.
    pub fn produced(&self, map: u32) -> u64 {
        let ring = self.rings.iter().find(|ring| ring.map == map);
        let later = self.entries[self.accounted..].iter();
        let later = later.filter(|entry| entry.kind == Kind::Ring && entry.map == map);
        ring.map_or(0, |ring| ring.positions.produced)
            + later.map(|entry| record_size(entry.len)).sum::<u64>()
    }

    /// A ring as the running packet sees it.
    pub(crate) fn positions(&mut self, frame: u32, map: u32) -> Positions {
        self.account();
        *ring_of(&mut self.rings, map).seen_by(frame)
    }

    fn account(&mut self) {
        let entries = &self.entries[std::mem::replace(&mut self.accounted, self.entries.len)..];
        for run in entries.chunk_by(|one, next| (one.kind, one.map) == (next.kind, next.map)) {
            let Some(last) = run.last().filter(|last| last.kind == Kind::Ring) else { continue };
            let earlier = run.iter().rposition(|entry| entry.frame != last.frame);
            let (first, own) = (run[0].start, run[earlier.map_or(0, |at| at + 1)].start);
            let ring = ring_of(&mut self.rings, last.map);
            ring.positions.produced += own - first;
            ring.seen_by(last.frame).produced += last.start + record_size(last.len) - own;
        }
    }

    /// Reserves a zeroed record in a ring, which is given by its map and its capacity.
    #[inline]
    pub(crate) fn reserve(
        &mut self,
        arena: &Arc<Arena>,
        (frame, origin): (u32, Origin),
        ring: (u32, u32),
        size: u32,
    ) -> Option<Addr> {
        if self.block.is_none() {
            self.records = self.block.insert(Block::new(arena, MAX_EVENT_BYTES).ok()?).start();
        }
        let addr = self.records + self.spent(frame) as u32;
        self.push_to_ring(frame, ring, size)?;
        let entry = self.entries.last_mut()?;
        (entry.state, entry.program, entry.pc) = (State::Open, origin.program, origin.pc as u32);
        arena.zero(addr, size);
        Some(addr)
    }

    /// The size of the record that the running packet has reserved at `addr`.
    pub(crate) fn reserved(&self, frame: u32, addr: Addr) -> Option<u32> {
        Some(self.entries[self.reservation_at(frame, addr)?].len)
    }

    /// Whether the record at `addr` is still open, if the running packet has reserved one there.
    pub(crate) fn is_open(&self, frame: u32, addr: Addr) -> Option<bool> {
        Some(self.entries[self.reservation_at(frame, addr)?].state == State::Open)
    }

    #[inline]
    fn reservation_at(&self, frame: u32, addr: Addr) -> Option<usize> {
        let offset = addr.checked_sub(self.records).filter(|_| frame == self.frame)?;
        let start = self.frame_start + u64::from(offset);
        let at = match self.entries.last()? {
            last if last.start == start => self.entries.len - 1,
            _ => self.entries.binary_search_by_key(&start, |entry| entry.start).ok()?,
        };
        (self.entries[at].state != State::Output).then_some(at)
    }

    /// Submits or discards a record. `None` if there is no open one at `addr`.
    #[inline]
    pub(crate) fn release(
        &mut self,
        arena: &Arena,
        frame: u32,
        addr: Addr,
        send: bool,
    ) -> Option<()> {
        let at = self.reservation_at(frame, addr)?;
        let entry = Some(&mut self.entries[at]).filter(|entry| entry.state == State::Open)?;
        entry.state = if send { State::Submitted } else { State::Discarded };
        if send {
            arena.read(addr, &mut self.bytes[entry.start as usize..][..entry.len as usize]);
        }
        if addr == self.open {
            self.open = 0;
        }
        Some(())
    }

    /// If the packet has left a record open, says who reserved it.
    pub(crate) fn end_packet(&mut self, frame: u32) -> Option<Origin> {
        self.open = 0;
        let own = self.entries.iter().rev().take_while(|entry| entry.frame == frame);
        let first = own.filter(|entry| entry.state == State::Open).last()?;
        Some(Origin { program: first.program, pc: first.pc as usize })
    }
}

impl Emitted {
    #[inline]
    fn is_sent(&self) -> bool {
        matches!(self.state, State::Output | State::Submitted)
    }
}

impl Ring {
    fn seen_by(&mut self, frame: u32) -> &mut Positions {
        if self.frame.replace(frame) != Some(frame) {
            self.positions.consumed = self.positions.produced;
        }
        &mut self.positions
    }
}

fn ring_of(rings: &mut Vec<Ring>, map: u32) -> &mut Ring {
    match rings.iter().position(|ring| ring.map == map) {
        Some(at) => &mut rings[at],
        None => rings.push_mut(Ring { map, frame: None, positions: Positions::default() }),
    }
}

fn record_size(len: u32) -> u64 {
    (u64::from(len) + RECORD_HEADER).next_multiple_of(8)
}
