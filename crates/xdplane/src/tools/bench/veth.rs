//! A veth pair with a fast sender, in namespaces that only this process holds.
//!
//! ```text
//!  ┌─ the sender's namespace ───────────────────────┐   ┌─ the receiver's ─┐
//!  │ mirror (g0) ═══ (g1) copy ──► mirror (p0) ═════╪═══╪═ (v0)            │
//!  └────────────────────────────────────────────────┘   └──────────────────┘
//! ```
//!
//! No system call sends as fast as frames that circulate between g0 and g1 and leave a copy on p0
//! each time round. Linux runs all of that, and v0's driver, on the CPU where they set out.

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use xdplane_abi::map_type::update;
use xdplane_io::host::{Link, Namespace};
use xdplane_kernel::{Loaded, Mode, XdpLink};

use super::{DESTINATION, packet, programs};
use crate::{Error, ErrorKind, Object, Result};

/// Enough to keep two batches under way, and half of a veth's ring.
const FRAMES: usize = 128;
/// The keys of `state` in `programs/bench.c`.
const IS_ON: [u8; 4] = 0_u32.to_ne_bytes();
const PACKETS: [u8; 4] = 1_u32.to_ne_bytes();
const MULTIPLIES: [u8; 4] = 2_u32.to_ne_bytes();

/// The namespaces, with nothing on the receiver's interface yet.
#[derive(Debug)]
pub struct Veth {
    receiver: Namespace,
    sender: Namespace,
    copy: InKernel,
    far_end: InKernel,
    mirror: InKernel,
    near: Link,
    /// The receiver's, then the sender's.
    cpus: [usize; 2],
}

/// What the sender saw.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// How long frames were on their way.
    pub time: Duration,
    /// The packets of a stream.
    pub offered: u64,
}

impl Veth {
    /// The name of the receiver's interface, which has the address of [`DESTINATION`].
    pub const INTERFACE: &str = "v0";

    /// Needs root.
    pub fn new() -> Result<Self> {
        let (receiver, sender) =
            (Namespace::new().map_err(refused)?, Namespace::new().map_err(refused)?);
        receiver.add_veth(Self::INTERFACE, &sender, "p0").map_err(refused)?;
        sender.add_veth("g0", &sender, "g1").map_err(refused)?;
        let start =
            |name| Link::by_name(name).and_then(|link| link.start_with_gro().map(|()| link));
        let near = receiver.run(|| {
            let link = start(Self::INTERFACE)?;
            link.add_address(DESTINATION.0).map(|()| link)
        });
        let near = near.flatten().map_err(refused)?;
        let attach = || {
            ["g0", "g1", "p0"]
                .into_iter()
                .try_for_each(|name| start(name).map(drop))
                .map_err(refused)?;
            let on =
                |name, program, ports| InKernel::attach(name, &programs()?, program, ports, true);
            let mirror = on("g0", "mirror", &[])?;
            mirror.set(IS_ON, true)?;
            Ok::<_, Error>((mirror, on("p0", "mirror", &[])?, on("g1", "copy", &["p0", "g1"])?))
        };
        let (mirror, far_end, copy) = sender.run(attach).map_err(refused)??;
        let allowed = sched_getaffinity(None).map_err(|errno| refused(errno.into()))?;
        let mut allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        let first = allowed.next().unwrap_or(0);
        let cpus = [first, allowed.next_back().unwrap_or(first)];
        let veth = Self { receiver, sender, copy, far_end, mirror, near, cpus };
        veth.wait_until_up().map(|()| veth)
    }

    /// Addresses the frames to another than the receiver's interface.
    pub fn sending_to(mut self, mac: [u8; 6]) -> Self {
        self.near.mac = mac;
        self
    }

    /// The number of the receiver's interface.
    pub fn index(&self) -> u32 {
        self.near.index
    }

    /// The CPU for receivers, which is not the sender's if there are two.
    pub fn cpu(&self) -> usize {
        self.cpus[0]
    }

