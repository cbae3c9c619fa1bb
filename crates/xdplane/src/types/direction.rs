//! Ingress or egress.

use std::fmt;

use xdplane_abi::program_type::CGROUP_SKB;
use xdplane_object::ProgramKind;

/// Which way a packet goes, at an interface or a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    /// It is received.
    Ingress,
    /// It is sent.
    Egress,
}

impl Direction {
    /// Ingress, then egress.
    pub const BOTH: [Self; 2] = [Self::Ingress, Self::Egress];

    pub(crate) fn new(egress: bool) -> Self {
        Self::BOTH[usize::from(egress)]
    }

    /// The direction of a `cgroup_skb` program. `None` for any other type.
    pub(crate) fn of(kind: ProgramKind) -> Option<Self> {
        (kind.program_type() == &CGROUP_SKB).then(|| Self::new(kind.is_egress()))
    }

    pub(crate) fn of_mark(mark: xdplane_io::Direction) -> Self {
        Self::new(mark == xdplane_io::Direction::Outgoing)
    }

    /// How a capture marks such a packet.
    pub(crate) fn mark(self) -> xdplane_io::Direction {
        match self {
            Self::Ingress => xdplane_io::Direction::Incoming,
            Self::Egress => xdplane_io::Direction::Outgoing,
        }
    }

    pub(crate) fn is_egress(self) -> bool {
        self == Self::Egress
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_egress() { "egress" } else { "ingress" })
    }
}
