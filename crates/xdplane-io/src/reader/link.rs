//! Turns a packet of any supported link type into an Ethernet frame, where it lies.
//!
//! The new header is written just before the payload, over the old link header and the record's
//! header, both of which have been read by then.

use super::order::{Order, array};
use crate::chunk::foreign_device;
use crate::{MAX_FRAME_LEN, MIN_FRAME_LEN, Record, Skip};

const ETHERNET_HEADER_LEN: usize = 14;
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;

/// Locally administered addresses, for those that the capture does not give.
const SOURCE: [u8; 6] = [2, 0, 0, 0, 0, 1];
const DESTINATION: [u8; 6] = [2, 0, 0, 0, 0, 2];

/// How the packets of a file or an interface are framed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Link {
    kind: Kind,
    /// The length of the check sequence that ends each packet. XDP never sees one.
    fcs_len: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Ethernet,
    CookedV1,
    CookedV2,
    RawIp,
    RawIpv4,
    RawIpv6,
    Loopback,
    Other(u16),
}

/// What stands between a link header and an Ethernet header.
struct Header {
    replaced_len: u32,
    destination: [u8; 6],
    source: [u8; 6],
    ether_type: u16,
}

impl Link {
    pub const ETHERNET: Self = Self { kind: Kind::Ethernet, fcs_len: 0 };

    pub fn new(link_type: u16, fcs_len: u8) -> Self {
        let kind = match link_type {
            1 => Kind::Ethernet,
            113 => Kind::CookedV1,
            276 => Kind::CookedV2,
            // Old files hold their system's own number for raw IP: 14 on OpenBSD, 12 elsewhere.
            12 | 14 | 101 => Kind::RawIp,
            228 => Kind::RawIpv4,
            229 => Kind::RawIpv6,
            0 | 108 => Kind::Loopback,
            other => Kind::Other(other),
        };
        Self { kind, fcs_len }
    }

    /// Makes `packet`, which is as the file describes it, a frame or a skipped packet.
    /// The 14 bytes before it must be free to overwrite.
    #[inline(always)]
    pub fn deliver(self, buffer: &mut [u8], packet: Record, records: &mut Vec<Record>) {
        let runs = (MIN_FRAME_LEN..=MAX_FRAME_LEN).contains(&(packet.len as usize));
        // Two pushes, so that the common one builds its record straight in the vector.
        if self == Self::ETHERNET && runs {
            records.push(packet);
        } else {
            let frame = self.convert(buffer, packet.offset, packet.len, packet.original_len);
            records.push(match frame {
                Ok([offset, len, original_len]) => Record { offset, len, original_len, ..packet },
                Err(reason) => skipped(packet, reason),
            });
        }
    }

    /// The record for a packet that is too long even to look at.
    pub fn skip_oversized(self, packet: Record) -> Record {
        match self.kind {
            Kind::Other(link_type) => skipped(packet, Skip::LinkType(link_type)),
            _ => skipped(packet, Skip::TooLong),
        }
    }

    /// Maps a packet's offset, length and original length to those of its frame.
    fn convert(
        self,
        buffer: &mut [u8],
        mut offset: u32,
        len: u32,
        original_len: u32,
    ) -> Result<[u32; 3], Skip> {
        let mut original_len = original_len.saturating_sub(self.fcs_len.into());
        let mut len = len.min(original_len);
        if let Some(header) = self.kind.header(&buffer[offset as usize..][..len as usize])? {
            let added = ETHERNET_HEADER_LEN as u32;
            offset = offset + header.replaced_len - added;
            len = len - header.replaced_len + added;
            original_len = (original_len - header.replaced_len).saturating_add(added);
            header.write(&mut buffer[offset as usize..]);
        }
        match len as usize {
            ..MIN_FRAME_LEN => Err(Skip::TooShort),
            MIN_FRAME_LEN..=MAX_FRAME_LEN => Ok([offset, len, original_len]),
            _ => Err(Skip::TooLong),
        }
    }
}

#[inline]
fn skipped(packet: Record, reason: Skip) -> Record {
    Record { offset: 0, len: 0, skip: Some(reason), ..packet }
}

