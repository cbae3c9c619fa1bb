//! Sending an application's own packets.

use std::thread;
use std::time::{Duration, Instant};

use xdplane_io::MIN_FRAME_LEN;

use crate::live::packet_loop::{REFUSAL_TIME, RETRY};
use crate::live::{BATCH, Socket};
use crate::{Direction, Error, ErrorKind, Result};

/// How long a full transmit ring may stay full before sending fails.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

impl Socket {
    /// Sends copies of Ethernet frames, with one system call for many. It waits for room on the
    /// queue, which a program's `XDP_TX` shares.
    ///
    /// # Errors
    /// If a frame is under 14 bytes or over the MTU, the link is down or stuck, or the driver
    /// refuses. The frames before that one have been sent, or counted as lost.
    /// [`ErrorKind::Filtered`] if its group's filters refused any frames. All the others have then
    /// been sent.
    pub fn send(&self, packets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        let (mut packets, mut batch) = (packets.into_iter(), Vec::with_capacity(BATCH));
        let mut refused = 0;
        loop {
            // The caller's iterator must not run under the worker's lock.
            batch.clear();
            batch.extend(packets.by_ref().take(BATCH));
            match self.filters(Direction::Egress) {
                None => self.send_batch(&batch)?,
                Some(filtered) => refused += self.send_filtered(filtered, &batch)?,
            }
            if batch.len() < BATCH {
                return self.unless_refused(refused);
            }
        }
    }

    pub(super) fn send_batch(&self, mut packets: &[impl AsRef<[u8]>]) -> Result<()> {
        let mut stuck_since = None;
        loop {
            let mut worker = self.worker.lock();
            worker.ifaces[self.iface].failure.clone().map_or(Ok(()), Err)?;
            if let Err(error) = worker.check_wake_ups(self.at, REFUSAL_TIME) {
                drop(worker);
                self.plane.control().check_wake_ups(REFUSAL_TIME);
                return Err(error.about(&self.name));
            }
            let (iface, is_refused) =
                (&worker.ifaces[self.iface], worker.queues[self.at].refused_since.is_some());
            if !worker.can_send(self.at) {
                let problem = "cannot send: this queue only receives; see `ethtool -l`";
                return Err(self.error(ErrorKind::Unsupported, problem));
            }
            let lengths = MIN_FRAME_LEN..=iface.longest as usize;
            let fitting =
                packets.iter().take_while(|it| lengths.contains(&it.as_ref().len())).count();
            if let Some(packet) = packets.first().filter(|_| fitting == 0) {
                return Err(self.bad_length(packet.as_ref().len(), *lengths.end()));
            }
            let sent =
                if iface.is_up { worker.send_copies(self.at, &packets[..fitting]) } else { 0 };
            let (unsent, is_up) = (worker.flush(), worker.ifaces[self.iface].is_up);
            drop(worker);
            packets = &packets[sent..];
            // Unsent packets need another wake-up, which no other thread may give.
            if packets.is_empty() && !unsent {
                return Ok(());
            }
            let waited = stuck_since.get_or_insert_with(Instant::now).elapsed();
            if sent > 0 {
                stuck_since = None;
            } else if packets.is_empty() && waited > 10 * RETRY && !is_refused {
                return Ok(());
            } else if waited > SEND_TIMEOUT {
                let problem = match is_up {
                    true => "cannot send: the transmit queue is stuck; check the link's other end",
                    false => "cannot send: the link is down; set it up, and check its other end",
                };
                return Err(self.error(ErrorKind::Io, problem));
            } else if waited > RETRY {
                thread::sleep(RETRY);
            } else {
                thread::yield_now();
            }
        }
    }

    pub(super) fn longest(&self) -> usize {
        self.worker.lock().ifaces[self.iface].longest as usize
    }

    pub(super) fn bad_length(&self, len: usize, longest: usize) -> Error {
        let problem =
            format!("cannot send {len} bytes: its MTU allows {MIN_FRAME_LEN} to {longest}");
        self.error(ErrorKind::BadArgument, problem)
    }
}
