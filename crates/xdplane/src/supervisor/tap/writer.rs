//! Saves copies as pcapng.

use std::io::{self, Write};
use std::path::Path;

use xdplane_io::{Annotations, Format, ProgramVerdict, VerdictWriter};

use super::{Seen, Tapped};
use crate::Hook;
use crate::supervisor::unix_time;

/// Writes each copy with its return code in `epb_verdict`, and its decision in a comment.
pub struct TapWriter<W: Write>(VerdictWriter<W>);

impl<W: Write> TapWriter<W> {
    /// Starts a capture of an interface, compressed as the extension of `name` says.
    pub fn new(destination: W, name: &Path, interface: &str) -> io::Result<Self> {
        VerdictWriter::new(destination, Format::from_path(name).compression()?, interface).map(Self)
    }

    /// Adds a copy, with the number of those that were lost since the last.
    pub fn write(&mut self, packet: &Tapped, lost: u64) -> io::Result<()> {
        let (verdict, queue) = match packet.seen {
            Seen::At(Hook::Xdp, code) => (Some(ProgramVerdict::Xdp(code)), Some(packet.queue)),
            Seen::At(_, code) => (Some(ProgramVerdict::Tc(code as i32)), None),
            Seen::Bare(_) => (None, None),
        };
        let (direction, comment) = (packet.direction().mark(), &packet.decision());
        let annotations = Annotations { direction, verdict, queue, lost, comment };
        self.0.write(packet.time.as_nanos() as u64, &packet.data, packet.len, &annotations)
    }

    /// Passes on what is buffered.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    /// Completes the capture, with the number of all the copies that were lost.
    pub fn finish(self, lost: u64) -> io::Result<()> {
        self.0.finish(unix_time().as_nanos() as u64, lost)
    }
}
