//! The bytes on a control socket.
//!
//! A client sends `xdplane`, a zero byte and the protocol's version, then a request and its files.
//! The server sends output, and finally an exit code. Every later version must keep the greeting
//! and those replies as they are, so that any two versions can tell the user that they differ.
//! A server refuses what it does not know, so an addition needs no new version.
//!
//! Everything after the greeting is a frame: a tag, a length, and that many bytes. Numbers are
//! little-endian and 32 bits wide.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::supervisor::File;
use crate::supervisor::status::MapSelection;
use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8; 8] = b"xdplane\0";
const VERSION: u32 = 1;
const MAX_JSON_BYTES: usize = 4 << 20;
/// For all of a request's files together.
const MAX_FILE_BYTES: usize = 1 << 30;

/// The commands that the supervisor answers itself, or else one of the front end's.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", bound = "")]
pub enum Command<C> {
    Status,
    /// The status, with what the metrics show of the maps.
    Metrics(MapSelection),
    #[serde(skip)]
    Other(C),
}

mod tag {
    /// A [`Header`](super::Header), as JSON.
    pub const HEADER: u8 = b'?';
    pub const FILE: u8 = b'f';
    /// Empty. Nothing is carried out until it has arrived.
    pub const END: u8 = b'.';

    pub const STDOUT: u8 = b'1';
    pub const STDERR: u8 = b'2';
    pub const BYTES: u8 = b'b';
    pub const EXIT: u8 = b'x';
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header<C> {
    command: C,
    /// The names are only for messages. The server never opens a path that a client gives.
    #[serde(default)]
    files: Vec<String>,
}

/// One part of the answer to a request.
pub enum Reply {
    /// Text for the client's standard output.
    Stdout(String),
    /// Text for its standard error.
    Stderr(String),
    /// The next part of a file, or of a tap's copies.
    Bytes(Vec<u8>),
    /// Its exit code. This comes last.
    Exit(u8),
}

pub fn write_request(
    mut to: impl Write,
    command: impl Serialize,
    files: &[File],
) -> io::Result<()> {
    let header = Header { command, files: files.iter().map(|file| file.name.clone()).collect() };
    to.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    write_frame(&mut to, tag::HEADER, &serde_json::to_vec(&header)?)?;
    files.iter().try_for_each(|file| write_frame(&mut to, tag::FILE, &file.bytes))?;
    write_frame(&mut to, tag::END, &[])
}

pub fn read_request<C: DeserializeOwned>(mut from: impl Read) -> Result<(Command<C>, Vec<File>)> {
    if read_array(&mut from)? != *MAGIC {
        return Err(invalid("this is xdplane's control socket, and that is no request"));
    }
    let theirs = u32::from_le_bytes(read_array(&mut from)?);
    if theirs != VERSION {
        let why = format!("speaks control protocol {VERSION}, and this command speaks {theirs}");
        return Err(incompatible(&why));
    }
    let mut next = |wanted, limit| match read_frame(&mut from, limit)? {
        (tag, bytes) if tag == wanted => Ok(bytes),
        _ => Err(invalid("the request's parts are out of order")),
    };
    let unknown = |error| incompatible(&format!("does not understand the request: {error}"));
    let header = serde_json::from_slice(&next(tag::HEADER, MAX_JSON_BYTES)?);
    let Header::<Value> { command, files: names } = header.map_err(unknown)?;
    let command =
        Command::deserialize(&command).or_else(|_| C::deserialize(command).map(Command::Other));
    let command = command.map_err(unknown)?;
    let (mut files, mut room) = (Vec::new(), MAX_FILE_BYTES);
    for name in names {
        let bytes = next(tag::FILE, room).map_err(|error| error.about(&name))?;
        room -= bytes.len();
        files.push(File { name, bytes });
    }
    next(tag::END, 0).map(|_| (command, files))
}

pub fn write_reply(to: impl Write, reply: &Reply) -> io::Result<()> {
    match reply {
        Reply::Stdout(text) | Reply::Stderr(text) if text.is_empty() => Ok(()),
        Reply::Stdout(text) => write_frame(to, tag::STDOUT, text.as_bytes()),
        Reply::Stderr(text) => write_frame(to, tag::STDERR, text.as_bytes()),
        Reply::Bytes(bytes) => write_frame(to, tag::BYTES, bytes),
        Reply::Exit(code) => write_frame(to, tag::EXIT, &[*code]),
    }
}

/// Skips any frame that a later version has added.
pub fn read_reply(mut from: impl Read) -> Result<Reply> {
    loop {
        let (tag, bytes) = read_frame(&mut from, usize::MAX)?;
        return Ok(match (tag, &bytes[..]) {
            (tag::STDOUT, text) => Reply::Stdout(String::from_utf8_lossy(text).into()),
            (tag::STDERR, text) => Reply::Stderr(String::from_utf8_lossy(text).into()),
            (tag::BYTES, _) => Reply::Bytes(bytes),
            (tag::EXIT, code) => Reply::Exit(code.first().copied().unwrap_or(u8::MAX)),
            _ => continue,
        });
    }
}

fn write_frame(mut to: impl Write, tag: u8, bytes: &[u8]) -> io::Result<()> {
    let len = u32::try_from(bytes.len()).map_err(io::Error::other)?;
    to.write_all(&[&[tag][..], &len.to_le_bytes()].concat())?;
    to.write_all(bytes)
}

/// Memory is allocated as bytes arrive, not as the length promises them.
fn read_frame(mut from: impl Read, limit: usize) -> Result<(u8, Vec<u8>)> {
    let [tag, len @ ..] = read_array::<5>(&mut from)?;
    let (len, mut bytes) = (u32::from_le_bytes(len) as usize, Vec::new());
    if len > limit {
        return Err(invalid("the message is too large for the control socket"));
    }
    let _ = from.take(len as u64).read_to_end(&mut bytes);
    if bytes.len() == len { Ok((tag, bytes)) } else { Err(ended_early()) }
}

fn read_array<const LEN: usize>(from: &mut impl Read) -> Result<[u8; LEN]> {
    let mut bytes = [0; LEN];
    from.read_exact(&mut bytes).map(|()| bytes).map_err(|_| ended_early())
}

fn invalid(problem: &str) -> Error {
    Error::new(ErrorKind::BadArgument, problem)
}

fn incompatible(why: &str) -> Error {
    let (version, fix) = (env!("CARGO_PKG_VERSION"), "use the binary that started the run");
    invalid(&format!("the running xdplane, {version}, {why}; {fix}, or restart it"))
}

fn ended_early() -> Error {
    Error::new(ErrorKind::Io, "the connection ended early")
}
