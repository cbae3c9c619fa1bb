//! The packet and the programs that several tables use.

use std::net::Ipv4Addr;

use etherparse::PacketBuilder;

use crate::{Object, Result};

/// Where [`packet`] goes: an address that RFC 2544 reserves for benchmarks, and the discard port.
pub const DESTINATION: (Ipv4Addr, u16) = (Ipv4Addr::new(198, 18, 0, 1), 9);

/// The programs of `programs/bench.c`.
#[cfg(target_os = "linux")]
pub fn programs() -> Result<Object> {
    Object::from_bytes(include_bytes!("../../../programs/bench.o"))
}

/// A program that passes IPv4 and drops the rest.
pub fn chain_link() -> Result<Object> {
    Object::from_bytes(include_bytes!("../../../programs/bench_link.o"))
}

/// A UDP datagram in a 64-byte frame for this Ethernet address.
pub fn packet(to: [u8; 6]) -> Vec<u8> {
    let (mut frame, (address, port)) = (Vec::new(), DESTINATION);
    let ethernet = PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], to);
    let headers = ethernet.ipv4([198, 18, 0, 2], address.octets(), 64).udp(4000, port);
    headers.write(&mut frame, &[0; 22]).expect("the payload fits a datagram");
    frame
}