    /// Runs `work` in the receiver's namespace, on its CPU. Threads and processes inherit both.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        self.receiver.run(|| pin(self.cpu()).map(|()| work())).flatten().map_err(refused)
    }

    /// Attaches a program to the receiver's interface, which its `ports` then lead out of.
    pub fn attach(&self, object: &Object, program: &str, native: bool) -> Result<InKernel> {
        self.inside(|| {
            InKernel::attach(Self::INTERFACE, object, program, &[Self::INTERFACE], native)
        })?
    }

    /// Sends as fast as it can. What comes back is counted and dropped.
    pub fn stream(&self, time: Duration) -> Result<Turn> {
        self.turn(&self.copy, &self.mirror, "g0", time)
    }

    /// Sends a few frames, and sends each again whenever it comes back.
    pub fn circulate(&self, time: Duration) -> Result<Turn> {
        self.turn(&self.far_end, &self.far_end, "p0", time)
    }

    /// How many packets have come back so far.
    pub fn returned(&self) -> Result<u64> {
        self.far_end.packets()
    }

    /// It sends one frame, for `mirror` to multiply. Any further call would have to wait for the
    /// CPU, which that frame keeps busy.
    fn turn(&self, gate: &InKernel, mirror: &InKernel, from: &str, time: Duration) -> Result<Turn> {
        let before = self.copy.packets()?;
        gate.set(IS_ON, true)?;
        mirror.set(MULTIPLIES, true)?;
        let sent = self.inside_sender(|| {
            let (link, start) = (Link::by_name(from)?, Instant::now());
            link.send(&packet(self.near.mac)).map(|()| start)
        });
        sent.iter().for_each(|start| sleep(time.saturating_sub(start.elapsed())));
        gate.set(IS_ON, false)?;
        Ok(Turn { time: sent?.elapsed(), offered: self.copy.packets()? - before })
    }

    /// The thread ends once the frames are on their way, and leaves the CPU to them.
    fn inside_sender<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> Result<T> {
        self.sender.run(|| pin(self.cpus[1]).and_then(|()| work())).flatten().map_err(refused)
    }

    /// Linux notices a carrier a little later, and sends nothing until then.
    fn wait_until_up(&self) -> Result<()> {
        let is_up = |name| Link::by_name(name).map(|link| link.has_carrier);
        for _ in 0..3000 {
            if self.inside_sender(|| Ok(is_up("p0")? && is_up("g0")?))?
                && self.inside(|| is_up(Self::INTERFACE))?.map_err(refused)?
            {
                return Ok(());
            }
            sleep(Duration::from_millis(10));
        }
        Err(refused(io::Error::other("the veth pair stays down")))
    }
}

/// A program in the kernel, attached until this is dropped.
#[derive(Debug)]
pub struct InKernel {
    _link: XdpLink,
    state: Option<xdplane_kernel::Map>,
}

impl InKernel {
    fn attach(
        interface: &str,
        object: &Object,
        program: &str,
        ports: &[&str],
        native: bool,
    ) -> Result<Self> {
        let index = |name| Link::by_name(name).map(|link| link.index).map_err(refused);
        let (interface, program) = (index(interface)?, object.choose(Some(program))?);
        let ports = ports.iter().map(|name| index(name)).collect::<Result<Vec<_>>>()?;
        let attach = || {
            let mut loaded = Loaded::new(&object.parsed, program, Default::default())?;
            for (map, ports) in [("ports", ports), ("echoes", vec![interface; FRAMES])] {
                let Some(map) = object.parsed.map_index(map) else { continue };
                for (key, port) in (0_u32..).zip(ports) {
                    loaded.set_target(map, &key.to_ne_bytes(), port, None)?;
                }
            }
            let state = object.parsed.map_index("state").map(|map| loaded.map(map).cloned());
            let mode = if native { Mode::Native } else { Mode::Generic };
            let _link = XdpLink::create(&loaded.entry(), interface, Some(mode))?;
            Ok(Self { _link, state: state.transpose()? })
        };
        attach().map_err(Error::from_kernel)
    }

    /// How many packets `mirror` or `copy` has seen.
    pub fn packets(&self) -> Result<u64> {
        let value = self.state.as_ref().map_or(Ok(None), |state| state.lookup(&PACKETS));
        let value = value.map_err(Error::from_kernel)?.unwrap_or_default();
        Ok(value.try_into().map_or(0, u64::from_ne_bytes))
    }

    fn set(&self, flag: [u8; 4], is_on: bool) -> Result<()> {
        let value = u64::from(is_on).to_ne_bytes();
        let set = self.state.iter().try_for_each(|state| state.update(&flag, &value, update::ANY));
        set.map_err(Error::from_kernel)
    }
}

fn pin(cpu: usize) -> io::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu);
    Ok(sched_setaffinity(None, &only)?)
}

fn refused(error: io::Error) -> Error {
    let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
    Error::new(
        ErrorKind::Io,
        format_args!("{error}{}", if is_denied { "; run as root" } else { "" }),
    )
}
