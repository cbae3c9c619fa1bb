//! The socket from the reader that leads to those that follow.
//!
//! A follower sends one byte, which is 1 if it has just lost a leader, and gets one back once it
//! will miss nothing. Each frame after that is three words (a kind, and the lengths of a map's name
//! and of the data), the name and the data. Any change to this needs a new name for the socket.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use xdplane_io::host::ControlListener;

use super::{JOIN_TIMEOUT, MAX_QUEUED_BYTES, TURN};
use crate::{Error, Event, EventKind, Result};

/// A frame's kind is a position in this list, or else [`LOST`].
const KINDS: [EventKind; 3] = [EventKind::Ringbuf, EventKind::Perf, EventKind::Printk];
/// The kind of a frame whose data counts the events that found no room.
const LOST: u32 = 3;
const HEADER_BYTES: usize = 12;

pub struct Relay {
    listener: ControlListener,
    clients: Vec<Client>,
    /// After a change of leader: when that was, and all frames since, for the other survivors.
    backlog: Option<(Instant, Queue)>,
}

struct Client {
    stream: UnixStream,
    queue: Queue,
}

#[derive(Clone, Default)]
struct Queue {
    bytes: Vec<u8>,
    lost: u64,
}

fn socket_name(identity: &str) -> String {
    format!("events-1/{identity}")
}

impl Relay {
    pub fn open(identity: &str, takes_over: bool) -> Result<Self> {
        let listener = ControlListener::open_named(&socket_name(identity)).map_err(Error::io)?;
        let backlog = takes_over.then(|| (Instant::now(), Queue::default()));
        Ok(Self { listener, clients: Vec::new(), backlog })
    }

    pub fn has_followers(&self) -> bool {
        !self.clients.is_empty()
    }

    /// Passes events on as far as that needs no waiting, and admits new followers.
    pub fn send(&mut self, events: &[Event]) {
        self.backlog.take_if(|(start, _)| start.elapsed() > JOIN_TIMEOUT);
        let queues = self.clients.iter_mut().map(|client| &mut client.queue);
        for queue in queues.chain(self.backlog.iter_mut().map(|(_, queue)| queue)) {
            events.iter().for_each(|event| queue.push(event));
        }
        while let Ok(Some(stream)) = self.listener.accept() {
            let client = self.admit(stream);
            self.clients.extend(client.ok());
        }
        self.clients.retain_mut(|client| client.flush().is_ok());
    }

    fn admit(&self, mut stream: UnixStream) -> io::Result<Client> {
        let mut is_survivor = [0];
        stream.set_read_timeout(Some(JOIN_TIMEOUT / 4))?;
        stream.read_exact(&mut is_survivor)?;
        stream.write_all(&[0])?;
        stream.set_nonblocking(true)?;
        let missed = self.backlog.as_ref().filter(|_| is_survivor == [1]);
        Ok(Client { stream, queue: missed.map(|(_, queue)| queue.clone()).unwrap_or_default() })
    }
}

/// Gives each follower a moment to take the rest.
impl Drop for Relay {
    fn drop(&mut self) {
        for client in &mut self.clients {
            let waits = client.stream.set_write_timeout(Some(Duration::from_millis(500)));
            let _ = waits.and(client.stream.set_nonblocking(false)).and_then(|()| client.flush());
        }
    }
}

impl Client {
    fn flush(&mut self) -> io::Result<()> {
        let (Queue { bytes, lost }, mut sent) = (&mut self.queue, 0);
        if *lost > 0 && bytes.len() <= MAX_QUEUED_BYTES {
            append_frame(bytes, LOST, "", &std::mem::take(lost).to_le_bytes());
        }
        while sent < bytes.len() {
            match self.stream.write(&bytes[sent..]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                written => sent += written?,
            }
        }
        bytes.drain(..sent);
        Ok(())
    }
}

impl Queue {
    fn push(&mut self, event: &Event) {
        if self.bytes.len() > MAX_QUEUED_BYTES {
            self.lost += 1;
            return;
        }
        let kind = KINDS.iter().position(|&kind| kind == event.kind()).unwrap_or(0);
        append_frame(&mut self.bytes, kind as u32, event.map().unwrap_or_default(), event.data());
    }
}

fn append_frame(bytes: &mut Vec<u8>, kind: u32, map: &str, data: &[u8]) {
    let header = [kind, map.len() as u32, data.len() as u32].map(u32::to_le_bytes);
    [header.as_flattened(), map.as_bytes(), data].iter().for_each(|it| bytes.extend_from_slice(it));
}

pub struct Follower {
    stream: UnixStream,
    /// The start of a frame.
    unread: Vec<u8>,
}

impl Follower {
    /// `None` if no leader is listening, or it ends meanwhile.
    pub fn connect(identity: &str, is_survivor: bool) -> Result<Option<Self>> {
        let found = ControlListener::connect_named(&socket_name(identity)).map_err(Error::io)?;
        let greet = |mut stream: UnixStream| -> io::Result<Self> {
            stream.set_read_timeout(Some(JOIN_TIMEOUT))?;
            stream.write_all(&[is_survivor.into()])?;
            stream.read_exact(&mut [0])?;
            stream.set_read_timeout(Some(TURN)).map(|()| Self { stream, unread: Vec::new() })
        };
        Ok(found.stream.and_then(|stream| greet(stream).ok()))
    }

    /// The next events, and how many were lost among them. `None` once the leader has gone.
    pub fn receive(&mut self) -> Option<(Vec<Event>, u64)> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        let mut buffer = [0; 1 << 16];
        match self.stream.read(&mut buffer) {
            Ok(len @ 1..) => self.unread.extend_from_slice(&buffer[..len]),
            Err(error) if matches!(error.kind(), Interrupted | WouldBlock) => {}
            _ => return None,
        }
        let (mut rest, mut events, mut lost) = (&self.unread[..], Vec::new(), 0);
        while let Some((kind, map, data)) = split_frame(&mut rest) {
            let map = (!map.is_empty()).then(|| String::from_utf8_lossy(map).into());
            match KINDS.get(kind as usize) {
                Some(&kind) => events.push(Event::new(kind, map, data.into())),
                None => lost += data.try_into().map_or(0, u64::from_le_bytes),
            }
        }
        self.unread.drain(..self.unread.len() - rest.len());
        Some((events, lost))
    }
}

/// Leaves `bytes` as they are unless they start with a whole frame.
fn split_frame<'a>(bytes: &mut &'a [u8]) -> Option<(u32, &'a [u8], &'a [u8])> {
    let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
    let [kind, map, data] = std::array::from_fn(|at| u32::from_le_bytes(header.as_chunks().0[at]));
    let (map, rest) = rest.split_at_checked(map as usize)?;
    let (data, rest) = rest.split_at_checked(data as usize)?;
    *bytes = rest;
    Some((kind, map, data))
}
