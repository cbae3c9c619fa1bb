//! Walks the records of a classic pcap file.

use pcap_file::Endianness;
use pcap_file::pcap::{PcapHeader, PcapTsResolution};

use super::link::{Context, Link};
use super::order::ByteOrder;
use super::walk::{MAX_RECORD_LEN, Oversized, Pause, WINDOW, Walk};
use crate::chunk::NANOS_PER_SECOND;
use crate::{Damage, Filter, Precision, Record, Skip, Status};

pub(super) const FILE_HEADER_LEN: usize = 24;
const RECORD_HEADER_LEN: usize = 16;

const MICRO_MAGIC: u32 = 0xa1b2_c3d4;
const NANO_MAGIC: u32 = 0xa1b2_3c4d;
/// Written by a patched libpcap that adds eight bytes to each record's header.
const MODIFIED_MAGIC: u32 = 0xa1b2_cd34;

#[derive(Clone, Copy)]
pub(super) struct Pcap {
    order: ByteOrder,
    link: Link,
    record_header_len: usize,
    nanos_per_tick: u64,
}

/// The magic number with which `head` starts, if it is one of pcap's.
pub(super) fn magic(head: &[u8]) -> Option<u32> {
    let word = u32::from_le_bytes(*head.first_chunk()?);
    [MICRO_MAGIC, NANO_MAGIC, MODIFIED_MAGIC]
        .into_iter()
        .find(|&magic| magic == word || magic == word.swap_bytes())
}

impl Pcap {
    pub fn new(mut bytes: [u8; FILE_HEADER_LEN]) -> Result<Self, Damage> {
        let modified = magic(&bytes) == Some(MODIFIED_MAGIC);
        if modified {
            // pcap-file does not know this magic number; the rest of the header is the usual one.
            let usual = if bytes[0] == 0xa1 { MICRO_MAGIC } else { MICRO_MAGIC.swap_bytes() };
            bytes[..4].copy_from_slice(&usual.to_be_bytes());
        }
        let (_, header) = PcapHeader::from_slice(&bytes).map_err(|_| Damage::ByteOrder)?;
        if header.version_major != 2 {
            return Err(Damage::Version(header.version_major, header.version_minor));
        }
        Ok(Self {
            order: if header.endianness == Endianness::Big {
                ByteOrder::Big
            } else {
                ByteOrder::Little
            },
            link: link(header.datalink.into()),
            record_header_len: RECORD_HEADER_LEN + if modified { 8 } else { 0 },
            nanos_per_tick: match header.ts_resolution {
                PcapTsResolution::MicroSecond => 1000,
                PcapTsResolution::NanoSecond => 1,
            },
        })
    }

    pub fn precision(&self) -> Precision {
        if self.nanos_per_tick == 1 { Precision::Nano } else { Precision::Micro }
    }

    pub fn walk(self, walk: &mut Walk) -> Result<Pause, Damage> {
        let (order, link, record_header_len) =
            (ByteOrder::Little, Link::ETHERNET, RECORD_HEADER_LEN);
        if (self.order, self.link, self.record_header_len) == (order, link, record_header_len)
            && walk.filter.is_none()
        {
            // The usual kind of file gets a copy of the loop with these as constants.
            Self { order, link, record_header_len, ..self }.walk_records(walk, None)
        } else {
            self.walk_records(walk, walk.filter)
        }
    }

    #[inline(always)]
    fn walk_records(self, walk: &mut Walk, filter: Option<&Filter>) -> Result<Pause, Damage> {
        // Locals stay in registers; the fields of `walk` would be stored for every packet.
        let (buffer, records) = (&mut *walk.buffer, &mut *walk.records);
        let (mut at, mut frames) = (walk.at, walk.frames);
        let context = Context { order: self.order, wanted: walk.wanted, filter };
        let pause = loop {
            let Some(header) = buffer.get(at..at + RECORD_HEADER_LEN) else {
                break Ok(Pause::Incomplete);
            };
            let start = at + self.record_header_len;
            let packet = self.packet(header, start, frames + 1);
            if packet.len as usize > WINDOW - self.record_header_len {
                break self.oversized(header, frames + 1);
            }
            let end = start + packet.len as usize;
            if end > buffer.len() {
                break Ok(Pause::Incomplete);
            }
            self.link.deliver(buffer, packet, context, records);
            (at, frames) = (end, frames + 1);
        };
        (walk.at, walk.frames) = (at, frames);
        pause
    }

    #[inline(always)]
    fn packet(self, header: &[u8], start: usize, number: u64) -> Record {
        let [seconds, ticks, len, original_len] = self.order.u32x4(header, 0);
        Record {
            number,
            timestamp: u64::from(seconds) * NANOS_PER_SECOND
                + u64::from(ticks) * self.nanos_per_tick,
            offset: start as u32,
            len,
            original_len: original_len.max(len),
            status: Status::Unmarked,
        }
    }

    /// pcap has no trailer to confirm a length, so a huge one must at least agree with its twin.
    #[cold]
    fn oversized(self, header: &[u8], number: u64) -> Result<Pause, Damage> {
        let [_, _, captured, original] = self.order.u32x4(header, 0);
        if captured > original || original > MAX_RECORD_LEN {
            return Err(Damage::PacketLen { captured, original });
        }
        Ok(Pause::Oversized(Oversized {
            len: self.record_header_len as u32 + captured,
            trailer: None,
            numbered: true,
            packet: Some(self.packet(header, 0, number).skipped(Skip::TooLong)),
        }))
    }
}

/// The field's low half is the link type. Its top four bits may count the 16-bit words of an FCS.
fn link(field: u32) -> Link {
    const FCS_LEN_GIVEN: u32 = 1 << 26;
    let fcs_words = if field & FCS_LEN_GIVEN != 0 { field >> 28 } else { 0 };
    Link::new(field as u16, fcs_words as u8 * 2)
}
