//! Writes Ethernet frames as pcap or pcapng, plain or compressed.

use std::borrow::Cow;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use pcap_file::pcap::{PcapHeader, PcapTsResolution, PcapWriter, RawPcapPacket};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::{DataLink, Endianness};

use crate::chunk::NANOS_PER_SECOND;
use crate::compression::{self, Compression};
use crate::{MAX_FRAME_LEN, Precision};

/// The largest snap length that tcpdump and Wireshark accept for Ethernet. A longer frame is
/// still written whole: it came from a file that they could not read either.
const SNAP_LEN: u32 = 262_144;
const BUFFER_LEN: usize = 128 * 1024;

/// Extensions that promise a compression which is not written.
const UNWRITTEN: [&str; 11] =
    ["bz2", "bz", "zip", "7z", "lzma", "lz", "lzo", "br", "z", "tgz", "rar"];

/// The kind of capture file to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pcapng: bool,
    /// The error is one of `UNWRITTEN`.
    compression: Result<Option<Compression>, &'static str>,
}

impl Format {
    /// Classic pcap.
    pub const PCAP: Self = Self { pcapng: false, compression: Ok(None) };
    /// pcapng, with one interface.
    pub const PCAPNG: Self = Self { pcapng: true, compression: Ok(None) };

    /// The same format, compressed with gzip.
    pub const fn gzipped(self) -> Self {
        self.compressed(Compression::Gzip)
    }

    /// The same format, compressed.
    pub const fn compressed(self, compression: Compression) -> Self {
        Self { compression: Ok(Some(compression)), ..self }
    }

    /// pcapng for a name that ends in `.pcapng`, else pcap. A further `.gz`, `.zst`, `.xz` or
    /// `.lz4` compresses either.
    pub fn from_path(path: impl AsRef<Path>) -> Self {
        let name = path.as_ref().to_string_lossy().to_ascii_lowercase();
        let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
        let compression = Compression::for_extension(extension);
        let unwritten = UNWRITTEN.into_iter().find(|&other| other == extension);
        Self {
            pcapng: if compression.is_some() { stem } else { &name }.ends_with(".pcapng"),
            compression: unwritten.map_or(Ok(compression), Err),
        }
    }

    /// The compression, if any.
    ///
    /// # Errors
    /// If the file's name promised one that cannot be written, as `.bz2` does.
    pub fn compression(self) -> io::Result<Option<Compression>> {
        self.compression.map_err(|extension| {
            let problem = format!(".{extension} files are not written; use .gz, .zst, .xz or .lz4");
            io::Error::new(io::ErrorKind::InvalidInput, problem)
        })
    }
}

/// Writes a capture. It buffers, so call [`finish`](Self::finish) to learn whether all was written.
///
/// Errors are the destination's own, so a full disk or a closed pipe keeps its
/// [`kind`](io::Error::kind).
pub struct Writer<W: Write> {
    encoder: Encoder<BufWriter<compression::Encoder<W>>>,
    inexact_timestamps: u64,
}

