//! An interface of the host's.

use std::io::IoSlice;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use xdplane_io::host::{self, Link, Tap, TapQueue};
use xdplane_io::port::{Binding, Port, Umem, Xsk};
use xdplane_kernel::{Origin, Steering};

use super::refusals::{cannot_bind, from_kernel, kind_of, system};
use super::{Device, Feed, RELEASE_TIME, State};
use crate::attach::{Interface, Mode, Occupant};
use crate::live::builder::Settings;
use crate::live::lane::Host;
use crate::{Error, ErrorKind, Result};

const RETRY_AFTER: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(in crate::live) struct Real {
    /// As it was at first, so that renaming the interface does not hide it from its users.
    name: String,
    link: Interface,
    namespace: u64,
    steering: Option<Steering>,
    /// Whether the steering program is in place. A program in the kernel may take precedence.
    is_fed: bool,
    lapses: u32,
    /// Those of steering programs that have gone.
    unclaimed: u64,
    tap: Option<Tap>,
}

impl Real {
    pub fn named(name: &str) -> Result<Self> {
        Self::new(Interface::named(name)?)
    }

    pub fn numbered(index: u32) -> Result<Self> {
        Self::new(Interface(Link::by_index(index).map_err(system)?))
    }

    fn new(link: Interface) -> Result<Self> {
        if !link.0.is_ethernet {
            let problem =
                "it is not an Ethernet interface, and AF_XDP carries only Ethernet frames";
            return Err(Error::new(ErrorKind::Unsupported, problem).about(link.name()));
        }
        let namespace = host::namespace_id().map_err(system)?;
        Ok(Self {
            name: link.name().into(),
            link,
            namespace,
            steering: None,
            is_fed: false,
            lapses: 0,
            unclaimed: 0,
            tap: None,
        })
    }

    /// In another namespace its number would mean another interface.
    fn check_namespace(&self) -> Result<()> {
        if host::namespace_id().map_err(system)? == self.namespace {
            return Ok(());
        }
        let problem = "it is in another network namespace; call from a thread that is in there";
        Err(Error::new(ErrorKind::BadArgument, problem))
    }

    fn occupant(&self) -> Option<Occupant> {
        self.link.occupants().into_iter().find(|program| program.mode() != Mode::Offloaded)
    }

    fn steering(&mut self) -> Result<&mut Steering> {
        let gone = || Error::new(ErrorKind::Io, "it has been given back to the host");
        self.steering.as_mut().ok_or_else(gone)
    }

    /// Reads the interface again, and puts the steering program back if it can. False if the
    /// interface is gone.
    fn refresh(&mut self) -> Result<bool> {
        let Some(link) = Interface::at(self.index())? else { return Ok(false) };
        self.link = link;
        let attached = self.link.0.xdp.first().map(|program| program.id);
        if let Some(steering) = &mut self.steering {
            self.is_fed = steering.resume(attached).map_err(from_kernel)?;
            self.lapses += u32::from(self.is_fed && attached.is_none());
            // Another tool's program has gone, and its map of sockets with it.
            if !self.is_fed && matches!(steering.origin(), Origin::Program { .. }) {
                self.release();
            }
        }
        Ok(true)
    }

    fn attach(&mut self, alone: bool, settings: &Settings) -> Result<Steering> {
        use xdplane_kernel::Errno as Kernel;
        let mode = settings.mode.map(Mode::for_kernel).transpose()?;
        let deadline = Instant::now() + RELEASE_TIME;
        loop {
            self.state()?;
            let occupant = self.occupant();
            let attempt = match &occupant {
                Some(program) if !alone => Steering::join(program.id()),
                _ => Steering::attach(self.index(), mode),
            };
            let error = match attempt {
                Ok(steering) => return Ok(steering),
                Err(error) => error,
            };
            // Another process came or went just then, or one that has ended has yet to let go.
            let is_ours = occupant.as_ref().is_none_or(|it| it.name() == Some("xdplane_direct"));
            let may_pass = error.errno() == Some(Kernel::ENOENT)
                || is_ours && matches!(error.errno(), Some(Kernel::EBUSY | Kernel::EEXIST));
            let has_time = Instant::now() < deadline;
            match occupant {
                _ if has_time && may_pass => thread::sleep(RETRY_AFTER),
                Some(program) if has_time && program.leaves_soon() => {}
                Some(program) => return Err(program.in_the_way(self.name())),
                None => return Err(from_kernel(error)),
            }
        }
    }
}

impl Device for Real {
    fn name(&self) -> &str {
        &self.name
    }

    fn index(&self) -> u32 {
        self.link.index()
    }

    fn is_real(&self) -> bool {
        true
    }

