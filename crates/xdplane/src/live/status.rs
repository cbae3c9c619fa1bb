//! How a plane is using one interface.

use std::fmt;

use super::Receive;
use super::control::Control;
use crate::attach::Mode;
use crate::types::Report;

/// One of a [`Plane`](super::Plane)'s interfaces, at one moment.
///
/// It displays as `eth0: 4 queues, native XDP, AF_XDP in copy mode, direct receive`.
#[derive(Clone, Debug)]
pub struct InterfaceStatus {
    name: String,
    index: u32,
    queues: u32,
    is_up: bool,
    is_gone: bool,
    longest_packet: usize,
    mode: Option<Mode>,
    zero_copy: Option<bool>,
    multi_buffer: bool,
    program: Option<String>,
    sockets: Vec<u32>,
    receive: Option<Receive>,
    report: Report,
}

impl InterfaceStatus {
    pub(super) fn of(control: &Control, iface: usize) -> Self {
        let interface = &control.interfaces[iface];
        let zero_copy = control.workers.iter().find_map(|worker| {
            let worker = worker.lock();
            Some(worker.queues.iter().find(|queue| queue.iface == iface)?.port.is_zero_copy())
        });
        let receives = interface.program.is_some() || !interface.sockets.is_empty();
        Self {
            name: interface.device.name().into(),
            index: interface.device.index(),
            queues: interface.state.queues,
            is_up: interface.state.is_up,
            is_gone: interface.is_gone,
            longest_packet: control.workers[0].lock().ifaces[iface].longest as usize,
            mode: interface.device.mode(),
            zero_copy,
            multi_buffer: interface.multi_buffer,
            program: interface.program.as_ref().map(|program| program.name.clone()),
            sockets: interface.sockets.iter().copied().collect(),
            receive: receives.then(|| control.receive_mode(iface)),
            report: interface.report.clone(),
        }
    }

    /// The interface's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its ifindex, which programs see and devmaps hold.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// How many receive queues it has.
    pub fn queues(&self) -> u32 {
        self.queues
    }

    /// Whether it is up, and has a carrier.
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    /// Whether it was deleted, or taken over by another tool.
    pub fn is_gone(&self) -> bool {
        self.is_gone
    }

    /// The length of the longest frame that can be sent on it.
    pub fn longest_packet(&self) -> usize {
        self.longest_packet
    }

    /// The XDP mode, if it is a real interface that is receiving for the plane.
    pub fn mode(&self) -> Option<Mode> {
        self.mode
    }

    /// Whether its AF_XDP sockets are in zero-copy mode.
    pub fn is_zero_copy(&self) -> bool {
        self.zero_copy == Some(true)
    }

    /// The [name](crate::Engine::program) of the attached engine's program.
    pub fn program(&self) -> Option<&str> {
        self.program.as_deref()
    }

    /// The queues on which a socket receives.
    pub fn sockets(&self) -> &[u32] {
        &self.sockets
    }

    /// How packets reach sockets; `None` with neither a program nor a socket.
    pub fn receive(&self) -> Option<Receive> {
        self.receive
    }

    /// Its counters for received and sent packets.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

impl fmt::Display for InterfaceStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {} queue{}",
            self.name,
            self.queues,
            if self.queues == 1 { "" } else { "s" }
        )?;
        self.mode.map_or(Ok(()), |mode| write!(f, ", {mode} XDP"))?;
        if let Some(zero_copy) = self.zero_copy {
            write!(f, ", AF_XDP in {} mode", if zero_copy { "zero-copy" } else { "copy" })?;
        }
        if self.multi_buffer {
            f.write_str(", multi-buffer")?;
        }
        match self.receive {
            None => f.write_str(", sending only"),
            Some(_) if self.sockets.is_empty() => Ok(()),
            Some(receive) => write!(f, ", {receive}"),
        }
    }
}
