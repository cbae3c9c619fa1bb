//! The description of generated packets.

use std::time::Duration;

use xdplane_io::{TrafficBuilder, TrafficError};

use crate::{Error, ErrorKind, Result};

/// The options for [`Input::generate`](super::Input::generate), which reports any that are invalid.
///
/// The same settings give the same packets on every machine.
#[derive(Clone, Debug)]
#[must_use]
pub struct Traffic(Result<TrafficBuilder, TrafficError>);

impl Default for Traffic {
    fn default() -> Self {
        Self(Ok(TrafficBuilder::default()))
    }
}

impl Traffic {
    /// 1,000 flows of TCP, UDP and ICMP in IMIX sizes, with some IPv6, VLAN tags and ARP.
    pub fn new() -> Self {
        Self::default()
    }

    /// The frames' lengths without the FCS: `64`, `64-1514` or `imix`.
    pub fn size(self, size: &str) -> Self {
        Self(self.0.and_then(|builder| Ok(builder.size(size.parse()?))))
    }

    /// The protocols, as in `udp=60,tcp=30,icmp=9,arp=1,ipv6=20,vlan=5`: weights for the first
    /// four, and percentages of flows for `ipv6` and `vlan`. A name alone means 100.
    pub fn mix(self, mix: &str) -> Self {
        Self(self.0.and_then(|builder| Ok(builder.mix(mix.parse()?))))
    }

    /// The exact number of distinct 5-tuples. Each appears once before any appears again.
    pub fn flows(self, flows: u64) -> Self {
        Self(self.0.map(|builder| builder.flows(flows)))
    }

    /// Chooses among the streams that have these settings. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self(self.0.map(|builder| builder.seed(seed)))
    }

    /// The step between timestamps, a microsecond by default. It does not slow the replay.
    pub fn interval(self, interval: Duration) -> Self {
        Self(self.0.map(|builder| builder.interval(interval)))
    }

    pub(super) fn build(&self) -> Result<xdplane_io::Traffic> {
        let traffic = self.0.clone().and_then(|builder| builder.build());
        traffic.map_err(|error| Error::new(ErrorKind::BadArgument, error))
    }
}
