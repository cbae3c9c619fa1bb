//! Saves a replay's packets as a capture.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use xdplane_io::{Format, Precision, Writer};

use super::Input;
use crate::packet::Packet;

/// Writes packets as the program left them, with their timestamps.
///
/// It buffers, so call [`finish`](Self::finish) to learn whether all was written.
pub struct CaptureWriter<W: Write>(Writer<W>);

impl CaptureWriter<File> {
    /// Creates or replaces a file, in the format that its name implies: see [`new`](Self::new).
    pub fn create(path: impl AsRef<Path>, input: &Input) -> io::Result<Self> {
        Writer::create(path, input.precision()).map(Self)
    }

    /// Fails if `name` has the extension of a compression format that cannot be written.
    pub fn check_name(name: impl AsRef<Path>) -> io::Result<()> {
        Format::from_path(name).compression().map(drop)
    }
}

impl<W: Write> CaptureWriter<W> {
    /// Starts a capture whose timestamps are as fine as those of `input`.
    ///
    /// It is pcapng if `name` ends in `.pcapng`, else pcap. A further `.gz`, `.zst`, `.xz` or
    /// `.lz4` compresses either. Another compressor's extension, such as `.bz2`, is an error.
    pub fn new(destination: W, name: impl AsRef<Path>, input: &Input) -> io::Result<Self> {
        Writer::new(destination, Format::from_path(name), input.precision()).map(Self)
    }

    /// As [`new`](Self::new), for live packets.
    pub fn live(destination: W, name: impl AsRef<Path>) -> io::Result<Self> {
        Writer::new(destination, Format::from_path(name), Precision::Nano).map(Self)
    }

    /// Adds an Ethernet frame that arrived this long after 1970.
    #[inline]
    pub fn write_frame(&mut self, timestamp: Duration, frame: &[u8]) -> io::Result<()> {
        let nanos = timestamp.as_nanos().try_into().unwrap_or(u64::MAX);
        self.0.write(nanos, frame, frame.len().try_into().unwrap_or(u32::MAX))
    }

    /// Adds a packet. A skipped one has no frame, and is left out.
    #[inline]
    pub fn write(&mut self, packet: &Packet<'_>) -> io::Result<()> {
        if packet.record.skip.is_some() {
            return Ok(());
        }
        self.0.write(
            packet.shift.saved_timestamp(packet.record),
            packet.data(),
            packet.original_len(),
        )
    }

    /// How many timestamps were too fine or too late for a pcap file. pcapng holds them all.
    pub fn inexact_timestamps(&self) -> u64 {
        self.0.inexact_timestamps()
    }

    /// Flushes the buffer, so that a reader of a stream sees the packets.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    /// Completes the capture, and returns the flushed destination.
    pub fn finish(self) -> io::Result<W> {
        self.0.finish()
    }
}
