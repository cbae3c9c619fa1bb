//! A file that has been read, so that it can be used again or sent to another process.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

/// A little more than the library accepts, so that it is the one to refuse an endless file.
const MAX_BYTES: u64 = 513 << 20;

pub struct Input {
    /// What messages call it.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    pub fn read(path: &Path) -> Result<Self> {
        Self::from(path.display().to_string(), File::open(path))
    }

    pub fn stdin() -> Result<Self> {
        Self::from("standard input".into(), Ok(io::stdin()))
    }

    fn from(name: String, source: io::Result<impl Read>) -> Result<Self> {
        let mut bytes = Vec::new();
        let done = source.and_then(|source| source.take(MAX_BYTES).read_to_end(&mut bytes));
        done.with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, bytes })
    }
}

/// The next of the files that came with a request.
pub fn next(sent: &mut impl Iterator<Item = Input>) -> Result<Input> {
    sent.next().context("the request lacks one of its files")
}
