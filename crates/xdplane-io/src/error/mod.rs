//! What can be wrong with a capture, and what to do about it.

mod file_kind;

use std::{fmt, io};

pub use file_kind::FileKind;

use crate::Compression;

/// Why a capture could not be read to its end. Messages leave the file's name to the caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The system refused to open or read it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is something else.
    #[error("not a capture: {0}")]
    NotCapture(FileKind),
    /// The caller gave up waiting for the file header.
    #[error("stopped before the capture's header arrived")]
    Stopped,
    /// It ends inside its file header, after this many bytes.
    #[error(
        "the capture is cut short at byte {0}, inside its file header; copy or capture it again"
    )]
    CutHeader(u64),
    /// It ends inside a record.
    #[error(
        "the capture is cut short at {position}: only {present} bytes of that record are there; \
         copy it again, or keep the whole packets with `editcap FILE fixed.pcapng`"
    )]
    Cut {
        /// The start of the incomplete record.
        position: Position,
        /// How many bytes follow that start.
        present: u64,
    },
    /// Its compressed stream ends early.
    #[error("the {format} data is cut short at {position}; copy or compress the capture again")]
    CutCompressed {
        /// How it is compressed.
        format: Compression,
        /// The first record that was not delivered.
        position: Position,
    },
    /// Its compressed stream is corrupt.
    #[error(
        "the {format} data is damaged at or after {position}: {cause}; check it with `{format} -t`"
    )]
    DamagedCompressed {
        /// How it is compressed.
        format: Compression,
        /// The first record that was not delivered.
        position: Position,
        /// What the decompressor said.
        cause: io::Error,
    },
    /// A record makes no sense, so the next one cannot be found.
    #[error("the capture is damaged at {position}: {damage}; copy it again, or try `pcapfix FILE`")]
    Damaged {
        /// The start of the record.
        position: Position,
        /// What is wrong with it.
        damage: Damage,
    },
}

/// The start of a record in a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The number that the next frame would have had.
    pub frame: u64,
    /// Bytes from the start of the capture, after any decompression.
    pub offset: u64,
    /// Whether the capture is compressed, so that `offset` is not a place in the file itself.
    pub decompressed: bool,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = if self.decompressed { " after decompression" } else { "" };
        write!(f, "frame {} (byte {}{note})", self.frame, self.offset)
    }
}

/// What is wrong with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// The format's major and minor version are unknown.
    #[error("format version {0}.{1} is unknown")]
    Version(u16, u16),
    /// A pcapng section does not say its byte order.
    #[error("the section header has no byte-order mark")]
    ByteOrder,
    /// A packet's captured length is not credible.
    #[error("the record claims to hold {captured} bytes of a {original}-byte packet")]
    PacketLen {
        /// The length said to be in the file.
        captured: u32,
        /// The length said to have been on the wire.
        original: u32,
    },
    /// A pcapng block's length is unaligned, too small for its type, or not credible.
    #[error("a block of this type cannot be {0} bytes long")]
    BlockLen(u32),
    /// A pcapng block does not end by repeating its length.
    #[error("the block does not end where its length of {0} bytes says")]
    BlockEnd(u32),
    /// A packet's captured length is more than its pcapng block has room for.
    #[error("a packet of {0} bytes does not fit in its block")]
    Overrun(u32),
    /// A packet refers to an interface that its section has not described.
    #[error("the packet is from interface {0}, which the file has not described")]
    UnknownInterface(u32),
    /// A section describes more interfaces than this limit.
    #[error("the section describes more than {0} interfaces")]
    TooManyInterfaces(usize),
}
