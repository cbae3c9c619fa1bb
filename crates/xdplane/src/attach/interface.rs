//! Interfaces, and the programs on them, whoever attached those.

use crate::types::bail;
use std::net::IpAddr;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use xdplane_abi::remedy::Remedy;
use xdplane_io::host::{self, XdpMode};
use xdplane_kernel::{Link, LinkTarget, ProgramHandle, Steering};

use crate::{Error, ErrorKind, Result};

/// The key of the note that holds the id of a dummy program attached by netlink.
pub(super) const DUMMY_NOTE: &str = "undo-helper";

/// How a program is attached. Where a mode is asked for, it applies to the XDP programs or to the
/// tc programs, and the others get the best mode that Linux has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// XDP in the driver.
    Native,
    /// XDP in the network stack, which works with any driver and is slower.
    Generic,
    /// XDP on the NIC. Only other tools attach in this mode.
    Offloaded,
    /// tc through a link, which needs Linux 6.6. Such programs run before any clsact filter.
    Tcx,
    /// tc as a filter on a clsact qdisc, which works with any kernel.
    Clsact,
}

/// `native`, `generic`, `offloaded`, `tcx` or `clsact`.
impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Native => "native",
            Self::Generic => "generic",
            Self::Offloaded => "offloaded",
            Self::Tcx => "tcx",
            Self::Clsact => "clsact",
        })
    }
}

impl Mode {
    /// Whether it is a mode for tc programs, and not for XDP.
    pub fn is_for_tc(self) -> bool {
        matches!(self, Self::Tcx | Self::Clsact)
    }

    pub(crate) fn for_kernel(self) -> Result<xdplane_kernel::Mode> {
        match self {
            Self::Native => Ok(xdplane_kernel::Mode::Native),
            Self::Generic => Ok(xdplane_kernel::Mode::Generic),
            Self::Offloaded => {
                bail!(Unsupported, "xdplane does not offload programs; use native or generic mode")
            }
            Self::Tcx | Self::Clsact => {
                bail!(BadArgument, "{self} is a mode for tc programs; use native or generic mode")
            }
        }
    }
}

/// A snapshot of a network interface. Reading one needs no privilege.
#[derive(Clone, Debug)]
pub struct Interface {
    pub(crate) link: host::Link,
}

/// An XDP program on an [`Interface`]. It displays as its name, id and mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Occupant {
    index: u32,
    id: u32,
    name: Option<String>,
    mode: Mode,
    is_helper: bool,
}

impl Interface {
    /// Finds one by any of its names.
    pub fn named(name: &str) -> Result<Self> {
        host::Link::by_name(name).map(|link| Self { link }).map_err(from_host)
    }

    /// Every interface, in the order of their indices.
    pub fn all() -> Result<Vec<Self>> {
        Ok(all_links()?.into_iter().map(|link| Self { link }).collect())
    }

    /// The interface as it is now, unless it has left this network namespace.
    pub(crate) fn at(index: u32) -> Result<Option<Self>> {
        match host::Link::by_index(index) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(|link| Some(Self { link })).map_err(from_host),
        }
    }

    /// Its main name.
    pub fn name(&self) -> &str {
        &self.link.name
    }

    /// Its ifindex.
    pub fn index(&self) -> u32 {
        self.link.index
    }

    /// Whether it is up and has a carrier.
    pub fn is_up(&self) -> bool {
        self.link.is_up && self.link.has_carrier
    }

    /// An address through which the host is reached over this interface, such as `10.0.0.1`, or
    /// `10.0.0.1 on br0` if it belongs to a bridge, bond, VLAN or the like above the interface.
    /// IPv6 link-local addresses do not count.
    pub fn host_address(&self) -> Result<Option<String>> {
        let addresses = host::Routing::new().and_then(|mut routing| routing.addresses());
        let mut addresses = addresses.map_err(from_host)?;
        addresses.retain(|it| !matches!(it.ip, IpAddr::V6(ip) if ip.is_unicast_link_local()));
        let of = |index| addresses.iter().find(|it| it.interface == index).map(|it| it.ip);
        if let Some(own) = of(self.index()) {
            return Ok(Some(own.to_string()));
        }
        let all = all_links()?;
        let mut uppers = self.link.uppers(&all).into_iter();
        Ok(uppers.find_map(|upper| Some(format!("{} on {}", of(upper.index)?, upper.name))))
    }

    /// The XDP programs on it: one at most, unless another is offloaded.
    pub fn occupants(&self) -> Vec<Occupant> {
        let occupant = |&host::XdpProgram { id, mode }: &host::XdpProgram| {
            let name = ProgramHandle::by_id(id).and_then(|program| program.info()).ok();
            let mode = match mode {
                XdpMode::Native => Mode::Native,
                XdpMode::Generic => Mode::Generic,
                XdpMode::Offloaded => Mode::Offloaded,
            };
            let name = name.map(|info| info.name);
            let is_helper = name.as_deref() == Some(ProgramHandle::PASSING)
                || self.link.notes(DUMMY_NOTE).any(|dummy| dummy == id);
            Occupant { index: self.index(), id, name, mode, is_helper }
        };
        self.link.xdp.iter().map(occupant).collect()
    }

    /// The queues on which an AF_XDP socket of any process receives, through xdplane's program or
    /// one with libxdp's `xsks_map`. `None` if there is no such program, or without the privilege
    /// to ask it.
    pub fn socket_queues(&self) -> Option<Vec<u32>> {
        let mut programs = self.link.xdp.iter();
        programs.find_map(|program| Steering::fed_queues(program.id, self.link.queues().rx).ok()?)
    }

    /// Fails if it has a program that cannot be displaced and is not about to be detached.
    pub(crate) fn check_vacant(&self) -> Result<()> {
        let stays = |it: &Occupant| {
            it.mode != Mode::Offloaded
                && !it.is_helper
                && !Steering::gives_way(it.id).unwrap_or(false)
                && !it.wait_for_detach()
        };
        let (occupant, name) = (self.occupants().into_iter().find(stays), self.name());
        occupant.map_or(Ok(()), |occupant| Err(occupant.conflict(name).about(name)))
    }

    /// The id of its program, if that is only a dummy.
    pub(crate) fn dummy(&self) -> Option<u32> {
        self.occupants().iter().find(|it| it.is_helper).map(Occupant::id)
    }

    /// Whether its native program runs on the ports beneath it, and so sees their numbers and
    /// queues.
    pub(crate) fn delegates_xdp(&self) -> bool {
        match self.link.kind.as_deref() {
            Some(kind) => matches!(kind, "bond" | "team"),
            None => self.link.driver().is_some_and(|driver| driver == "hv_netvsc"),
        }
    }

    /// Fails if a native program must not send out of it.
    pub(super) fn check_xdp_queues(&self) -> Result<()> {
        let cpus = xdplane_kernel::possible_cpus().map_or(u32::MAX, |cpus| cpus.len() as u32);
        if !self.link.lacks_xdp_queues(cpus) {
            return Ok(());
        }
        let name = self.name();
        bail!(
            Unsupported,
            "virtio_net can crash Linux when a native program sends out of {name}, which has more \
             queues than CPUs and too few to spare (`ethtool -L {name} combined {cpus}` avoids \
             that)"
        )
    }

    /// Asks Linux why it refuses a program in native mode.
    pub(crate) fn refusal_probe(&self) -> impl Fn(&ProgramHandle) -> Option<String> {
        |program| self.link.why_not_native(program.descriptor())
    }

    pub(crate) fn is_veth(&self) -> bool {
        is_veth(&self.link)
    }

    /// Whether it is a veth, or is stacked on one.
    pub(crate) fn is_over_veth(&self) -> bool {
        self.is_veth()
            || self.link.lowers(&all_links().unwrap_or_default()).into_iter().any(is_veth)
    }
}

