//! The bytes that a capture has at its start, and around each frame.

use std::io;

use pcap_file::pcap::{PcapHeader, PcapTsResolution, PcapWriter};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::{DataLink, Endianness};

use crate::chunk::NANOS_PER_SECOND;
use crate::{Precision, Record};

/// The largest snap length that tcpdump and Wireshark accept for Ethernet. A longer frame is
/// still written whole: it came from a file that they could not read either.
pub(super) const SNAP_LEN: u32 = 262_144;

const ENHANCED_PACKET: u32 = 6;
const INTERFACE: u32 = 0;

#[derive(Clone, Copy)]
pub(super) enum Framing {
    Pcap(Precision),
    PcapNg,
}

impl Framing {
    pub fn file_header(self) -> io::Result<Vec<u8>> {
        let Self::Pcap(precision) = self else {
            let pcapng = PcapNgWriter::with_endianness(Vec::new(), Endianness::Little);
            let mut pcapng = pcapng.map_err(io::Error::other)?;
            let mut interface = InterfaceDescriptionBlock::new(DataLink::ETHERNET, SNAP_LEN);
            interface
                .options
                .push(InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO));
            pcapng.write_pcapng_block(interface).map_err(io::Error::other)?;
            return Ok(pcapng.into_inner());
        };
        let header = PcapHeader {
            snaplen: SNAP_LEN,
            endianness: Endianness::Little,
            ts_resolution: match precision {
                Precision::Micro => PcapTsResolution::MicroSecond,
                Precision::Nano => PcapTsResolution::NanoSecond,
            },
            ..Default::default()
        };
        Ok(PcapWriter::with_header(Vec::new(), header).map_err(io::Error::other)?.into_inner())
    }

    #[inline(always)]
    pub fn header_len(self) -> usize {
        if let Self::Pcap(_) = self { 16 } else { 28 }
    }

    /// Returns whether the header says all that `timestamp` does.
    #[inline(always)]
    pub fn append_header(self, timestamp: u64, lengths: [u32; 2], out: &mut Vec<u8>) -> bool {
        let Self::Pcap(precision) = self else {
            let header = block_header(timestamp, lengths);
            out.extend_from_slice(header.map(u32::to_le_bytes).as_flattened());
            return true;
        };
        let seconds = u32::try_from(timestamp / NANOS_PER_SECOND);
        let nanos = (timestamp % NANOS_PER_SECOND) as u32;
        let (fraction, lost) = match precision {
            Precision::Micro => (nanos / 1000, nanos % 1000),
            Precision::Nano => (nanos, 0),
        };
        let header = [seconds.unwrap_or(u32::MAX), fraction, lengths[0], lengths[1]];
        out.extend_from_slice(header.map(u32::to_le_bytes).as_flattened());
        seconds.is_ok() && lost == 0
    }

    #[inline(always)]
    pub fn append_trailer(self, len: u32, out: &mut Vec<u8>) {
        if let Self::PcapNg = self {
            // Eight bytes are quicker to append than a number that varies.
            out.extend_from_slice(&(u64::from(block_len(len)) << (8 * padding(len))).to_le_bytes());
            out.truncate(out.len() - 4 + padding(len) as usize);
        }
    }

    /// If `source` has at `start` just what would be written for `record`, returns where that ends.
    #[inline(always)]
    pub fn end_of(self, record: &Record, source: &[u8], start: usize) -> Option<usize> {
        let &Record { timestamp, offset, len, original_len, .. } = record;
        let frame = start + self.header_len();
        let header = source.get(start..frame).filter(|_| frame == offset as usize)?;
        let (words, end) = (header.as_chunks().0, frame + len as usize);
        let word = |index: usize| u32::from_le_bytes(words[index]);
        let Self::Pcap(precision) = self else {
            let expected = block_header(timestamp, [len, original_len]);
            let trailer = u64::from_le_bytes(*source.get(end..)?.first_chunk()?);
            let is_same = (0..).zip(expected).all(|(index, wanted)| word(index) == wanted)
                && trailer << (8 * (4 - padding(len))) == u64::from(block_len(len)) << 32;
            return is_same.then_some(start + block_len(len) as usize);
        };
        // Reading the time back needs no division.
        let nanos = u64::from(word(1)) * if precision == Precision::Micro { 1000 } else { 1 };
        let is_same = nanos < NANOS_PER_SECOND
            && u64::from(word(0)) * NANOS_PER_SECOND + nanos == timestamp
            && (word(2), word(3)) == (len, original_len);
        is_same.then_some(end)
    }
}

/// That of an enhanced packet block.
#[inline(always)]
fn block_header(timestamp: u64, [len, original_len]: [u32; 2]) -> [u32; 7] {
    let (high, low) = ((timestamp >> 32) as u32, timestamp as u32);
    [ENHANCED_PACKET, block_len(len), INTERFACE, high, low, len, original_len]
}

#[inline(always)]
fn block_len(len: u32) -> u32 {
    32 + len + padding(len)
}

#[inline(always)]
fn padding(len: u32) -> u32 {
    len.wrapping_neg() % 4
}
