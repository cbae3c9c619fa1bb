//! An output that is made of lines of text.

use std::io::{self, Write};

use super::destination::Destination;

const BUFFER_LEN: usize = 128 << 10;

/// Like a `BufWriter`, but the lines are put together in its buffer.
pub struct Lines {
    buffer: Vec<u8>,
    destination: Destination,
}

impl Lines {
    pub fn new(destination: Destination) -> Self {
        Self { buffer: Vec::with_capacity(2 * BUFFER_LEN), destination }
    }

    #[inline]
    pub fn add(&mut self, append: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        append(&mut self.buffer);
        if self.buffer.len() < BUFFER_LEN { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.destination.write_all(&self.buffer);
        self.buffer.clear();
        written.and_then(|()| self.destination.flush())
    }
}
