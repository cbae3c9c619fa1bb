//! Serves each connection on a thread of its own, so that no client waits for another.

use std::collections::BTreeMap;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net;
use rustix::net::sockopt::{Timeout, set_socket_timeout};

/// Beyond this many, the oldest client that has not finished its request makes room.
const MOST_CLIENTS: usize = 64;
/// How long a client may go without sending, or taking, a single byte.
const PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it hangs up on every client, and waits for their threads.
pub struct Server {
    stop: UnixStream,
    thread: Option<JoinHandle<()>>,
}

/// By order of arrival.
type Clients = Mutex<BTreeMap<u64, Seat>>;

struct Seat {
    socket: OwnedFd,
    has_asked: bool,
    /// It stays for long, and counts against a limit of its own.
    is_follower: bool,
}

pub struct Client<'a, S> {
    pub stream: S,
    number: u64,
    all: &'a Clients,
}

impl Server {
    /// `accept` must not block.
    pub fn start<L, S>(
        name: &'static str,
        listener: L,
        accept: fn(&L) -> io::Result<Option<S>>,
        answer: impl Fn(&Client<'_, S>) + Send + Sync + 'static,
    ) -> Result<Self>
    where
        L: AsFd + Send + 'static,
        S: AsFd + Send + 'static,
    {
        let (stop, stopped) = UnixStream::pair().context("cannot make a socket")?;
        let named = move || thread::Builder::new().name(name.into());
        let serve = move || {
            let (all, answer) = (&Clients::default(), &answer);
            thread::scope(|scope| {
                for number in (0..).take_while(|_| has_caller(&listener, &stopped)) {
                    match accept(&listener) {
                        Ok(stream) => {
                            if let Some(client) = stream.and_then(|s| seat(s, number, all)) {
                                let _ = named().spawn_scoped(scope, move || answer(&client));
                            }
                        }
                        // Out of descriptors, most likely. The caller stays in the queue.
                        Err(_) => thread::sleep(Duration::from_millis(50)),
                    }
                }
                drop(listener);
                dismiss(all);
            });
        };
        Ok(Self { stop, thread: Some(named().spawn(serve).context("cannot start a thread")?) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.stop.shutdown(Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Waits for a caller. False means that the server is to stop.
fn has_caller(listener: &impl AsFd, stopped: &UnixStream) -> bool {
    let mut fds = [PollFd::new(stopped, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
    let _ = poll(&mut fds, None);
    fds[0].revents().is_empty()
}

/// Clients get a moment to take what is due to them.
fn dismiss(all: &Clients) {
    const GRACE: Duration = Duration::from_secs(2);
    let start = Instant::now();
    all.lock().values().for_each(|seat| seat.shut(net::Shutdown::Read));
    while !all.lock().is_empty() && start.elapsed() < GRACE {
        thread::sleep(Duration::from_millis(5));
    }
    all.lock().values().for_each(|seat| seat.shut(net::Shutdown::Both));
}

fn seat<S: AsFd>(stream: S, number: u64, all: &Clients) -> Option<Client<'_, S>> {
    for direction in [Timeout::Recv, Timeout::Send] {
        set_socket_timeout(&stream, direction, Some(PATIENCE)).ok()?;
    }
    let socket = stream.as_fd().try_clone_to_owned().ok()?;
    let mut seats = all.lock();
    if seats.values().filter(|seat| !seat.is_follower).count() >= MOST_CLIENTS {
        let (&oldest, _) = seats.iter().find(|(_, seat)| !seat.has_asked)?;
        seats.remove(&oldest)?.shut(net::Shutdown::Both);
    }
    seats.insert(number, Seat { socket, has_asked: false, is_follower: false });
    Some(Client { stream, number, all })
}

impl Seat {
    fn shut(&self, how: net::Shutdown) {
        let _ = net::shutdown(&self.socket, how);
    }
}

impl<S> Client<'_, S> {
    /// Says that the request is complete, so that this client keeps its place.
    pub fn has_asked(&self) {
        self.all.lock().entry(self.number).and_modify(|seat| seat.has_asked = true);
    }

    /// Gives up its place among the clients that come and go.
    pub fn becomes_follower(&self) {
        self.all.lock().entry(self.number).and_modify(|seat| seat.is_follower = true);
    }
}

impl<S> Drop for Client<'_, S> {
    fn drop(&mut self) {
        self.all.lock().remove(&self.number);
    }
}
