//! The hash that steers a packet to a worker, as a network card's receive-side scaling does.

use std::net::IpAddr;

const VLAN_TAGS: [u16; 3] = [0x8100, 0x88a8, 0x9100];
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
const ARP: u16 = 0x0806;

const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const DESTINATION_OPTIONS: u8 = 60;

/// Hashes an Ethernet frame's flow. The result is the same on every machine and in every run.
///
/// IP packets are hashed by addresses, protocol and ports, behind any VLAN tags and IPv6 extension
/// headers. Fragments are hashed by IP addresses alone, so that the pieces of a datagram stay
/// together, and anything else by MAC addresses. The two directions of a connection differ.
/// High and low bits are equally well mixed.
#[inline(always)]
pub fn flow_hash(frame: &[u8]) -> u32 {
    // With fixed offsets and lengths, the two usual kinds of packet need no further bounds checks.
    match (frame.first_chunk::<38>(), frame.first_chunk::<58>()) {
        (Some(start), _) if start[12..15] == [0x08, 0x00, 0x45] => finish(hash_ipv4(&start[14..])),
        (_, Some(start)) if matches!(start[12..21], [0x86, 0xdd, .., 6 | 17]) => {
            finish(hash_ipv6(&start[14..]))
        }
        _ => hash_any(frame),
    }
}

/// Hashes the two hosts between which a frame travels, whichever way it goes. Ports are left out,
/// so that fragments and ICMP errors stay with their connection.
pub fn hosts_hash(frame: &[u8]) -> u32 {
    let hosts = match addresses(frame) {
        Some(both) => both.map(|address| match address {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => {
                mix(mix(0, (address.to_bits() >> 64) as u64), address.to_bits() as u64)
            }
        }),
        None => [0, 6].map(|at| {
            frame.iter().skip(at).take(6).fold(0, |mac, &byte| mac << 8 | u64::from(byte))
        }),
    };
    finish(Some(mix(mix(0, hosts[0].min(hosts[1])), hosts[0].max(hosts[1]))))
}

/// The source and destination of an IP packet, or the sender and target of an ARP message, behind
/// any VLAN tags.
pub fn addresses(frame: &[u8]) -> Option<[IpAddr; 2]> {
    fn both<const N: usize>(packet: &[u8], places: [usize; 2]) -> Option<[IpAddr; 2]>
    where
        IpAddr: From<[u8; N]>,
    {
        let [source, destination] = places.map(|at| packet.get(at..)?.first_chunk::<N>().copied());
        Some([source?.into(), destination?.into()])
    }
    match network_layer(frame)? {
        (IPV4, packet) => both::<4>(packet, [12, 16]),
        (IPV6, packet) => both::<16>(packet, [8, 24]),
        (ARP, packet @ [_, _, 0x08, 0x00, 6, 4, ..]) => both::<4>(packet, [14, 24]),
        _ => None,
    }
}

fn hash_any(frame: &[u8]) -> u32 {
    finish(hash_ip(frame).or_else(|| hash_macs(frame)))
}

#[inline(always)]
fn finish(state: Option<u64>) -> u32 {
    (mix(state.unwrap_or(0), 0) >> 32) as u32
}

#[inline]
fn hash_ip(frame: &[u8]) -> Option<u64> {
    match network_layer(frame)? {
        (IPV4, packet) => hash_ipv4(packet),
        (IPV6, packet) => hash_ipv6(packet),
        _ => None,
    }
}

/// The EtherType behind any VLAN tags, and what follows it.
#[inline]
fn network_layer(frame: &[u8]) -> Option<(u16, &[u8])> {
    let mut rest = frame.get(12..)?;
    loop {
        let (ether_type, payload) = rest.split_first_chunk()?;
        match u16::from_be_bytes(*ether_type) {
            tag if VLAN_TAGS.contains(&tag) => rest = payload.get(2..)?,
            ether_type => return Some((ether_type, payload)),
        }
    }
}

#[inline(always)]
fn hash_ipv4(packet: &[u8]) -> Option<u64> {
    let header: &[u8; 20] = packet.first_chunk()?;
    let addresses = mix(0, u64::from_le_bytes(*header.last_chunk()?));
    let is_fragment = u16::from_be_bytes([header[6], header[7]]) & 0x3fff != 0;
    if is_fragment {
        return Some(addresses);
    }
    let payload = packet.get(usize::from(header[0] & 0xf) * 4..).unwrap_or_default();
    Some(mix(addresses, transport(header[9], payload)))
}

#[inline(always)]
fn hash_ipv6(packet: &[u8]) -> Option<u64> {
    let (header, mut payload) = packet.split_first_chunk::<40>()?;
    let words = header[8..].as_chunks().0.iter();
    let addresses = words.fold(0, |state, word| mix(state, u64::from_le_bytes(*word)));
    let mut protocol = header[6];
    while let (HOP_BY_HOP | ROUTING | DESTINATION_OPTIONS, &[next, len, ..]) = (protocol, payload) {
        protocol = next;
        payload = payload.get((usize::from(len) + 1) * 8..).unwrap_or_default();
    }
    match protocol {
        FRAGMENT => Some(addresses),
        _ => Some(mix(addresses, transport(protocol, payload))),
    }
}

fn hash_macs(frame: &[u8]) -> Option<u64> {
    let macs = frame.get(..12)?;
    let first = u64::from_le_bytes(*macs.first_chunk()?);
    Some(mix(mix(0, first), u32::from_le_bytes(*macs.last_chunk()?).into()))
}

/// The protocol and, for TCP, UDP, DCCP, SCTP and UDP-Lite, the ports, as one word.
#[inline]
fn transport(protocol: u8, payload: &[u8]) -> u64 {
    let ports = match (protocol, payload.first_chunk()) {
        (6 | 17 | 33 | 132 | 136, Some(ports)) => u32::from_le_bytes(*ports),
        _ => 0,
    };
    u64::from(protocol) << 32 | u64::from(ports)
}

/// Folding the two halves of the product lets every input bit reach every output bit.
#[inline]
fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
