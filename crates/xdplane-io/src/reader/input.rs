//! The capture's bytes, with any gzip layer taken off.

use std::io::{self, BufReader, Chain, Cursor, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;

use super::{Place, ReadError};

const GZIP_BUFFER_LEN: usize = 64 * 1024;

pub(super) enum Input {
    Plain(Counted),
    Gzip(Box<Gunzip>),
}

type Gunzip = MultiGzDecoder<BufReader<Chain<Cursor<Vec<u8>>, Counted>>>;

/// The outcome of one read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Bytes(usize),
    /// Nothing yet.
    Idle,
    End,
}

impl Arrival {
    pub fn len(self) -> usize {
        if let Self::Bytes(len) = self { len } else { 0 }
    }
}

impl Input {
    pub fn new(source: Box<dyn Read + Send>) -> Self {
        Self::Plain(Counted { source, count: 0 })
    }

    /// Starts again as a gzip stream, of which `head` has already been read.
    pub fn gunzip(self, head: Vec<u8>) -> Self {
        let Self::Plain(rest) = self else { return self };
        let compressed = BufReader::with_capacity(GZIP_BUFFER_LEN, Cursor::new(head).chain(rest));
        Self::Gzip(Box::new(MultiGzDecoder::new(compressed)))
    }

    /// Reads once. An error is reported at `place`.
    pub fn read(&mut self, buffer: &mut [u8], place: Place) -> Result<Arrival, ReadError> {
        let result = match self {
            Self::Plain(source) => source.read(buffer),
            Self::Gzip(decoder) => decoder.read(buffer),
        };
        match result {
            Ok(0) => Ok(Arrival::End),
            Ok(len) => Ok(Arrival::Bytes(len)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Arrival::Idle),
            Err(error) if self.is_gzip() && error.raw_os_error().is_none() => {
                Err(gzip_error(error, place))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn is_gzip(&self) -> bool {
        matches!(self, Self::Gzip(_))
    }

    /// Bytes taken from the source, before decompression.
    pub fn consumed(&self) -> u64 {
        match self {
            Self::Plain(source) => source.count,
            Self::Gzip(decoder) => decoder.get_ref().get_ref().get_ref().1.count,
        }
    }
}

fn gzip_error(cause: io::Error, place: Place) -> ReadError {
    match cause.kind() {
        ErrorKind::UnexpectedEof => ReadError::CutGzip(place),
        ErrorKind::InvalidInput | ErrorKind::InvalidData => ReadError::DamagedGzip { place, cause },
        _ => cause.into(),
    }
}

pub(super) struct Counted {
    source: Box<dyn Read + Send>,
    count: u64,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // `WouldBlock` is the one error after which the decompressor can always resume.
        let len = self.source.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::Interrupted => ErrorKind::WouldBlock.into(),
            _ => error,
        })?;
        self.count += len as u64;
        Ok(len)
    }
}
