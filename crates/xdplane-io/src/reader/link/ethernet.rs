//! Ethernet frames in the wrapping of a capture card, a router or a switch chip.

use super::packet::{Decoded, Header, Packet, VLAN};
use crate::reader::order::{ByteOrder, array};

const FCS_LEN: usize = 4;

/// Endace's records.
pub(super) fn erf(packet: &mut Packet<'_>) -> Decoded {
    const MORE: u8 = 0x80;
    let header = packet.take::<16>()?;
    let mut last = header[8];
    while last & MORE != 0 {
        last = packet.take::<8>()?[0];
    }
    let wire_len = ByteOrder::Big.u16(header, 14).into();
    match header[8] & !MORE {
        // Ethernet, plain or with a colour or hash.
        2 | 11 | 16 | 20 => {
            packet.take::<2>()?;
            packet.set_wire_len(wire_len);
            // The format includes the FCS, but a card can be set to strip it, and does not say.
            if packet.bytes.len() < wire_len || ends_with_fcs(packet.bytes) {
                packet.remove_fcs(FCS_LEN);
            }
            Ok(None)
        }
        22 | 23 => {
            packet.set_wire_len(wire_len);
            packet.ip()
        }
        _ => Err(packet.no_payload()),
    }
}

fn ends_with_fcs(frame: &[u8]) -> bool {
    frame.split_last_chunk().is_some_and(|(data, fcs)| {
        let mut crc = flate2::Crc::new();
        crc.update(data);
        crc.sum().to_le_bytes() == *fcs
    })
}

/// Hilscher's analyser. The transparent form has the preamble too.
pub(super) fn net_analyzer(packet: &mut Packet<'_>, header_len: usize) -> Decoded {
    packet.advance(header_len)?;
    packet.remove_fcs(FCS_LEN);
    Ok(None)
}

/// IEEE 802.3br. The byte after the preamble tells a whole frame from part of a preempted one.
pub(super) fn mpacket(packet: &mut Packet<'_>) -> Decoded {
    packet.advance(packet.bytes.iter().take_while(|&&byte| byte == 0x55).count())?;
    match packet.take()? {
        [0xd5] => {}
        // Verify and respond.
        [0x07 | 0x19] => return Err(packet.no_payload()),
        [0xe6 | 0x4c | 0x7f | 0xb3] if ends_with_fcs(packet.bytes) => {}
        _ => return Err(packet.encoded()),
    }
    packet.remove_fcs(FCS_LEN);
    Ok(None)
}

/// What Junos saves: a magic number, flags, and perhaps extensions.
pub(super) fn juniper(packet: &mut Packet<'_>) -> Decoded {
    const INCOMING: u8 = 1;
    const NO_LINK_HEADER: u8 = 2;
    const EXTENSIONS: u8 = 0x80;
    let [b'M', b'G', b'C', flags] = *packet.take()? else { return Err(packet.no_payload()) };
    packet.mark(flags & INCOMING == 0);
    if flags & EXTENSIONS != 0 {
        let len = u16::from_be_bytes(*packet.take()?);
        packet.advance(len.into())?;
    }
    if flags & NO_LINK_HEADER == 0 {
        return Ok(None);
    }
    packet.take::<4>()?;
    packet.ip()
}

/// A switch chip's tag, between the addresses and the EtherType. The port's interface shows none.
pub(super) fn broadcom(packet: &mut Packet<'_>) -> Decoded {
    let macs = packet.take()?;
    broadcom_prepended(packet)?;
    untagged(macs, packet).map(Some)
}

pub(super) fn broadcom_prepended(packet: &mut Packet<'_>) -> Decoded {
    let opcode = packet.take::<4>()?[0] >> 5;
    packet.mark(opcode == 1);
    Ok(None)
}

/// Marvell's tag stands in for a VLAN tag, if the frame had one. EDSA has four bytes before it.
pub(super) fn marvell(packet: &mut Packet<'_>, prefix_len: usize) -> Decoded {
    const FROM_CPU: u8 = 1;
    const TAGGED: u8 = 0x20;
    let macs = packet.take()?;
    packet.advance(prefix_len)?;
    let [first, second, high, low] = *packet.take()?;
    packet.mark(first >> 6 == FROM_CPU);
    let control = u16::from_be_bytes([high & !0x10 | (second & 1) << 4, low]);
    let tag = (first & TAGGED != 0).then_some([VLAN, control]);
    Ok(Some(Header { tag, ..untagged(macs, packet)? }))
}

fn untagged(macs: &[u8; 12], packet: &mut Packet<'_>) -> Result<Header, crate::Skip> {
    Ok(Header::new(array(macs, 0), array(macs, 6), u16::from_be_bytes(*packet.take()?)))
}
