//! One file of a capture. Among several, only the one being read is open.

use std::io::Read;
use std::path::{Path, PathBuf};

use xdplane_io::{CHUNK_LEN, Precision, ReadError, Reader, Source};

use crate::{Error, ErrorKind, Result};

pub(in crate::replay) struct CaptureFile {
    /// Its name in messages.
    pub name: String,
    /// Where it can be opened again, unless it is a stream.
    pub path: Option<PathBuf>,
    /// `None` for a pipe.
    pub len: Option<u64>,
    pub precision: Precision,
    /// At its first packet.
    reader: Option<Reader>,
}

impl CaptureFile {
    /// Checks the header. `None` if `stop` ended the wait for it.
    pub fn open(path: &Path, stop: impl Fn() -> bool) -> Result<Option<Self>> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        match Reader::open_until(path, stop) {
            Err(ReadError::Stopped) => Ok(None),
            opened => Self::new(opened, name, (!is_stdin).then_some(path)).map(Some),
        }
    }

    pub fn from_reader(reader: impl Read + Send + 'static) -> Result<Self> {
        Self::new(Reader::new(reader), "capture".into(), None)
    }

    fn new(opened: Result<Reader, ReadError>, name: String, path: Option<&Path>) -> Result<Self> {
        let reader = opened.map_err(|error| named(&name, error))?;
        let (len, precision) = (reader.file_len(), reader.precision());
        let path = path.filter(|_| len.is_some()).map(Path::to_owned);
        Ok(Self { name, path, len, precision, reader: Some(reader) })
    }

    /// Gives up its descriptor, if it can be opened again.
    pub fn close(&mut self) {
        self.reader.take_if(|_| self.path.is_some());
    }

    /// The time of its first packet, unless it is a stream. The replay itself reports any damage.
    pub fn first_timestamp(&mut self) -> Option<u64> {
        let mut reader = self.reader.take_if(|_| self.path.is_some())?;
        let (mut buffer, mut records) = (vec![0; CHUNK_LEN], Vec::new());
        while records.is_empty() && reader.next_chunk(&mut buffer, &mut records).ok()? {}
        records.first().map(|record| record.timestamp)
    }

    pub fn start(&mut self) -> Result<Reader> {
        match (self.reader.take(), &self.path) {
            (Some(reader), _) => Ok(reader),
            (None, Some(path)) => Reader::open(path).map_err(|error| self.error(error)),
            (None, None) => unreachable!("a stream is never looped"),
        }
    }

    pub fn error(&self, error: ReadError) -> Error {
        named(&self.name, error)
    }
}

fn named(name: &str, error: ReadError) -> Error {
    match error {
        ReadError::Io(_) => Error::cannot_read(name, error),
        _ => Error::new(ErrorKind::BadFile, error).about(name),
    }
}
