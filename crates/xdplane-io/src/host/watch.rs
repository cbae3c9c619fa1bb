//! Notifications of changes to the host's network.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io, ops};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::RecvFlags;

use super::netlink::{Socket, messages};
use super::while_trying;

/// Kinds of change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// An interface came, went or changed, or its forwarding did.
    pub links: bool,
    /// An IP address came or went.
    pub addresses: bool,
    /// A route changed. IPv4 routes also go unannounced along with their link or address.
    pub routes: bool,
    /// An ARP or IPv6 neighbour changed.
    pub neighbours: bool,
}

impl Changes {
    /// No change.
    pub const NONE: Self =
        Self { links: false, addresses: false, routes: false, neighbours: false };
    /// Changes to interfaces.
    pub const LINKS: Self = Self { links: true, ..Self::NONE };
    /// Every kind.
    pub const ALL: Self = Self { links: true, addresses: true, routes: true, neighbours: true };

    /// Whether anything changed.
    pub fn any(self) -> bool {
        self != Self::NONE
    }

    fn note(&mut self, message_kind: u16) {
        const NEXT_HOPS: ops::RangeInclusive<u16> = 104..=105;
        match message_kind {
            libc::RTM_NEWADDR | libc::RTM_DELADDR => self.addresses = true,
            libc::RTM_NEWROUTE | libc::RTM_DELROUTE => self.routes = true,
            libc::RTM_NEWNEIGH | libc::RTM_DELNEIGH | libc::RTM_GETNEIGH => self.neighbours = true,
            kind if NEXT_HOPS.contains(&kind) => self.routes = true,
            _ => self.links = true,
        }
    }

    fn groups(self) -> impl Iterator<Item = u32> {
        use libc::*;
        let groups: [(bool, &[u32]); 4] = [
            (self.links, &[RTNLGRP_LINK, RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_NETCONF]),
            (self.addresses, &[RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR]),
            (self.routes, &[RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE, RTNLGRP_NEXTHOP]),
            (self.neighbours, &[RTNLGRP_NEIGH]),
        ];
        groups.into_iter().filter(|(wanted, _)| *wanted).flat_map(|(_, all)| all).copied()
    }
}

/// A subscription, which polls as readable when something has changed. Subscribe first and then
/// read the state, so that no change falls between the two.
///
/// Linux does not announce a new number of queues as such, though most drivers lose their carrier
/// over it.
pub struct Watch {
    socket: Socket,
    kinds: Changes,
}

impl Watch {
    /// Watches interfaces.
    pub fn new() -> io::Result<Self> {
        Self::of(Changes::LINKS)
    }

    /// Watches these kinds.
    pub fn of(kinds: Changes) -> io::Result<Self> {
        Self { socket: Socket::new()?, kinds: Changes::NONE }.starting(kinds)
    }

    /// Turns a watch of nothing into one of these kinds, in the namespace where it was made.
    pub fn starting(self, kinds: Changes) -> io::Result<Self> {
        let subscribed = kinds.groups().try_for_each(|group| self.socket.subscribe(group));
        subscribed.map_err(while_trying("watch the host's network"))?;
        Ok(Self { kinds, ..self })
    }

    /// What has changed since the last call; every watched kind if notifications were lost. Never blocks.
    pub fn drain(&mut self) -> io::Result<Changes> {
        // More than the socket holds, so only unending change reaches it.
        const MOST_DATAGRAMS: usize = 4096;
        let mut changes = Changes::NONE;
        for _ in 0..MOST_DATAGRAMS {
            match self.socket.receive(RecvFlags::DONTWAIT) {
                Ok(datagram) => messages(datagram).for_each(|message| changes.note(message.kind)),
                Err(Errno::NOBUFS | Errno::MSGSIZE) => changes = self.kinds,
                Err(Errno::AGAIN) => break,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(changes)
    }

    /// Calls `update` after each change, on a thread in the calling thread's namespace.
    ///
    /// The thread rests for as long as an update took, so constant change costs half a core at
    /// most. An update that fails is tried again, for every watched kind.
    pub fn follow(
        mut self,
        mut update: impl FnMut(Changes) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Follower> {
        const RETRY_AFTER: Duration = Duration::from_millis(200);
        let stop = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        let stopped = stop.clone();
        let thread = thread::Builder::new().name("xdplane-watch".into()).spawn(move || {
            let mut has_failed = false;
            while has_failed || !first_is_ready(&[stopped.as_fd(), self.as_fd()], None) {
                let start = Instant::now();
                let changes = self.drain().ok().filter(|_| !has_failed).unwrap_or(self.kinds);
                has_failed = changes.any() && update(changes).is_err();
                let rest = if has_failed { RETRY_AFTER } else { start.elapsed() };
                if first_is_ready(&[stopped.as_fd()], Some(rest)) {
                    break;
                }
            }
        })?;
        Ok(Follower { stop, thread: Some(thread) })
    }
}

/// Waits for any of them.
fn first_is_ready(fds: &[BorrowedFd<'_>], limit: Option<Duration>) -> bool {
    let mut fds: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    retry_on_intr(|| poll(&mut fds, limit.as_ref())).is_ok() && !fds[0].revents().is_empty()
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.kinds).finish()
    }
}

/// The thread of [`Watch::follow`]. Dropping this ends it.
#[derive(Debug)]
pub struct Follower {
    stop: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Follower {
    fn drop(&mut self) {
        if rustix::io::write(&self.stop, &1u64.to_ne_bytes()).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