    fn is_veth(&self) -> bool {
        self.link.is_veth()
    }

    fn state(&mut self) -> Result<Option<State>> {
        self.check_namespace()?;
        let was_fed = self.is_fed;
        let mut exists = self.refresh()?;
        // A program that was detached just after the interface was read would seem to be in its
        // own way.
        if was_fed && !self.is_fed {
            exists = self.refresh()?;
        }
        let Link { mtu, rx_queues: queues, tx_queues, is_up, has_carrier, .. } = self.link.0;
        let is_up = is_up && has_carrier;
        Ok(exists.then_some(State { mtu, queues, tx_queues, lapses: self.lapses, is_up }))
    }

    fn open(
        &mut self,
        queue: u32,
        umem: &Arc<Umem>,
        multi_buffer: bool,
        settings: &Settings,
        patience: Duration,
    ) -> Result<Box<dyn Port>> {
        self.check_namespace()?;
        // Generic XDP has no zero-copy, and a device cannot write a frame that crosses pages.
        let must_copy =
            !settings.frame_size.is_power_of_two() || self.mode() == Some(Mode::Generic);
        let binding = Binding {
            interface: self.link.index(),
            queue,
            ring_size: settings.ring_size,
            fill_size: settings.receive_quota(),
            zero_copy: settings.zero_copy.or(must_copy.then_some(false)),
            multi_buffer,
            unaligned: settings.unaligned,
            busy_poll: settings.busy_poll,
        };
        let deadline = Instant::now() + patience;
        loop {
            match Xsk::bind(umem, binding) {
                Ok(socket) => return Ok(Box::new(socket)),
                Err(cause) => match Errno::from_io_error(&cause) {
                    Some(Errno::BUSY | Errno::NOBUFS) if Instant::now() < deadline => {
                        thread::sleep(RETRY_AFTER);
                    }
                    _ => return Err(cannot_bind(&cause, &binding, umem)),
                },
            }
        }
    }

    fn take_over(
        &mut self,
        alone: bool,
        settings: &Settings,
        notify: &dyn Fn(String),
    ) -> Result<Feed> {
        if self.steering.is_none() {
            let steering = self.attach(alone, settings)?;
            if let Some(reason) = steering.fallback() {
                notify(format!("XDP runs in generic mode, which is slower: {reason}"));
            }
            self.steering = Some(steering);
        }
        self.state()?;
        let is_ours = self.is_fed && *self.steering()?.origin() == Origin::Own;
        match self.occupant() {
            Some(program) if alone && !is_ours => Err(program.in_the_way(self.name())),
            _ => Ok(self.feed().unwrap_or(Feed::Direct)),
        }
    }

    fn steer(&mut self, queue: u32, to: Option<BorrowedFd<'_>>) -> Result<()> {
        let steering = self.steering()?;
        to.map_or_else(|| steering.remove(queue), |fd| steering.insert(queue, fd))
            .map_err(from_kernel)
    }

    fn set_closed(&mut self, closed: bool) -> Result<()> {
        self.steering()?.set_closed(closed).map_err(from_kernel)
    }

    fn release(&mut self) {
        self.unclaimed = self.unclaimed();
        self.steering = None;
    }

    fn unclaimed(&self) -> u64 {
        self.unclaimed + self.steering.as_ref().map_or(0, Steering::unclaimed)
    }

    fn hosts(&mut self, lanes: usize) -> Result<Vec<Box<dyn Host>>> {
        self.check_namespace()?;
        let tap = Tap::open(&self.link.0, lanes).map_err(|cause| {
            let fix = "passing packets to the host needs CAP_NET_ADMIN, /dev/net/tun and tc's mirred \
                       action; `--pass drop` and `--pass IFACE` do not";
            Error::new(kind_of(&cause), format!("{cause}; {fix}"))
        })?;
        let tap = self.tap.insert(tap);
        Ok((0..lanes).map(|lane| Box::new(tap.queue(lane)) as Box<dyn Host>).collect())
    }

    fn feed(&self) -> Option<Feed> {
        let is_direct =
            self.is_fed && !matches!(self.steering.as_ref()?.origin(), Origin::Program { .. });
        let other = (!is_direct).then(|| self.occupant()).flatten();
        self.steering
            .as_ref()
            .map(|_| other.map_or(Feed::Direct, |it| Feed::Program(it.to_string())))
    }

    fn mode(&self) -> Option<Mode> {
        self.steering.as_ref().and_then(|_| self.occupant()).map(|program| program.mode())
    }
}

impl Host for TapQueue {
    fn take(&self, packet: &[u8]) -> bool {
        self.write(&[IoSlice::new(packet)]).is_ok()
    }
}
