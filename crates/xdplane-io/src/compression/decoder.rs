//! Takes one layer of compression off a stream.

use std::error::Error;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;

use super::frames::Frames;
use super::{Compression, MAGIC_LEN};

const BUFFER_LEN: usize = 64 * 1024;

/// `xz -9` needs 65 MiB. A damaged header could ask for gigabytes.
const XZ_MEMORY_KIB: u32 = 1 << 20;

/// Reads `source`, through a decompressor if it starts as gzip, zstd, xz or lz4 data does.
///
/// Data that is cut short fails with [`ErrorKind::UnexpectedEof`], and damaged data with
/// [`ErrorKind::InvalidData`]. Both messages name the format.
pub fn decompress<R: Read>(mut source: R) -> io::Result<impl Read> {
    let mut head = Vec::new();
    source.by_ref().take(MAGIC_LEN as u64).read_to_end(&mut head)?;
    let compression = Compression::of(&head);
    let decoder = Decoder::new(compression, Cursor::new(head).chain(source));
    Ok(Named { decoder, compression })
}

struct Named<R: Read> {
    decoder: Decoder<R>,
    compression: Option<Compression>,
}

impl<R: Read> Read for Named<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| match (self.compression, error.kind()) {
            (Some(format), kind @ ErrorKind::UnexpectedEof) => {
                io::Error::new(kind, format!("the {format} data is cut short; copy it again"))
            }
            (Some(format), kind @ ErrorKind::InvalidData) => {
                io::Error::new(kind, format!("the {format} data is damaged: {error}"))
            }
            _ => error,
        })
    }
}

/// Of the decompressors, only gzip's can go on after its source has failed with `WouldBlock`.
pub(crate) enum Decoder<R: Read> {
    Plain(R),
    Gzip(Box<MultiGzDecoder<BufReader<R>>>),
    Xz(Box<XzReader<BufReader<R>>>),
    Frames(Box<Frames<BufReader<R>>>),
}

impl<R: Read> Decoder<R> {
    pub fn new(compression: Option<Compression>, source: R) -> Self {
        let Some(compression) = compression else { return Self::Plain(source) };
        let source = BufReader::with_capacity(BUFFER_LEN, source);
        match compression {
            Compression::Gzip => Self::Gzip(MultiGzDecoder::new(source).into()),
            Compression::Xz => {
                Self::Xz(XzReader::new_mem_limit(source, true, XZ_MEMORY_KIB).into())
            }
            Compression::Zstd | Compression::Lz4 => Self::Frames(Frames::new(source).into()),
        }
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            _ if buffer.is_empty() => Ok(0),
            Self::Plain(source) => source.read(buffer),
            Self::Gzip(decoder) => decoder.read(buffer).map_err(classify),
            Self::Xz(decoder) => decoder.read(buffer).map_err(classify),
            Self::Frames(decoder) => decoder.read(buffer).map_err(classify),
        }
    }
}

/// Leaves three kinds of error: the source's own, `UnexpectedEof` and `InvalidData`.
fn classify(error: io::Error) -> io::Error {
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    let root = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()).last();
    let root = root.unwrap_or(&error);
    match (root.raw_os_error(), root.kind()) {
        (Some(code), _) => io::Error::from_raw_os_error(code),
        (_, ErrorKind::Other | ErrorKind::InvalidInput | ErrorKind::OutOfMemory) => {
            io::Error::new(ErrorKind::InvalidData, error)
        }
        (_, kind) => io::Error::new(kind, error),
    }
}
