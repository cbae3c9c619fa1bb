//! A veth pair with a fast sender, in namespaces that only this process holds.
//!
//! ```text
//!  ┌─ the sender's namespace ───────────────────────┐   ┌─ the receiver's ─┐
//!  │ mirror (g0) ═══ (g1) copy ──► mirror (p0) ═════╪═══╪═ (v0)            │
//!  └────────────────────────────────────────────────┘   └──────────────────┘
//! ```
//!
//! No system call sends as fast as frames that circulate between g0 and g1 and leave a copy on p0
//! each time round. Linux runs all of that, and v0's driver, on the CPU that sent the first frame.

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use xdplane_abi::map_type::update;
use xdplane_io::host::{Link, Namespace};
use xdplane_kernel::{Loaded, Mode, XdpLink};

use crate::Object;
use crate::tools::bench::fixtures::{DESTINATION, packet, programs};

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
    copy: KernelProgram,
    far_end: KernelProgram,
    mirror: KernelProgram,
    near: Link,
    /// The receiver's CPU, then the sender's.
    cpus: [usize; 2],
}

/// What the sender offers.
#[derive(Clone, Copy, Debug)]
pub enum Traffic {
    /// As many packets as it can send. Those that come back are counted and dropped.
    Stream,
    /// The same for another Ethernet address, so that the receiver's stack drops them at once.
    StreamToOtherHost,
    /// A few frames, each of which is sent again whenever it comes back.
    Circulating,
}

impl Veth {
    /// The name of the receiver's interface.
    pub const INTERFACE: &str = "v0";

    pub(super) fn new() -> Result<Self> {
        let (receiver, sender) = (namespace()?, namespace()?);
        receiver.add_veth(Self::INTERFACE, &sender, "p0")?;
        sender.add_veth("g0", &sender, "g1")?;
        let start =
            |name| Link::by_name(name).and_then(|link| link.start_with_gro().map(|()| link));
        let near = receiver.run(|| {
            let link = start(Self::INTERFACE)?;
            link.add_address(DESTINATION.0).map(|()| link)
        })??;
        let (mirror, far_end, copy) = sender.run(|| {
            ["g0", "g1", "p0"].into_iter().try_for_each(|name| start(name).map(drop))?;
            let on = |name, program, ports| {
                KernelProgram::attach(name, &programs()?, program, ports, true)
            };
            let mirror = on("g0", "mirror", &[])?;
            mirror.set(IS_ON, true)?;
            anyhow::Ok((mirror, on("p0", "mirror", &[])?, on("g1", "copy", &["p0", "g1"])?))
        })??;
        let allowed = sched_getaffinity(None)?;
        let mut allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        let first = allowed.next().unwrap_or(0);
        let cpus = [first, allowed.next_back().unwrap_or(first)];
        let veth = Self { receiver, sender, copy, far_end, mirror, near, cpus };
        veth.wait_until_up().map(|()| veth)
    }

    /// The index of the receiver's interface.
    pub fn index(&self) -> u32 {
        self.near.index
    }

    /// The receiver's CPU. It differs from the sender's if there are two.
    pub fn cpu(&self) -> usize {
        self.cpus[0]
    }

    /// Runs `work` in the receiver's namespace, on its CPU. Threads and processes inherit both.
    pub fn in_receiver<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.receiver.run(|| pin(self.cpu()).and_then(|()| work()))?
    }

    /// The thread ends once the frames are on their way, and leaves the CPU to them.
    fn in_sender<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.sender.run(|| pin(self.cpus[1]).and_then(|()| work()))?
    }

    /// Attaches a program to the receiver's interface, and points its `ports` at that interface.
    pub fn attach(&self, object: &Object, program: &str, native: bool) -> Result<KernelProgram> {
        let name = Self::INTERFACE;
        self.in_receiver(|| KernelProgram::attach(name, object, program, &[name], native))
    }

    /// How many packets have come back to the sender so far.
    pub fn returned(&self) -> Result<u64> {
        self.far_end.packets()
    }

    /// Offers traffic for about `duration`. Returns the exact time, and the packets of a stream.
    ///
    /// Only one frame is sent, for `mirror` to multiply. Any further system call would have to wait
    /// for the CPU, which that frame keeps busy.
    pub(super) fn send(&self, traffic: Traffic, duration: Duration) -> Result<(Duration, u64)> {
        let (gate, mirror, from, to) = match traffic {
            Traffic::Stream => (&self.copy, &self.mirror, "g0", self.near.mac),
            Traffic::StreamToOtherHost => (&self.copy, &self.mirror, "g0", [2, 0, 0, 0, 0, 2]),
            Traffic::Circulating => (&self.far_end, &self.far_end, "p0", self.near.mac),
        };
        let before = self.copy.packets()?;
        gate.set(IS_ON, true)?;
        mirror.set(MULTIPLIES, true)?;
        let sent = self.in_sender(|| {
            let (link, start) = (Link::by_name(from)?, Instant::now());
            Ok(link.send(&packet(to)).map(|()| start)?)
        });
        sent.iter().for_each(|start| sleep(duration.saturating_sub(start.elapsed())));
        gate.set(IS_ON, false)?;
        Ok((sent?.elapsed(), self.copy.packets()? - before))
    }

    /// Linux notices a carrier a little later, and sends nothing until then.
    fn wait_until_up(&self) -> Result<()> {
        let is_up = |name| Ok(Link::by_name(name)?.has_carrier);
        for _ in 0..3000 {
            if self.in_receiver(|| is_up(Self::INTERFACE))?
                && self.in_sender(|| Ok(is_up("p0")? && is_up("g0")?))?
            {
                return Ok(());
            }
            sleep(Duration::from_millis(10));
        }
        bail!("the veth pair stays down")
    }
}

/// A program in the kernel, attached until this is dropped.
#[derive(Debug)]
pub struct KernelProgram {
    _link: XdpLink,
    state: Option<xdplane_kernel::Map>,
}

impl KernelProgram {
    fn attach(
        interface: &str,
        object: &Object,
        program: &str,
        ports: &[&str],
        native: bool,
    ) -> Result<Self> {
        let index = |name| Link::by_name(name).map(|link| link.index);
        let (interface, program) = (index(interface)?, object.choose(program)?);
        let ports = ports.iter().map(|name| index(name)).collect::<io::Result<Vec<_>>>()?;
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
    }

    /// How many packets `mirror` or `copy` has seen.
    pub fn packets(&self) -> Result<u64> {
        let value = self.state.as_ref().map_or(Ok(None), |state| state.lookup(&PACKETS))?;
        Ok(value.unwrap_or_default().try_into().map_or(0, u64::from_ne_bytes))
    }

    fn set(&self, flag: [u8; 4], is_on: bool) -> Result<()> {
        let value = u64::from(is_on).to_ne_bytes();
        Ok(self.state.iter().try_for_each(|state| state.update(&flag, &value, update::ANY))?)
    }
}

fn pin(cpu: usize) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu);
    Ok(sched_setaffinity(None, &only)?)
}

fn namespace() -> Result<Namespace> {
    Namespace::new().map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => anyhow!("{error}; run as root"),
        _ => error.into(),
    })
}
