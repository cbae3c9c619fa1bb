//! Where a replay's packets come from.

use std::io::Read;
use std::path::Path;

use xdplane_io::{Precision, ReadError, Reader};

use super::Traffic;
use super::feed::Capture;
use crate::{Error, ErrorKind, Result};

/// A capture that has been opened, or traffic to generate.
pub struct Input {
    pub(super) origin: Origin,
    pub(super) passes: u64,
}

pub(super) enum Origin {
    Capture(Box<Capture>),
    Generator { traffic: xdplane_io::Traffic, packets: u64 },
}

impl Input {
    /// Opens a pcap or pcapng capture, gzipped or not, and checks its header.
    /// The path may be a pipe, or `-` for standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_until(path, || false)
    }

    /// Like [`open`](Self::open), but asks `stop` ten times a second while a pipe has yet to send
    /// its header. If that says to stop, the input has no packets.
    pub fn open_until(path: impl AsRef<Path>, stop: impl Fn() -> bool) -> Result<Self> {
        let path = path.as_ref();
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        match Reader::open_until(path, stop) {
            Err(ReadError::Stopped) => Self::generate(&Traffic::new(), 0),
            opened => Self::capture(opened, name, (!is_stdin).then_some(path)),
        }
    }

    /// Reads a capture from anywhere, such as memory. `reader` need not be buffered.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Result<Self> {
        Self::capture(Reader::new(reader), "capture".into(), None)
    }

    /// This many packets of made-up traffic.
    pub fn generate(traffic: &Traffic, packets: u64) -> Result<Self> {
        Ok(Self { origin: Origin::Generator { traffic: traffic.build()?, packets }, passes: 1 })
    }

    /// The same packets this many times over. Each pass follows the last: packet numbers go on
    /// rising, and timestamps are moved forward.
    ///
    /// # Errors
    /// If `passes` is 0, or is above 1 for a capture that is not a named, regular file.
    pub fn repeat(self, passes: u64) -> Result<Self> {
        let refuse = |problem: &str| Error::new(ErrorKind::BadArgument, problem);
        match &self.origin {
            _ if passes == 0 => Err(refuse("a replay needs at least one pass")),
            Origin::Capture(capture) if passes > 1 && capture.path.is_none() => {
                let problem = "it can be read only once; save it to a file to loop over it";
                Err(refuse(problem).about(&capture.name))
            }
            _ => Ok(Self { passes: self.passes.saturating_mul(passes), ..self }),
        }
    }

    /// Whether packets arrive at another's pace, as through a pipe. Whoever reads the outputs may
    /// then want them flushed from time to time.
    pub fn is_stream(&self) -> bool {
        matches!(&self.origin, Origin::Capture(capture) if capture.reader.file_len().is_none())
    }

    fn capture(
        opened: Result<Reader, ReadError>,
        name: String,
        path: Option<&Path>,
    ) -> Result<Self> {
        let reader = opened.map_err(|error| Capture::error(&name, error))?;
        let path = path.filter(|_| reader.file_len().is_some()).map(Path::to_owned);
        Ok(Self { origin: Origin::Capture(Box::new(Capture { reader, name, path })), passes: 1 })
    }

    /// How many packets there are in all, where that is known beforehand.
    pub(super) fn packets(&self) -> Option<u64> {
        match self.origin {
            Origin::Capture(_) => None,
            Origin::Generator { packets, .. } => Some(packets.saturating_mul(self.passes)),
        }
    }

    pub(super) fn precision(&self) -> Precision {
        match &self.origin {
            Origin::Capture(capture) => capture.reader.precision(),
            Origin::Generator { traffic, .. } => traffic.precision(),
        }
    }
}
