//! Makes up realistic traffic, the same on every machine.
//!
//! etherparse builds a deck of templates once. After that a packet costs one short copy, two
//! addresses and two checksum updates.

mod deck;
mod error;
mod flow;
mod mix;
mod random;
mod size;
mod template;
mod traffic;

use std::ops::Range;

pub use self::error::TrafficError;
pub use self::mix::Mix;
pub use self::size::Size;
use self::template::Template;
pub use self::traffic::{Traffic, TrafficBuilder};
use crate::chunk::usable;
use crate::{ReadError, Record, Source};

/// A [`Source`] of a range of packets from some [`Traffic`]. It never fails and never skips.
///
/// Frames start at multiples of 64 bytes in the buffer, as they would in a network card's ring.
#[derive(Clone)]
pub struct Generator {
    traffic: Traffic,
    indices: Range<u64>,
}

impl Generator {
    /// Writes packets from `at` on, up to the end of the deck's current lap.
    /// Returns where the next would go, or `None` if the buffer is full.
    fn deal_lap(
        &mut self,
        buffer: &mut [u8],
        mut at: usize,
        records: &mut Vec<Record>,
    ) -> Option<usize> {
        let (traffic, deck) = (&self.traffic, &*self.traffic.deck);
        let (first, lap_len) = (self.indices.start, deck.templates.len() as u64);
        let lap = (first / lap_len % u64::from(deck.laps)) as u32;
        let templates = &deck.templates[(first % lap_len) as usize..];
        let before = records.len();
        let dealt = templates.iter().zip(self.indices.clone()).try_for_each(|(template, index)| {
            let (source, destination) = deck.addresses(template, lap);
            template.stamp(buffer.get_mut(at..at + template.footprint())?, source, destination);
            records.push(Record {
                number: index + 1,
                timestamp: traffic.timestamp(index),
                offset: at as u32,
                len: template.len.into(),
                original_len: template.len.into(),
                skip: None,
            });
            at += stride(template);
            Some(())
        });
        self.indices.start += (records.len() - before) as u64;
        dealt.map(|()| at)
    }
}

#[inline]
fn stride(template: &Template) -> usize {
    usize::from(template.len).next_multiple_of(64)
}

impl Source for Generator {
    fn next_chunk(
        &mut self,
        buffer: &mut [u8],
        records: &mut Vec<Record>,
    ) -> Result<bool, ReadError> {
        let buffer = usable(buffer);
        records.clear();
        let mut free = Some(0);
        while let (Some(at), false) = (free, self.indices.is_empty()) {
            free = self.deal_lap(buffer, at, records);
        }
        Ok(!records.is_empty())
    }
}
