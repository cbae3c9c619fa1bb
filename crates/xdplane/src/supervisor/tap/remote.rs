//! Carries a run's copies over its control socket.
//!
//! Each [`Reply::Bytes`] is a line of JSON with the tap's subject and the rest of its [`Copies`], and
//! then the packets. A packet is its time, seven words, the name of its program and its bytes.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{Copies, Seen, TAP_INTERVAL, Tap, Tapped};
use crate::supervisor::control::{Client, Reply, Request};
use crate::{Direction, Error, ErrorKind, Hook, Result};

const PLACES: [fn(u32) -> Seen; 5] = [
    |code| Seen::At(Hook::Xdp, code),
    |code| Seen::At(Hook::TcIngress, code),
    |code| Seen::At(Hook::TcEgress, code),
    |_| Seen::Bare(Direction::Ingress),
    |_| Seen::Bare(Direction::Egress),
];

/// Sends a tap's copies until the client hangs up or the tap ends. While a client does not read,
/// the tap fills up and counts what it loses.
pub fn serve(mut tap: Box<dyn Tap + '_>, request: &Request<'_>) -> Result<()> {
    let send = |subject: &str, copies: &Copies| {
        request.reply(Reply::Bytes(encode(subject, copies))).map_err(Error::io)
    };
    request.keep_open().map_err(Error::io)?;
    send(&tap.subject(), &Copies::default())?;
    while !request.hangs_up_within(TAP_INTERVAL) {
        let copies = tap.read()?;
        send(&tap.subject(), &copies)?;
        if copies.end.is_some() {
            break;
        }
    }
    send(&tap.subject(), &tap.finish()?)
}

/// A tap that a run holds.
pub struct RemoteTap {
    client: Client,
    subject: String,
    lost: u64,
}

impl RemoteTap {
    /// Sends the command that makes the run [`serve`] a tap, and waits until that has begun.
    pub fn start(client: Client, command: impl Serialize) -> Result<Self> {
        client.send(command, &[]);
        let mut tap = Self { client, subject: String::new(), lost: 0 };
        tap.receive().map(|_| tap)
    }

    /// `None` once the run has sent all.
    fn receive(&mut self) -> Result<Option<Copies>> {
        let damaged = || Error::new(ErrorKind::Io, "the run's copies cannot be read");
        match self.client.receive()? {
            Reply::Bytes(bytes) => {
                let (subject, copies) = decode(&bytes).ok_or_else(damaged)?;
                (self.subject, self.lost) = (subject, copies.lost);
                Ok(Some(copies))
            }
            Reply::Stderr(text) => {
                Err(Error::new(ErrorKind::Io, text.trim().trim_start_matches("error: ")))
            }
            Reply::Stdout(_) | Reply::Exit(_) => Ok(None),
        }
    }
}

impl Tap for RemoteTap {
    fn subject(&self) -> String {
        self.subject.clone()
    }

    /// Reading waits for the run.
    fn interval(&self) -> Duration {
        Duration::ZERO
    }

    fn read(&mut self) -> Result<Copies> {
        let end = Some(super::End::Gone("the run has ended".into()));
        Ok(self.receive()?.unwrap_or(Copies { lost: self.lost, end, ..Copies::default() }))
    }

    fn finish(mut self: Box<Self>) -> Result<Copies> {
        self.client.hang_up();
        let mut packets = Vec::new();
        // If the run has ended, it has sent all that it will.
        while let Ok(Some(more)) = self.receive() {
            packets.extend(more.packets);
        }
        Ok(Copies { packets, lost: self.lost, ..Copies::default() })
    }
}

fn encode(subject: &str, copies: &Copies) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(&(subject, copies)).expect("it is plain data");
    bytes.push(b'\n');
    for Tapped { time, seen, program, queue, cpu, len, data } in &copies.packets {
        let code = if let Seen::At(_, code) = *seen { code } else { 0 };
        let place = PLACES.iter().position(|place| place(code) == *seen).unwrap_or(0) as u32;
        let name = program.as_deref().unwrap_or_default();
        bytes.extend((time.as_nanos() as u64).to_le_bytes());
        let words = [place, code, *queue, *cpu, *len, name.len() as u32, data.len() as u32];
        bytes.extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
        bytes.extend_from_slice(name.as_bytes());
        bytes.extend_from_slice(data);
    }
    bytes
}

fn decode(mut bytes: &[u8]) -> Option<(String, Copies)> {
    let line = bytes.split_off(..=bytes.iter().position(|&byte| byte == b'\n')?)?;
    let (subject, mut copies): (String, Copies) = serde_json::from_slice(line).ok()?;
    while let Some(time) = bytes.split_off(..8) {
        let time = Duration::from_nanos(u64::from_le_bytes(time.try_into().ok()?));
        let words = bytes.split_off(..28)?.as_chunks().0;
        let [place, code, queue, cpu, len, name_len, saved] =
            std::array::from_fn(|at| u32::from_le_bytes(words[at]));
        let name = str::from_utf8(bytes.split_off(..name_len as usize)?).ok()?;
        let (seen, data) = (PLACES.get(place as usize)?(code), bytes.split_off(..saved as usize)?);
        let program = (!name.is_empty()).then(|| Arc::from(name));
        copies.packets.push(Tapped { time, seen, program, queue, cpu, len, data: data.into() });
    }
    Some((subject, copies))
}
