//! A port whose far end is in this process, and which fails on request.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::{io, mem};

use parking_lot::Mutex;
use xdplane_arena::Addr;

use super::{Descriptor, Losses, MAX_DESCRIPTORS, Port, Umem, packets, whole_packets};
use crate::Waker;

/// The ways in which a [`Wire`] is failing now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Packets that arrive are lost, as if the fill ring were empty.
    pub starved: bool,
    /// Nothing leaves the transmit ring.
    pub stalled: bool,
    /// The driver refuses to be woken, so nothing leaves either.
    pub refusing: bool,
    /// What leaves the transmit ring is dropped.
    pub dropping: bool,
    /// Frames that have been sent are not given back.
    pub withholding: bool,
}

/// What both ends of a [`Wire`] see.
#[derive(Debug, Default)]
pub struct Traffic {
    /// The faults to show.
    pub faults: Faults,
    /// Packets on their way in.
    pub incoming: VecDeque<Vec<u8>>,
    /// A packet that arrives over and over after those. Each frame is written once, since a
    /// device's writes cost the processor nothing: what a program changes in it stays changed.
    pub flood: Arc<[u8]>,
    /// How many more times it arrives.
    pub flood_left: u64,
    /// Packets that have gone out, if they are being kept.
    pub outgoing: Option<Vec<Vec<u8>>>,
    /// How many have gone out.
    pub sent: u64,
    /// What was lost.
    pub losses: Losses,
}

/// One queue of an interface in memory.
#[derive(Debug)]
pub struct Wire {
    /// The packets on it.
    pub traffic: Mutex<Traffic>,
    /// Wake it after adding packets.
    pub waker: Waker,
}

impl Wire {
    /// An empty wire.
    pub fn new() -> io::Result<Self> {
        Ok(Self { traffic: Mutex::default(), waker: Waker::new()? })
    }
}

/// The near end of a [`Wire`].
#[derive(Debug)]
pub struct MemoryPort {
    wire: Arc<Wire>,
    rx: RxSide,
    ring_size: usize,
    sending: Vec<Descriptor>,
    /// How many of those have left.
    done: usize,
    withholding: bool,
}

/// The frames that wait for packets.
#[derive(Debug)]
struct RxSide {
    umem: Arc<Umem>,
    max_descriptors: usize,
    empty: Vec<Addr>,
    /// The flood that frames were last written with, and which of them were.
    written: (Arc<[u8]>, Vec<bool>),
    /// Where its latest batches lay: two, since a socket's owner holds one while the next arrives.
    last_flooded: [Vec<Addr>; 2],
}

impl MemoryPort {
    /// Connects frames to a wire.
    pub fn new(wire: &Arc<Wire>, umem: &Arc<Umem>, ring_size: u32, multi_buffer: bool) -> Self {
        let rx = RxSide {
            umem: Arc::clone(umem),
            max_descriptors: if multi_buffer { MAX_DESCRIPTORS } else { 1 },
            empty: Vec::new(),
            last_flooded: Default::default(),
            written: (Arc::default(), vec![false; umem.frames().len()]),
        };
        let (wire, ring_size) = (Arc::clone(wire), ring_size as usize);
        Self { wire, rx, ring_size, sending: Vec::new(), done: 0, withholding: false }
    }

    fn bytes_of(&self, packet: &[Descriptor]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for descriptor in packet {
            let start = bytes.len();
            bytes.resize(start + descriptor.size() as usize, 0);
            self.rx.umem.arena().read(descriptor.addr, &mut bytes[start..]);
        }
        bytes
    }
}

impl RxSide {
    fn receive_one(
        &mut self,
        packet: &[u8],
        descriptors: &mut Vec<Descriptor>,
        traffic: &mut Traffic,
    ) {
        let parts = packet.chunks(self.umem.frame_capacity() as usize);
        if parts.len() > self.max_descriptors {
            traffic.losses.too_long += 1;
        } else if parts.len() > self.empty.len() || traffic.faults.starved {
            traffic.losses.no_frame += 1;
        } else {
            self.last_flooded.iter_mut().for_each(Vec::clear);
            let frames = self.empty.drain(self.empty.len() - parts.len()..);
            for ((left, part), frame) in (0..parts.len()).rev().zip(parts).zip(frames) {
                let addr = self.umem.frame_of(frame) + Umem::HEADROOM;
                self.umem.arena().write(addr, part);
                self.written.1[self.umem.index_of(addr) as usize] = false;
                descriptors.push(Descriptor::new(addr, part.len() as u32).continued(left > 0));
            }
        }
    }

