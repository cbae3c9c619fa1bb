//! Gathers the pieces of a capture into large writes.

use std::io::{self, ErrorKind, IoSlice, Write};

use crate::compression::Encoder;

/// How much is gathered before it is written.
const BLOCK_LEN: usize = 128 * 1024;
/// How much is worth a write of its own, if that saves copying it.
const SHORTEST_BLOCK: usize = BLOCK_LEN / 2;
/// A shorter piece is copied in less time than the system spends on each piece of a write.
const SHORTEST_LOAN: usize = 1024;

pub(super) struct Blocks<W: Write> {
    /// `None` once it is finished.
    sink: Option<Encoder<W>>,
    /// The bytes that have been copied.
    pub buffer: Vec<u8>,
    /// After a failure the capture has a gap, so nothing more is written.
    failure: Option<ErrorKind>,
}

/// Pieces that stay where they are, each with its place in [`Blocks::buffer`].
#[derive(Default)]
pub(super) struct Loans<'a> {
    pieces: Vec<(usize, &'a [u8])>,
    len: usize,
}

impl<W: Write> Blocks<W> {
    pub fn new(sink: Encoder<W>, mut buffer: Vec<u8>) -> Self {
        buffer.reserve(BLOCK_LEN + SHORTEST_BLOCK);
        Self { sink: Some(sink), buffer, failure: None }
    }

    /// Adds a piece. Call [`repay`](Self::repay) after the last.
    #[inline(always)]
    pub fn add<'a>(&mut self, piece: &'a [u8], loans: &mut Loans<'a>) {
        // A compressor copies its input anyway, and prefers it in few pieces.
        if piece.len() < SHORTEST_LOAN || self.sink.as_ref().is_some_and(Encoder::compresses) {
            self.buffer.extend_from_slice(piece);
        } else {
            loans.pieces.push((self.buffer.len(), piece));
            loans.len += piece.len();
        }
    }

    #[inline(always)]
    pub fn write_if_full(&mut self, loans: &mut Loans<'_>) -> io::Result<()> {
        if self.buffer.len() + loans.len < BLOCK_LEN { Ok(()) } else { self.write(loans) }
    }

    /// The same where nothing has been lent.
    #[inline(always)]
    pub fn write_buffer_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() < BLOCK_LEN { Ok(()) } else { self.write(&mut Loans::default()) }
    }

    /// Writes the pieces, or copies them if they are too little for that.
    pub fn repay(&mut self, mut loans: Loans<'_>) -> io::Result<()> {
        let (Some(&(first, _)), end) = (loans.pieces.first(), self.buffer.len()) else {
            return self.write_if_full(&mut loans);
        };
        if end + loans.len >= SHORTEST_BLOCK {
            return self.write(&mut loans);
        }
        let mut done = first;
        for (at, piece) in loans.pieces.into_iter().chain([(end, &[][..])]) {
            self.buffer.extend_from_within(done..at);
            self.buffer.extend_from_slice(piece);
            done = at;
        }
        self.buffer.drain(first..end);
        Ok(())
    }

    #[inline(never)]
    fn write(&mut self, loans: &mut Loans<'_>) -> io::Result<()> {
        let (mut slices, mut done) = (Vec::with_capacity(2 * loans.pieces.len() + 1), 0);
        for (at, piece) in loans.pieces.drain(..).chain([(self.buffer.len(), &[][..])]) {
            let both = [&self.buffer[done..at], piece].into_iter();
            slices.extend(both.filter(|bytes| !bytes.is_empty()).map(IoSlice::new));
            done = at;
        }
        let outcome = match (self.failure, &mut self.sink) {
            (None, Some(sink)) => write_all(sink, &mut slices),
            (failure, _) => Err(failure.unwrap_or(ErrorKind::BrokenPipe).into()),
        };
        self.buffer.clear();
        loans.len = 0;
        outcome.inspect_err(|error| self.failure = Some(error.kind()))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.write(&mut Loans::default())?;
        self.sink.as_mut().map_or(Ok(()), Write::flush)
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.write(&mut Loans::default())?;
        let mut destination = self.sink.take().expect("it is finished only once").finish()?;
        destination.flush()?;
        Ok(destination)
    }
}

/// As with a `BufWriter`, only those who finish learn of a failure.
impl<W: Write> Drop for Blocks<W> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let _ = self.write(&mut Loans::default());
        }
    }
}

fn write_all(sink: &mut impl Write, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
    while !slices.is_empty() {
        match sink.write_vectored(slices) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(len) => IoSlice::advance_slices(&mut slices, len),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
