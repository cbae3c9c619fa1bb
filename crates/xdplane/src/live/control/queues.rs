//! Binding an interface's queues, and steering their packets to the lanes.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::{Control, Interface};
use crate::Result;
use crate::live::device::RELEASE_TIME;
use crate::live::packet_loop::Exit;

impl Control {
    /// Binds a queue unless that has been done, and returns its place in its lane. It stays bound
    /// for as long as the plane, since the kernel gives no frames back from a closed socket.
    pub(super) fn open_queue(&mut self, side: usize, queue: u32) -> Result<usize> {
        self.open_within(side, queue, RELEASE_TIME)
    }

    fn open_within(&mut self, side: usize, queue: u32, patience: Duration) -> Result<usize> {
        let lane = Arc::clone(self.lane_of(queue));
        let (found, umem) = {
            let lane = lane.lock();
            (lane.find(side, queue), Arc::clone(&lane.pool.umem))
        };
        if let Some(at) = found {
            return Ok(at);
        }
        let Interface { device, multi_buffer, .. } = &mut self.interfaces[side];
        let port = device.open(queue, &umem, *multi_buffer, &self.common.settings, patience)?;
        Ok(lane.lock().add_queue(side, queue, port))
    }

    /// Gives every lane a way out of an interface.
    pub(super) fn open_exits(&mut self, side: usize) -> Result<()> {
        let queues = self.interfaces[side].state.queues as usize;
        for queue in 0..queues.min(self.lanes.len()) {
            self.open_queue(side, queue as u32)?;
        }
        for (index, lane) in self.lanes.iter().enumerate().skip(queues) {
            lane.lock().sides[side].exit = Exit::Lane(index % queues);
        }
        Ok(())
    }

    /// Has the interface give a queue's packets to its lane.
    pub(super) fn steer(&mut self, side: usize, queue: u32) -> Result<()> {
        if self.interfaces[side].steered.contains(&queue) {
            return Ok(());
        }
        let at = self.open_queue(side, queue)?;
        let socket = {
            let mut lane = self.lane_of(queue).lock();
            lane.queues[at].is_steered = true;
            lane.share_frames();
            Arc::clone(lane.queues[at].port.signal())
        };
        let steered = self.interfaces[side].device.steer(queue, Some(socket.as_fd()));
        match steered {
            Ok(()) => drop(self.interfaces[side].steered.insert(queue)),
            Err(_) => self.lane_of(queue).lock().queues[at].is_steered = false,
        }
        self.wake_workers();
        steered
    }

    /// Steers every queue that can be bound at once, and fails if any cannot.
    pub(super) fn steer_available(&mut self, side: usize) -> Result<()> {
        // All are bound first, so that frames are shared out among all.
        let opened: Vec<_> = (0..self.interfaces[side].state.queues)
            .map(|queue| self.open_within(side, queue, Duration::ZERO).map(|_| queue))
            .collect();
        let steered: Vec<_> = opened.into_iter().map(|queue| self.steer(side, queue?)).collect();
        steered.into_iter().collect()
    }

    /// Gives a queue back to the host. A program still sees to what has arrived.
    pub(super) fn unsteer(&mut self, side: usize, queue: u32) {
        let interface = &mut self.interfaces[side];
        if !interface.steered.remove(&queue) {
            return;
        }
        // It fails only where the interface is gone or released, which has the same effect.
        let _ = interface.device.steer(queue, None);
        let has_program = interface.program.is_some();
        let mut lane = self.lane_of(queue).lock();
        let Some(at) = lane.find(side, queue) else { return };
        if has_program {
            lane.drain(at);
        }
        lane.discard_unread(at);
        lane.queues[at].is_steered = false;
        lane.share_frames();
    }
}