    fn receive_flood(
        &mut self,
        descriptors: &mut Vec<Descriptor>,
        most: usize,
        traffic: &mut Traffic,
    ) {
        let count = traffic.flood_left.min(most as u64) as usize;
        let len = traffic.flood.len() as u32;
        traffic.flood_left -= count as u64;
        if len > self.umem.frame_capacity() || traffic.faults.starved || count > self.empty.len() {
            let packet = Arc::clone(&traffic.flood);
            return (0..count).for_each(|_| self.receive_one(&packet, descriptors, traffic));
        }
        if !Arc::ptr_eq(&self.written.0, &traffic.flood) {
            self.written.0 = Arc::clone(&traffic.flood);
            self.written.1.fill(false);
            self.last_flooded.iter_mut().for_each(Vec::clear);
        }
        let kept = self.empty.len() - count;
        let frames = &mut self.empty[kept..];
        // Most often the same frames come back as they went, and comparing them is all it takes.
        if !self.last_flooded.iter().any(|known| *known == *frames) {
            for addr in &mut *frames {
                *addr = self.umem.frame_of(*addr) + Umem::HEADROOM;
                if !mem::replace(&mut self.written.1[self.umem.index_of(*addr) as usize], true) {
                    self.umem.arena().write(*addr, &self.written.0);
                }
            }
            self.last_flooded.swap(0, 1);
            (*frames).clone_into(&mut self.last_flooded[0]);
        }
        descriptors.extend(frames.iter().map(|&addr| Descriptor::new(addr, len)));
        self.empty.truncate(kept);
    }
}

impl Port for MemoryPort {
    fn fill(&mut self, free: &mut Vec<Addr>, quota: usize) {
        let kept = free.len().saturating_sub(quota.saturating_sub(self.rx.empty.len()));
        self.rx.empty.extend_from_slice(&free[kept..]);
        free.truncate(kept);
    }

    fn receive(&mut self, descriptors: &mut Vec<Descriptor>, most: usize) {
        let traffic = &mut *self.wire.traffic.lock();
        if traffic.incoming.is_empty() {
            return self.rx.receive_flood(descriptors, most, traffic);
        }
        let enough = descriptors.len() + most;
        while descriptors.len() < enough
            && let Some(packet) = traffic.incoming.pop_front()
        {
            self.rx.receive_one(&packet, descriptors, traffic);
        }
    }

    fn transmit(&mut self, descriptors: &[Descriptor]) -> usize {
        let descriptors = whole_packets(descriptors, self.ring_size - self.frames_held().1);
        self.sending.extend_from_slice(descriptors);
        descriptors.len()
    }

    fn ring_doorbell(&mut self) -> bool {
        let traffic = &mut *self.wire.traffic.lock();
        self.withholding = traffic.faults.withholding;
        if traffic.faults.stalled || traffic.faults.refusing {
            return false;
        }
        let queued = &self.sending[self.done..];
        let count =
            if self.rx.max_descriptors == 1 { queued.len() } else { packets(queued).count() }
                as u64;
        if traffic.faults.dropping {
            traffic.losses.not_sent += count;
        } else {
            traffic.sent += count;
            if let Some(kept) = &mut traffic.outgoing {
                kept.extend(packets(queued).map(|packet| self.bytes_of(packet)));
            }
        }
        self.done = self.sending.len();
        !self.withholding
    }

    fn refusal(&mut self) -> Option<io::Error> {
        let is_refused = self.done < self.sending.len() && self.wire.traffic.lock().faults.refusing;
        is_refused.then(|| rustix::io::Errno::INVAL.into())
    }

    fn complete(&mut self, free: &mut Vec<Addr>) {
        if !self.withholding && self.done > 0 {
            free.extend(self.sending[..self.done].iter().map(|descriptor| descriptor.addr));
            self.sending.drain(..mem::take(&mut self.done));
        }
    }

    fn frames_held(&self) -> (usize, usize) {
        (self.rx.empty.len(), self.sending.len())
    }

    fn unsent(&mut self) -> usize {
        packets(&self.sending[self.done..]).count()
    }

    fn may_sleep(&mut self) -> bool {
        self.wire.waker.reset();
        let traffic = self.wire.traffic.lock();
        traffic.incoming.is_empty() && traffic.flood_left == 0
    }

    fn signal(&self) -> &Arc<OwnedFd> {
        self.wire.waker.signal()
    }

    fn is_zero_copy(&self) -> bool {
        true
    }

    fn losses(&self) -> Losses {
        self.wire.traffic.lock().losses
    }
}
