//! Reads the start of an input, to learn its compression, its format and its precision.

use super::input::{Arrival, Input};
use super::pcap::{self, FILE_HEADER_LEN, Pcap};
use super::pcapng::{self, PcapNg};
use super::walk::{HEADROOM, Pause, Walk, Walker};
use crate::compression::{Compression, MAGIC_LEN};
use crate::{Damage, FileKind, Position, Precision, ReadError};

const LOOKAHEAD: usize = 64 * 1024;

/// An input, and the bytes read from it so far.
pub(super) struct Head<'a> {
    pub input: Input,
    pub bytes: Vec<u8>,
    stop: &'a dyn Fn() -> bool,
}

/// What the start of a capture says about the rest.
pub(super) struct FileHeader {
    pub walker: Walker,
    pub precision: Precision,
    /// Where the walker starts.
    pub first_record: usize,
}

impl<'a> Head<'a> {
    /// Reads enough to tell formats apart. `stop` is asked whenever the input is idle.
    pub fn read(input: Input, stop: &'a dyn Fn() -> bool) -> Result<Self, ReadError> {
        let mut head = Self { input, bytes: Vec::new(), stop };
        head.fill_to(MAGIC_LEN)?;
        if let Some(compression) = Compression::of(&head.bytes) {
            head = Self {
                input: head.input.decompress(compression, head.bytes)?,
                bytes: Vec::new(),
                stop,
            };
        }
        head.fill_to(FILE_HEADER_LEN)?;
        Ok(head)
    }

    pub fn file_header(&mut self) -> Result<FileHeader, ReadError> {
        let is_pcapng = self.bytes.starts_with(&pcapng::MAGIC);
        if !is_pcapng && pcap::magic(&self.bytes).is_none() {
            return Err(ReadError::NotCapture(FileKind::identify(&self.bytes)));
        }
        let &header =
            self.bytes.first_chunk().ok_or(ReadError::CutHeader(self.bytes.len() as u64))?;
        if is_pcapng {
            let precision = self.pcapng_precision()?;
            return Ok(FileHeader {
                walker: Walker::PcapNg(PcapNg::new()),
                precision,
                first_record: 0,
            });
        }
        let pcap = Pcap::new(header).map_err(|damage| self.damaged(damage))?;
        let precision = pcap.precision();
        Ok(FileHeader { walker: Walker::Pcap(pcap), precision, first_record: FILE_HEADER_LEN })
    }

    /// Looks ahead as far as the first packet, by when the interfaces have usually been described.
    fn pcapng_precision(&mut self) -> Result<Precision, ReadError> {
        loop {
            let (precision, seen_enough) = self.scan_pcapng()?;
            if seen_enough {
                return Ok(precision.unwrap_or(Precision::Nano));
            }
            match (self.read_more()?, precision) {
                // A live capture may not see its first packet for a long time.
                (Arrival::Idle | Arrival::End, Some(precision)) => return Ok(precision),
                (Arrival::End, None) => return Ok(Precision::Nano),
                _ => {}
            }
        }
    }

    /// Walks a copy of what has been read. Returns its precision, and whether to look no further.
    fn scan_pcapng(&self) -> Result<(Option<Precision>, bool), ReadError> {
        let buffer = &mut [&[0; HEADROOM], &self.bytes[..]].concat();
        let mut walk = Walk {
            buffer,
            at: HEADROOM,
            frames: 0,
            wanted: None,
            filter: None,
            records: &mut Vec::new(),
        };
        let mut walker = PcapNg::new();
        let seen_enough = match walker.walk(&mut walk) {
            Ok(Pause::Incomplete) => !walk.records.is_empty() || self.bytes.len() == LOOKAHEAD,
            Err(damage) if walk.at == HEADROOM => return Err(self.damaged(damage)),
            // The real walk will meet this too, after delivering what precedes it.
            _ => true,
        };
        Ok((walker.precision(), seen_enough))
    }

    fn fill_to(&mut self, len: usize) -> Result<(), ReadError> {
        while self.bytes.len() < len && self.read_more()? != Arrival::End {}
        Ok(())
    }

    fn read_more(&mut self) -> Result<Arrival, ReadError> {
        let (len, start) = (self.bytes.len(), self.start());
        self.bytes.resize(LOOKAHEAD, 0);
        let arrival = self.input.read(&mut self.bytes[len..], start)?;
        self.bytes.truncate(len + arrival.len());
        if arrival == Arrival::Idle && (self.stop)() {
            return Err(ReadError::Stopped);
        }
        Ok(arrival)
    }

    fn start(&self) -> Position {
        Position { frame: 1, offset: 0, decompressed: self.input.compression.is_some() }
    }

    fn damaged(&self, damage: Damage) -> ReadError {
        ReadError::Damaged { position: self.start(), damage }
    }
}
