//! The compression formats that captures and lists come in.

mod decoder;
mod encoder;
mod frames;

use std::fmt;

pub(crate) use decoder::Decoder;
pub use decoder::decompress;
pub(crate) use encoder::Encoder;

/// How many bytes tell the formats apart.
pub(crate) const MAGIC_LEN: usize = 6;

/// A compression format. It displays as the name of its command-line tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
    /// `.xz`
    Xz,
    /// `.lz4`
    Lz4,
}

impl Compression {
    /// The format of data that starts with `head`.
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Some(Self::Lz4),
            // Either of the two may follow a skippable frame, and they have one decoder.
            _ => frames::is_skippable(head).then_some(Self::Zstd),
        }
    }

    /// The format that a file name's extension stands for.
    pub(crate) fn for_extension(extension: &str) -> Option<Self> {
        match extension {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            "xz" => Some(Self::Xz),
            "lz4" => Some(Self::Lz4),
            _ => None,
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Lz4 => "lz4",
        })
    }
}
