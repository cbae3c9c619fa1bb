//! Binds sockets to queues, and unbinds them.

use crate::types::bail;
use std::fmt;

use xdplane_io::Waker;

use super::Control;
use crate::live::device::RxPath;
use crate::live::packet_loop::SocketQueue;
use crate::{Error, ErrorKind, Result};

/// How packets reach a [`Socket`](crate::live::Socket).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Receive {
    /// It gets every packet of its queue, and the engine runs nothing.
    ///
    /// AF_XDP needs an XDP program, so a real interface still has a minimal one in the kernel.
    Direct,
    /// It gets what an attached program redirects to it.
    ThroughProgram,
}

impl fmt::Display for Receive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Direct => "direct receive",
            Self::ThroughProgram => "receive through a program",
        })
    }
}

/// The options of a socket that receives.
#[derive(Clone, Debug)]
pub(in crate::live) struct RxRequest {
    pub direct_only: bool,
    pub takes: u32,
    pub waker: Waker,
}

impl Control {
    /// Returns the queue's index in its worker. Without `claim`, the socket only sends.
    pub fn bind(&mut self, iface: usize, queue: u32, claim: Option<RxRequest>) -> Result<usize> {
        self.inspect_interface(iface);
        let (about, queues) = (self.about(iface), self.interfaces[iface].state.queues);
        if queue >= queues {
            let problem = format!("there is no queue {queue}: it has {queues}, numbered from 0");
            return Err(about(Error::new(ErrorKind::NotFound, problem)));
        }
        let Some(claim) = claim else { return self.open_queue(iface, queue).map_err(about) };
        if self.interfaces[iface].sockets.contains(&queue) {
            let problem = format!("a socket already exists on queue {queue}; drop that first");
            return Err(about(Error::new(ErrorKind::AlreadyExists, problem)));
        }
        self.claim(iface, queue, claim).inspect_err(|_| self.unbind(iface, queue)).map_err(about)
    }

    fn claim(&mut self, iface: usize, queue: u32, claim: RxRequest) -> Result<usize> {
        let rx_path = self.acquire(iface, false)?;
        let program = self.interfaces[iface].program.clone();
        let in_the_way = match (&program, rx_path) {
            (Some(program), _) => Some(format!("`{}`", program.name)),
            (None, RxPath::Program(program)) => Some(program),
            (None, RxPath::Direct) => None,
        };
        if let Some(program) = in_the_way.filter(|_| claim.direct_only) {
            bail!(
                AlreadyExists,
                "a program already exists on it, {program}, so there is no direct receive; detach \
                 it, or bind in the default mode"
            );
        }
        let at = self.open_queue(iface, queue)?;
        if program.as_ref().is_some_and(|it| it.socket_maps().next().is_none() && claim.takes == 0)
        {
            self.notify(
                iface,
                "the program has no xskmap, so sockets get nothing while it is attached",
            );
        }
        self.worker_of(queue).lock().queues[at].socket =
            Some(SocketQueue::new(claim.takes, claim.waker));
        self.interfaces[iface].sockets.insert(queue);
        program.map_or(Ok(()), |program| program.add_socket(queue))?;
        self.steer(iface, queue)?;
        self.wake_workers();
        Ok(at)
    }

    pub(super) fn acquire(&mut self, iface: usize, alone: bool) -> Result<RxPath> {
        let (device, common) = (&mut self.interfaces[iface].device, &self.common);
        let name = device.name().to_owned();
        let notify = |text| common.notify(format!("{name}: {text}"));
        let rx_path = device.acquire(alone, &common.settings, &notify)?;
        // Some drivers add queues for a program.
        if let Some(now) = device.state()? {
            let state = &mut self.interfaces[iface].state;
            (state.queues, state.tx_queues) = (now.queues, now.tx_queues);
            self.publish_state(iface);
        }
        Ok(rx_path)
    }

    /// Removes a socket. Its queue goes to the program if there is one, and otherwise to the host.
    pub fn unbind(&mut self, iface: usize, queue: u32) {
        self.interfaces[iface].sockets.remove(&queue);
        // Interfaces that share a program share its entry for the queue.
        let is_wanted = self.interfaces.iter().any(|interface| interface.sockets.contains(&queue));
        match &self.interfaces[iface].program {
            Some(_) if is_wanted => {}
            // It is not an error if the entry was never added.
            Some(program) => {
                program.socket_maps().for_each(|map| drop(map.remove(queue.to_ne_bytes())))
            }
            None => self.unsteer(iface, queue),
        }
        self.worker_of(queue).lock().remove_socket(iface, queue);
        self.wake_workers();
        self.release_if_unused(iface);
    }

    /// How an interface's sockets get their packets now.
    pub fn receive_mode(&self, iface: usize) -> Receive {
        let interface = &self.interfaces[iface];
        match (&interface.program, interface.device.rx_path()) {
            (Some(_), _) | (_, Some(RxPath::Program(_))) => Receive::ThroughProgram,
            _ => Receive::Direct,
        }
    }
}
