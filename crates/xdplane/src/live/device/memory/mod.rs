//! An interface in memory, whose packets the caller injects and collects.

mod device;
pub(crate) mod faults;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub(in crate::live) use device::MemoryDevice;
use parking_lot::Mutex;
use xdplane_io::port::memory::Wire;

use crate::types::bail;
use crate::{Error, Result};

/// Far above the numbers that Linux gives out.
static NEXT_INDEX: AtomicU32 = AtomicU32::new(1 << 30);

/// An interface for tests and benchmarks. A [`Plane`](crate::live::Plane) treats it as it does a
/// real one. Its clones are the same interface.
///
/// Methods that take a queue panic if there is no such queue.
#[derive(Clone, Debug)]
pub struct MemoryInterface(Arc<Wires>);

#[derive(Debug)]
struct Wires {
    name: String,
    index: u32,
    wires: Vec<Arc<Wire>>,
    inner: Mutex<Inner>,
}

#[derive(Debug, Default)]
struct Inner {
    mtu: u32,
    is_down: bool,
    host_refuses: bool,
    is_taken: bool,
    is_closed: bool,
    ring_size: usize,
    steered: BTreeSet<u32>,
    unclaimed: u64,
    keeps_packets: bool,
    passed: Vec<Vec<u8>>,
}

impl MemoryInterface {
    /// An interface with 1 to 1,024 queues, and an MTU of 1,500.
    pub fn new(name: impl Into<String>, queues: u32) -> Result<Self> {
        if !(1..=1024).contains(&queues) {
            bail!(BadArgument, "an interface in memory has 1 to 1,024 queues, not {queues}");
        }
        let wires = (0..queues).map(|_| Wire::new().map(Arc::new)).collect::<Result<_, _>>();
        let this = Self(Arc::new(Wires {
            name: name.into(),
            index: NEXT_INDEX.fetch_add(1, Relaxed),
            wires: wires.map_err(Error::io)?,
            inner: Mutex::new(Inner { mtu: 1500, ..Inner::default() }),
        }));
        this.keep_packets(true);
        Ok(this)
    }

    /// Its ifindex, which programs see and devmaps hold.
    pub fn index(&self) -> u32 {
        self.0.index
    }

    /// Changes the MTU. An open plane notices within a second.
    pub fn set_mtu(&self, mtu: u32) {
        self.0.inner.lock().mtu = mtu;
    }

    /// Injects a packet. It goes to the host unless a socket or a program has the queue.
    pub fn inject(&self, queue: u32, packet: impl AsRef<[u8]>) {
        let (wire, packet) = (self.wire(queue), packet.as_ref());
        let mut inner = self.0.inner.lock();
        if inner.steered.contains(&queue) {
            let mut traffic = wire.traffic.lock();
            match traffic.incoming.len() < inner.ring_size {
                true => traffic.incoming.push_back(padded(packet)),
                false => traffic.losses.ring_full += 1,
            }
            wire.waker.wake();
        } else if inner.is_closed {
            inner.unclaimed += 1;
        } else {
            inner.pass(packet);
        }
    }

    /// Injects a packet `count` times, as fast as it is received. This replaces any earlier flood.
    ///
    /// To imitate DMA, which costs no CPU time, each frame is written only once. A change to a
    /// packet is therefore still there when its frame is reused.
    pub fn flood(&self, queue: u32, packet: impl AsRef<[u8]>, count: u64) {
        let wire = self.wire(queue);
        let mut traffic = wire.traffic.lock();
        (traffic.flood, traffic.flood_left) = (padded(packet.as_ref()).into(), count);
        wire.waker.wake();
    }

    /// The number of injected packets that have not been received yet.
    pub fn pending(&self) -> u64 {
        let traffic = self.0.wires.iter().map(|wire| wire.traffic.lock());
        traffic.map(|traffic| traffic.incoming.len() as u64 + traffic.flood_left).sum()
    }

    /// How many packets have been sent out of it.
    pub fn sent(&self) -> u64 {
        self.0.wires.iter().map(|wire| wire.traffic.lock().sent).sum()
    }

    /// The packets that have been sent out of a queue since the last call.
    pub fn take_sent(&self, queue: u32) -> Vec<Vec<u8>> {
        self.wire(queue).traffic.lock().outgoing.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The packets that have reached the host since the last call.
    pub fn take_passed(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.0.inner.lock().passed)
    }

    /// Chooses whether sent and passed packets are kept (the default) or only counted.
    pub fn keep_packets(&self, keep: bool) {
        self.0.inner.lock().keeps_packets = keep;
        self.0.wires.iter().for_each(|wire| wire.traffic.lock().outgoing = keep.then(Vec::new));
    }

    fn wire(&self, queue: u32) -> &Arc<Wire> {
        self.0.wires.get(queue as usize).expect("the interface has no such queue")
    }
}

/// No frame on a wire is shorter than its header.
fn padded(packet: &[u8]) -> Vec<u8> {
    let mut packet = packet.to_vec();
    packet.resize(packet.len().max(xdplane_io::MIN_FRAME_LEN), 0);
    packet
}

impl Inner {
    fn pass(&mut self, packet: &[u8]) -> bool {
        if self.keeps_packets && !self.host_refuses {
            self.passed.push(packet.to_vec());
        }
        !self.host_refuses
    }
}
