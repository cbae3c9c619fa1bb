//! The builder of a socket.

use std::sync::Arc;

use xdplane_io::Waker;

use super::batch::HeldFrames;
use super::filtered::Filtered;
use crate::groups::Group;
use crate::live::control::RxRequest;
use crate::live::packet_loop::spin::SpinBudget;
use crate::live::{Plane, Socket};
use crate::{Error, Result, Verdict};

/// Options for a [`Socket`]. By default it uses direct receive if it can, and otherwise gets what
/// the attached program redirects to it.
#[derive(Clone, Debug)]
#[must_use]
pub struct SocketBuilder {
    plane: Plane,
    interface: String,
    queue: u32,
    direct_only: bool,
    send_only: bool,
    takes: u32,
    group: Option<Group>,
}

impl Plane {
    /// Returns a builder for a socket on one of an interface's queues.
    pub fn socket(&self, interface: impl Into<String>, queue: u32) -> SocketBuilder {
        SocketBuilder {
            plane: self.clone(),
            interface: interface.into(),
            queue,
            direct_only: false,
            send_only: false,
            takes: 0,
            group: None,
        }
    }
}

impl SocketBuilder {
    /// Fails to bind while a program is attached. One that is attached later still takes
    /// precedence.
    pub fn direct_only(mut self) -> Self {
        self.direct_only = true;
        self
    }

    /// Makes a socket that only sends. A queue can have any number of these.
    pub fn send_only(mut self) -> Self {
        self.send_only = true;
        self
    }

    /// Also receives the packets that get one of these verdicts from an attached engine, instead of
    /// acting on the verdict. This lets a program select packets without an xskmap.
    pub fn taking(mut self, verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        let bit = |verdict: Verdict| {
            if let Verdict::Unknown(_) = verdict { 1 } else { 1 << verdict.code() }
        };
        self.takes = verdicts.into_iter().fold(0, |takes, verdict| takes | bit(verdict));
        self
    }

    /// Puts the socket in a group permanently. The group's filters then see all its packets.
    pub fn group(mut self, group: &Group) -> Self {
        self.group = Some(group.clone());
        self
    }

    /// Binds the socket.
    ///
    /// # Errors
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if the queue has a socket, if another
    /// tool's program that feeds no socket is on the interface, or if any program is and the socket
    /// is direct only.
    pub fn bind(self) -> Result<Socket> {
        let Self { plane, queue, direct_only, takes, .. } = self;
        let waker = Waker::new().map_err(Error::io)?;
        let claim =
            (!self.send_only).then(|| RxRequest { direct_only, takes, waker: waker.clone() });
        let mut control = plane.control();
        let iface = control.find(&self.interface)?;
        let held =
            HeldFrames::new(&plane, !self.send_only && control.interfaces[iface].multi_buffer)?;
        let index = control.interfaces[iface].device.index();
        let filtered = self.group.map(|group| Filtered::new(&group, plane.arena(), index));
        let filtered = filtered.transpose()?;
        let at = control.bind(iface, queue, claim)?;
        let worker = Arc::clone(control.worker_of(queue));
        drop(control);
        let signal = Arc::clone(worker.lock().queues[at].port.signal());
        let (name, receives) = (self.interface, !self.send_only);
        Ok(Socket {
            worker,
            at,
            iface,
            name,
            queue,
            receives,
            held,
            filtered,
            signal,
            waker,
            spin: SpinBudget::new(plane.common()),
            plane,
        })
    }
}
