//! One tracked connection, and the `struct nf_conn` that a program sees of it.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use xdplane_abi::conntrack::nf_conn;

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

/// The addresses and ports of the packets that go one way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuple {
    /// Where they come from.
    pub source: SocketAddr,
    /// Where they go.
    pub destination: SocketAddr,
    /// The IP protocol.
    pub protocol: u8,
}

impl Tuple {
    /// That of the replies, without NAT.
    pub fn reversed(self) -> Self {
        Self { source: self.destination, destination: self.source, ..self }
    }
}

/// Keeps connections apart that have the same tuples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone {
    /// Its number.
    pub id: u16,
    /// A bit for each direction that it applies to. In any other, the number counts as 0.
    pub directions: u8,
}

impl Zone {
    /// Zone 0, in both directions.
    pub const DEFAULT: Self = Self { id: 0, directions: 3 };

    pub(super) fn id_for(self, direction: usize) -> u16 {
        if self.directions >> direction & 1 == 0 { 0 } else { self.id }
    }
}

/// What is known of a connection, apart from when it expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    /// Those of the original direction, and of the replies.
    pub tuples: [Tuple; 2],
    /// Its zone.
    pub zone: Zone,
    /// See [`status`](xdplane_abi::conntrack::status).
    pub status: u32,
    /// Its mark.
    pub mark: u32,
    /// An index into [`TCP_STATES`](xdplane_abi::conntrack::TCP_STATES).
    pub tcp_state: u8,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Expiry {
    /// It is not in the table yet, and will last this many jiffies once it is.
    Unconfirmed(u32),
    /// At this `time` of a frame.
    At(u64),
    /// This long after the first packet.
    AfterStart(Duration),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub connection: Connection,
    pub expiry: Expiry,
}

pub(super) type Image = [u8; nf_conn::SIZE as usize];

impl Connection {
    /// Its `struct nf_conn`.
    pub(super) fn image(&self, timeout: u32) -> Image {
        let mut image = [0; _];
        let mut put =
            |at: u32, bytes: &[u8]| image[at as usize..][..bytes.len()].copy_from_slice(bytes);
        put(nf_conn::TIMEOUT, &timeout.to_le_bytes());
        put(nf_conn::ZONE, &self.zone.id.to_le_bytes());
        put(nf_conn::ZONE + 3, &[self.zone.directions]);
        put(nf_conn::STATUS, &self.status.to_le_bytes());
        put(nf_conn::MARK, &self.mark.to_le_bytes());
        put(nf_conn::PROTO + nf_conn::TCP_STATE, &[self.tcp_state]);
        for (direction, Tuple { source, destination, protocol }) in (0..).zip(self.tuples) {
            let start = nf_conn::TUPLEHASH + direction * nf_conn::TUPLEHASH_SIZE + nf_conn::TUPLE;
            let family = if source.is_ipv4() { AF_INET } else { AF_INET6 };
            // Each end is an address, a port and two more bytes.
            let ends = [(source, family.to_le_bytes()), (destination, [protocol, direction as u8])];
            for (at, (end, rest)) in [start, start + 20].into_iter().zip(ends) {
                match end.ip() {
                    IpAddr::V4(address) => put(at, &address.octets()),
                    IpAddr::V6(address) => put(at, &address.octets()),
                }
                put(at + 16, &end.port().to_be_bytes());
                put(at + 18, &rest);
            }
        }
        image
    }
}
