//! The description of an endless stream of packets.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::template::STAMP_LEN;
use super::templates::{TemplateSet, check_fit};
use super::{Generator, Mix, Size, TrafficError};
use crate::chunk::NANOS_PER_SECOND;
use crate::{MIN_CHUNK_LEN, Precision};

/// The start of 2025, in UTC.
const START: u64 = 1_735_689_600 * NANOS_PER_SECOND;

/// An endless stream of made-up packets, in which packet `i` depends only on the settings and `i`.
///
/// Clients in 10.0.0.0/8 and 2001:db8:1::/48 send to servers in 198.18.0.0/16 and 2001:db8:2::/48.
/// Lengths and checksums are valid, and payloads are zeros. TCP flags come in likely proportions,
/// but do not follow a connection's life.
///
/// It takes under a mebibyte whatever the settings, and clones share that.
#[derive(Clone)]
pub struct Traffic {
    pub(super) set: Arc<TemplateSet>,
    pub(super) interval: u64,
}

impl Traffic {
    /// Starts from the defaults: IMIX, the [default mix](Mix), 1,000 flows, seed 0, and a packet
    /// each microsecond.
    pub fn builder() -> TrafficBuilder {
        TrafficBuilder::default()
    }

    /// A source of the packets with these indices. Index 0 has frame number 1.
    pub fn packets(&self, indices: Range<u64>) -> Generator {
        Generator { traffic: self.clone(), indices }
    }

    /// The headers of a few thousand packets, each of which stands for a set of whole flows. The
    /// sets have equal shares of the traffic.
    pub fn samples(&self) -> impl Iterator<Item = &[u8]> {
        self.set.templates.iter().map(|template| &template.headers[..])
    }

    /// Only the flows whose [sample](Self::samples) is `wanted`. Their packets keep their indices
    /// and times, and the others cost nothing. This divides the traffic among workers, if `wanted`
    /// goes by the [`flow_hash`](crate::flow_hash).
    #[must_use]
    pub fn part(&self, wanted: impl Fn(&[u8]) -> bool) -> Self {
        Self { set: Arc::new(self.set.part(wanted)), ..*self }
    }

    /// After this many packets the bytes repeat; only numbers and timestamps go on.
    ///
    /// It is at least 4,096, and every flow appears in each period. It exceeds the flow count by
    /// the share of ARP, rounded up by a few thousand at most.
    pub fn period(&self) -> u64 {
        u64::from(self.set.passes) * self.set.pass_len
    }

    /// A buffer of this many bytes takes a whole period in one chunk, if it is under 4 GiB.
    pub fn period_bytes(&self) -> u64 {
        let frames = u64::from(self.set.passes) * u64::from(self.set.pass_bytes);
        (frames + STAMP_LEN as u64).max(MIN_CHUNK_LEN as u64)
    }

    /// The time of the packet with this index, in nanoseconds since 1970.
    #[inline]
    pub fn timestamp(&self, index: u64) -> u64 {
        START.saturating_add(index.saturating_mul(self.interval))
    }

    /// The precision to give a [`Writer`](crate::Writer) of these packets.
    pub fn precision(&self) -> Precision {
        if self.interval.is_multiple_of(1000) { Precision::Micro } else { Precision::Nano }
    }
}

/// The settings of [`Traffic`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TrafficBuilder {
    size: Size,
    mix: Option<Mix>,
    flows: u64,
    seed: u64,
    interval: Duration,
}

impl Default for TrafficBuilder {
    fn default() -> Self {
        let interval = Duration::from_micros(1);
        Self { size: Size::default(), mix: None, flows: 1000, seed: 0, interval }
    }
}

impl TrafficBuilder {
    /// The lengths of frames.
    pub fn size(self, size: Size) -> Self {
        Self { size, ..self }
    }

    /// The protocols. A mix given here must fit the size: TCP over IPv6 needs 74 bytes, for one.
    /// Without this call, the default mix uses IPv4 wherever IPv6 would not fit.
    pub fn mix(self, mix: Mix) -> Self {
        Self { mix: Some(mix), ..self }
    }

    /// The exact number of distinct 5-tuples, from 1 to 2³² − 1. ARP packets belong to none.
    ///
    /// Every flow appears once before any appears again.
    pub fn flows(self, flows: u64) -> Self {
        Self { flows, ..self }
    }

    /// Chooses among the streams that have these settings.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The step from one packet's timestamp to the next. It does not slow the generator.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Checks the settings and prepares the traffic.
    pub fn build(&self) -> Result<Traffic, TrafficError> {
        let size = self.size.checked()?;
        let flows = u32::try_from(self.flows).ok().filter(|&flows| flows > 0);
        let flows = flows.ok_or(TrafficError::Flows(self.flows))?;
        if let Some(mix) = &self.mix {
            check_fit(mix, size)?;
        }
        Ok(Traffic {
            set: Arc::new(TemplateSet::new(size, &self.mix.unwrap_or_default(), flows, self.seed)),
            interval: self.interval.as_nanos().try_into().unwrap_or(u64::MAX),
        })
    }
}
