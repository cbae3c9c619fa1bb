//! Reacts to changes of the interfaces while they are in use.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use xdplane_io::port::Umem;

use super::{Control, LINK_HEADER, deleted};
use crate::live::device::{LinkState, RxPath};
use crate::live::packet_loop::REFUSAL_TIME;
use crate::{Error, ErrorKind, Result};

/// About two seconds' worth.
const POLLS_BEFORE_WARNING: u32 = 8;

impl Control {
    /// Call on every link event, and a few times a second: Linux does not announce new queues.
    pub fn inspect(&mut self) {
        if self.is_closed {
            return;
        }
        (0..self.interfaces.len()).for_each(|iface| self.inspect_interface(iface));
        let wanted = mem::take(&mut *self.common.wanted_outputs.lock());
        wanted.into_iter().for_each(|index| self.add_output(index));
        self.workers.iter().for_each(|worker| worker.lock().housekeep());
        self.check_wake_ups(REFUSAL_TIME);
        if self.common.finished_checksums.load(Relaxed)
            && !mem::replace(&mut self.told_of_checksums, true)
        {
            self.common.notify(
                "a veth's peer leaves TCP and UDP checksums unfinished, so xdplane finishes those \
                 that it passes or redirects; `ethtool -K PEER tx off` spares that"
                    .into(),
            );
        }
    }

    /// Fails the plane if a driver has refused wake-ups for `limit`.
    pub fn check_wake_ups(&mut self, limit: Duration) {
        for worker in &self.workers {
            let mut worker = worker.lock();
            for at in 0..worker.queues.len() {
                if let Err(error) = worker.check_wake_ups(at, limit) {
                    let name = self.interfaces[worker.queues[at].iface].device.name();
                    self.failure.get_or_insert_with(|| error.about(name));
                }
            }
        }
    }

    pub(super) fn inspect_interface(&mut self, iface: usize) {
        let interface = &mut self.interfaces[iface];
        if interface.is_gone {
            return;
        }
        let rx_path = interface.device.rx_path();
        let state = match interface.device.state() {
            Ok(Some(state)) => state,
            Ok(None) => return self.lose(iface, deleted()),
            // The interface may be being deleted, and is polled again soon.
            Err(error) => {
                interface.failed_polls += 1;
                if interface.failed_polls == POLLS_BEFORE_WARNING {
                    self.notify(
                        iface,
                        format_args!("its packets may be going to the host: {error}"),
                    );
                }
                return;
            }
        };
        interface.failed_polls = 0;
        let old = mem::replace(&mut interface.state, state);
        if state != old {
            self.publish_state(iface);
            self.follow(iface, old, state);
        }
        self.follow_queues(iface, old.queues);
        let interface = &self.interfaces[iface];
        if interface.device.rx_path().is_none() && !interface.sockets.is_empty() {
            match self.feed_sockets_again(iface) {
                Ok(()) => self.notify(
                    iface,
                    format_args!("its program has gone; now {}", self.receive_mode(iface)),
                ),
                Err(error) if rx_path.is_some() => {
                    self.notify(iface, format_args!("sockets get nothing: {error}"))
                }
                Err(_) => {}
            }
            return;
        }
        match (self.interfaces[iface].device.rx_path(), rx_path) {
            (Some(RxPath::Program(other)), _) if self.interfaces[iface].program.is_some() => {
                let problem =
                    format!("another tool has put its program {other} in the place of ours");
                self.lose(iface, Error::new(ErrorKind::AlreadyExists, problem));
            }
            (Some(RxPath::Program(other)), Some(RxPath::Direct)) => {
                self.notify(
                    iface,
                    format_args!("the program {other} in the kernel now takes precedence"),
                );
            }
            (Some(RxPath::Direct), Some(RxPath::Program(_))) => {
                self.notify(iface, "direct receive has resumed")
            }
            _ => {}
        }
    }

    fn feed_sockets_again(&mut self, iface: usize) -> Result<()> {
        self.acquire(iface, false)?;
        mem::take(&mut self.interfaces[iface].steered)
            .into_iter()
            .try_for_each(|queue| self.steer(iface, queue))
    }

    fn follow(&mut self, iface: usize, old: LinkState, new: LinkState) {
        match (old.is_up, new.is_up) {
            (true, false) => {
                self.notify(iface, "the link is down; everything resumes once it is up")
            }
            (false, true) => self.notify(iface, "the link is up"),
            _ => {}
        }
        if new.reattachments > old.reattachments && self.interfaces[iface].program.is_some() {
            let text = "another process detached the program, so for a moment packets went round \
                        it; it is attached again";
            self.notify(iface, text);
        }
        let room = self.common.settings.frame_size - Umem::HEADROOM - LINK_HEADER;
        if new.mtu > old.mtu.max(room) && !self.interfaces[iface].multi_buffer {
            let mtu = new.mtu;
            self.notify(iface, format_args!(
                "the MTU has grown to {mtu}, but a frame allows {room}; longer packets are dropped \
                 and counted as too_long. Start again, so that they can span frames"
            ));
        }
    }

    /// A queue that cannot be bound is retried at each poll, but reported only once.
    fn follow_queues(&mut self, iface: usize, old_queues: u32) {
        let interface = &self.interfaces[iface];
        let queues = interface.state.queues;
        let lacked = (0..old_queues).any(|queue| !interface.steered.contains(&queue));
        let (has_grown, has_program) = (queues > old_queues, interface.program.is_some());
        if has_program && (has_grown || lacked) {
            match self.steer_available(iface) {
                Ok(()) => self.notify(
                    iface,
                    format_args!("it now has {queues} queues, and the program runs on all"),
                ),
                Err(error) if has_grown => self.notify(iface, format_args!(
                    "it now has {queues} queues, and until a new one can be bound its packets are \
                     dropped and counted as unbound_queue: {error}"
                )),
                Err(_) => {}
            }
        } else if has_grown {
            let text =
                format!("it now has {queues} queues; each feeds the host until it has a socket");
            self.notify(iface, text);
        }
    }

    /// Stops using an interface. The plane fails only if it was receiving from that interface.
    fn lose(&mut self, iface: usize, why: Error) {
        let interface = &mut self.interfaces[iface];
        (interface.is_gone, interface.state.is_up) = (true, false);
        if interface.program.is_some() || !interface.sockets.is_empty() {
            let about = self.about(iface);
            self.failure.get_or_insert_with(|| about(why.clone()));
        } else {
            self.notify(iface, &why);
        }
        self.publish_state(iface);
        self.end(iface, why);
    }
}
