//! Giving queues to sockets, and taking them back.

use xdplane_io::Bell;

use super::Control;
use crate::live::Receive;
use crate::live::device::Feed;
use crate::live::packet_loop::Inlet;
use crate::{Error, ErrorKind, Result};

/// What a socket that receives asks for.
#[derive(Clone, Debug)]
pub(in crate::live) struct Claim {
    pub direct_only: bool,
    /// See `Inlet::takes`.
    pub takes: u32,
    pub bell: Bell,
}

impl Control {
    /// Returns the queue's place in its lane. Without a claim the socket only sends.
    pub fn bind(&mut self, side: usize, queue: u32, claim: Option<Claim>) -> Result<usize> {
        self.inspect_interface(side);
        let (about, queues) = (self.about(side), self.interfaces[side].state.queues);
        if queue >= queues {
            let problem = format!("there is no queue {queue}: it has {queues}, numbered from 0");
            return Err(about(Error::new(ErrorKind::NotFound, problem)));
        }
        let Some(claim) = claim else { return self.open_queue(side, queue).map_err(about) };
        if self.interfaces[side].sockets.contains(&queue) {
            let problem = format!("a socket already exists on queue {queue}; drop that first");
            return Err(about(Error::new(ErrorKind::AlreadyExists, problem)));
        }
        self.claim(side, queue, claim).inspect_err(|_| self.unbind(side, queue)).map_err(about)
    }

    fn claim(&mut self, side: usize, queue: u32, claim: Claim) -> Result<usize> {
        let feed = self.take_over(side, false)?;
        let program = self.interfaces[side].program.clone();
        let in_the_way = match (&program, feed) {
            (Some(program), _) => Some(format!("`{}`", program.name)),
            (None, Feed::Program(program)) => Some(program),
            (None, Feed::Direct) => None,
        };
        if let Some(program) = in_the_way.filter(|_| claim.direct_only) {
            let problem = format!(
                "a program already exists on it, {program}, so there is no direct receive; detach \
                 it, or bind in the default mode"
            );
            return Err(Error::new(ErrorKind::AlreadyExists, problem));
        }
        let at = self.open_queue(side, queue)?;
        if program.as_ref().is_some_and(|it| it.socket_maps().next().is_none() && claim.takes == 0)
        {
            self.notify(
                side,
                "the program has no xskmap, so sockets get nothing while it is attached",
            );
        }
        self.lane_of(queue).lock().queues[at].inlet = Some(Inlet::new(claim.takes, claim.bell));
        self.interfaces[side].sockets.insert(queue);
        program.map_or(Ok(()), |program| program.add_socket(queue))?;
        self.steer(side, queue)?;
        self.wake_workers();
        Ok(at)
    }

    pub(super) fn take_over(&mut self, side: usize, alone: bool) -> Result<Feed> {
        let (device, common) = (&mut self.interfaces[side].device, &self.common);
        let name = device.name().to_owned();
        let notify = |text| common.notify(format!("{name}: {text}"));
        let feed = device.take_over(alone, &common.settings, &notify)?;
        // Some drivers add queues for a program.
        if let Some(now) = device.state()? {
            let state = &mut self.interfaces[side].state;
            (state.queues, state.tx_queues) = (now.queues, now.tx_queues);
            self.publish_state(side);
        }
        Ok(feed)
    }

    /// Ends a claim. The queue goes to the program if there is one, and otherwise to the host.
    pub fn unbind(&mut self, side: usize, queue: u32) {
        self.interfaces[side].sockets.remove(&queue);
        // Interfaces that share a program share its entry for the queue.
        let is_wanted = self.interfaces.iter().any(|interface| interface.sockets.contains(&queue));
        match &self.interfaces[side].program {
            Some(_) if is_wanted => {}
            // An entry that was never made is as good as removed.
            Some(program) => {
                program.socket_maps().for_each(|map| drop(map.remove(queue.to_ne_bytes())))
            }
            None => self.unsteer(side, queue),
        }
        self.lane_of(queue).lock().remove_inlet(side, queue);
        self.wake_workers();
        self.release_if_unused(side);
    }

    /// How an interface's sockets get their packets now.
    pub fn receive_mode(&self, side: usize) -> Receive {
        let interface = &self.interfaces[side];
        match (&interface.program, interface.device.feed()) {
            (Some(_), _) | (_, Some(Feed::Program(_))) => Receive::ThroughProgram,
            _ => Receive::Direct,
        }
    }
}
