//! Compresses what is written, at a low level: it is by far the slowest step of a replay.

use std::io::{self, IoSlice, Write};

use flate2::write::GzEncoder;
use lz4_flex::frame::{FrameEncoder, FrameInfo};
use lzma_rust2::{XzOptions, XzWriter};
use ruzstd::encoding::CompressionLevel;

use super::Compression;

/// ruzstd compresses whole frames, so this much is gathered for each.
const ZSTD_FRAME_LEN: usize = 4 << 20;

/// The crates write to memory, so the destination's errors reach the caller as they are.
pub(crate) struct Encoder<W: Write> {
    destination: W,
    codec: Option<Box<Codec>>,
}

enum Codec {
    Gzip(Box<GzEncoder<Vec<u8>>>),
    Xz(Box<XzWriter<Vec<u8>>>),
    Lz4(Box<FrameEncoder<Vec<u8>>>),
    Zstd { plain: Vec<u8>, packed: Vec<u8> },
}

impl<W: Write> Encoder<W> {
    pub fn new(compression: Option<Compression>, destination: W) -> io::Result<Self> {
        Ok(Self { destination, codec: compression.map(Codec::new).transpose()?.map(Box::new) })
    }

    pub fn compresses(&self) -> bool {
        self.codec.is_some()
    }

    /// Ends the stream, and returns the destination.
    pub fn finish(mut self) -> io::Result<W> {
        if let Some(codec) = self.codec {
            self.destination.write_all(&codec.finish()?)?;
        }
        Ok(self.destination)
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(codec) = &mut self.codec else { return self.destination.write(bytes) };
        self.destination.write_all(codec.pack(bytes, false)?.drain(..).as_slice())?;
        Ok(bytes.len())
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self.codec {
            Some(_) => slices.iter().map(|bytes| self.write(bytes)).sum(),
            None => self.destination.write_vectored(slices),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(codec) = &mut self.codec {
            self.destination.write_all(codec.pack(&[], true)?.drain(..).as_slice())?;
        }
        self.destination.flush()
    }
}

impl Codec {
    fn new(compression: Compression) -> io::Result<Self> {
        let packed = Vec::new();
        Ok(match compression {
            Compression::Gzip => {
                Self::Gzip(GzEncoder::new(packed, flate2::Compression::new(2)).into())
            }
            Compression::Xz => Self::Xz(XzWriter::new(packed, XzOptions::with_preset(1))?.into()),
            Compression::Lz4 => {
                let frame = FrameInfo::new().content_checksum(true);
                Self::Lz4(FrameEncoder::with_frame_info(frame, packed).into())
            }
            Compression::Zstd => Self::Zstd { plain: Vec::new(), packed },
        })
    }

    /// Takes in `bytes`, and gives the output so far. If it `flushes`, nothing is held back.
    fn pack(&mut self, bytes: &[u8], flushes: bool) -> io::Result<&mut Vec<u8>> {
        let feed = |encoder: &mut dyn Write| {
            encoder.write_all(bytes)?;
            if flushes { encoder.flush() } else { Ok(()) }
        };
        match self {
            Self::Gzip(encoder) => feed(encoder).map(|()| encoder.get_mut()),
            Self::Xz(encoder) => feed(encoder).map(|()| encoder.inner_mut()),
            Self::Lz4(encoder) => feed(encoder).map(|()| encoder.get_mut()),
            Self::Zstd { plain, packed } => {
                plain.extend_from_slice(bytes);
                if plain.len() >= if flushes { 1 } else { ZSTD_FRAME_LEN } {
                    ruzstd::encoding::compress(&plain[..], &mut *packed, CompressionLevel::Fastest);
                    plain.clear();
                }
                Ok(packed)
            }
        }
    }

    fn finish(mut self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Xz(encoder) => encoder.finish(),
            Self::Lz4(encoder) => Ok(encoder.finish()?),
            Self::Zstd { .. } => self.pack(&[], true).map(std::mem::take),
        }
    }
}