impl Kind {
    /// The header that `packet` needs, if it has no Ethernet header already.
    #[inline]
    fn header(self, packet: &[u8]) -> Result<Option<Header>, Skip> {
        let header = match self {
            Self::Ethernet => return Ok(None),
            Self::CookedV1 => Cooked::v1(packet)?.header()?,
            Self::CookedV2 => Cooked::v2(packet)?.header()?,
            Self::RawIp => Header::anonymous(0, ip_version(packet)?),
            Self::RawIpv4 => Header::anonymous(0, IPV4),
            Self::RawIpv6 => Header::anonymous(0, IPV6),
            Self::Loopback => Header::anonymous(4, address_family(packet)?),
            Self::Other(link_type) => return Err(Skip::LinkType(link_type)),
        };
        Ok(Some(header))
    }
}

fn ip_version(packet: &[u8]) -> Result<u16, Skip> {
    match packet.first().ok_or(Skip::TooShort)? >> 4 {
        4 => Ok(IPV4),
        6 => Ok(IPV6),
        _ => Err(Skip::NotIp),
    }
}

/// The family is in the byte order of the capturing host, which need not be the file's.
fn address_family(packet: &[u8]) -> Result<u16, Skip> {
    let family = u32::from_le_bytes(*packet.first_chunk().ok_or(Skip::TooShort)?);
    match family.min(family.swap_bytes()) {
        2 => Ok(IPV4),
        // Linux, Windows, NetBSD and OpenBSD, Solaris, FreeBSD and DragonFly, macOS.
        10 | 23 | 24 | 26 | 28 | 30 => Ok(IPV6),
        _ => Err(Skip::NotIp),
    }
}

impl Header {
    fn anonymous(replaced_len: u32, ether_type: u16) -> Self {
        Self { replaced_len, destination: DESTINATION, source: SOURCE, ether_type }
    }

    fn write(&self, frame: &mut [u8]) {
        frame[..6].copy_from_slice(&self.destination);
        frame[6..12].copy_from_slice(&self.source);
        frame[12..14].copy_from_slice(&self.ether_type.to_be_bytes());
    }
}

/// The header of a Linux cooked capture (`tcpdump -i any`), in either version.
struct Cooked {
    header_len: u32,
    payload_len: usize,
    direction: u8,
    device: u16,
    protocol: u16,
    source: Option<[u8; 6]>,
}

impl Cooked {
    fn v1(packet: &[u8]) -> Result<Self, Skip> {
        let (header, payload) = packet.split_first_chunk::<16>().ok_or(Skip::TooShort)?;
        Ok(Self {
            header_len: 16,
            payload_len: payload.len(),
            direction: header[1],
            device: Order::Big.u16(header, 2),
            protocol: Order::Big.u16(header, 14),
            source: (Order::Big.u16(header, 4) == 6).then(|| array(header, 6)),
        })
    }

    fn v2(packet: &[u8]) -> Result<Self, Skip> {
        let (header, payload) = packet.split_first_chunk::<20>().ok_or(Skip::TooShort)?;
        Ok(Self {
            header_len: 20,
            payload_len: payload.len(),
            direction: header[10],
            device: Order::Big.u16(header, 8),
            protocol: Order::Big.u16(header, 0),
            source: (header[11] == 6).then(|| array(header, 12)),
        })
    }

    #[inline]
    fn header(&self) -> Result<Header, Skip> {
        Ok(Header {
            replaced_len: self.header_len,
            destination: self.destination(),
            source: self.source.unwrap_or(SOURCE),
            ether_type: self.ether_type()?,
        })
    }

    /// The address itself is lost, but its class is not, and programs test for that.
    fn destination(&self) -> [u8; 6] {
        const BROADCAST: u8 = 1;
        const MULTICAST: u8 = 2;
        match (self.direction, self.protocol) {
            (BROADCAST, _) => [0xff; 6],
            (MULTICAST, IPV6) => [0x33, 0x33, 0, 0, 0, 1],
            (MULTICAST, _) => [0x01, 0x00, 0x5e, 0, 0, 1],
            _ => DESTINATION,
        }
    }

    fn ether_type(&self) -> Result<u16, Skip> {
        const NOVELL_802_3: u16 = 1;
        const LLC: u16 = 4;
        if foreign_device(self.device).is_some() {
            return Err(Skip::CookedDevice(self.device));
        }
        match self.protocol {
            0x0600.. => Ok(self.protocol),
            // On the wire, these frames have a length where the EtherType would be.
            NOVELL_802_3 | LLC => Ok(self.payload_len.min(1500) as u16),
            other => Err(Skip::CookedProtocol(other)),
        }
    }
}
