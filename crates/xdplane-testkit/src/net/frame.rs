//! Frames to send.

use std::net::Ipv4Addr;

use etherparse::PacketBuilder;

use super::{End, P0, V0};

/// A UDP datagram over IPv4. By default it goes from the peer to the host's port 9.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the fields are those of the headers")]
pub struct Udp {
    pub source_mac: [u8; 6],
    pub destination_mac: [u8; 6],
    pub source: Ipv4Addr,
    pub destination: Ipv4Addr,
    pub source_port: u16,
    pub destination_port: u16,
}

impl Default for Udp {
    fn default() -> Self {
        Self::between(P0, V0)
    }
}

impl Udp {
    /// The bytes before the payload.
    pub const HEADERS_LEN: usize = 42;

    /// From one end to another.
    pub fn between(from: End, to: End) -> Self {
        Self {
            source_mac: from.mac,
            destination_mac: to.mac,
            source: from.ip,
            destination: to.ip,
            source_port: 4000,
            destination_port: 9,
        }
    }

    /// A frame of 64 bytes.
    pub fn frame(&self) -> Vec<u8> {
        self.numbered(0, 64)
    }

    /// A frame of `len` bytes whose payload repeats `number`, in little-endian order.
    pub fn numbered(&self, number: u32, len: usize) -> Vec<u8> {
        let payload = number.to_le_bytes().into_iter().cycle().take(len - Self::HEADERS_LEN);
        self.carrying(&payload.collect::<Vec<_>>())
    }

    /// A frame with this payload, and right checksums.
    pub fn carrying(&self, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        PacketBuilder::ethernet2(self.source_mac, self.destination_mac)
            .ipv4(self.source.octets(), self.destination.octets(), 64)
            .udp(self.source_port, self.destination_port)
            .write(&mut frame, payload)
            .expect("the payload fits a datagram");
        frame
    }
}
