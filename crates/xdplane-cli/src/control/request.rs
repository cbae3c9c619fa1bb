//! What a client can ask. A server refuses what it does not know, so additions need no new protocol
//! number; a change of meaning does.

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::wire::{self, tag};
use crate::args::{ChangeArgs, EngineArgs, MapRequest};
use crate::load::input::Input;
use crate::load::program::Sent;

const MOST_JSON: usize = 4 << 20;
/// For all of a request's files together.
const MOST_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Command {
    Attach(Box<Load>),
    Replace(Box<Load>),
    Detach {
        json: bool,
    },
    /// The output is one attachment of `status --json`.
    Status,
    /// For `load`, with the file.
    Map(MapRequest),
    /// It lasts until the client closes its side.
    Events(Following),
}

impl Command {
    pub fn is_change(&self) -> bool {
        match self {
            Self::Map(map) => map.operation.changed_map().is_some(),
            _ => matches!(self, Self::Attach(_) | Self::Replace(_) | Self::Detach { .. }),
        }
    }
}

/// Its files are the objects, then those that the options name.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub programs: Vec<Sent>,
    pub options: EngineArgs,
    pub fresh_maps: Vec<String>,
    #[serde(default)]
    pub change: ChangeArgs,
    pub json: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Following {
    pub types: Vec<(String, String)>,
    pub count: Option<u64>,
    pub duration: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    command: Command,
    /// Only for messages. The server opens no path that a client gives.
    #[serde(default)]
    files: Vec<String>,
}

pub fn send(mut to: impl Write, command: Command, files: &[Input]) -> io::Result<()> {
    let request = Request { command, files: files.iter().map(|file| file.name.clone()).collect() };
    wire::write_opening(&mut to)?;
    wire::write_frame(&mut to, tag::REQUEST, &serde_json::to_vec(&request)?)?;
    files.iter().try_for_each(|file| wire::write_frame(&mut to, tag::FILE, &file.bytes))?;
    wire::write_frame(&mut to, tag::END, &[])
}

pub fn receive(mut from: impl Read) -> Result<(Command, Vec<Input>)> {
    wire::read_opening(&mut from)?;
    let mut next = |wanted, most| {
        let (tag, bytes) = wire::read_frame(&mut from, most)?;
        ensure!(tag == wanted, "the request's parts are out of order");
        Ok(bytes)
    };
    let Request { command, files: names } =
        match serde_json::from_slice(&next(tag::REQUEST, MOST_JSON)?) {
            Ok(request) => request,
            Err(error) => bail!(
                "the running xdplane, {}, does not understand the request: {error}; use the \
                 binary that started the run, or restart it",
                env!("CARGO_PKG_VERSION")
            ),
        };
    let (mut files, mut room) = (Vec::new(), MOST_BYTES);
    for name in names {
        let bytes = next(tag::FILE, room).with_context(|| name.clone())?;
        room -= bytes.len();
        files.push(Input { name, bytes });
    }
    next(tag::END, 0).map(|_| (command, files))
}
