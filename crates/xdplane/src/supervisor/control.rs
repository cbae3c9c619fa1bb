//! A local socket by which other processes reach the one that has an interface.
//!
//! It is found by interface within a network namespace, leaves no file, and cannot be taken over or
//! blocked by another user. Only root and the listener's own user get in. What the two ends then
//! say is up to them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use xdplane_io::host::{ConnectResult, ControlListener, Link};

use crate::{Error, ErrorKind, Result};

/// The listening end for one interface. It polls as readable when someone calls.
#[derive(Debug)]
pub struct Listener(ControlListener);

/// What [`connect`] found.
#[derive(Debug)]
#[non_exhaustive]
pub enum Connection {
    /// A listener that is root, is this user, or has shown that it may administer this network.
    Open(UnixStream),
    /// Only listeners that are none of those. They have been told nothing.
    Untrusted,
    /// No listener.
    Absent,
}

impl Listener {
    /// Listens for an interface of the calling thread's network namespace.
    pub fn bind(interface: &str) -> Result<Self> {
        ControlListener::open(index(interface)?)
            .map(Self)
            .map_err(|cause| failed(&cause).about(interface))
    }

    /// The next caller, unless none waits or it is turned away. Never blocks.
    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        self.0.accept()
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Calls an interface's [`Listener`]. To be turned away is an [`ErrorKind::Privilege`].
pub fn connect(interface: &str) -> Result<Connection> {
    Ok(
        match ControlListener::connect(index(interface)?)
            .map_err(|cause| failed(&cause).about(interface))?
        {
            ConnectResult { stream: Some(stream), .. } => Connection::Open(stream),
            ConnectResult { has_untrusted: true, .. } => Connection::Untrusted,
            ConnectResult { .. } => Connection::Absent,
        },
    )
}

fn index(interface: &str) -> Result<u32> {
    Link::by_name(interface).map(|link| link.index).map_err(|cause| failed(&cause))
}

fn failed(cause: &io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::NotFound => ErrorKind::NotFound,
        io::ErrorKind::PermissionDenied => ErrorKind::Privilege,
        _ => ErrorKind::Io,
    };
    Error::new(kind, cause)
}
