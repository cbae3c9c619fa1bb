//! Settings that the generator cannot follow.

use super::size::{MAX_SIZE, MIN_SIZE};

/// A mistake in the description of traffic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TrafficError {
    /// The text is not a size.
    #[error("`{0}` is not a size; give bytes (`64`), a range (`64-1514`) or `imix`")]
    SizeSyntax(String),
    /// A size is outside the limits.
    #[error(
        "a frame cannot be {0} bytes; sizes run from {MIN_SIZE} to {MAX_SIZE}, without the FCS"
    )]
    SizeLimit(u64),
    /// A range of sizes runs backwards.
    #[error("the sizes {0}-{1} run backwards; write `{1}-{0}`")]
    SizeOrder(u16, u16),
    /// A mix names something unknown.
    #[error(
        "`{0}` cannot be in a mix; use tcp, udp, icmp, arp, ipv6 and vlan, \
         as in `udp=60,tcp=30,icmp=10,ipv6=20`"
    )]
    MixName(String),
    /// A mix names something twice.
    #[error("`{0}` is in the mix twice")]
    MixRepeat(String),
    /// A part of a mix has no usable number.
    #[error("`{part}` needs a whole number from 0 to {max} after the `=`")]
    MixShare {
        /// The part as it was written.
        part: String,
        /// The largest number that it may have.
        max: u32,
    },
    /// Every protocol has a weight of zero.
    #[error("the mix has no packets; give tcp, udp, icmp or arp a weight above 0")]
    MixEmpty,
    /// The mix asks for headers that are longer than the largest size.
    #[error(
        "{headers} needs frames of {needed} bytes, but the size is at most {size}; \
         raise the size, or leave IPv6 out of the mix"
    )]
    HeadersDoNotFit {
        /// Which headers, in words.
        headers: String,
        /// Their length.
        needed: u16,
        /// The largest size allowed.
        size: u16,
    },
    /// The number of flows is outside the limits.
    #[error("there cannot be {0} flows; give a number from 1 to {max}", max = u32::MAX)]
    Flows(u64),
}
