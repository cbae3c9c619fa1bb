//! The headers that operating systems put on the packets of their own pseudo-devices.

use super::packet::{Decoded, Header, IPV4, IPV6, Packet};
use crate::Skip;
use crate::reader::order::ByteOrder;

/// The family is in the byte order of the capturing host, which need not be the file's.
pub(super) fn loopback(packet: &mut Packet<'_>) -> Decoded {
    let family = u32::from_le_bytes(*packet.take()?);
    match family.min(family.swap_bytes()) {
        2 => Header::anonymous(IPV4),
        // Linux, Windows, NetBSD and OpenBSD, Solaris, FreeBSD and DragonFly, macOS.
        10 | 23 | 24 | 26 | 28 | 30 => Header::anonymous(IPV6),
        _ => Err(Skip::NotIp),
    }
}

/// BSD's IPsec device: a family, an SPI and flags.
pub(super) fn enc(packet: &mut Packet<'_>) -> Decoded {
    packet.take::<12>()?;
    packet.ip()
}

/// BSD's firewall log. Systems agree on the header as far as the direction.
pub(super) fn pflog(packet: &mut Packet<'_>) -> Decoded {
    let len = usize::from(packet.peek::<1>()?[0]).next_multiple_of(4);
    if let Some(&direction @ (1 | 2)) = packet.advance(len)?.get(60) {
        packet.mark(direction == 2);
    }
    packet.ip()
}

/// Solaris. The hook is 0 for in, 1 for out, and 2 for a packet that stays in the host.
pub(super) fn ipnet(packet: &mut Packet<'_>) -> Decoded {
    if let hook @ (0 | 1) = ByteOrder::Big.u16(packet.take::<24>()?, 2) {
        packet.mark(hook == 1);
    }
    packet.ip()
}

/// IP over InfiniBand on Linux: 40 bytes of addresses, then an EtherType and two spare bytes.
pub(super) fn infiniband(packet: &mut Packet<'_>) -> Decoded {
    Header::anonymous(ByteOrder::Big.u16(packet.take::<44>()?, 40))
}

/// macOS. Returns the link type of what follows.
pub(super) fn pktap(packet: &mut Packet<'_>) -> Result<u16, Skip> {
    const PACKET: u32 = 1;
    let [len, record, link_type, _] = ByteOrder::Little.u32x4(packet.peek::<40>()?, 0);
    let header = packet.advance((len as usize).max(40))?;
    if let flags @ (1 | 2) = header[36] & 3 {
        packet.mark(flags == 2);
    }
    if record == PACKET { Ok(link_type as u16) } else { Err(Skip::NoPayload(258)) }
}
