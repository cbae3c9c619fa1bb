//! Why a packet of a capture does not reach a program.

use std::fmt;

use pcap_file::DataLink;

use xdplane_abi::remedy::Remedy;

use crate::Direction;

/// Why a packet cannot be given to a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Skip {
    /// This link type has no Ethernet equivalent.
    LinkType(u16),
    /// A cooked capture took it from this kind of device (`ARPHRD_*`), which has no EtherTypes.
    CookedDevice(u16),
    /// A cooked capture gives this protocol (`ETH_P_*`), which never appears on Ethernet.
    CookedProtocol(u16),
    /// A raw-IP or loopback packet holds neither IPv4 nor IPv6.
    NotIp,
    /// It ends inside its link-layer header.
    TooShort,
    /// It is longer than [`MAX_FRAME_LEN`](crate::MAX_FRAME_LEN).
    TooLong,
    /// The program is a socket filter, and the frame holds no IPv4 or IPv6 header.
    NotForSockets,
    /// The capture marks it as going this way, and [only the other](crate::Reader::only) is wanted.
    Direction(Direction),
    /// A frame of this link type that carries no packet, such as a Wi-Fi beacon.
    NoPayload(u16),
    /// A frame of this link type whose packet is encrypted, compressed, in parts or not saved.
    /// Unlike the others, a host would have run it.
    Encoded(u16),
    /// The capture marks its check sequence as wrong, so a network card would have dropped it.
    BadFcs,
    /// It does not match the reader's [filter](crate::Reader::filter).
    Unmatched,
    /// The reader's filter means nothing for this link type.
    Unfilterable(u16),
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LinkType(number) => write!(f, "{} has no Ethernet form", link_type(number)),
            Self::CookedDevice(kind) => {
                let name = foreign_device(kind).unwrap_or("non-Ethernet");
                write!(f, "captured on a {name} device (hardware type {kind})")
            }
            Self::CookedProtocol(protocol) => {
                write!(f, "cooked protocol {protocol:#06x} is not an EtherType")
            }
            Self::NotIp => f.write_str("raw or loopback packet that is neither IPv4 nor IPv6"),
            Self::TooShort => f.write_str("shorter than its link header (14 bytes on Ethernet)"),
            Self::NotForSockets => f.write_str("not an IP packet, so no cgroup filter sees it"),
            Self::TooLong => f.write_str("longer than 513 KiB, which not even BIG TCP reaches"),
            Self::Direction(Direction::Outgoing) => write!(
                f,
                "outgoing, so the program would not see it; if the capture marks it so, {} runs it",
                Remedy::BothDirections
            ),
            Self::Direction(Direction::Incoming) => {
                f.write_str("incoming, so an egress filter would not see it")
            }
            Self::NoPayload(number) => {
                write!(f, "a {} frame that carries no IP or Ethernet", link_type(number))
            }
            Self::Encoded(number) => write!(
                f,
                "a {} frame whose packet is encrypted, compressed, in parts or not saved",
                link_type(number)
            ),
            Self::Unmatched => f.write_str("does not match the filter"),
            Self::Unfilterable(number) => {
                write!(f, "the filter means nothing for {}", link_type(number))
            }
            Self::BadFcs => f.write_str("marked as having a wrong frame check sequence"),
        }
    }
}

fn link_type(number: u16) -> String {
    match DataLink::from(u32::from(number)) {
        DataLink::Unknown(_) => format!("link type {number}"),
        name => format!("link type {number} ({name:?})"),
    }
}

/// Names the Linux device types whose cooked protocol field is not an EtherType at all.
pub(crate) fn foreign_device(kind: u16) -> Option<&'static str> {
    match kind {
        280 => Some("CAN"),
        770 => Some("Frame Relay"),
        801..=803 => Some("Wi-Fi monitor"),
        824 => Some("netlink"),
        _ => None,
    }
}
