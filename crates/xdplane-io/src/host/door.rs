//! A local socket that is found by interface, and that each end can trust.
//!
//! Abstract Unix sockets belong to a network namespace and vanish with their process, but anyone
//! can bind any name. So a name ends in a random number, which nobody can take first, and callers
//! find it in the namespace's list of sockets. They believe a listener that is root or their own
//! user. Any other must show that it may administer this network, by handing over a socket of this
//! namespace with a mark on it: only `CAP_NET_ADMIN` or `CAP_NET_RAW` can set one.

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

/// The first byte that a caller gets.
const WELCOME: u8 = b'+';
const REFUSAL: u8 = b'-';
const MARK: u32 = u32::from_be_bytes(*b"xdpl");
/// How long all strangers together may keep a caller waiting.
const FOR_STRANGERS: Duration = Duration::from_secs(3);
const FOR_FRIENDS: Duration = Duration::from_secs(10);

/// The listening end. It polls as readable when someone calls.
#[derive(Debug)]
pub struct Door {
    listener: UnixListener,
    proof: Option<UnixDatagram>,
}

/// What [`Door::knock`] found.
#[derive(Debug, Default)]
pub struct Answer {
    /// The connection, if a listener can be believed.
    pub stream: Option<UnixStream>,
    /// Whether there were listeners that cannot.
    pub has_strangers: bool,
}

impl Door {
    /// Listens for an interface.
    pub fn open(interface: u32) -> io::Result<Self> {
        let name = format!("{}{:016x}", prefix(interface), RandomState::new().hash_one(()));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        let proof =
            Some(UnixDatagram::unbound()?).filter(|proof| sys::set_mark(proof, MARK).is_ok());
        Ok(Self { listener, proof })
    }

    /// The next caller, if one waits and is root or this process's user. Never blocks.
    pub fn admit(&self) -> io::Result<Option<UnixStream>> {
        let stream = match self.listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            accepted => accepted?.0,
        };
        let is_welcome = is_friend(&stream);
        let proof: Vec<_> = self.proof.iter().filter(|_| is_welcome).map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        extra.push(SendAncillaryMessage::ScmRights(&proof));
        let greeting = [if is_welcome { WELCOME } else { REFUSAL }];
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let sent = net::sendmsg(&stream, &[IoSlice::new(&greeting)], &mut extra, flags);
        Ok((is_welcome && sent.is_ok()).then_some(stream))
    }

    /// Calls whoever listens for an interface. A refusal is a `PermissionDenied` error.
    pub fn knock(interface: u32) -> io::Result<Answer> {
        let (start, mut answer) = (Instant::now(), Answer::default());
        let mut names = names(interface).map_err(while_trying("list the local sockets"))?;
        // Each stranger gets twice as long in each round, so that silent ones hide nobody.
        let mut patience = Duration::from_millis(5);
        while !names.is_empty() && start.elapsed() < FOR_STRANGERS {
            for name in std::mem::take(&mut names) {
                let left = FOR_STRANGERS.saturating_sub(start.elapsed());
                match call(&name, patience.min(left))? {
                    Call::Believed(stream) => return Ok(Answer { stream: Some(stream), ..answer }),
                    Call::Gone => {}
                    Call::Stranger => answer.has_strangers = true,
                    Call::Slow => names.push(name),
                }
            }
            patience *= 2;
        }
        answer.has_strangers |= !names.is_empty();
        Ok(answer)
    }
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

enum Call {
    Believed(UnixStream),
    Gone,
    Stranger,
    Slow,
}

fn call(name: &str, patience: Duration) -> io::Result<Call> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None);
    let stream = UnixStream::from(socket?);
    let patience = Some(patience.max(Duration::from_micros(1)));
    // This limits the wait for room in the listener's queue.
    stream.set_write_timeout(patience)?;
    match net::connect(&stream, &SocketAddrUnix::new_abstract_name(name.as_bytes())?) {
        Err(Errno::AGAIN | Errno::INTR) => return Ok(Call::Slow),
        Err(_) => return Ok(Call::Gone),
        Ok(()) => {}
    }
    let is_friend = is_friend(&stream);
    stream.set_read_timeout(if is_friend { Some(FOR_FRIENDS) } else { patience })?;
    let greeting = greeting(&stream);
    stream.set_read_timeout(None).and(stream.set_write_timeout(None))?;
    Ok(match greeting {
        Ok((Some(WELCOME), proof)) if is_friend || proves(proof.as_ref(), &stream) => {
            Call::Believed(stream)
        }
        Ok((Some(REFUSAL), _)) if is_friend => {
            let text = "only root and the user who started it may control the running xdplane";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, text));
        }
        Err(Errno::AGAIN) if is_friend => {
            let text = "the running xdplane does not answer; is its process stopped?";
            return Err(io::Error::new(io::ErrorKind::TimedOut, text));
        }
        Err(Errno::AGAIN) => Call::Slow,
        _ if is_friend => Call::Gone,
        _ => Call::Stranger,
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

fn is_friend(stream: &UnixStream) -> bool {
    sys::peer_user(stream)
        .is_ok_and(|user| user == 0 || user == rustix::process::geteuid().as_raw())
}

fn prefix(interface: u32) -> String {
    format!("xdplane/control/{interface}/")
}

fn names(interface: u32) -> io::Result<Vec<String>> {
    let table = match std::fs::read("/proc/thread-self/net/unix") {
        // Without /proc nobody can be found, and what needs no listener should still work.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        table => table?,
    };
    let prefix = prefix(interface);
    let is_ours = |name: &&str| name.strip_prefix(&prefix).is_some_and(|rest| rest.len() == 16);
    let table = String::from_utf8_lossy(&table);
    let names = table.lines().filter_map(|line| Some(line.split_once(" @")?.1)).filter(is_ours);
    Ok(names.collect::<BTreeSet<_>>().into_iter().map(String::from).collect())
}
