//! Opens files and pipes so that no read waits for long.
//!
//! A signal is not enough to end a blocked read: handlers usually restart the call, or run on
//! another thread. So a pipe is polled first, and silence is reported as `WouldBlock`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::sync::Arc;

use crate::{FileKind, ReadError};

pub(super) struct Opened {
    pub source: Box<dyn Read + Send>,
    /// Its length, if it is a regular file.
    pub len: Option<u64>,
    /// The regular file, if `source` reads it from its start.
    pub file: Option<Arc<File>>,
}

impl Opened {
    pub fn stream(source: impl Read + Send + 'static) -> Self {
        Self { source: Box::new(source), len: None, file: None }
    }
}

pub(super) fn open(path: &Path) -> Result<Opened, ReadError> {
    if path != Path::new("-") {
        return Ok(prepare(open_at_once(path)?)?);
    }
    if io::stdin().is_terminal() {
        return Err(ReadError::NotCapture(FileKind::Terminal));
    }
    Ok(Opened { file: None, ..stdin()? })
}

fn prepare(file: File) -> io::Result<Opened> {
    let metadata = file.metadata()?;
    if metadata.is_file() {
        let (file, len) = (Arc::new(file), Some(metadata.len()));
        return Ok(Opened { source: Box::new(Arc::clone(&file)), len, file: Some(file) });
    }
    #[cfg(unix)]
    let file = Polled(file);
    Ok(Opened::stream(file))
}

/// Bypasses the buffer of [`io::Stdin`], whose contents `poll` would not see.
#[cfg(unix)]
fn stdin() -> io::Result<Opened> {
    use std::os::fd::AsFd;
    prepare(io::stdin().as_fd().try_clone_to_owned()?.into())
}

#[cfg(not(unix))]
fn stdin() -> io::Result<Opened> {
    Ok(Opened::stream(io::stdin()))
}

/// A plain `open` of a named pipe would wait for its writer. Linux lets `poll` do that instead.
fn open_at_once(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(target_os = "linux")]
    {
        use std::os::unix::fs::OpenOptionsExt;
        options.custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
    }
    options.read(true).open(path)
}

#[cfg(unix)]
struct Polled(File);

#[cfg(unix)]
impl Read for Polled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&PATIENCE))? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            _ => self.0.read(buffer),
        }
    }
}