enum Encoder<W: Write> {
    Pcap(PcapWriter<W>),
    PcapNg(PcapNgWriter<W>),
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
        let sink = compression::Encoder::new(format.compression()?, destination)?;
        let sink = BufWriter::with_capacity(BUFFER_LEN, sink);
        let encoder = match format.pcapng {
            true => Encoder::PcapNg(start_pcapng(sink)?),
            false => Encoder::Pcap(start_pcap(sink, precision)?),
        };
        Ok(Self { encoder, inexact_timestamps: 0 })
    }

    /// Adds a frame, with its time in nanoseconds since 1970.
    ///
    /// `original_len` is its length before a snap length cut it; a value below the frame's own
    /// length, such as 0, means that it is whole.
    #[inline]
    pub fn write(&mut self, timestamp: u64, frame: &[u8], original_len: u32) -> io::Result<()> {
        let original_len = original_len.max(frame.len().try_into().unwrap_or(u32::MAX));
        let frame = &frame[..frame.len().min(MAX_FRAME_LEN)];
        match &mut self.encoder {
            Encoder::Pcap(pcap) => {
                let (ts_sec, ts_frac, exact) = pcap_time(timestamp, pcap.ts_resolution());
                self.inexact_timestamps += u64::from(!exact);
                let (incl_len, data) = (frame.len() as u32, Cow::Borrowed(frame));
                let raw = RawPcapPacket { ts_sec, ts_frac, incl_len, orig_len: original_len, data };
                pcap.write_raw_packet(&raw).map(drop).map_err(io_cause)
            }
            Encoder::PcapNg(pcapng) => {
                write_packet_block(pcapng.get_mut(), timestamp, frame, original_len)
            }
        }
    }

    /// How many timestamps a pcap file could not hold: those finer than its precision, and those
    /// after the year 2106. pcapng holds them all.
    pub fn inexact_timestamps(&self) -> u64 {
        self.inexact_timestamps
    }

    /// Passes on what is buffered, so that a live reader sees it.
    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Pcap(pcap) => pcap.flush().map_err(io_cause),
            Encoder::PcapNg(pcapng) => pcapng.get_mut().flush(),
        }
    }

    /// Completes the capture and returns the flushed destination.
    pub fn finish(self) -> io::Result<W> {
        let buffered = match self.encoder {
            Encoder::Pcap(pcap) => pcap.into_inner(),
            Encoder::PcapNg(pcapng) => pcapng.into_inner(),
        };
        let mut destination =
            buffered.into_inner().map_err(|error| error.into_error())?.finish()?;
        destination.flush()?;
        Ok(destination)
    }
}

fn start_pcap<W: Write>(sink: W, precision: Precision) -> io::Result<PcapWriter<W>> {
    let header = PcapHeader {
        snaplen: SNAP_LEN,
        endianness: Endianness::Little,
        ts_resolution: match precision {
            Precision::Micro => PcapTsResolution::MicroSecond,
            Precision::Nano => PcapTsResolution::NanoSecond,
        },
        ..Default::default()
    };
    PcapWriter::with_header(sink, header).map_err(io_cause)
}

fn start_pcapng<W: Write>(sink: W) -> io::Result<PcapNgWriter<W>> {
    let mut pcapng = PcapNgWriter::with_endianness(sink, Endianness::Little).map_err(io_cause)?;
    let mut interface = InterfaceDescriptionBlock::new(DataLink::ETHERNET, SNAP_LEN);
    interface.options.push(InterfaceDescriptionOption::IfTsResol(InterfaceTsResolution::NANO));
    pcapng.write_pcapng_block(interface).map_err(io_cause)?;
    Ok(pcapng)
}

/// Writes an enhanced packet block. pcap-file's way takes several times as long: it encodes each
/// block twice, and its timestamp in 128 bits.
#[inline]
fn write_packet_block(
    sink: &mut impl Write,
    timestamp: u64,
    frame: &[u8],
    original_len: u32,
) -> io::Result<()> {
    const ENHANCED_PACKET: u32 = 6;
    const INTERFACE: u32 = 0;
    let len = frame.len() as u32;
    let padding = len.wrapping_neg() % 4;
    let block_len = 32 + len + padding;
    let (high, low) = ((timestamp >> 32) as u32, timestamp as u32);
    for word in [ENHANCED_PACKET, block_len, INTERFACE, high, low, len, original_len] {
        sink.write_all(&word.to_le_bytes())?;
    }
    sink.write_all(frame)?;
    if padding > 0 {
        sink.write_all(&[0; 3][..padding as usize])?;
    }
    sink.write_all(&block_len.to_le_bytes())
}

/// Seconds, the fraction, and whether the two say all that `timestamp` does.
#[inline]
fn pcap_time(timestamp: u64, resolution: PcapTsResolution) -> (u32, u32, bool) {
    let seconds = u32::try_from(timestamp / NANOS_PER_SECOND);
    let nanos = (timestamp % NANOS_PER_SECOND) as u32;
    let (fraction, lost) = match resolution {
        PcapTsResolution::MicroSecond => (nanos / 1000, nanos % 1000),
        PcapTsResolution::NanoSecond => (nanos, 0),
    };
    (seconds.unwrap_or(u32::MAX), fraction, seconds.is_ok() && lost == 0)
}

/// Digs the destination's error out of pcap-file's, whose text names only the field it was at.
#[cold]
fn io_cause(error: impl Error + Send + Sync + 'static) -> io::Error {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => match cause.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(cause.kind(), cause.to_string()),
        },
        None => io::Error::other(error),
    }
}
