//! A pcapng interface: the framing and the clock of its packets.
//!
//! pcap-file's parser is not used, as it refuses a whole block over a name that is not UTF-8, an
//! option of unexpected size, or a clock finer than a nanosecond.

use super::link::Link;
use super::order::ByteOrder;
use crate::Precision;
use crate::chunk::NANOS_PER_SECOND;

const END_OF_OPTIONS: u16 = 0;
const IF_TSRESOL: u16 = 9;
const IF_FCSLEN: u16 = 13;
const IF_TSOFFSET: u16 = 14;

pub(super) struct Interface {
    pub link: Link,
    /// 0 means no limit.
    pub snap_len: u32,
    pub clock: Clock,
}

impl Interface {
    /// Reads the body of an interface description block, which has eight bytes or more.
    pub fn parse(body: &[u8], order: ByteOrder) -> Self {
        let (mut resolution, mut offset_seconds, mut fcs_len) = (6, 0, 0);
        for option in options(&body[8..], order) {
            match option {
                (IF_TSRESOL, &[value]) => resolution = value,
                (IF_TSOFFSET, value) if value.len() == 8 => offset_seconds = order.i64(value, 0),
                // The specification says bits, but its example gives bytes, and writers do both.
                (IF_FCSLEN, &[len]) => fcs_len = if len < 8 { len } else { len / 8 },
                _ => {}
            }
        }
        Self {
            link: Link::new(order.u16(body, 0), fcs_len),
            snap_len: order.u32(body, 4),
            clock: Clock::new(resolution, offset_seconds),
        }
    }
}

/// Codes and values, up to the first option that does not fit.
pub(super) fn options(mut bytes: &[u8], order: ByteOrder) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (header, rest) = bytes.split_first_chunk::<4>()?;
        let (code, len) = (order.u16(header, 0), usize::from(order.u16(header, 2)));
        bytes = rest.get(len.next_multiple_of(4)..)?;
        (code != END_OF_OPTIONS).then(|| (code, &rest[..len]))
    })
}

/// Converts an interface's ticks to nanoseconds since 1970.
pub(super) struct Clock {
    ticks_per_second: u128,
    offset_seconds: i64,
    /// The length of a tick, if one multiplication is the whole conversion.
    nanos_per_tick: Option<u64>,
}

impl Clock {
    fn new(resolution: u8, offset_seconds: i64) -> Self {
        let base: u128 = if resolution & 0x80 == 0 { 10 } else { 2 };
        let ticks_per_second = base.saturating_pow((resolution & 0x7f).into());
        let second = u128::from(NANOS_PER_SECOND);
        let simple = offset_seconds == 0 && second.is_multiple_of(ticks_per_second);
        let nanos_per_tick = simple.then_some((second / ticks_per_second) as u64);
        Self { ticks_per_second, offset_seconds, nanos_per_tick }
    }

    /// Rounds down, and saturates outside the years 1970 to 2554.
    #[inline(always)]
    pub fn nanos(&self, ticks: u64) -> u64 {
        match self.nanos_per_tick {
            Some(nanos) => ticks.saturating_mul(nanos),
            None => self.scaled(ticks),
        }
    }

    fn scaled(&self, ticks: u64) -> u64 {
        let nanos = u128::from(ticks) * u128::from(NANOS_PER_SECOND) / self.ticks_per_second;
        let offset = i128::from(self.offset_seconds) * i128::from(NANOS_PER_SECOND);
        nanos.saturating_add_signed(offset).try_into().unwrap_or(u64::MAX)
    }

    pub fn precision(&self) -> Precision {
        match 1_000_000_u128.is_multiple_of(self.ticks_per_second) {
            true => Precision::Micro,
            false => Precision::Nano,
        }
    }
}
