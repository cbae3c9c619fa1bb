//! Serves each connection on its own thread, so that no client waits for another.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{Shutdown, shutdown};

use crate::{Error, ErrorKind, Result};

/// Beyond this many clients, the oldest one that is still sending its request is disconnected.
const MAX_CLIENTS: usize = 64;
/// How long a client may go without sending or receiving a byte.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long clients get to read their replies once the server is stopping.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// Dropping it disconnects every client, and waits for their threads.
pub struct Server {
    stop: UnixStream,
    thread: Option<JoinHandle<()>>,
}

/// A copy of each client's socket, in order of arrival.
type Clients = Mutex<BTreeMap<u64, (OwnedFd, Phase)>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// It is still sending its request, and may be disconnected to make room.
    Requesting,
    Waiting,
    /// It follows events, and counts against the limit on subscribers instead.
    Subscribed,
}

/// The server's side of one connection.
pub(super) struct Session<'a, S> {
    pub stream: S,
    id: u64,
    clients: &'a Clients,
}

impl Server {
    /// `accept` must not block.
    pub(super) fn start<L: AsFd + Send + 'static, S: AsFd + Send + 'static>(
        name: &'static str,
        listener: L,
        accept: fn(&L) -> io::Result<Option<S>>,
        serve: impl Fn(&Session<'_, S>) + Send + Sync + 'static,
    ) -> Result<Self> {
        let failed = |cause| Error::new(ErrorKind::Io, format!("cannot start a server: {cause}"));
        let (stop, stopped) = UnixStream::pair().map_err(failed)?;
        let named = move || thread::Builder::new().name(name.into());
        let listen = move || {
            let (clients, serve) = (&Clients::default(), &serve);
            thread::scope(|scope| {
                for id in (0..).take_while(|_| wait_for_client(&listener, &stopped)) {
                    match accept(&listener).map(|stream| Session::admit(stream?, id, clients)) {
                        Ok(Some(session)) => {
                            _ = named().spawn_scoped(scope, move || serve(&session))
                        }
                        Ok(None) => {}
                        // Probably out of descriptors. The client stays in the listen queue.
                        Err(_) => thread::sleep(Duration::from_millis(50)),
                    }
                }
                drop(listener);
                disconnect_all(clients);
            });
        };
        Ok(Self { stop, thread: Some(named().spawn(listen).map_err(failed)?) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = shutdown(&self.stop, Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Returns false if the server is to stop.
fn wait_for_client(listener: &impl AsFd, stopped: &UnixStream) -> bool {
    let mut fds = [PollFd::new(stopped, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
    let _ = poll(&mut fds, None);
    fds[0].revents().is_empty()
}

fn disconnect_all(clients: &Clients) {
    let shut_all = |how| clients.lock().values().for_each(|(socket, _)| _ = shutdown(socket, how));
    let start = Instant::now();
    shut_all(Shutdown::Read);
    while !clients.lock().is_empty() && start.elapsed() < GRACE_PERIOD {
        thread::sleep(Duration::from_millis(5));
    }
    shut_all(Shutdown::Both);
}

impl<'a, S: AsFd> Session<'a, S> {
    fn admit(stream: S, id: u64, clients: &'a Clients) -> Option<Self> {
        for direction in [Timeout::Recv, Timeout::Send] {
            set_socket_timeout(&stream, direction, Some(IDLE_TIMEOUT)).ok()?;
        }
        let (socket, mut all) = (stream.as_fd().try_clone_to_owned().ok()?, clients.lock());
        if all.values().filter(|(_, phase)| *phase != Phase::Subscribed).count() >= MAX_CLIENTS {
            let (&oldest, _) = all.iter().find(|(_, (_, phase))| *phase == Phase::Requesting)?;
            let _ = shutdown(all.remove(&oldest)?.0, Shutdown::Both);
        }
        all.insert(id, (socket, Phase::Requesting));
        Some(Self { stream, id, clients })
    }

    pub fn enter(&self, phase: Phase) {
        self.clients.lock().entry(self.id).and_modify(|client| client.1 = phase);
    }
}

impl<S> Drop for Session<'_, S> {
    fn drop(&mut self) {
        self.clients.lock().remove(&self.id);
    }
}
