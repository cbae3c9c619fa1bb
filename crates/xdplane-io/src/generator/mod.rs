//! Generates realistic traffic, the same on every machine.
//!
//! etherparse builds a set of templates once. After that a packet costs one short copy and,
//! past the first few thousand flows, two addresses and two checksum updates.

mod error;
mod flow;
mod mix;
mod random;
mod size;
mod template;
mod templates;
mod traffic;

use std::ops::Range;

pub use self::error::TrafficError;
pub use self::mix::Mix;
pub use self::size::Size;
use self::template::Template;
pub use self::traffic::{Traffic, TrafficBuilder};
use crate::chunk::{FILL_LEN, usable};
use crate::{ReadError, Record, Source, Status};

/// The longest frame that is made up fits.
const MIN_BUFFER_LEN: usize = 64 * 1024;

/// A [`Source`] of a range of packets from some [`Traffic`]. It never fails and never skips.
///
/// Frames start at multiples of 64 bytes in the buffer, as they would in a network card's ring.
#[derive(Clone)]
pub struct Generator {
    traffic: Traffic,
    indices: Range<u64>,
}

impl Generator {
    /// A buffer size with which the frames stay in the second-level cache.
    pub const CHUNK_LEN: usize = FILL_LEN;

    /// The index at which the next chunk starts.
    pub fn position(&self) -> u64 {
        self.indices.start
    }

    /// Writes packets from `at` on, up to the end of the current pass.
    /// Returns where the next pass's would go, or `None` if this is as far as the chunk goes.
    fn write_pass(
        &mut self,
        buffer: &mut [u8],
        at: usize,
        records: &mut Vec<Record>,
    ) -> Option<usize> {
        let (set, Range { start, end }) = (&*self.traffic.set, self.indices.clone());
        if start >= end || set.templates.is_empty() {
            self.indices.start = start.max(end);
            return None;
        }
        let pass = (start / set.pass_len % u64::from(set.passes)) as u32;
        let first = start - start % set.pass_len;
        let before = |index: u64| {
            set.templates.partition_point(|template| u64::from(template.turn) < index - first)
        };
        let rest = &set.templates[before(start)..before(end)];
        let origin = rest.first().map_or(set.pass_bytes, |template| template.offset);
        let place = |template: &Template| at + (template.offset - origin) as usize;
        let fits = |template: &Template| place(template) + template.footprint() <= buffer.len();
        let (fitting, left) = rest.split_at(rest.partition_point(fits));

        // Three short loops keep their values in registers, which one long loop does not.
        fitting.iter().for_each(|template| template.stamp(&mut buffer[place(template)..]));
        if pass > 0 {
            let plan = set.plan;
            for template in fitting {
                template.readdress(&mut buffer[place(template)..], plan.addresses(template, pass));
            }
        }
        let (pass_time, interval) = (self.traffic.timestamp(first), self.traffic.interval);
        records.extend(fitting.iter().map(move |template| {
            let (turn, len) = (u64::from(template.turn), template.len.into());
            Record {
                number: first + turn + 1,
                timestamp: pass_time.saturating_add(turn.saturating_mul(interval)),
                offset: place(template) as u32,
                len,
                original_len: len,
                status: Status::Unmarked,
            }
        }));

        let next_turn = left.first().map_or(set.pass_len, |template| template.turn.into());
        self.indices.start = first.saturating_add(next_turn).min(end);
        left.is_empty().then(|| at + (set.pass_bytes - origin) as usize)
    }
}

impl Source for Generator {
    fn next_chunk(
        &mut self,
        buffer: &mut [u8],
        records: &mut Vec<Record>,
    ) -> Result<bool, ReadError> {
        let buffer = usable(buffer, MIN_BUFFER_LEN);
        records.clear();
        let mut free = Some(0);
        while let Some(at) = free {
            free = self.write_pass(buffer, at, records);
        }
        Ok(!records.is_empty())
    }
}
