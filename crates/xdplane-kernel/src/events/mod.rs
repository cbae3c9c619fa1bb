//! Collects what programs write to ring buffers and perf event arrays.

mod listener;
mod perf;
mod ring;

use std::ops::Range;

pub use listener::Listener;
use perf::PerfRing;
use ring::Ring;
use xdplane_abi::map_type::Operation;

use crate::Result;
use crate::map::MapSet;

/// One record from a ring buffer or a perf event array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// The index of the map.
    pub map: usize,
    /// The record.
    pub bytes: &'a [u8],
    /// It came through perf, which does not keep a record's length: it adds up to 7 bytes, of any
    /// value, to make the length 4 more than a multiple of 8.
    pub padded: bool,
}

impl Event<'_> {
    /// Whether this is what the kernel delivers when a program writes exactly `written`.
    pub fn matches(&self, written: &[u8]) -> bool {
        let len =
            if self.padded { (written.len() + 4).next_multiple_of(8) - 4 } else { written.len() };
        self.bytes.len() == len && self.bytes.starts_with(written)
    }
}

#[derive(Debug)]
enum Channel {
    Ring(Ring),
    Perf(PerfRing),
}

/// The records of one run. The buffers are reused, so that a run allocates nothing.
#[derive(Debug, Default)]
struct EventBuffer {
    bytes: Vec<u8>,
    /// For each record, its channel and its place in `bytes`.
    spans: Vec<(usize, Range<usize>)>,
}

impl EventBuffer {
    fn add(&mut self, channel: usize, append: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        append(&mut self.bytes);
        self.spans.push((channel, start..self.bytes.len()));
    }
}

#[derive(Debug, Default)]
pub struct Events {
    /// Each with the index of its map.
    channels: Vec<(usize, Channel)>,
    /// The maps before this index have been looked at.
    next_map: usize,
    records: EventBuffer,
}

impl Events {
    /// Starts to listen to any maps that are new. Perf events are opened for `cpu`, and put at
    /// each of `perf_keys` that their array has.
    pub fn listen(&mut self, maps: &MapSet, cpu: usize, perf_keys: &[usize]) -> Result<()> {
        let first = self.next_map;
        for (index, map) in maps.iter().filter(|(index, _)| *index >= first) {
            let channel = match map.kind() {
                kind if kind.allows(Operation::Ring) => Some(Channel::Ring(Ring::open(map)?)),
                kind if kind.allows(Operation::PerfOutput) => {
                    Some(Channel::Perf(PerfRing::open(map, cpu, perf_keys)?))
                }
                _ => None,
            };
            self.channels.extend(channel.map(|channel| (index, channel)));
            self.next_map = index + 1;
        }
        Ok(())
    }

    /// Replaces the records with those written since the last call.
    pub fn drain(&mut self) {
        self.records.bytes.clear();
        self.records.spans.clear();
        for (number, (_, channel)) in self.channels.iter_mut().enumerate() {
            match channel {
                Channel::Ring(ring) => ring.drain(number, &mut self.records),
                Channel::Perf(ring) => ring.drain(number, &mut self.records),
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.records.spans.iter().map(|(number, range)| {
            let (map, channel) = &self.channels[*number];
            let padded = matches!(channel, Channel::Perf(_));
            Event { map: *map, bytes: &self.records.bytes[range.clone()], padded }
        })
    }
}
