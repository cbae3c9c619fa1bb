//! The direction of a captured packet.

/// Which way a packet went, as the capturing host saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Direction {
    /// The host received it.
    Incoming,
    /// The host sent it.
    Outgoing,
}
