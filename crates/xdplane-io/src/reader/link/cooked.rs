//! Linux cooked captures, as `tcpdump -i any` saves.
//!
//! Where libpcap has put a VLAN tag back, the protocol is the tag's and the payload starts with the
//! rest of it, just as on Ethernet.

use super::packet::{DESTINATION, Decoded, Header, IPV6, Packet, SOURCE};
use crate::Skip;
use crate::reader::order::{ByteOrder, array};
use crate::skip::foreign_device;

const BROADCAST: u8 = 1;
const MULTICAST: u8 = 2;
const OUTGOING: u8 = 4;
const LOOPBACK_DEVICE: u16 = 772;

struct Cooked {
    packet_type: u8,
    device: u16,
    protocol: u16,
    source: Option<[u8; 6]>,
}

#[inline]
pub(super) fn v1(packet: &mut Packet<'_>) -> Decoded {
    let header = packet.take::<16>()?;
    let cooked = Cooked {
        packet_type: header[1],
        device: ByteOrder::Big.u16(header, 2),
        protocol: ByteOrder::Big.u16(header, 14),
        source: (ByteOrder::Big.u16(header, 4) == 6).then(|| array(header, 6)),
    };
    cooked.header(packet)
}

#[inline]
pub(super) fn v2(packet: &mut Packet<'_>) -> Decoded {
    let header = packet.take::<20>()?;
    let cooked = Cooked {
        packet_type: header[10],
        device: ByteOrder::Big.u16(header, 8),
        protocol: ByteOrder::Big.u16(header, 0),
        source: (header[11] == 6).then(|| array(header, 12)),
    };
    cooked.header(packet)
}

impl Cooked {
    #[inline]
    fn header(&self, packet: &mut Packet<'_>) -> Decoded {
        // A packet on loopback is both sent and received, and libpcap saves only the second copy.
        if self.packet_type == OUTGOING || self.device != LOOPBACK_DEVICE {
            packet.mark(self.packet_type == OUTGOING);
        }
        let ether_type = self.ether_type(packet.wire_len)?;
        Ok(Some(Header::new(self.destination(), self.source.unwrap_or(SOURCE), ether_type)))
    }

    /// The address itself is lost, but its class is not, and programs test for that.
    fn destination(&self) -> [u8; 6] {
        match (self.packet_type, self.protocol) {
            (BROADCAST, _) => [0xff; 6],
            (MULTICAST, IPV6) => [0x33, 0x33, 0, 0, 0, 1],
            (MULTICAST, _) => [0x01, 0x00, 0x5e, 0, 0, 1],
            _ => DESTINATION,
        }
    }

    fn ether_type(&self, payload_len: usize) -> Result<u16, Skip> {
        const NOVELL_802_3: u16 = 1;
        const LLC: u16 = 4;
        if foreign_device(self.device).is_some() {
            return Err(Skip::CookedDevice(self.device));
        }
        match self.protocol {
            0x0600.. => Ok(self.protocol),
            // On the wire, these frames have a length where the EtherType would be.
            NOVELL_802_3 | LLC => Ok(payload_len.min(1500) as u16),
            other => Err(Skip::CookedProtocol(other)),
        }
    }
}
