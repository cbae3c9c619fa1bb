//! Packets that netfilter logged, as `tcpdump -i nflog` saves: a family, then netlink attributes.

use super::packet::{DESTINATION, Decoded, Header, IPV4, IPV6, Packet, SOURCE};
use crate::Skip;
use crate::reader::order::{ByteOrder, array};

mod family {
    pub const IPV4: u8 = 2;
    pub const ARP: u8 = 3;
    pub const NETDEV: u8 = 5;
    pub const IPV6: u8 = 10;
}

const PACKET_HEADER: u16 = 1;
const SOURCE_ADDRESS: u16 = 8;
const PAYLOAD: u16 = 9;
const DEVICE_TYPE: u16 = 15;
const DEVICE_HEADER: u16 = 16;
const VLAN: u16 = 20;
const BRIDGE_HEADER: u16 = 21;

const ETHERNET_DEVICE: u16 = 1;

pub(super) fn decode(packet: &mut Packet<'_>, order: ByteOrder) -> Decoded {
    let family = packet.take::<4>()?[0];
    let mut header = Header::new(DESTINATION, SOURCE, 0);
    let (mut payload, mut link_header, mut is_ethernet) = (None, None, true);
    for Attribute { kind, at, len, value } in attributes(packet.bytes, order) {
        match (kind, value) {
            (PACKET_HEADER, &[high, low, hook, ..]) => {
                header.ether_type = u16::from_be_bytes([high, low]);
                packet.mark(is_outgoing(family, hook));
            }
            (SOURCE_ADDRESS, [0, 6, _, _, mac @ ..]) if mac.len() >= 6 => {
                header.source = array(mac, 0);
            }
            (DEVICE_TYPE, _) => is_ethernet = value == ETHERNET_DEVICE.to_be_bytes(),
            (DEVICE_HEADER | BRIDGE_HEADER, _) => link_header = value.first_chunk::<14>(),
            (VLAN, _) => header.tag = tag(value, order),
            (PAYLOAD, _) => payload = Some((at, len)),
            _ => {}
        }
    }
    if let Some(macs) = link_header.filter(|_| is_ethernet) {
        (header.destination, header.source) = (array(macs, 0), array(macs, 6));
    }
    let (at, len) = payload.ok_or(packet.encoded())?;
    packet.advance(at)?;
    packet.set_wire_len(len);
    header.ether_type = match (family, header.ether_type) {
        (family::IPV4, _) => IPV4,
        (family::IPV6, _) => IPV6,
        (family::ARP, _) => 0x0806,
        (_, 0) => packet.ip_version()?,
        (_, given @ 0x0600..) => given,
        (_, other) => return Err(Skip::CookedProtocol(other)),
    };
    // A rule can copy only the start of a packet, and then its IP header alone has the length.
    packet.wire_len = match (family, packet.bytes) {
        (family::IPV4, &[_, _, high, low, ..]) => u16::from_be_bytes([high, low]).into(),
        (family::IPV6, &[_, _, _, _, high, low, ..]) => {
            40 + usize::from(u16::from_be_bytes([high, low]))
        }
        _ => 0,
    }
    .max(len);
    Ok(Some(header))
}

fn is_outgoing(family: u8, hook: u8) -> bool {
    const OUTPUT: u8 = 3;
    const POSTROUTING: u8 = 4;
    match family {
        // These two have the hooks in and out.
        family::ARP | family::NETDEV => hook == 1,
        _ => matches!(hook, OUTPUT | POSTROUTING),
    }
}

/// Attribute 1 is the tag's protocol, and 2 its priority and VLAN.
fn tag(nested: &[u8], order: ByteOrder) -> Option<[u16; 2]> {
    let half = |kind| {
        let found = attributes(nested, order).find(|attribute| attribute.kind == kind)?;
        found.value.first_chunk().copied().map(u16::from_be_bytes)
    };
    Some([half(1)?, half(2)?])
}

struct Attribute<'a> {
    kind: u16,
    /// Where the value starts, and how long it was before any snap length cut it.
    at: usize,
    len: usize,
    value: &'a [u8],
}

fn attributes(bytes: &[u8], order: ByteOrder) -> impl Iterator<Item = Attribute<'_>> {
    const FLAGS: u16 = 0xc000;
    let mut next = 0;
    std::iter::from_fn(move || {
        let (head, rest) = bytes.get(next..)?.split_first_chunk::<4>()?;
        let (at, len) = (next + 4, usize::from(order.u16(head, 0)).checked_sub(4)?);
        next = at + len.next_multiple_of(4);
        let value = &rest[..len.min(rest.len())];
        Some(Attribute { kind: order.u16(head, 2) & !FLAGS, at, len, value })
    })
}
