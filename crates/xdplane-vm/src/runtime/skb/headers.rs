//! What Linux reads from a packet's headers to fill in a socket buffer.

use xdplane_arena::{Addr, Arena};

use super::SkbFields;
use crate::runtime::Frame;

/// The length of an Ethernet header.
pub(crate) const ETHERNET: u32 = 14;
pub(crate) const IPV4: u16 = 0x0800;
pub(crate) const IPV6: u16 = 0x86dd;

pub(crate) const TCP: u32 = 6;
pub(crate) const UDP: u32 = 17;
pub(crate) const SCTP: u32 = 132;
pub(crate) const UDP_LITE: u32 = 136;

#[inline]
pub(crate) fn big_endian(arena: &Arena, at: Addr) -> u16 {
    (arena.load(at, 2) as u16).swap_bytes()
}

/// The frame's EtherType. Linux has numbers of its own for a frame that has a length there.
#[inline]
pub(crate) fn protocol(arena: &Arena, frame: &Frame) -> u16 {
    const RAW_802_3: u16 = 1;
    const LLC: u16 = 4;
    match big_endian(arena, frame.data + ETHERNET - 2) {
        ether_type @ 0x600.. => ether_type,
        _ if frame.size() >= 16 && big_endian(arena, frame.data + ETHERNET) == 0xffff => RAW_802_3,
        _ => LLC,
    }
}

/// `PACKET_HOST` and the like. A test run is on loopback, whose addresses are all zeroes.
#[inline]
pub(crate) fn packet_type(arena: &Arena, link: Addr, is_test_run: bool) -> u8 {
    const BROADCAST: u64 = (1 << 48) - 1;
    match arena.load(link, 8) & BROADCAST {
        BROADCAST if !is_test_run => 1,
        destination if destination & 1 != 0 => 2,
        1.. if is_test_run => 3,
        _ => 0,
    }
}

/// The length of an IP header without options, if the EtherType is one of IP's.
pub(crate) fn ip_header_len(protocol: u16) -> Option<u32> {
    match protocol {
        IPV4 => Some(20),
        IPV6 => Some(40),
        _ => None,
    }
}

/// The transport protocol of the IP packet of `len` bytes at `data`, and the offset of its header
/// unless the packet is a later fragment.
pub(crate) fn transport(arena: &Arena, data: Addr, len: u32, is_ipv6: bool) -> (u32, Option<u32>) {
    const MOST_EXTENSIONS: usize = 8;
    let byte = |offset: u32| arena.load(data + offset, 1) as u32;
    if !is_ipv6 {
        let is_first = big_endian(arena, data + 6) & 0x1fff == 0;
        return (byte(9), is_first.then(|| 4 * (byte(0) & 0xf)));
    }
    let (mut protocol, mut header) = (byte(6), 40);
    for _ in 0..MOST_EXTENSIONS {
        let own = match protocol {
            _ if header + 8 > len => break,
            // Hop-by-hop options, routing and destination options; then a fragment.
            0 | 43 | 60 => 8 * (1 + byte(header + 1)),
            44 if big_endian(arena, data + header + 2) >> 3 == 0 => 8,
            44 => return (byte(header), None),
            _ => break,
        };
        (protocol, header) = (byte(header), header + own);
    }
    (protocol, Some(header))
}

/// A hash of the addresses, the protocol and the ports, and how many bytes of the frame it covers.
/// As in Linux, it is the same in both directions, and never zero.
pub(crate) fn flow_hash(arena: &Arena, frame: &Frame, fields: &SkbFields, seed: u64) -> (u32, u32) {
    let mix = |hash: u64, word: u64| {
        let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ product >> 32
    };
    let (ip, len) = (frame.data + fields.network, frame.size().saturating_sub(fields.network));
    let start = mix(!seed, fields.protocol.into());
    let Some(header_len) = ip_header_len(fields.protocol).filter(|&header| header <= len) else {
        return ((start as u32).max(1), 0);
    };
    let is_ipv6 = fields.protocol == IPV6;
    let (protocol, header) = transport(arena, ip, len, is_ipv6);
    // All the fragments of an IPv4 packet have one hash, so even the first goes without its ports.
    let is_whole = is_ipv6 || big_endian(arena, ip + 6) & 0x3fff == 0;
    let has_ports = is_whole && matches!(protocol, TCP | UDP | SCTP | UDP_LITE);
    let ports = header.filter(|header| has_ports && header + 4 <= len);
    let ends = [0, 1].map(|end| {
        let address = match is_ipv6 {
            true => [8, 16]
                .into_iter()
                .fold(start, |hash, at| mix(hash, arena.load(ip + at + 16 * end, 8))),
            false => mix(start, arena.load(ip + 12 + 4 * end, 4)),
        };
        mix(address, ports.map_or(0, |ports| arena.load(ip + ports + 2 * end, 2)))
    });
    let hash = mix(ends[0].wrapping_add(ends[1]), protocol.into()) as u32;
    (hash.max(1), fields.network + ports.map_or(0, |ports| ports + 4).max(header_len))
}
