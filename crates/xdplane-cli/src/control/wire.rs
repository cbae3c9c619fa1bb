//! The bytes on a control socket.
//!
//! A client sends `xdplane`, a zero byte and the protocol's number, then a request and its files.
//! The server sends output, and last an exit code. Every later version must keep the opening and
//! those replies as they are, so that any two can tell the user that they differ.
//!
//! Everything after the opening is a frame: a tag, a length, and that many bytes. Numbers have four
//! bytes, the lowest first.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, ensure};

use crate::process::Exit;
use crate::process::console::Captured;

const MAGIC: &[u8; 8] = b"xdplane\0";
const PROTOCOL: u32 = 1;
const CUT_SHORT: &str = "the connection ended early";

pub mod tag {
    /// JSON.
    pub const REQUEST: u8 = b'?';
    pub const FILE: u8 = b'f';
    /// Empty. Nothing is done before it has come.
    pub const END: u8 = b'.';

    pub const STDOUT: u8 = b'1';
    pub const STDERR: u8 = b'2';
    /// One byte.
    pub const EXIT: u8 = b'x';
}

pub fn write_opening(mut to: impl Write) -> io::Result<()> {
    to.write_all(&[&MAGIC[..], &PROTOCOL.to_le_bytes()].concat())
}

pub fn read_opening(mut from: impl Read) -> Result<()> {
    ensure!(read(&mut from)? == *MAGIC, "this is xdplane's control socket, and that is no request");
    let theirs = u32::from_le_bytes(read(&mut from)?);
    ensure!(
        theirs == PROTOCOL,
        "the running xdplane, {}, speaks control protocol {PROTOCOL}, and this command speaks \
         {theirs}; use the binary that started the run, or restart it",
        env!("CARGO_PKG_VERSION")
    );
    Ok(())
}

pub fn write_frame(mut to: impl Write, tag: u8, bytes: &[u8]) -> io::Result<()> {
    let len = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    to.write_all(&[&[tag][..], &len.to_le_bytes()].concat())?;
    to.write_all(bytes)
}

/// Memory is taken as bytes come, not as they are promised.
pub fn read_frame(mut from: impl Read, most: usize) -> Result<(u8, Vec<u8>)> {
    let [tag, len @ ..] = read::<5>(&mut from)?;
    let (len, mut bytes) = (u32::from_le_bytes(len) as usize, Vec::new());
    ensure!(len <= most, "the message is too large for the control socket");
    from.take(len as u64).read_to_end(&mut bytes).context(CUT_SHORT)?;
    ensure!(bytes.len() == len, CUT_SHORT);
    Ok((tag, bytes))
}

fn read<const LEN: usize>(from: &mut impl Read) -> Result<[u8; LEN]> {
    let mut bytes = [0; LEN];
    from.read_exact(&mut bytes).ok().context(CUT_SHORT)?;
    Ok(bytes)
}

/// A command's output, on its way to the client.
pub struct Reply<W>(pub W);

impl<W: Write> Reply<W> {
    pub fn send(&mut self, output: &Captured) -> io::Result<()> {
        let parts = [(tag::STDERR, &output.stderr), (tag::STDOUT, &output.stdout)];
        let mut parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
        parts.try_for_each(|(tag, text)| write_frame(&mut self.0, tag, text.as_bytes()))
    }

    pub fn finish(mut self, status: Exit) -> io::Result<()> {
        write_frame(&mut self.0, tag::EXIT, &[status as u8])
    }
}
