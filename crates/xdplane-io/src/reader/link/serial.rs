//! Point-to-point links. A host shows what they carry as the packets of an interface.

use super::packet::{Decoded, Header, IPV4, IPV6, Packet};
use crate::reader::order::ByteOrder;

/// With or without HDLC's address and control bytes. Some links carry Cisco's framing instead.
pub(super) fn ppp(packet: &mut Packet<'_>) -> Decoded {
    match packet.peek()? {
        [0x0f | 0x8f, 0] => return cisco_hdlc(packet),
        [0xff, 0x03] => drop(packet.take::<2>()),
        _ => {}
    }
    ppp_protocol(packet)
}

fn ppp_protocol(packet: &mut Packet<'_>) -> Decoded {
    // A protocol ends with an odd byte, so a leading zero can be left out.
    let protocol = match packet.take::<1>()?[0] {
        low if low & 1 == 1 => low.into(),
        high => u16::from_be_bytes([high, packet.take::<1>()?[0]]),
    };
    match protocol {
        0x0021 => Header::anonymous(IPV4),
        0x0057 => Header::anonymous(IPV6),
        // MPLS
        0x0281 => Header::anonymous(0x8847),
        0x0283 => Header::anonymous(0x8848),
        // Header compression, multilink, encryption and data compression.
        0x0003 | 0x0005 | 0x002d | 0x002f | 0x003d | 0x0053 | 0x0055 | 0x0061..=0x0069 => {
            Err(packet.encoded())
        }
        0x00fb | 0x00fd => Err(packet.encoded()),
        _ => Err(packet.no_payload()),
    }
}

/// pppd puts the direction where the address byte would be.
pub(super) fn pppd(packet: &mut Packet<'_>) -> Decoded {
    let [direction, _] = *packet.take()?;
    packet.mark(direction == 1);
    ppp_protocol(packet)
}

pub(super) fn pppoe(packet: &mut Packet<'_>) -> Decoded {
    const SESSION: u8 = 0;
    let header = packet.take::<6>()?;
    if header[1] != SESSION {
        return Err(packet.no_payload());
    }
    packet.set_wire_len(packet.wire_len.min(ByteOrder::Big.u16(header, 4).into()));
    ppp_protocol(packet)
}

pub(super) fn cisco_hdlc(packet: &mut Packet<'_>) -> Decoded {
    const KEEPALIVE: u16 = 0x8035;
    const DISCOVERY: u16 = 0x2000;
    match ByteOrder::Big.u16(packet.take::<4>()?, 2) {
        ..0x0600 | KEEPALIVE | DISCOVERY => Err(packet.no_payload()),
        ether_type => Header::anonymous(ether_type),
    }
}

/// A first byte that is not zero means "sent by this host".
pub(super) fn with_direction(
    packet: &mut Packet<'_>,
    rest: fn(&mut Packet<'_>) -> Decoded,
) -> Decoded {
    let [direction] = *packet.take()?;
    packet.mark(direction != 0);
    rest(packet)
}

pub(super) fn slip(packet: &mut Packet<'_>) -> Decoded {
    with_direction(packet, |packet| packet.take::<15>().and_then(|_| packet.ip()))
}
