//! The capture's bytes, with any compression taken off.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::background::Background;
use super::block::{Block, Fetched};
use super::file::Opened;
use crate::compression::{Compression, Decoder};
use crate::{Position, ReadError};

pub(super) struct Input {
    source: Box<dyn Read + Send>,
    /// What `source` reads, if that is a regular file as it stands.
    file: Option<Arc<File>>,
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
    pub fn new(Opened { source, len, file }: Opened) -> Self {
        let consumed = Arc::default();
        let source = Box::new(Counted { source, count: Arc::clone(&consumed) });
        Self { source, file, compression: None, is_stream: len.is_none(), consumed }
    }

    /// Starts again as a compressed stream, of which `head` has already been read.
    pub fn decompress(self, compression: Compression, head: Vec<u8>) -> io::Result<Self> {
        let (packed, format) = (Cursor::new(head).chain(self.source), Some(compression));
        let source: Box<dyn Read + Send> = if self.is_stream && compression != Compression::Gzip {
            Box::new(Background::start(compression, packed)?)
        } else {
            Box::new(Decoder::new(format, packed))
        };
        Ok(Self { source, file: None, compression: format, ..self })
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

    /// What the next read would give.
    pub fn next_block(&self) -> Option<Block> {
        Some(Block { file: Arc::clone(self.file.as_ref()?), offset: self.consumed() })
    }

    /// If `fetched` is the next block, moves past it and returns its length.
    pub fn accept(&mut self, fetched: &Fetched) -> Option<usize> {
        let next = self.next_block()?;
        let len = fetched.len_of(&next)?;
        (&*next.file).seek(SeekFrom::Start(next.offset + len as u64)).ok()?;
        self.consumed.fetch_add(len as u64, Ordering::Relaxed);
        Some(len)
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
