//! `struct xdp_md`.

use super::{Arrival, Frame};

/// The interface that every replayed packet arrives on, as in Linux's test run.
pub(crate) const IFINDEX: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Data,
    DataEnd,
    DataMeta,
    Interface,
    Queue,
    Egress,
}

impl Field {
    /// The field that a read names. Linux allows whole fields only.
    pub(crate) fn at(offset: i64, size: u32) -> Option<Self> {
        match (offset, size) {
            (0, 4) => Some(Self::Data),
            (4, 4) => Some(Self::DataEnd),
            (8, 4) => Some(Self::DataMeta),
            (12, 4) => Some(Self::Interface),
            (16, 4) => Some(Self::Queue),
            (20, 4) => Some(Self::Egress),
            _ => None,
        }
    }

    pub(crate) fn read(self, frame: &Frame, arrival: &Arrival) -> u32 {
        match self {
            Self::Data => frame.data,
            Self::DataEnd => frame.end,
            Self::DataMeta => frame.data - frame.metadata,
            Self::Interface => arrival.interface,
            Self::Queue => arrival.queue,
            Self::Egress => arrival.egress,
        }
    }
}
