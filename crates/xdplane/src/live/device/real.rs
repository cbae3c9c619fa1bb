//! An interface of the host's.

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use xdplane_io::host::{self, Link, Tap, TapQueue, XdpMode};
use xdplane_io::port::{Binding, Port, Umem, Xsk};
use xdplane_kernel::{Mode, Origin, ProgramHandle, Steering};

use super::{Device, Feed, State};
use crate::error::list;
use crate::live::builder::Settings;
use crate::live::lane::Host;
use crate::{Error, ErrorKind, Result};

/// Linux frees a closed socket's queue and its locked memory in the background.
const RELEASE_TIME: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(in crate::live) struct Real {
    link: Link,
    namespace: u64,
    steering: Option<Steering>,
    /// Whether the steering program is in place. A program in the kernel may take precedence.
    is_fed: bool,
    /// Those of steering programs that have gone.
    unclaimed: u64,
    tap: Option<Tap>,
}

impl Real {
    pub fn named(name: &str) -> Result<Self> {
        Self::new(Link::by_name(name).map_err(|cause| not_found(name, &cause))?)
    }

    pub fn numbered(index: u32) -> Result<Self> {
        Self::new(Link::by_index(index).map_err(system)?)
    }

    fn new(link: Link) -> Result<Self> {
        if !link.is_ethernet {
            let problem =
                "it is not an Ethernet interface, and AF_XDP carries only Ethernet frames";
            return Err(Error::new(ErrorKind::Unsupported, problem).about(&link.name));
        }
        let namespace = host::namespace_id().map_err(system)?;
        Ok(Self { link, namespace, steering: None, is_fed: false, unclaimed: 0, tap: None })
    }

    /// In another namespace its number would mean another interface.
    fn check_namespace(&self) -> Result<()> {
        if host::namespace_id().map_err(system)? == self.namespace {
            return Ok(());
        }
        let problem = "it is in another network namespace; call from a thread that is in there";
        Err(Error::new(ErrorKind::BadArgument, problem))
    }

    fn attached(&self) -> Option<u32> {
        self.link
            .xdp
            .iter()
            .find(|program| program.mode != XdpMode::Offloaded)
            .map(|program| program.id)
    }

    fn steering(&mut self) -> Result<&mut Steering> {
        let gone = || Error::new(ErrorKind::Io, "it has been given back to the host");
        self.steering.as_mut().ok_or_else(gone)
    }

    fn attach(&mut self, alone: bool, settings: &Settings) -> Result<Steering> {
        let mode = settings.native.map(|native| if native { Mode::Native } else { Mode::Generic });
        let deadline = Instant::now() + RELEASE_TIME;
        loop {
            self.state()?;
            let attempt = match self.attached() {
                None => Steering::attach(self.link.index, mode),
                // A run that has just ended may not have let go yet.
                Some(id)
                    if alone
                        && Instant::now() < deadline
                        && describe(id).contains("xdplane_direct") =>
                {
                    thread::sleep(Duration::from_millis(10));
                    continue;
                }
                Some(id) if alone => return Err(taken_by(id)),
                Some(id) => Steering::join(id),
            };
            let error = match attempt {
                Ok(steering) => return Ok(steering),
                Err(error) => error,
            };
            // Another process attached or detached its program just then.
            let raced = error.errno().is_some_and(|errno| {
                use xdplane_kernel::Errno as Kernel;
                matches!(errno, Kernel::EBUSY | Kernel::EEXIST | Kernel::ENOENT)
            });
            match (self.attached(), &error) {
                _ if raced && Instant::now() < deadline => thread::sleep(Duration::from_millis(10)),
                (Some(id), xdplane_kernel::Error::Unsupported(_)) => return Err(taken_by(id)),
                _ => return Err(from_kernel(error)),
            }
        }
    }
}

impl Device for Real {
    fn name(&self) -> &str {
        &self.link.name
    }

    fn index(&self) -> u32 {
        self.link.index
    }

    fn is_real(&self) -> bool {
        true
    }

    fn is_veth(&self) -> bool {
        self.link.kind.as_deref() == Some("veth")
    }

