//! Files that are used more than once, or sent to another process.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result};
use xdplane::List;
pub use xdplane::unstable::supervisor::File as Input;

/// Slightly more than the library accepts, so that the library reports an endless file.
const MAX_BYTES: u64 = 513 << 20;

/// The next of the files that came with a request.
pub fn next(sent: &mut impl Iterator<Item = Input>) -> Result<Input> {
    sent.next().context("the request lacks one of its files")
}

/// A file or pipe that is read lazily, and can be read again from its start.
pub struct Stream {
    name: String,
    source: Source,
}

enum Source {
    File(File),
    /// The bytes that have been read so far, and the pipe.
    Pipe(RefCell<(Vec<u8>, Box<dyn Read + Send>)>),
}

impl Stream {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        Ok(match file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            true => Self { name, source: Source::File(file) },
            false => Self::piped(name, Vec::new(), file),
        })
    }

    pub fn stdin() -> Self {
        Self::piped("standard input".into(), Vec::new(), io::stdin())
    }

    fn piped(name: String, seen: Vec<u8>, rest: impl Read + Send + 'static) -> Self {
        Self { name, source: Source::Pipe(RefCell::new((seen, Box::new(rest.take(MAX_BYTES))))) }
    }

    /// Waits for all of a pipe, so that no later read can stall.
    pub fn wait(&self) -> Result<()> {
        if let Source::Pipe(pipe) = &self.source {
            let (seen, rest) = &mut *pipe.borrow_mut();
            rest.read_to_end(seen).with_context(|| self.unreadable())?;
            *rest = Box::new(io::empty());
        }
        Ok(())
    }

    pub fn into_input(self) -> Result<Input> {
        self.wait()?;
        let (problem, mut bytes) = (self.unreadable(), Vec::new());
        match self.source {
            Source::File(file) => {
                _ = file.take(MAX_BYTES).read_to_end(&mut bytes).context(problem)?
            }
            Source::Pipe(pipe) => bytes = pipe.into_inner().0,
        }
        Ok(Input { name: self.name, bytes })
    }

    pub fn list(&self) -> Result<List<'_>> {
        Ok(match &self.source {
            Source::File(file) => {
                (&*file).rewind().with_context(|| self.unreadable())?;
                List::from_reader(&self.name, file)
            }
            Source::Pipe(pipe) => List::from_reader(&self.name, PipeReader { pipe, at: 0 }),
        })
    }

    fn unreadable(&self) -> String {
        format!("cannot read {}", self.name)
    }
}

impl From<Input> for Stream {
    fn from(Input { name, bytes }: Input) -> Self {
        Self::piped(name, bytes, io::empty())
    }
}

struct PipeReader<'a, R> {
    pipe: &'a RefCell<(Vec<u8>, R)>,
    at: usize,
}

impl<R: Read> Read for PipeReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (seen, rest) = &mut *self.pipe.borrow_mut();
        if self.at == seen.len() {
            let len = rest.read(buffer)?;
            seen.extend_from_slice(&buffer[..len]);
        }
        let len = (&seen[self.at..]).read(buffer)?;
        self.at += len;
        Ok(len)
    }
}
