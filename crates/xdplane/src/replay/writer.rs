//! Saves a replay's packets as a capture.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use xdplane_abi::verdict::xdp;
use xdplane_io::{Format, Precision, Record, Writer};

use super::packet_loop::sink::Verdicts;
use super::{Input, PacketBatch};
use crate::packet::Packet;

/// Writes packets as the program left them, with their timestamps.
///
/// It buffers, so call [`finish`](Self::finish) to learn whether all was written.
pub struct CaptureWriter<W: Write> {
    writer: Writer<W>,
    /// Room for the part of a batch that is to be written.
    selected: Vec<Record>,
}

impl CaptureWriter<File> {
    /// Creates or replaces a file, in the format that its name implies: see [`new`](Self::new).
    pub fn create(path: impl AsRef<Path>, input: &Input) -> io::Result<Self> {
        Writer::create(path, input.precision()).map(Self::of)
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
        Writer::new(destination, Format::from_path(name), input.precision()).map(Self::of)
    }

    /// As [`new`](Self::new), for live packets.
    pub fn live(destination: W, name: impl AsRef<Path>) -> io::Result<Self> {
        Writer::new(destination, Format::from_path(name), Precision::Nano).map(Self::of)
    }

    fn of(writer: Writer<W>) -> Self {
        Self { writer, selected: Vec::new() }
    }

    /// Adds an Ethernet frame that arrived this long after 1970.
    #[inline]
    pub fn write_frame(&mut self, timestamp: Duration, frame: &[u8]) -> io::Result<()> {
        let nanos = timestamp.as_nanos().try_into().unwrap_or(u64::MAX);
        self.writer.write(nanos, frame, frame.len().try_into().unwrap_or(u32::MAX))
    }

    /// Adds a packet. A skipped one has no frame, and is left out.
    #[inline]
    pub fn write(&mut self, packet: &Packet<'_>) -> io::Result<()> {
        if packet.record.skip().is_some() {
            return Ok(());
        }
        self.writer.write(
            packet.shift.saved_timestamp(packet.record),
            packet.data(),
            packet.original_len(),
        )
    }

    /// Adds the packets whose return code is `wanted`. An unknown code counts as ABORTED, and a
    /// [clone](Packet::clones) as REDIRECT.
    #[doc(hidden)]
    pub fn write_batch(&mut self, batch: &PacketBatch<'_>, wanted: [bool; 5]) -> io::Result<()> {
        let wanted = Verdicts::new(wanted);
        if batch.has_clones() && wanted.has(xdp::REDIRECT) {
            return batch.packets().try_for_each(|packet| self.write_with_clones(&packet, wanted));
        }
        if let Some((source, records)) = batch.select(wanted, &mut self.selected) {
            return self.writer.write_records(source, records);
        }
        batch.save_each(
            wanted,
            #[inline(always)]
            |time, bytes, len| self.writer.write(time, bytes, len),
        )
    }

    /// A clone has left before its original does.
    fn write_with_clones(&mut self, packet: &Packet<'_>, wanted: Verdicts) -> io::Result<()> {
        let time = packet.shift.saved_timestamp(packet.record);
        for clone in packet.clones() {
            self.writer.write(time, &clone.data, clone.data.len() as u32)?;
        }
        if wanted.has(packet.ran.code) { self.write(packet) } else { Ok(()) }
    }

    /// How many timestamps were too fine or too late for a pcap file. pcapng holds them all.
    pub fn inexact_timestamps(&self) -> u64 {
        self.writer.inexact_timestamps()
    }

    /// Flushes the buffer, so that a reader of a stream sees the packets.
    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    /// Completes the capture, and returns the flushed destination.
    pub fn finish(self) -> io::Result<W> {
        self.writer.finish()
    }
}
