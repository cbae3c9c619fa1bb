//! The kinds of capture file, and the names that imply them.

use std::io;
use std::path::Path;

use crate::Compression;

/// Extensions that promise a compression which is not written.
const UNWRITTEN: [&str; 11] =
    ["bz2", "bz", "zip", "7z", "lzma", "lz", "lzo", "br", "z", "tgz", "rar"];

/// The kind of capture file to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub(super) pcapng: bool,
    /// The error is one of `UNWRITTEN`.
    compression: Result<Option<Compression>, &'static str>,
}

impl Format {
    /// Classic pcap.
    pub const PCAP: Self = Self { pcapng: false, compression: Ok(None) };
    /// pcapng, with one interface.
    pub const PCAPNG: Self = Self { pcapng: true, compression: Ok(None) };

    /// The same format, compressed with gzip.
    pub const fn gzipped(self) -> Self {
        self.compressed(Compression::Gzip)
    }

    /// The same format, compressed.
    pub const fn compressed(self, compression: Compression) -> Self {
        Self { compression: Ok(Some(compression)), ..self }
    }

    /// pcapng for a name that ends in `.pcapng`, else pcap. A further `.gz`, `.zst`, `.xz` or
    /// `.lz4` compresses either.
    pub fn from_path(path: impl AsRef<Path>) -> Self {
        let name = path.as_ref().to_string_lossy().to_ascii_lowercase();
        let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
        let compression = Compression::for_extension(extension);
        let unwritten = UNWRITTEN.into_iter().find(|&other| other == extension);
        Self {
            pcapng: if compression.is_some() { stem } else { &name }.ends_with(".pcapng"),
            compression: unwritten.map_or(Ok(compression), Err),
        }
    }

    /// The compression, if any.
    ///
    /// # Errors
    /// If the file's name promised one that cannot be written, as `.bz2` does.
    pub fn compression(self) -> io::Result<Option<Compression>> {
        self.compression.map_err(|extension| {
            let problem = format!(".{extension} files are not written; use .gz, .zst, .xz or .lz4");
            io::Error::new(io::ErrorKind::InvalidInput, problem)
        })
    }
}
