//! Turns a packet of any supported link type into an Ethernet frame, where it lies.
//!
//! The new header is written just before the payload, over the old link header and the record's
//! header, both of which have been read by then. Link types are numbered as in tcpdump.org's list.

mod cooked;
mod ethernet;
mod host;
mod nflog;
mod packet;
mod serial;
mod wifi;

use xdplane_cbpf::LinkType;

use self::packet::{Decoded, Header, IPV4, IPV6, Packet};
use super::order::ByteOrder;
use crate::{Direction, Filter, MAX_FRAME_LEN, MIN_FRAME_LEN, Record, Skip, Status};

/// How packets are framed, and what the file says of them apart from their bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Link {
    link_type: u16,
    /// The length of the check sequence that ends each packet. XDP never sees one.
    fcs_len: u8,
    /// Bits 0 and 1 of pcapng's packet flags, and `CRC_ERROR`.
    marks: u8,
}

const CRC_ERROR: u8 = 4;

/// What a conversion needs besides the packet.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    /// Some link headers are in the byte order of the file.
    pub order: ByteOrder,
    /// Packets that are marked as going the other way are skipped.
    pub wanted: Option<Direction>,
    pub filter: Option<&'a Filter>,
}

impl Link {
    pub const ETHERNET: Self = Self::new(1, 0);

    pub const fn new(link_type: u16, fcs_len: u8) -> Self {
        Self { link_type, fcs_len, marks: 0 }
    }

    /// For one packet of a pcapng file, with these flags.
    pub fn with_flags(self, flags: u32) -> Self {
        let fcs_len = Some((flags >> 5 & 0xf) as u8).filter(|&len| len > 0);
        let marks = (flags & 3) as u8 | if flags & 1 << 24 != 0 { CRC_ERROR } else { 0 };
        Self { fcs_len: fcs_len.unwrap_or(self.fcs_len), marks, ..self }
    }

    /// Makes `packet`, which is as the file describes it, a frame or a skipped packet.
    /// The 14 bytes before it must be free to overwrite.
    #[inline(always)]
    pub fn deliver(
        self,
        buffer: &mut [u8],
        packet: Record,
        context: Context<'_>,
        records: &mut Vec<Record>,
    ) {
        let runs = packet.len as usize >= MIN_FRAME_LEN
            && packet.len.max(packet.original_len) as usize <= MAX_FRAME_LEN;
        let is_plain = self == Self::ETHERNET && runs;
        // Separate pushes, so that the common ones build their records straight in the vector.
        if is_plain && context.filter.is_none() {
            records.push(packet);
        } else if is_plain && let Some(Ok(program)) = context.filter.map(Filter::ethernet) {
            match program.matches(&buffer[packet.range()], packet.original_len) {
                true => records.push(packet),
                false => records.push(packet.skipped(Skip::Unmatched)),
            }
        } else {
            let place = [packet.offset, packet.len, packet.original_len];
            let converted = match context.filter {
                Some(filter) => self.convert_matching(buffer, place, context, filter),
                None => self.convert(buffer, place, context),
            };
            records.push(match converted {
                Ok(([offset, len, original_len], status)) => {
                    Record { offset, len, original_len, status, ..packet }
                }
                Err(reason) => packet.skipped(reason),
            });
        }
    }

    /// The filter comes first, because converting overwrites the link header.
    fn convert_matching(
        self,
        buffer: &mut [u8],
        place: [u32; 3],
        context: Context<'_>,
        filter: &Filter,
    ) -> Result<([u32; 3], Status), Skip> {
        let matches = |link_type, buffer: &[u8], [offset, len, original_len]: [u32; 3]| {
            filter.matches(link_type, &buffer[offset as usize..][..len as usize], original_len)
        };
        let is_big_endian = context.order == ByteOrder::Big;
        let as_saved = matches(LinkType { number: self.link_type, is_big_endian }, buffer, place);
        let converted = self.convert(buffer, place, context);
        let as_frame = || matches(LinkType::ETHERNET, buffer, converted.ok()?.0);
        match (as_saved.or_else(as_frame), converted) {
            // Its packet might match if it could be read.
            (_, Err(Skip::Encoded(_))) => converted,
            (Some(false), _) => Err(Skip::Unmatched),
            (None, Ok(_)) => Err(Skip::Unfilterable(self.link_type)),
            _ => converted,
        }
    }

