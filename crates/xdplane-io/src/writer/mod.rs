//! Writes Ethernet frames as pcap or pcapng, plain or compressed.

mod blocks;
mod format;
mod framing;
mod verdicts;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use self::blocks::{Blocks, Loans};
pub use self::format::Format;
use self::framing::Framing;
pub use self::verdicts::{Annotations, ProgramVerdict, VerdictWriter};
use crate::compression::Encoder;
use crate::{MAX_FRAME_LEN, Precision, Record};

/// Writes a capture. It buffers, so call [`finish`](Self::finish) to learn whether all was written.
///
/// Errors are the destination's own, so a full disk or a closed pipe keeps its
/// [`kind`](io::Error::kind).
pub struct Writer<W: Write> {
    blocks: Blocks<W>,
    framing: Framing,
    inexact_timestamps: u64,
}

impl Writer<File> {
    /// Creates or replaces a file, in the [format that its name implies](Format::from_path).
    pub fn create(path: impl AsRef<Path>, precision: Precision) -> io::Result<Self> {
        let format = Format::from_path(&path);
        format.compression()?;
        Self::new(File::create(&path)?, format, precision)
    }
}

impl<W: Write> Writer<W> {
    /// Starts a capture. `precision` picks the flavour of pcap; pcapng always holds nanoseconds.
    pub fn new(destination: W, format: Format, precision: Precision) -> io::Result<Self> {
        let sink = Encoder::new(format.compression()?, destination)?;
        let framing = if format.pcapng { Framing::PcapNg } else { Framing::Pcap(precision) };
        Ok(Self {
            blocks: Blocks::new(sink, framing.file_header()?),
            framing,
            inexact_timestamps: 0,
        })
    }

    /// Adds a frame, with its time in nanoseconds since 1970.
    ///
    /// `original_len` is its length before a snap length cut it; a value below the frame's own
    /// length, such as 0, means that it is whole.
    #[inline(always)]
    pub fn write(&mut self, timestamp: u64, frame: &[u8], original_len: u32) -> io::Result<()> {
        let original_len = original_len.max(frame.len().try_into().unwrap_or(u32::MAX));
        let (frame, out) = (&frame[..frame.len().min(MAX_FRAME_LEN)], &mut self.blocks.buffer);
        let is_exact =
            self.framing.append_header(timestamp, [frame.len() as u32, original_len], out);
        out.extend_from_slice(frame);
        self.framing.append_trailer(frame.len() as u32, out);
        self.inexact_timestamps += u64::from(!is_exact);
        self.blocks.write_buffer_if_full()
    }

    /// Adds the frames that `records` find in `source`, and copies as little as it can. None of
    /// them may be skipped.
    ///
    /// A capture is usually written in the format that it was read in. So if `source` has the very
    /// bytes that are to be written for a row of records, those are written as one piece.
    pub fn write_records(&mut self, source: &[u8], records: &[Record]) -> io::Result<()> {
        // Each kind of file gets a copy of the loop, with its framing as a constant.
        use Precision::{Micro, Nano};
        match self.framing {
            Framing::Pcap(Micro) => self.write_framed(Framing::Pcap(Micro), source, records),
            Framing::Pcap(Nano) => self.write_framed(Framing::Pcap(Nano), source, records),
            Framing::PcapNg => self.write_framed(Framing::PcapNg, source, records),
        }
    }

    #[inline(always)]
    fn write_framed(
        &mut self,
        framing: Framing,
        source: &[u8],
        mut records: &[Record],
    ) -> io::Result<()> {
        let (blocks, mut loans) = (&mut self.blocks, Loans::default());
        while let Some(first) = records.split_off_first() {
            let start = (first.offset as usize).saturating_sub(framing.header_len());
            if let Some(mut end) = framing.end_of(first, source, start) {
                while let [next, later @ ..] = records
                    && let Some(further) = framing.end_of(next, source, end)
                {
                    (end, records) = (further, later);
                }
                blocks.add(&source[start..end], &mut loans);
            } else {
                let lengths = [first.len, first.original_len];
                let is_exact = framing.append_header(first.timestamp, lengths, &mut blocks.buffer);
                blocks.add(&source[first.range()], &mut loans);
                framing.append_trailer(first.len, &mut blocks.buffer);
                self.inexact_timestamps += u64::from(!is_exact);
            }
            blocks.write_if_full(&mut loans)?;
        }
        blocks.repay(loans)
    }

    /// How many timestamps a pcap file could not hold: those finer than its precision, and those
    /// after the year 2106. pcapng holds them all.
    pub fn inexact_timestamps(&self) -> u64 {
        self.inexact_timestamps
    }

    /// Passes on what is buffered, so that a live reader sees it.
    pub fn flush(&mut self) -> io::Result<()> {
        self.blocks.flush()
    }

    /// Completes the capture and returns the flushed destination.
    pub fn finish(self) -> io::Result<W> {
        self.blocks.finish()
    }
}
