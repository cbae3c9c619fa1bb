//! Finds the process that runs programs on an interface, through an abstract Unix socket.
//!
//! The socket belongs to the interface's network namespace, leaves no file, and cannot be taken
//! over or blocked by another user. Only root and the listener's own user may connect.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use xdplane_io::host::{ConnectResult, ControlListener, Link};

use crate::{Error, ErrorKind, Result};

/// The listening end for one interface. It polls as readable when a client connects.
#[derive(Debug)]
pub struct Listener(ControlListener);

/// What [`connect`] found.
#[derive(Debug)]
pub enum Connection {
    /// A listener that is root, is this user, or has shown that it may administer this network.
    Open(UnixStream),
    /// Only listeners that are none of those. Nothing has been sent to them.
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

    /// The next client, unless none is waiting or it is refused. Never blocks.
    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        self.0.accept()
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Connects to an interface's [`Listener`]. A refusal is an [`ErrorKind::Privilege`].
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