impl Occupant {
    /// The kernel's id for the program, as `bpftool` shows it.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The first 15 bytes of its name. Linux shows it only to processes with `CAP_SYS_ADMIN`.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The id of the bpf_link that holds it, if Linux shows one. A program without a link was
    /// attached by netlink, and stays even after the process that attached it has ended.
    pub fn link(&self) -> Option<u32> {
        let links = Link::of_program(self.id).ok()?.into_iter().filter_map(|link| link.info().ok());
        links.filter(|it| it.target == LinkTarget::Interface(self.index)).map(|it| it.id).next()
    }

    /// Whether it is xdplane's dummy program, which passes everything and exists only so that
    /// another interface can redirect to this one. Any other program of xdplane's displaces it.
    pub fn is_helper(&self) -> bool {
        self.is_helper
    }

    /// Whether it is one of the programs that deliver packets to xdplane's AF_XDP sockets.
    pub(crate) fn feeds_sockets(&self) -> bool {
        matches!(self.name(), Some("xdplane_direct" | "xdplane_engine"))
    }

    /// Where it runs.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Waits briefly for it to be detached, and returns whether it was. A link outlives its owner
    /// while that process is exiting, or while another process holds a descriptor for it.
    pub(crate) fn wait_for_detach(&self) -> bool {
        const GRACE: Duration = Duration::from_millis(500);
        const PAUSE: Duration = Duration::from_millis(5);
        let deadline = Instant::now() + GRACE;
        while let Ok(Some(interface)) = Interface::at(self.index) {
            let has_left = interface.link.xdp.iter().all(|program| program.id != self.id);
            if has_left || Instant::now() >= deadline {
                return has_left;
            }
            thread::sleep(PAUSE);
        }
        false
    }

    /// The error for an interface that this program occupies, with a remedy.
    pub(crate) fn conflict(&self, interface: &str) -> Error {
        let way_out = match (self.name().is_some(), self.link()) {
            (true, None) => {
                let mode = if self.mode == Mode::Generic { "xdpgeneric" } else { "xdpdrv" };
                format!(
                    "remove it with the tool that attached it, or `ip link set {interface} {mode} \
                     off`"
                )
            }
            _ => {
                format!(
                    "see {}, and end or detach whatever holds it",
                    Remedy::Status.with(interface)
                )
            }
        };
        let problem = format!("an XDP program already exists there: {self}; {way_out}");
        Error::new(ErrorKind::AlreadyExists, problem)
    }
}

impl fmt::Display for Occupant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name().filter(|name| !name.is_empty()) {
            Some(name) => write!(f, "`{name}` (id {}, {})", self.id, self.mode),
            None => write!(f, "program {} ({})", self.id, self.mode),
        }
    }
}

pub(super) fn from_host(error: io::Error) -> Error {
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    Error::new(if is_missing { ErrorKind::NotFound } else { ErrorKind::Io }, error)
}

fn is_veth(link: &host::Link) -> bool {
    link.kind.as_deref() == Some("veth")
}

/// Every interface of the calling thread's network namespace.
pub(super) fn all_links() -> Result<Vec<host::Link>> {
    host::Link::all().map_err(from_host)
}

pub(super) fn distinct(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Interface>> {
    let mut interfaces: Vec<Interface> = Vec::new();
    for name in names {
        let interface = Interface::named(name.as_ref())?;
        if interfaces.iter().any(|known| known.index() == interface.index()) {
            bail!(BadArgument, "{} is named twice; name each interface once", interface.name());
        }
        interfaces.push(interface);
    }
    match interfaces.is_empty() {
        true => bail!(BadArgument, "name an interface to attach to"),
        false => Ok(interfaces),
    }
}
