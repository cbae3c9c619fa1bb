//! `struct xdp_md`.

use super::{Arrival, Frame};
use crate::filter;
use crate::isa::Touch;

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
    /// Of a filter: these bytes of the image at the frame's `head`.
    Image {
        offset: u32,
        size: u32,
    },
}

impl Field {
    /// The field that an access names. Linux lets XDP programs only read, and only whole fields.
    pub(crate) fn at(offset: i64, size: u32, touch: Touch) -> Option<Self> {
        match (offset, size) {
            _ if touch != Touch::Read => filter::fields::at(offset, size, touch),
            (0, 4) => Some(Self::Data),
            (4, 4) => Some(Self::DataEnd),
            (8, 4) => Some(Self::DataMeta),
            (12, 4) => Some(Self::Interface),
            (16, 4) => Some(Self::Queue),
            (20, 4) => Some(Self::Egress),
            _ => filter::fields::at(offset, size, touch),
        }
    }

    /// Its value, or for part of an image its address.
    pub(crate) fn read(self, frame: &Frame, arrival: &Arrival) -> u32 {
        match self {
            Self::Data => frame.data,
            Self::DataEnd => frame.end,
            Self::DataMeta => frame.data - frame.metadata,
            Self::Interface => arrival.interface,
            Self::Queue => arrival.queue,
            Self::Egress => arrival.egress,
            Self::Image { offset, .. } => frame.head + offset,
        }
    }
}
