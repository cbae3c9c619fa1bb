//! Binds an interface's queues, and steers their packets to the workers.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::{Control, PlaneInterface};
use crate::Result;
use crate::live::device::RELEASE_TIME;
use crate::live::packet_loop::TxPath;

impl Control {
    /// Binds a queue if it is not bound yet, and returns its index in its worker. It stays bound
    /// until the plane ends, because the kernel does not return a closed socket's frames.
    pub(super) fn open_queue(&mut self, iface: usize, queue: u32) -> Result<usize> {
        self.open_within(iface, queue, RELEASE_TIME)
    }

    fn open_within(&mut self, iface: usize, queue: u32, timeout: Duration) -> Result<usize> {
        let worker = Arc::clone(self.worker_of(queue));
        let (found, umem) = {
            let worker = worker.lock();
            (worker.find(iface, queue), Arc::clone(&worker.pool.umem))
        };
        if let Some(at) = found {
            return Ok(at);
        }
        let PlaneInterface { device, multi_buffer, .. } = &mut self.interfaces[iface];
        let port = device.open(queue, &umem, *multi_buffer, &self.common.settings, timeout)?;
        Ok(worker.lock().add_queue(iface, queue, port))
    }

    /// Gives every worker a way to send on an interface.
    pub(super) fn open_tx_paths(&mut self, iface: usize) -> Result<()> {
        let queues = self.interfaces[iface].state.queues as usize;
        for queue in 0..queues.min(self.workers.len()) {
            self.open_queue(iface, queue as u32)?;
        }
        for (index, worker) in self.workers.iter().enumerate().skip(queues) {
            worker.lock().ifaces[iface].tx_path = TxPath::Worker(index % queues);
        }
        Ok(())
    }

    /// Makes the interface deliver a queue's packets to its worker.
    pub(super) fn steer(&mut self, iface: usize, queue: u32) -> Result<()> {
        if self.interfaces[iface].steered.contains(&queue) {
            return Ok(());
        }
        let at = self.open_queue(iface, queue)?;
        let socket = {
            let mut worker = self.worker_of(queue).lock();
            worker.queues[at].is_steered = true;
            worker.share_frames();
            Arc::clone(worker.queues[at].port.signal())
        };
        let steered = self.interfaces[iface].device.steer(queue, Some(socket.as_fd()));
        match steered {
            Ok(()) => drop(self.interfaces[iface].steered.insert(queue)),
            Err(_) => self.worker_of(queue).lock().queues[at].is_steered = false,
        }
        self.wake_workers();
        steered
    }

    /// Steers every queue that can be bound at once, and fails if any cannot.
    pub(super) fn steer_available(&mut self, iface: usize) -> Result<()> {
        // All are bound first, so that frames are shared out among all.
        let opened: Vec<_> = (0..self.interfaces[iface].state.queues)
            .map(|queue| self.open_within(iface, queue, Duration::ZERO).map(|_| queue))
            .collect();
        let steered: Vec<_> = opened.into_iter().map(|queue| self.steer(iface, queue?)).collect();
        steered.into_iter().collect()
    }

    /// Gives a queue back to the host. A program still processes what has already arrived.
    pub(super) fn unsteer(&mut self, iface: usize, queue: u32) {
        let interface = &mut self.interfaces[iface];
        if !interface.steered.remove(&queue) {
            return;
        }
        // It fails only where the interface is gone or released, which has the same effect.
        let _ = interface.device.steer(queue, None);
        let has_program = interface.program.is_some();
        let mut worker = self.worker_of(queue).lock();
        let Some(at) = worker.find(iface, queue) else { return };
        if has_program {
            worker.drain(at);
        }
        worker.discard_unread(at);
        worker.queues[at].is_steered = false;
        worker.share_frames();
    }
}
