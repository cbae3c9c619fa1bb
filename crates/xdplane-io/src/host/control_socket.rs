//! The control socket of an interface, whose two ends authenticate each other.
//!
//! Abstract Unix sockets belong to a network namespace and vanish with their process, but anyone
//! can bind any name. So a name ends in a random number, which nobody can take first, and clients
//! find it in the namespace's list of sockets. A client trusts a listener that root or the same user
//! owns. Any other listener must prove that it may administer this network, by sending a marked
//! socket of this namespace: only `CAP_NET_ADMIN` or `CAP_NET_RAW` can set a mark.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use super::{sys, while_trying};

/// The first byte that a client gets.
const ACCEPTED: u8 = b'+';
const REFUSED: u8 = b'-';
const MARK: u32 = u32::from_be_bytes(*b"xdpl");
/// How long a client waits in total for listeners of other users.
const UNTRUSTED_TIMEOUT: Duration = Duration::from_secs(3);
const TRUSTED_TIMEOUT: Duration = Duration::from_secs(10);

/// The listening end. It polls as readable when a client connects.
#[derive(Debug)]
pub struct ControlListener {
    listener: UnixListener,
    proof: Option<UnixDatagram>,
}

/// What [`ControlListener::connect`] found.
#[derive(Debug, Default)]
pub struct ConnectResult {
    /// The connection, if a listener is trusted.
    pub stream: Option<UnixStream>,
    /// Whether there were untrusted listeners.
    pub has_untrusted: bool,
}

impl ControlListener {
    /// Listens for an interface.
    pub fn open(interface: u32) -> io::Result<Self> {
        Self::open_named(&format!("control/{interface}"))
    }

    /// Listens under any other name.
    pub fn open_named(name: &str) -> io::Result<Self> {
        let name = format!("{}{:016x}", prefix(name), RandomState::new().hash_one(()));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        let proof =
            Some(UnixDatagram::unbound()?).filter(|proof| sys::set_mark(proof, MARK).is_ok());
        Ok(Self { listener, proof })
    }

    /// The next client, if one waits and is root or this process's user. Never blocks.
    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        let stream = match self.listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            accepted => accepted?.0,
        };
        let is_accepted = is_trusted_user(&stream);
        let proof: Vec<_> = self.proof.iter().filter(|_| is_accepted).map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        extra.push(SendAncillaryMessage::ScmRights(&proof));
        let greeting = [if is_accepted { ACCEPTED } else { REFUSED }];
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let sent = net::sendmsg(&stream, &[IoSlice::new(&greeting)], &mut extra, flags);
        Ok((is_accepted && sent.is_ok()).then_some(stream))
    }

    /// Connects to the listener of an interface. A refusal is a `PermissionDenied` error.
    pub fn connect(interface: u32) -> io::Result<ConnectResult> {
        Self::connect_named(&format!("control/{interface}"))
    }

    /// Connects to the listener of any other name.
    pub fn connect_named(name: &str) -> io::Result<ConnectResult> {
        let (start, mut result) = (Instant::now(), ConnectResult::default());
        let mut names = names(name).map_err(while_trying("list the local sockets"))?;
        // The timeout doubles in each round, so that silent listeners cannot hide a real one.
        let mut timeout = Duration::from_millis(5);
        while !names.is_empty() && start.elapsed() < UNTRUSTED_TIMEOUT {
            for name in std::mem::take(&mut names) {
                let left = UNTRUSTED_TIMEOUT.saturating_sub(start.elapsed());
                match try_connect(&name, timeout.min(left))? {
                    Attempt::Trusted(stream) => {
                        return Ok(ConnectResult { stream: Some(stream), ..result });
                    }
                    Attempt::Gone => {}
                    Attempt::Untrusted => result.has_untrusted = true,
                    Attempt::Slow => names.push(name),
                }
            }
            timeout *= 2;
        }
        result.has_untrusted |= !names.is_empty();
        Ok(result)
    }
}

impl AsFd for ControlListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

enum Attempt {
    Trusted(UnixStream),
    Gone,
    Untrusted,
    Slow,
}

fn try_connect(name: &str, timeout: Duration) -> io::Result<Attempt> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None);
    let stream = UnixStream::from(socket?);
    let timeout = Some(timeout.max(Duration::from_micros(1)));
    // This limits the wait for room in the listener's queue.
    stream.set_write_timeout(timeout)?;
    match net::connect(&stream, &SocketAddrUnix::new_abstract_name(name.as_bytes())?) {
        Err(Errno::AGAIN | Errno::INTR) => return Ok(Attempt::Slow),
        Err(_) => return Ok(Attempt::Gone),
        Ok(()) => {}
    }
    let is_trusted_user = is_trusted_user(&stream);
    stream.set_read_timeout(if is_trusted_user { Some(TRUSTED_TIMEOUT) } else { timeout })?;
    let greeting = greeting(&stream);
    stream.set_read_timeout(None).and(stream.set_write_timeout(None))?;
    Ok(match greeting {
        Ok((Some(ACCEPTED), proof)) if is_trusted_user || proves(proof.as_ref(), &stream) => {
            Attempt::Trusted(stream)
        }
        Ok((Some(REFUSED), _)) if is_trusted_user => {
            let text = "only root and the user who started it may control the running xdplane";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, text));
        }
        Err(Errno::AGAIN) if is_trusted_user => {
            let text = "the running xdplane does not answer; is its process stopped?";
            return Err(io::Error::new(io::ErrorKind::TimedOut, text));
        }
        Err(Errno::AGAIN) => Attempt::Slow,
        _ if is_trusted_user => Attempt::Gone,
        _ => Attempt::Untrusted,
    })
}

fn greeting(stream: &UnixStream) -> Result<(Option<u8>, Option<OwnedFd>), Errno> {
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        net::recvmsg(stream, &mut [IoSliceMut::new(&mut byte)], &mut extra, RecvFlags::CMSG_CLOEXEC)
    })?;
    let proof = extra.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    Ok(((received.bytes == 1).then_some(byte[0]), proof))
}

/// Anyone can mark a socket in a namespace of their own making, and a TCP socket can inherit one.
fn proves(proof: Option<&OwnedFd>, own: &UnixStream) -> bool {
    let check = |proof: &OwnedFd| -> io::Result<bool> {
        Ok(net::sockopt::socket_domain(proof)? == AddressFamily::UNIX
            && sys::mark(proof)? == MARK
            && sys::namespace_cookie(proof)? == sys::namespace_cookie(own)?)
    };
    proof.is_some_and(|proof| check(proof).unwrap_or(false))
}

fn is_trusted_user(stream: &UnixStream) -> bool {
    sys::peer_user(stream)
        .is_ok_and(|user| user == 0 || user == rustix::process::geteuid().as_raw())
}

fn prefix(name: &str) -> String {
    format!("xdplane/{name}/")
}

fn names(name: &str) -> io::Result<Vec<String>> {
    let table = match std::fs::read("/proc/thread-self/net/unix") {
        // Without /proc nobody can be found, and what needs no listener should still work.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        table => table?,
    };
    let prefix = prefix(name);
    let is_ours = |name: &&str| name.strip_prefix(&prefix).is_some_and(|rest| rest.len() == 16);
    let table = String::from_utf8_lossy(&table);
    let names = table.lines().filter_map(|line| Some(line.split_once(" @")?.1)).filter(is_ours);
    Ok(names.collect::<BTreeSet<_>>().into_iter().map(String::from).collect())
}