    fn state(&mut self) -> Result<Option<State>> {
        self.check_namespace()?;
        self.link = match Link::by_index(self.link.index) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found.map_err(system)?,
        };
        let attached = self.attached();
        if let Some(steering) = &mut self.steering {
            self.is_fed = steering.resume(attached).map_err(from_kernel)?;
            // Another tool's program has gone, and its map of sockets with it.
            if !self.is_fed && matches!(steering.origin(), Origin::Program { .. }) {
                self.release();
            }
        }
        let Link { mtu, rx_queues, is_up, has_carrier, .. } = self.link;
        Ok(Some(State { mtu, queues: rx_queues, is_up: is_up && has_carrier }))
    }

    fn open(
        &mut self,
        queue: u32,
        umem: &Arc<Umem>,
        multi_buffer: bool,
        settings: &Settings,
    ) -> Result<Box<dyn Port>> {
        self.check_namespace()?;
        // Generic XDP has no zero-copy, and a device cannot write a frame that crosses pages.
        let must_copy =
            !settings.frame_size.is_power_of_two() || self.xdp_mode() == Some("generic");
        let binding = Binding {
            interface: self.link.index,
            queue,
            ring_size: settings.ring_size,
            fill_size: settings.receive_quota(),
            zero_copy: settings.zero_copy.or(must_copy.then_some(false)),
            multi_buffer,
            unaligned: settings.unaligned,
            busy_poll: settings.busy_poll,
        };
        let deadline = Instant::now() + RELEASE_TIME;
        loop {
            match Xsk::bind(umem, binding) {
                Ok(socket) => return Ok(Box::new(socket)),
                Err(cause) => match Errno::from_io_error(&cause) {
                    Some(Errno::BUSY | Errno::NOBUFS) if Instant::now() < deadline => {
                        thread::sleep(Duration::from_millis(5));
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
        match self.attached() {
            Some(id) if alone && !is_ours => Err(taken_by(id)),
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
        let tap = Tap::open(&self.link, lanes).map_err(|cause| {
            let fix = "passing packets to the host needs CAP_NET_ADMIN, /dev/net/tun and tc's mirred \
                       action; `--pass drop` and `--pass IFACE` do not";
            Error::new(kind_of(&cause), format!("{cause}; {fix}"))
        })?;
        let tap = self.tap.insert(tap);
        Ok((0..lanes).map(|lane| Box::new(tap.queue(lane)) as Box<dyn Host>).collect())
    }

    fn feed(&self) -> Option<Feed> {
        Some(match (self.steering.as_ref()?.origin(), self.attached()) {
            (Origin::Program { id, .. }, _) => Feed::Program(describe(*id)),
            (_, Some(id)) if !self.is_fed => Feed::Program(describe(id)),
            _ => Feed::Direct,
        })
    }

    fn xdp_mode(&self) -> Option<&'static str> {
        self.steering.as_ref()?;
        let is_generic = self.link.xdp.first()?.mode == XdpMode::Generic;
        Some(if is_generic { "generic" } else { "native" })
    }
}

impl Host for TapQueue {
    fn take(&self, packet: &[u8]) -> bool {
        self.write(&[IoSlice::new(packet)]).is_ok()
    }
}

fn describe(program: u32) -> String {
    match ProgramHandle::by_id(program).and_then(|handle| handle.info()) {
        Ok(info) => format!("`{}` (id {program})", info.name),
        Err(_) => format!("(id {program})"),
    }
}

fn taken_by(program: u32) -> Error {
    let problem = format!(
        "an XDP program already exists on it, {}, and xdplane displaces none; detach that first",
        describe(program)
    );
    Error::new(ErrorKind::AlreadyExists, problem)
}

fn not_found(name: &str, cause: &io::Error) -> Error {
    match (cause.kind(), Link::all()) {
        (io::ErrorKind::NotFound, Ok(links)) => {
            let names = list(links.iter().map(|link| link.name.as_str()));
            let message = format!("there is no such interface as `{name}`; choose from: {names}");
            Error::new(ErrorKind::NotFound, message)
        }
        _ => Error::new(ErrorKind::Io, cause).about(name),
    }
}

const PRIVILEGES: &str = "receiving through AF_XDP needs root, or CAP_NET_RAW, CAP_NET_ADMIN and \
                          CAP_BPF outside any user namespace";

fn from_kernel(error: xdplane_kernel::Error) -> Error {
    match error.errno() {
        Some(errno @ xdplane_kernel::Errno::EPERM) => {
            let message =
                format!("cannot attach the program that feeds sockets: {errno}; {PRIVILEGES}");
            Error::new(ErrorKind::Privilege, message)
        }
        _ => Error::from_kernel(error),
    }
}

fn kind_of(cause: &io::Error) -> ErrorKind {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => ErrorKind::Privilege,
        _ => ErrorKind::Io,
    }
}

fn system(cause: io::Error) -> Error {
    Error::new(kind_of(&cause), cause)
}

fn cannot_bind(cause: &io::Error, binding: &Binding, umem: &Umem) -> Error {
    let memlock = format!(
        "each queue locks {} MiB; raise the limit (ulimit -l), add CAP_IPC_LOCK or lower --ring-size",
        umem.size().div_ceil(1 << 20)
    );
    let (kind, fix) = match Errno::from_io_error(cause) {
        Some(Errno::BUSY) => (
            ErrorKind::AlreadyExists,
            "an AF_XDP socket already exists on this queue; end the process that has it",
        ),
        Some(Errno::PERM) if binding.busy_poll => (
            ErrorKind::Privilege,
            "AF_XDP needs root or CAP_NET_RAW, and busy polling CAP_NET_ADMIN",
        ),
        Some(Errno::PERM | Errno::ACCESS) => {
            (ErrorKind::Privilege, "AF_XDP needs root or CAP_NET_RAW")
        }
        Some(Errno::NOBUFS | Errno::NOMEM) => (ErrorKind::Limit, &*memlock),
        Some(Errno::AFNOSUPPORT) => {
            (ErrorKind::Unsupported, "this kernel lacks CONFIG_XDP_SOCKETS")
        }
        Some(Errno::OPNOTSUPP) if binding.zero_copy == Some(true) => {
            (ErrorKind::Unsupported, "the driver has no zero-copy; leave out --zero-copy")
        }
        Some(Errno::INVAL) if binding.multi_buffer => (
            ErrorKind::Unsupported,
            "packets that span several frames need Linux 6.6; lower the MTU to 3,822 or less",
        ),
        Some(Errno::INVAL) => (ErrorKind::Unsupported, "check that the queue exists (ethtool -l)"),
        _ => (ErrorKind::Io, "check the interface (ip link)"),
    };
    Error::new(
        kind,
        format!("queue {}: cannot bind an AF_XDP socket: {cause}; {fix}", binding.queue),
    )
}
