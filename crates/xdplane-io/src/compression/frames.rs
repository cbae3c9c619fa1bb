//! zstd and lz4 data are sequences of frames, and their crates decode one frame each.

use std::io::{self, BufRead, Chain, Cursor, ErrorKind, Read};
use std::mem;

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

use super::Compression;

/// A source, with the frame's magic number put back in front.
type Frame<R> = Chain<Cursor<[u8; 4]>, R>;

pub(crate) enum Frames<R: BufRead> {
    Between(R),
    Zstd(Box<StreamingDecoder<Frame<R>, FrameDecoder>>),
    Lz4(Box<lz4_flex::frame::FrameDecoder<Frame<R>>>),
    Ended,
}

pub(super) fn is_skippable(head: &[u8]) -> bool {
    matches!(head, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

impl<R: BufRead> Frames<R> {
    pub fn new(source: R) -> Self {
        Self::Between(source)
    }

    /// The state that follows, once this one has no more bytes to give.
    fn next(self) -> io::Result<Self> {
        match self {
            Self::Between(source) => Self::start(source),
            Self::Zstd(frame) => {
                let (source, decoder) = frame.into_parts();
                match decoder.get_checksum_from_data() {
                    stored @ Some(_) if stored != decoder.get_calculated_checksum() => {
                        Err(io::Error::other("a frame's checksum is wrong"))
                    }
                    _ => Ok(Self::Between(source.into_inner().1)),
                }
            }
            Self::Lz4(frame) => Ok(Self::Between(frame.into_inner().into_inner().1)),
            Self::Ended => Ok(Self::Ended),
        }
    }

    fn start(mut source: R) -> io::Result<Self> {
        if source.fill_buf()?.is_empty() {
            return Ok(Self::Ended);
        }
        let magic = word(&mut source)?;
        if is_skippable(&magic) {
            let len = u32::from_le_bytes(word(&mut source)?).into();
            let skipped = io::copy(&mut source.by_ref().take(len), &mut io::sink())?;
            return (skipped == len).then_some(Self::Between(source)).ok_or_else(cut);
        }
        let frame = Cursor::new(magic).chain(source);
        match Compression::of(&magic) {
            Some(Compression::Zstd) => {
                Ok(Self::Zstd(StreamingDecoder::new(frame).map_err(io::Error::other)?.into()))
            }
            Some(Compression::Lz4) => {
                Ok(Self::Lz4(lz4_flex::frame::FrameDecoder::new(frame).into()))
            }
            _ => Err(io::Error::other("other data follows a frame")),
        }
    }
}

fn word(source: &mut impl Read) -> io::Result<[u8; 4]> {
    let mut word = [0; 4];
    source.read_exact(&mut word).map(|()| word)
}

fn cut() -> io::Error {
    ErrorKind::UnexpectedEof.into()
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = match self {
                Self::Between(_) => 0,
                Self::Zstd(frame) => frame.read(buffer)?,
                Self::Lz4(frame) => frame.read(buffer)?,
                Self::Ended => return Ok(0),
            };
            if len > 0 {
                return Ok(len);
            }
            *self = mem::replace(self, Self::Ended).next()?;
        }
    }
}
