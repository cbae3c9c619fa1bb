//! The choices for a socket, and binding it.

use std::sync::Arc;

use xdplane_io::Bell;

use super::{Filtered, Held, Socket};
use crate::groups::Group;
use crate::live::Plane;
use crate::live::control::Claim;
use crate::live::packet_loop::spin::Patience;
use crate::{Error, ErrorKind, Result, Verdict};

/// Choices for a [`Socket`]. By default it takes direct receive where it can, and otherwise what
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

impl SocketBuilder {
    pub(in crate::live) fn new(plane: &Plane, interface: String, queue: u32) -> Self {
        Self {
            plane: plane.clone(),
            interface,
            queue,
            direct_only: false,
            send_only: false,
            takes: 0,
            group: None,
        }
    }

    /// Fails to bind while a program is attached. One that is attached later still takes precedence.
    pub fn direct_only(mut self) -> Self {
        self.direct_only = true;
        self
    }

    /// Receives nothing, and leaves the queue's packets to whoever has them. A queue can have any
    /// number of such sockets.
    pub fn send_only(mut self) -> Self {
        self.send_only = true;
        self
    }

    /// Also takes the packets to which an attached engine gives one of these verdicts, in place of
    /// what the verdict says. So a filter can choose packets without having an xskmap.
    pub fn taking(mut self, verdicts: impl IntoIterator<Item = Verdict>) -> Self {
        let bit = |verdict: Verdict| {
            if let Verdict::Unknown(_) = verdict { 1 } else { 1 << verdict.code() }
        };
        self.takes = verdicts.into_iter().fold(0, |takes, verdict| takes | bit(verdict));
        self
    }

    /// Puts it into a group for good, whose filters then see all that it receives and sends.
    pub fn group(mut self, group: &Group) -> Self {
        self.group = Some(group.clone());
        self
    }

    /// Binds the socket.
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyExists`] if the queue has a socket, if another tool's program that feeds
    /// no socket is on the interface, or if any program is and the socket is direct only.
    pub fn bind(self) -> Result<Socket> {
        let Self { plane, queue, direct_only, takes, .. } = self;
        let bell = Bell::new().map_err(|cause| Error::new(ErrorKind::Io, cause))?;
        let claim = (!self.send_only).then(|| Claim { direct_only, takes, bell: bell.clone() });
        let mut control = plane.control();
        let side = control.find(&self.interface)?;
        let held = Held::new(&plane, !self.send_only && control.interfaces[side].multi_buffer)?;
        let index = control.interfaces[side].device.index();
        let filtered = self.group.map(|group| Filtered::new(&group, plane.arena(), index));
        let filtered = filtered.transpose()?;
        let at = control.bind(side, queue, claim)?;
        let lane = Arc::clone(control.lane_of(queue));
        drop(control);
        let signal = Arc::clone(lane.lock().queues[at].port.signal());
        let (name, receives) = (self.interface, !self.send_only);
        Ok(Socket {
            lane,
            at,
            side,
            name,
            queue,
            receives,
            held,
            filtered,
            signal,
            bell,
            patience: Patience::new(plane.common()),
            plane,
        })
    }
}
