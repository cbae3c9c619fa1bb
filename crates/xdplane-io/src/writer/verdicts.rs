//! Writes pcapng whose packets say what a program decided.

use std::io::{self, Write};

use super::blocks::Blocks;
use crate::compression::Encoder;
use crate::{Compression, Direction};

const SECTION: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const STATISTICS: u32 = 5;
const PACKET: u32 = 6;

/// The codes of options. Their meaning depends on the block.
mod option {
    pub const END: u16 = 0;
    pub const COMMENT: u16 = 1;
    pub const SHB_USERAPPL: u16 = 4;
    pub const IF_NAME: u16 = 2;
    pub const IF_TSRESOL: u16 = 9;
    pub const EPB_FLAGS: u16 = 2;
    pub const EPB_DROPCOUNT: u16 = 4;
    pub const EPB_QUEUE: u16 = 6;
    pub const EPB_VERDICT: u16 = 7;
    pub const ISB_OSDROP: u16 = 7;
}

/// A program's return code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramVerdict {
    /// That of a tc program.
    Tc(i32),
    /// That of an XDP program.
    Xdp(u32),
}

/// What a [`VerdictWriter`] saves beside a frame.
#[derive(Clone, Copy, Debug)]
pub struct Annotations<'a> {
    /// Which way it was going.
    pub direction: Direction,
    /// What a program returned, if one ran.
    pub verdict: Option<ProgramVerdict>,
    /// The queue that received it.
    pub queue: Option<u32>,
    /// How many packets were lost since the one before.
    pub lost: u64,
    /// Text for a reader. It is cut to the 65,535 bytes that an option holds.
    pub comment: &'a str,
}

/// Writes the Ethernet frames of one interface. It buffers, so call [`finish`](Self::finish).
pub struct VerdictWriter<W: Write>(Blocks<W>);

impl<W: Write> VerdictWriter<W> {
    /// Starts a capture.
    pub fn new(
        destination: W,
        compression: Option<Compression>,
        interface: &str,
    ) -> io::Result<Self> {
        const BYTE_ORDER: u32 = 0x1a2b_3c4d;
        const ETHERNET: u32 = 1;
        const NANOSECONDS: u8 = 9;
        let mut out = Vec::new();
        block(&mut out, SECTION, &[BYTE_ORDER, 1, u32::MAX, u32::MAX], |out| {
            add_option(out, option::SHB_USERAPPL, b"xdplane");
        });
        block(&mut out, INTERFACE, &[ETHERNET, super::framing::SNAP_LEN], |out| {
            add_option(out, option::IF_NAME, interface.as_bytes());
            add_option(out, option::IF_TSRESOL, &[NANOSECONDS]);
        });
        Ok(Self(Blocks::new(Encoder::new(compression, destination)?, out)))
    }

    /// Adds the start of a frame of `len` bytes, with its time in nanoseconds since 1970.
    pub fn write(
        &mut self,
        time: u64,
        frame: &[u8],
        len: u32,
        about: &Annotations<'_>,
    ) -> io::Result<()> {
        let words = [0, (time >> 32) as u32, time as u32, frame.len() as u32, len];
        block(&mut self.0.buffer, PACKET, &words, |out| {
            add_padded(out, frame);
            let comment = &about.comment[..about.comment.floor_char_boundary(u16::MAX.into())];
            add_option(out, option::COMMENT, comment.as_bytes());
            let flags: u32 = if about.direction == Direction::Outgoing { 2 } else { 1 };
            add_option(out, option::EPB_FLAGS, &flags.to_le_bytes());
            if about.lost > 0 {
                add_option(out, option::EPB_DROPCOUNT, &about.lost.to_le_bytes());
            }
            if let Some(queue) = about.queue {
                add_option(out, option::EPB_QUEUE, &queue.to_le_bytes());
            }
            if let Some(verdict) = about.verdict {
                let (kind, code) = match verdict {
                    ProgramVerdict::Tc(code) => (1, i64::from(code)),
                    ProgramVerdict::Xdp(code) => (2, i64::from(code)),
                };
                let mut value = [kind; 9];
                value[1..].copy_from_slice(&code.to_le_bytes());
                add_option(out, option::EPB_VERDICT, &value);
            }
        });
        self.0.write_buffer_if_full()
    }

    /// Passes on what is buffered, so that a live reader sees it.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    /// Completes the capture with the number of packets that had been lost by a time.
    pub fn finish(mut self, time: u64, lost: u64) -> io::Result<()> {
        block(&mut self.0.buffer, STATISTICS, &[0, (time >> 32) as u32, time as u32], |out| {
            add_option(out, option::ISB_OSDROP, &lost.to_le_bytes());
        });
        self.0.finish().map(drop)
    }
}

/// Appends a block that starts with some words and ends with options.
fn block(out: &mut Vec<u8>, kind: u32, words: &[u32], rest: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([kind, 0].iter().chain(words).flat_map(|word| word.to_le_bytes()));
    rest(out);
    add_option(out, option::END, &[]);
    let len = ((out.len() + 4 - start) as u32).to_le_bytes();
    out[start + 4..][..4].copy_from_slice(&len);
    out.extend(len);
}

fn add_option(out: &mut Vec<u8>, code: u16, value: &[u8]) {
    out.extend_from_slice([code, value.len() as u16].map(u16::to_le_bytes).as_flattened());
    add_padded(out, value);
}

fn add_padded(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(bytes);
    out.extend_from_slice(&[0; 3][..bytes.len().wrapping_neg() % 4]);
}