    /// Maps a packet's offset, length and original length to those of its frame.
    fn convert(
        self,
        buffer: &mut [u8],
        [offset, len, original_len]: [u32; 3],
        context: Context<'_>,
    ) -> Result<([u32; 3], Status), Skip> {
        let mut packet = Packet::new(&buffer[offset as usize..][..len as usize], original_len);
        packet.remove_fcs(self.fcs_len.into());
        packet.direction = match self.marks & 3 {
            1 => Some(Direction::Incoming),
            2 => Some(Direction::Outgoing),
            _ => None,
        };
        let header = decode(self.link_type, &mut packet, context.order);
        match packet.direction.zip(context.wanted) {
            Some((marked, wanted)) if marked != wanted => return Err(Skip::Direction(marked)),
            _ if self.marks & CRC_ERROR != 0 => return Err(Skip::BadFcs),
            _ => {}
        }
        let (header, status) = (header?, packet.direction.map_or(Status::Unmarked, Status::Marked));
        let added = header.as_ref().map_or(0, Header::len);
        let (start, len) = (offset as usize + packet.at - added, packet.bytes.len() + added);
        let wire_len = packet.wire_len + added;
        if let Some(header) = header {
            header.write(&mut buffer[start..][..added]);
        }
        if len < MIN_FRAME_LEN {
            Err(Skip::TooShort)
        } else if len.max(wire_len) > MAX_FRAME_LEN {
            Err(Skip::TooLong)
        } else {
            Ok(([start as u32, len as u32, wire_len as u32], status))
        }
    }
}

/// Takes the link's header off `packet`.
#[inline]
fn decode(link_type: u16, packet: &mut Packet<'_>, order: ByteOrder) -> Decoded {
    match link_type {
        // These two name the link type of what follows them.
        192 => wifi::ppi(packet).and_then(|inner| decode_inner(inner, packet, order)),
        258 => host::pktap(packet).and_then(|inner| decode_inner(inner, packet, order)),
        _ => decode_inner(link_type, packet, order),
    }
}

#[inline]
fn decode_inner(link_type: u16, packet: &mut Packet<'_>, order: ByteOrder) -> Decoded {
    packet.link_type = link_type;
    match link_type {
        1 => Ok(None),
        113 => cooked::v1(packet),
        276 => cooked::v2(packet),
        239 => nflog::decode(packet, order),
        // Old files hold their system's own number for raw IP: 14 on OpenBSD, 12 elsewhere.
        12 | 14 | 101 => packet.ip(),
        228 => Header::anonymous(IPV4),
        229 => Header::anonymous(IPV6),
        0 | 108 => host::loopback(packet),
        109 => host::enc(packet),
        117 => host::pflog(packet),
        226 => host::ipnet(packet),
        242 => host::infiniband(packet),
        8 => serial::slip(packet),
        9 | 50 => serial::ppp(packet),
        51 => serial::pppoe(packet),
        104 | 112 => serial::cisco_hdlc(packet),
        166 => serial::pppd(packet),
        204 => serial::with_direction(packet, serial::ppp),
        205 => serial::with_direction(packet, serial::cisco_hdlc),
        178 => ethernet::juniper(packet),
        197 => ethernet::erf(packet),
        240 => ethernet::net_analyzer(packet, 4),
        241 => ethernet::net_analyzer(packet, 12),
        274 => ethernet::mpacket(packet),
        281 => ethernet::broadcom(packet),
        282 => ethernet::broadcom_prepended(packet),
        284 => ethernet::marvell(packet, 0),
        285 => ethernet::marvell(packet, 4),
        105 => wifi::frame(packet, false),
        119 | 163 => wifi::prism(packet),
        127 => wifi::radiotap(packet),
        _ => Err(Skip::LinkType(link_type)),
    }
}
