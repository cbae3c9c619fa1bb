//! Makes up realistic traffic, the same on every machine.
//!
//! etherparse builds a deck of templates once. After that a packet costs one short copy and,
//! past the first few thousand flows, two addresses and two checksum updates.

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
    /// Returns where the next lap's would go, or `None` if this is as far as the chunk goes.
    fn deal_lap(
        &mut self,
        buffer: &mut [u8],
        at: usize,
        records: &mut Vec<Record>,
    ) -> Option<usize> {
        let (deck, first) = (&*self.traffic.deck, self.indices.start);
        let lap_len = deck.templates.len() as u64;
        let lap = (first / lap_len % u64::from(deck.laps)) as u32;
        let rest = &deck.templates[(first % lap_len) as usize..];
        let origin = rest[0].offset;
        let place = |template: &Template| at + (template.offset - origin) as usize;
        let fitting =
            rest.partition_point(|template| place(template) + template.footprint() <= buffer.len());
        let hand = &rest[..self.indices.end.saturating_sub(first).min(fitting as u64) as usize];

        // Three short loops keep their values in registers, which one long loop does not.
        hand.iter().for_each(|template| template.stamp(&mut buffer[place(template)..]));
        if lap > 0 {
            let plan = deck.plan;
            for template in hand {
                template.readdress(&mut buffer[place(template)..], plan.addresses(template, lap));
            }
        }
        let (mut number, mut next_time, interval) =
            (first, self.traffic.timestamp(first), self.traffic.interval);
        records.extend(hand.iter().map(move |template| {
            let (timestamp, len) = (next_time, template.len.into());
            (number, next_time) = (number + 1, timestamp.saturating_add(interval));
            Record {
                number,
                timestamp,
                offset: place(template) as u32,
                len,
                original_len: len,
                skip: None,
            }
        }));

        self.indices.start += hand.len() as u64;
        (hand.len() == rest.len()).then(|| at + (deck.lap_bytes - origin) as usize)
    }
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
        while let Some(at) = free {
            free = self.deal_lap(buffer, at, records);
        }
        Ok(!records.is_empty())
    }
}
