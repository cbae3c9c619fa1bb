//! The capture's bytes, with any compression taken off.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::background::Background;
use crate::compression::{Compression, Decoder};
use crate::{Position, ReadError};

pub(super) struct Input {
    source: Box<dyn Read + Send>,
    pub compression: Option<Compression>,
    /// Whether a read may find nothing yet.
    is_stream: bool,
    consumed: Arc<AtomicU64>,
}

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
    pub fn new(source: Box<dyn Read + Send>, is_stream: bool) -> Self {
        let consumed = Arc::default();
        let source = Box::new(Counted { source, count: Arc::clone(&consumed) });
        Self { source, compression: None, is_stream, consumed }
    }

    /// Starts again as a compressed stream, of which `head` has already been read.
    pub fn decompress(self, compression: Compression, head: Vec<u8>) -> io::Result<Self> {
        let (packed, format) = (Cursor::new(head).chain(self.source), Some(compression));
        let source: Box<dyn Read + Send> = if self.is_stream && compression != Compression::Gzip {
            Box::new(Background::start(compression, packed)?)
        } else {
            Box::new(Decoder::new(format, packed))
        };
        Ok(Self { source, compression: format, ..self })
    }

    /// Reads once. An error is reported at `position`.
    pub fn read(&mut self, buffer: &mut [u8], position: Position) -> Result<Arrival, ReadError> {
        let cause = match self.source.read(buffer) {
            Ok(0) => return Ok(Arrival::End),
            Ok(len) => return Ok(Arrival::Bytes(len)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Arrival::Idle),
            Err(error) => error,
        };
        Err(match (self.compression, cause.kind()) {
            (Some(format), ErrorKind::UnexpectedEof) => {
                ReadError::CutCompressed { format, position }
            }
            (Some(format), ErrorKind::InvalidData) => {
                ReadError::DamagedCompressed { format, position, cause }
            }
            _ => cause.into(),
        })
    }

    /// Bytes taken from the source, before decompression.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Ordering::Relaxed)
    }
}

struct Counted {
    source: Box<dyn Read + Send>,
    count: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // `WouldBlock` is the one error after which gzip's decompressor can always resume.
        let len = self.source.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::Interrupted => ErrorKind::WouldBlock.into(),
            _ => error,
        })?;
        self.count.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}
