//! One queue of an interface, for an application.

use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use xdplane_io::{Bell, MIN_FRAME_LEN};

use super::batch::Held;
use super::control::Claim;
use super::filtered::Filtered;
use super::lane::Lane;
use super::patience::Patience;
use super::worker::RETRY;
use super::{BATCH, Batch, Plane};
use crate::groups::Group;
use crate::{Direction, Error, ErrorKind, Loss, Result, Verdict};

/// How long a full transmit ring may stay full before sending fails.
const SEND_PATIENCE: Duration = Duration::from_secs(5);

/// How packets reach a [`Socket`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Receive {
    /// It gets every packet of its queue, and the engine runs nothing.
    ///
    /// Linux feeds AF_XDP only through a program, so a real interface still has the shortest one.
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
    pub(super) fn new(plane: &Plane, interface: String, queue: u32) -> Self {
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

/// Receives from and sends on one queue of an interface, a batch at a time.
///
/// The thread that calls [`receive`](Self::receive) does the queue's work, an attached program's
/// too. If it stays away for some tens of milliseconds, a worker keeps the program running.
pub struct Socket {
    pub(super) lane: Arc<Mutex<Lane>>,
    /// The queue's place in the lane.
    pub(super) at: usize,
    side: usize,
    name: String,
    queue: u32,
    receives: bool,
    pub(super) held: Held,
    pub(super) filtered: Option<Filtered>,
    signal: Arc<OwnedFd>,
    bell: Bell,
    patience: Patience,
    plane: Plane,
}

impl Socket {
    /// Binds a socket in the default mode, on a [`Plane`] of its own.
    pub fn bind(interface: &str, queue: u32) -> Result<Self> {
        let plane = Plane::builder().interface(interface).open()?;
        let name = plane.control().interfaces[0].device.name().to_owned();
        plane.socket(name, queue).bind()
    }

    /// The plane that it belongs to, which has its counters.
    pub fn plane(&self) -> &Plane {
        &self.plane
    }

    /// How packets reach it now. That changes as programs are attached and detached.
    pub fn mode(&self) -> Receive {
        self.plane.control().receive_mode(self.side)
    }

    /// Waits for packets, but for no longer than `timeout`: the batch is then empty.
    /// The frames of the batch before are used again.
    ///
    /// # Errors
    /// If the interface has been deleted, the plane is closed, or the socket only sends.
    #[inline]
    pub fn receive(&mut self, timeout: Duration) -> Result<Batch<'_>> {
        if self.poll() == Polled::Packets {
            return Ok(Batch::new(self));
        }
        self.wait(timeout)?;
        Ok(Batch::new(self))
    }

    #[inline]
    fn poll(&mut self) -> Polled {
        match self.take_waiting() {
            Polled::Packets if self.filters(Direction::Ingress).is_some() => self.filter_received(),
            polled => polled,
        }
    }

    #[inline(never)]
    fn filter_received(&mut self) -> Polled {
        let refused =
            self.filtered.as_ref().map_or(0, |it| it.sift(Direction::Ingress, &mut self.held));
        self.count_refused(refused);
        match self.held.is_empty() {
            true => Polled::Nothing { served: true, unsent: false },
            false => Polled::Packets,
        }
    }

    pub(super) fn count_refused(&self, packets: usize) {
        if packets > 0 {
            self.lane.lock().sides[self.side].lose(Loss::Filtered, packets);
        }
    }

    pub(super) fn longest(&self) -> usize {
        self.lane.lock().sides[self.side].longest as usize
    }

    #[inline]
    fn take_waiting(&mut self) -> Polled {
        let lane = &mut *self.lane.lock();
        self.held.give_back(&mut lane.pool);
        let served =
            if self.receives { lane.serve_reader(self.at, self.held.pieces_mut()) } else { 0 };
        self.patience.earn(served);
        let unsent = lane.flush();
        match self.held.make_whole(&mut lane.pool) {
            true => Polled::Packets,
            false => Polled::Nothing { served: served > 0, unsent },
        }
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        if !self.receives {
            return Err(self.error(ErrorKind::BadArgument, "this socket was bound only to send"));
        }
        let start = Instant::now();
        while let Polled::Nothing { served, unsent } = self.poll() {
            self.lane.lock().sides[self.side].failure.clone().map_or(Ok(()), Err)?;
            let left = timeout.saturating_sub(start.elapsed());
            if left.is_zero() {
                break;
            } else if served {
                continue;
            } else if self.plane.common().is_at_limit() {
                self.bell.wait(&[] as &[OwnedFd], Some(left.min(RETRY)));
            } else if !self.patience.has_run_out() {
                Patience::pause();
            } else if self.lane.lock().prepare_reader_sleep(self.at) {
                self.bell.wait(&[&self.signal], Some(if unsent { left.min(RETRY) } else { left }));
            }
        }
        Ok(())
    }

    /// Sends copies of Ethernet frames, with one system call for many. It waits for room on the
    /// queue, which a program's `XDP_TX` shares.
    ///
    /// # Errors
    /// If a frame is under 14 bytes or over the MTU, or the link is down or stuck. The frames
    /// before that one have been sent. [`ErrorKind::Filtered`] if its group's filters refused any
    /// frames. All the others have then been sent.
    pub fn send(&self, packets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        let (mut packets, mut batch) = (packets.into_iter(), Vec::with_capacity(BATCH));
        let mut refused = 0;
        loop {
            // The caller's iterator must not run under the lane's lock.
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
            let mut lane = self.lane.lock();
            let side = &lane.sides[self.side];
            side.failure.clone().map_or(Ok(()), Err)?;
            if !lane.can_send(self.at) {
                let problem = "cannot send: this queue only receives; see `ethtool -l`";
                return Err(self.error(ErrorKind::Unsupported, problem));
            }
            let lengths = MIN_FRAME_LEN..=side.longest as usize;
            let fitting =
                packets.iter().take_while(|it| lengths.contains(&it.as_ref().len())).count();
            if let Some(packet) = packets.first().filter(|_| fitting == 0) {
                return Err(self.misfit(packet.as_ref().len(), *lengths.end()));
            }
            let sent = if side.is_up { lane.send_copies(self.at, &packets[..fitting]) } else { 0 };
            let (unsent, is_up) = (lane.flush(), lane.sides[self.side].is_up);
            drop(lane);
            packets = &packets[sent..];
            // Nobody else may come to ring the doorbell again.
            if packets.is_empty() && !unsent {
                return Ok(());
            }
            let waited = stuck_since.get_or_insert_with(Instant::now).elapsed();
            if sent > 0 {
                stuck_since = None;
            } else if packets.is_empty() && waited > 10 * RETRY {
                return Ok(());
            } else if waited > SEND_PATIENCE {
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

    pub(super) fn misfit(&self, len: usize, longest: usize) -> Error {
        let problem =
            format!("cannot send {len} bytes: its MTU allows {MIN_FRAME_LEN} to {longest}");
        self.error(ErrorKind::BadArgument, problem)
    }

    pub(super) fn error(&self, kind: ErrorKind, problem: impl fmt::Display) -> Error {
        Error::new(kind, problem).about(&self.name)
    }
}

#[derive(PartialEq, Eq)]
enum Polled {
    Packets,
    /// A program may have `served` packets that went elsewhere.
    Nothing {
        served: bool,
        unsent: bool,
    },
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.held.give_back(&mut self.lane.lock().pool);
        if self.receives {
            self.plane.control().unbind(self.side, self.queue);
        }
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut socket = f.debug_struct("Socket");
        socket.field("interface", &self.name).field("queue", &self.queue).finish_non_exhaustive()
    }
}
