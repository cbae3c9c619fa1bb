//! 802.11 data frames, as a host's wireless interface shows them, and the radio headers on them.

use super::packet::{Decoded, Header, Packet};
use crate::Skip;
use crate::reader::order::{ByteOrder, array};

const FCS_LEN: usize = 4;

/// `is_padded` if the payload starts at a multiple of four bytes.
pub(super) fn frame(packet: &mut Packet<'_>, is_padded: bool) -> Decoded {
    const DATA: u8 = 0x08;
    const NULL: u8 = 0x40;
    const QOS: u8 = 0x80;
    const MORE_FRAGMENTS: u8 = 0x04;
    const PROTECTED: u8 = 0x40;
    const HT_CONTROL: u8 = 0x80;
    const AGGREGATE: u8 = 0x80;
    let (start, &[kind, flags]) = (packet.at, packet.peek()?);
    if kind & (0x0f | NULL) != DATA {
        return Err(packet.no_payload());
    }
    let header = packet.take::<24>()?;
    let [first, second, third] = [4, 10, 16].map(|at| array(header, at));
    // The low bits say whether it goes to, and comes from, the distribution system.
    let (destination, source) = match flags & 3 {
        0 => (first, second),
        1 => (third, second),
        2 => (first, third),
        _ => (third, *packet.take()?),
    };
    let mut is_whole = flags & (PROTECTED | MORE_FRAGMENTS) == 0 && header[22] & 0x0f == 0;
    if kind & QOS != 0 {
        is_whole &= packet.take::<2>()?[0] & AGGREGATE == 0;
        packet.advance(if flags & HT_CONTROL != 0 { 4 } else { 0 })?;
    }
    if !is_whole {
        return Err(packet.encoded());
    }
    packet.advance(if is_padded { (packet.at - start) % 4 } else { 0 })?;
    let ether_type = match packet.peek() {
        // LLC with SNAP, by RFC 1042 or 802.1H. Any other LLC frame has a length on Ethernet.
        Ok([0xaa, 0xaa, 3, 0, 0, 0 | 0xf8]) => ByteOrder::Big.u16(packet.take::<8>()?, 6),
        Err(cut) if packet.bytes.len() < packet.wire_len => return Err(cut),
        _ => packet.wire_len.min(1500) as u16,
    };
    Ok(Some(Header::new(destination, source, ether_type)))
}

pub(super) fn radiotap(packet: &mut Packet<'_>) -> Decoded {
    const HAS_TIME: u32 = 1;
    const HAS_FLAGS: u32 = 1 << 1;
    const HAS_TX_FLAGS: u32 = 1 << 15;
    const FCS: u8 = 0x10;
    const PADDED: u8 = 0x20;
    const BAD_FCS: u8 = 0x40;
    let len = ByteOrder::Little.u16(packet.peek::<8>()?, 2).max(8);
    let header = packet.advance(len.into())?;
    let present = ByteOrder::Little.u32(header, 4);
    // The top bit of each word of presence bits says that another follows.
    let more = header[4..].as_chunks::<4>().0.iter().take_while(|word| word[3] & 0x80 != 0);
    let fields = 8 + 4 * more.count();
    let at = if present & HAS_TIME != 0 { fields.next_multiple_of(8) + 8 } else { fields };
    let flags = header.get(at).copied().filter(|_| present & HAS_FLAGS != 0).unwrap_or(0);
    if present & HAS_TX_FLAGS != 0 {
        packet.mark(true);
    }
    if flags & BAD_FCS != 0 {
        return Err(Skip::BadFcs);
    }
    packet.remove_fcs(if flags & FCS != 0 { FCS_LEN } else { 0 });
    frame(packet, flags & PADDED != 0)
}

/// Prism's header or AVS's, which files of either link type hold. Each has its length second.
pub(super) fn prism(packet: &mut Packet<'_>) -> Decoded {
    let len = ByteOrder::Little.u32(packet.peek::<8>()?, 4);
    packet.advance(len.min(len.swap_bytes()) as usize)?;
    frame(packet, false)
}

/// Per-Packet Information. Returns the link type of what follows.
pub(super) fn ppi(packet: &mut Packet<'_>) -> Result<u16, Skip> {
    const WIFI: u16 = 2;
    const ETHERNET: u16 = 9;
    let len = ByteOrder::Little.u16(packet.peek::<8>()?, 2).max(8);
    let header = packet.advance(len.into())?;
    let (mut fields, alignment) = (&header[8..], if header[1] & 1 != 0 { 4 } else { 1 });
    while let Some((head, rest)) = fields.split_first_chunk::<4>() {
        // Bit 0 of either's flags declares an FCS. Bit 2 of the first's says that it is wrong.
        match (ByteOrder::Little.u16(head, 0), rest.get(8), rest.first()) {
            (WIFI, Some(flags), _) if flags & 4 != 0 => return Err(Skip::BadFcs),
            (WIFI, Some(flags), _) | (ETHERNET, _, Some(flags)) if flags & 1 != 0 => {
                packet.remove_fcs(FCS_LEN);
            }
            _ => {}
        }
        let len = usize::from(ByteOrder::Little.u16(head, 2)).next_multiple_of(alignment);
        fields = rest.get(len..).unwrap_or_default();
    }
    Ok(ByteOrder::Little.u32(header, 4) as u16)
}
