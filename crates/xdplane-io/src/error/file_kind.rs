//! Recognises the things that people pass in place of a capture.

use std::fmt;

/// What an input turned out to be, when it is not a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// It has no bytes.
    Empty,
    /// Standard input is a terminal.
    Terminal,
    /// An ELF file, such as the program.
    Elf,
    /// Text, such as tcpdump's printed output.
    Text,
    /// Data compressed by the named tool.
    Compressed(&'static str),
    /// None of these.
    Unknown,
}

const COMPRESSORS: [(&[u8], &str); 6] = [
    // One layer of any but bzip2 is already off by now.
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ\0", "xz"),
    (b"BZh", "bzip2"),
    (b"\x04\x22\x4d\x18", "lz4"),
    (b"\x02\x21\x4c\x18", "lz4"),
    (b"\x1f\x8b", "gzip"),
];

impl FileKind {
    /// Judges an input by its first bytes.
    pub(crate) fn identify(head: &[u8]) -> Self {
        let compressor = COMPRESSORS.iter().find(|(magic, _)| head.starts_with(magic));
        match (head, compressor) {
            ([], _) => Self::Empty,
            ([0x7f, b'E', b'L', b'F', ..], _) => Self::Elf,
            (_, Some((_, tool))) => Self::Compressed(tool),
            _ if is_text(head) => Self::Text,
            _ => Self::Unknown,
        }
    }
}

fn is_text(head: &[u8]) -> bool {
    // The last character may be incomplete.
    let is_utf8 = str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    is_utf8 && head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => {
                f.write_str("it is empty; check that the command that wrote it succeeded")
            }
            Self::Terminal => f.write_str(
                "standard input is a terminal; pipe a capture in, as with `tcpdump -U -w - | ...`",
            ),
            Self::Elf => f.write_str(
                "it is an ELF file, such as a compiled program; are program and capture swapped?",
            ),
            Self::Text => f.write_str(
                "it is text; save packets with `tcpdump -w FILE`, or convert a hex dump with \
                 `text2pcap`",
            ),
            Self::Compressed(tool) => write!(
                f,
                "it is compressed with {tool}; unpack it, or pipe it in with `{tool} -dc FILE` \
                 and read `-`"
            ),
            Self::Unknown => f.write_str(
                "it is neither pcap nor pcapng; convert other formats with \
                 `editcap FILE out.pcapng`",
            ),
        }
    }
}
