//! Waits for a pipe in a way that Ctrl-C can end.
//!
//! A blocked call resumes after a signal, and standard output cannot be made non-blocking without
//! affecting whoever shares it. So another thread blocks, and is left behind if it never returns.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{mem, thread};

use crate::process::signals;

/// How long to wait for a stalled reader after a signal.
const STALL_TIMEOUT: Duration = Duration::from_millis(500);

/// The capacity of a pipe on Linux. Even a slow reader takes this much before the timeout.
const MAX_WRITE: usize = 64 << 10;

/// Writes to a pipe or a socket.
pub struct PipeWriter {
    requests: Sender<Vec<u8>>,
    /// The request's buffer comes back with each success.
    replies: Receiver<io::Result<Vec<u8>>>,
    spare: Vec<u8>,
    has_failed: bool,
}

impl PipeWriter {
    pub fn new(mut file: File) -> io::Result<Self> {
        let (requests, incoming) = mpsc::channel::<Vec<u8>>();
        let (outgoing, replies) = mpsc::channel();
        thread::Builder::new().name("pipe".into()).spawn(move || {
            incoming
                .iter()
                .try_for_each(|bytes| outgoing.send(file.write_all(&bytes).map(|()| bytes)))
        })?;
        Ok(Self { requests, replies, spare: Vec::new(), has_failed: false })
    }
}

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut request = mem::take(&mut self.spare);
        request.clear();
        for bytes in slices {
            request.extend_from_slice(&bytes[..bytes.len().min(MAX_WRITE - request.len())]);
        }
        if self.has_failed || self.requests.send(request).is_err() {
            return Err(ErrorKind::BrokenPipe.into());
        }
        self.spare = wait(&self.replies).inspect_err(|_| self.has_failed = true)?;
        Ok(self.spare.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes one call that may block, such as opening a named pipe that has no reader yet.
pub fn until_stopped<T: Send + 'static>(
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (sender, reply) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(sender.send(call())))?;
    wait(&reply)
}

fn wait<T>(replies: &Receiver<io::Result<T>>) -> io::Result<T> {
    loop {
        let is_stopping = signals::wants_stop();
        match replies.recv_timeout(STALL_TIMEOUT) {
            Ok(reply) => return reply,
            Err(RecvTimeoutError::Timeout) if !is_stopping => {}
            Err(_) => return Err(io::Error::other("stopped while nothing was reading it")),
        }
    }
}
