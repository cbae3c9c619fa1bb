//! Takes the packets of a plane's queues, with a reader thread for each queue.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::packets::Packets;
use super::{POLL_INTERVAL, unix_time};
use crate::live::{Plane, Socket};
use crate::{Error, ErrorKind, Result, Verdict};

/// How many batches may wait to be written. After that, packets wait in the rings or are lost.
const MAX_BATCHES: usize = 1024;

/// Packets, with the time since 1970 at which they were taken.
type Batch = (Duration, Packets);

/// The sockets of a capture, and the packets that have been read from them.
pub struct Capture {
    plane: Plane,
    interfaces: usize,
    queues: Vec<u32>,
    verdicts: Vec<Verdict>,
    /// Those that have no reader yet.
    sockets: Vec<Socket>,
    channel: (SyncSender<Batch>, Receiver<Batch>),
    /// The readers stop when this is dropped.
    running: Arc<()>,
}

impl Capture {
    /// Binds these queues, or all of them if there are none, of the plane's first `interfaces`.
    /// While a program is attached, only packets with these verdicts are taken.
    pub fn bind(
        plane: Plane,
        interfaces: usize,
        queues: Vec<u32>,
        verdicts: Vec<Verdict>,
    ) -> Result<Self> {
        let (channel, (sockets, running)) = (mpsc::sync_channel(MAX_BATCHES), Default::default());
        let mut capture = Self { plane, interfaces, queues, verdicts, sockets, channel, running };
        // Some drivers add queues once they have a program, which the first socket gives them.
        capture.bind_new_queues().and_then(|()| capture.bind_new_queues()).map(|()| capture)
    }

    /// Binds the wanted queues that have no socket yet.
    pub fn bind_new_queues(&mut self) -> Result<()> {
        for interface in self.plane.interfaces().iter().take(self.interfaces) {
            let all = (0..interface.queues()).filter(|_| self.queues.is_empty());
            let wanted = all.chain(self.queues.iter().copied());
            for queue in wanted.filter(|queue| !interface.sockets().contains(queue)) {
                let socket = self.plane.socket(interface.name(), queue);
                self.sockets.push(socket.taking(self.verdicts.iter().copied()).bind()?);
            }
        }
        Ok(())
    }

    /// Starts a reader for each socket that has none.
    pub fn start_readers(&mut self) -> Result<()> {
        let failed = |cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}"));
        self.sockets.drain(..).try_for_each(|socket| {
            let (batches, running) = (self.channel.0.clone(), Arc::downgrade(&self.running));
            let reader = thread::Builder::new().name("capture".into());
            reader.spawn(move || read(socket, &batches, &running)).map(drop).map_err(failed)
        })
    }

    /// For about `time`, passes each packet to `write` with its timestamp.
    pub fn receive(&self, time: Duration, mut write: impl FnMut(Duration, &[u8])) {
        let deadline = Instant::now() + time;
        while let Some(left) = deadline.checked_duration_since(Instant::now())
            && let Ok((time, packets)) = self.channel.1.recv_timeout(left)
        {
            packets.iter().for_each(|packet| write(time, packet));
        }
    }

    /// Closes the sockets, and passes on the packets that were still waiting.
    pub fn finish(self, mut write: impl FnMut(Duration, &[u8])) {
        drop((self.running, self.channel.0, self.sockets));
        for (time, packets) in self.channel.1 {
            packets.iter().for_each(|packet| write(time, packet));
        }
    }
}

/// Once told to stop, a reader still drains its ring, unless packets keep arriving.
fn read(mut socket: Socket, batches: &SyncSender<Batch>, running: &Weak<()>) {
    let mut stopped = None::<Instant>;
    // The plane reports why a socket has failed.
    while let Ok(batch) = socket.receive(stopped.map_or(POLL_INTERVAL, |_| Duration::ZERO)) {
        let mut packets = Packets::default();
        batch.iter().for_each(|packet| packets.push(packet));
        let is_unwanted = !batch.is_empty() && batches.send((unix_time(), packets)).is_err();
        let is_done = stopped.is_some_and(|at| batch.is_empty() || at.elapsed() > POLL_INTERVAL);
        if is_unwanted || is_done {
            return;
        }
        stopped = stopped.or_else(|| (running.strong_count() == 0).then(Instant::now));
    }
}
