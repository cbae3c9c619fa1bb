//! The builder of a plane.

use super::device::Device;
use super::device::host::HostDevice;
use super::device::memory::MemoryDevice;
use super::settings::Settings;
use super::{MemoryInterface, Pass, Plane, Record};
use crate::attach::Mode;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug)]
enum Source {
    Host(String),
    Memory(MemoryInterface),
}

/// Options for a [`Plane`]. [`open`](Self::open) reports any that are invalid.
#[derive(Clone, Debug)]
#[must_use]
pub struct PlaneBuilder {
    sources: Vec<Source>,
    settings: Settings,
}

impl Plane {
    /// Returns a builder, to which interfaces are then added.
    pub fn builder() -> PlaneBuilder {
        PlaneBuilder { sources: Vec::new(), settings: Settings::default() }
    }
}

impl PlaneBuilder {
    /// Adds an interface. Its traffic is left alone until a socket or a program asks for it.
    pub fn interface(mut self, name: impl Into<String>) -> Self {
        self.sources.push(Source::Host(name.into()));
        self
    }

    /// Adds an interface in memory.
    pub fn memory(mut self, interface: &MemoryInterface) -> Self {
        self.sources.push(Source::Memory(interface.clone()));
        self
    }

    /// Chooses where passed packets go. The default is the host.
    pub fn pass(mut self, pass: Pass) -> Self {
        self.settings.pass = pass;
        self
    }

    /// Sets how many workers share the queues. The default is the largest number of queues of any
    /// interface. Further workers get packets only through a cpumap.
    pub fn workers(mut self, count: usize) -> Self {
        self.settings.workers = Some(count);
        self
    }

    /// Pins the workers to these CPUs in turn. The default is all that the process may use.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = usize>) -> Self {
        self.settings.cpus = cpus.into_iter().collect();
        self
    }

    /// Sets the size of a UMEM frame, from 2,048 to 4,096 bytes (the default), of which 256 are
    /// headroom.
    pub fn frame_size(mut self, bytes: u32) -> Self {
        self.settings.frame_size = bytes;
        self
    }

    /// Sets the size of each queue's RX and TX rings, which must be a power of two. The default is
    /// 2,048, or less if the frames for all queues would take over 2 GiB.
    pub fn ring_size(mut self, packets: u32) -> Self {
        (self.settings.ring_size, self.settings.ring_size_is_given) = (packets, true);
        self
    }

    /// Uses unaligned chunks, which lets the frame size be other than a power of two.
    pub fn unaligned(mut self, unaligned: bool) -> Self {
        self.settings.unaligned = unaligned;
        self
    }

    /// Allows or forbids multi-buffer packets. By default they are allowed if the MTU needs them.
    pub fn multi_buffer(mut self, multi_buffer: bool) -> Self {
        self.settings.multi_buffer = Some(multi_buffer);
        self
    }

    /// Requires zero-copy mode, or copy mode. The default is zero-copy if the driver supports it,
    /// except on an interface that is used only for sending.
    pub fn zero_copy(mut self, zero_copy: bool) -> Self {
        self.settings.zero_copy = Some(zero_copy);
        self
    }

    /// Requires native or generic XDP. The default is native if the driver supports it.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.settings.mode = Some(mode);
        self
    }

    /// Enables busy polling: each worker runs the driver itself, never sleeps, and takes a whole
    /// CPU.
    pub fn busy_poll(mut self, busy_poll: bool) -> Self {
        self.settings.busy_poll = busy_poll;
        self
    }

    /// Makes an interface promiscuous while it has a program or a socket. [`Pass::Interface`] and
    /// the built-in `forward` imply this.
    pub fn promiscuous(mut self, promiscuous: bool) -> Self {
        self.settings.promiscuous = promiscuous;
        self
    }

    /// Puts the frames in transparent huge pages.
    pub fn huge_pages(mut self, huge_pages: bool) -> Self {
        self.settings.huge_pages = huge_pages;
        self
    }

    /// Stops receiving after this many packets in total.
    pub fn limit(mut self, packets: u64) -> Self {
        self.settings.limit = Some(packets);
        self
    }

    /// Keeps copies of packets for [`Plane::recorded`].
    pub fn record(mut self, record: Record) -> Self {
        self.settings.record = record;
        self
    }

    /// Opens the interfaces, which must be in the calling thread's network namespace.
    pub fn open(self) -> Result<Plane> {
        self.settings.check().map_err(|problem| Error::new(ErrorKind::BadArgument, problem))?;
        let mut devices: Vec<Box<dyn Device>> = Vec::new();
        for source in self.sources {
            let device: Box<dyn Device> = match source {
                Source::Host(name) => Box::new(HostDevice::named(&name)?),
                Source::Memory(interface) => Box::new(MemoryDevice::new(interface)),
            };
            if devices.iter().any(|known| known.index() == device.index()) {
                let problem = "this interface is given twice; name it once";
                return Err(Error::new(ErrorKind::BadArgument, problem).about(device.name()));
            }
            devices.push(device);
        }
        Plane::open(devices, self.settings)
    }
}
