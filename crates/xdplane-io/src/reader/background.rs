//! Decompresses a pipe on a thread of its own.
//!
//! The decoders of zstd, xz and lz4 cannot pause inside a block. The thread does their waiting, so
//! that the reader's caller still hears of silence, and can stop.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use crate::compression::{Compression, Decoder};

const BLOCK_LEN: usize = 128 * 1024;
const TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct Background {
    /// An empty block is the end.
    blocks: Receiver<io::Result<Vec<u8>>>,
    block: Cursor<Vec<u8>>,
    has_ended: bool,
    _alive: Arc<()>,
}

impl Background {
    pub fn start(format: Compression, source: impl Read + Send + 'static) -> io::Result<Self> {
        let ((sender, blocks), alive) = (mpsc::sync_channel(2), Arc::new(()));
        let source = Blocking { source, reader: Arc::downgrade(&alive) };
        thread::Builder::new().name("decompressor".into()).spawn(move || {
            let (mut decoder, mut buffer) =
                (Decoder::new(Some(format), source), vec![0; BLOCK_LEN]);
            loop {
                let block = decoder.read(&mut buffer).map(|len| buffer[..len].to_vec());
                let goes_on = block.as_ref().is_ok_and(|block| !block.is_empty());
                if sender.send(block).is_err() || !goes_on {
                    return;
                }
            }
        })?;
        Ok(Self { blocks, block: Cursor::default(), has_ended: false, _alive: alive })
    }
}

impl Read for Background {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 && !self.has_ended {
            let block = self.blocks.recv_timeout(TIMEOUT).map_err(|error| match error {
                RecvTimeoutError::Timeout => ErrorKind::WouldBlock.into(),
                RecvTimeoutError::Disconnected => io::Error::other("the decompressor failed"),
            })??;
            (self.has_ended, self.block) = (block.is_empty(), Cursor::new(block));
        }
        self.block.read(buffer)
    }
}

/// Waits through silence, for as long as the reader lives.
struct Blocking<R> {
    source: R,
    reader: Weak<()>,
}

impl<R: Read> Read for Blocking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.reader.strong_count() > 0 {
            match self.source.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => thread::yield_now(),
                outcome => return outcome,
            }
        }
        Err(ErrorKind::BrokenPipe.into())
    }
}
