//! A port whose far end is in this process, and which fails on request.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use xdplane_arena::Addr;

use super::{Losses, MAX_PIECES, Piece, Port, Umem, packets, whole_packets};
use crate::Bell;

/// The ways in which a [`Wire`] is failing now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Packets that arrive are lost, as if the fill ring were empty.
    pub starved: bool,
    /// Nothing leaves the transmit ring.
    pub stalled: bool,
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
    /// Ring it after adding packets.
    pub bell: Bell,
}

impl Wire {
    /// An empty wire.
    pub fn new() -> io::Result<Self> {
        Ok(Self { traffic: Mutex::default(), bell: Bell::new()? })
    }
}

/// The near end of a [`Wire`].
#[derive(Debug)]
pub struct MemoryPort {
    wire: Arc<Wire>,
    umem: Arc<Umem>,
    ring_size: usize,
    most_pieces: usize,
    empty: Vec<Addr>,
    queued: Vec<Piece>,
    done: Vec<Addr>,
    withholding: bool,
    /// The flood that frames were last written with, and which of them were, by their 2 KiB.
    written: (Arc<[u8]>, Vec<bool>),
}

impl MemoryPort {
    /// Connects frames to a wire.
    pub fn new(wire: &Arc<Wire>, umem: &Arc<Umem>, ring_size: u32, multi_buffer: bool) -> Self {
        Self {
            wire: Arc::clone(wire),
            umem: Arc::clone(umem),
            ring_size: ring_size as usize,
            most_pieces: if multi_buffer { MAX_PIECES } else { 1 },
            empty: Vec::new(),
            queued: Vec::new(),
            done: Vec::new(),
            withholding: false,
            written: (Arc::default(), vec![false; (umem.size() >> 11) as usize + 1]),
        }
    }

    fn receive_one(&mut self, packet: &[u8], pieces: &mut Vec<Piece>, traffic: &mut Traffic) {
        let parts = packet.chunks(self.umem.piece_size() as usize);
        if parts.len() > self.most_pieces {
            traffic.losses.too_long += 1;
        } else if parts.len() > self.empty.len() || traffic.faults.starved {
            traffic.losses.no_frame += 1;
        } else {
            let frames = self.empty.drain(self.empty.len() - parts.len()..);
            for ((left, part), frame) in (0..parts.len()).rev().zip(parts).zip(frames) {
                let addr = frame + Umem::HEADROOM;
                self.umem.arena().write(addr, part);
                self.written.1[((addr - self.umem.start()) >> 11) as usize] = false;
                pieces.push(Piece::new(addr, part.len() as u32).continued(left > 0));
            }
        }
    }

    fn receive_flood(&mut self, pieces: &mut Vec<Piece>, most: usize, traffic: &mut Traffic) {
        let count = traffic.flood_left.min(most as u64) as usize;
        let len = traffic.flood.len() as u32;
        traffic.flood_left -= count as u64;
        if len > self.umem.piece_size() || traffic.faults.starved || count > self.empty.len() {
            let packet = Arc::clone(&traffic.flood);
            return (0..count).for_each(|_| self.receive_one(&packet, pieces, traffic));
        }
        if !Arc::ptr_eq(&self.written.0, &traffic.flood) {
            self.written.0 = Arc::clone(&traffic.flood);
            self.written.1.fill(false);
        }
        let (umem, (packet, written), kept) =
            (&*self.umem, &mut self.written, self.empty.len() - count);
        let (start, written) = (umem.start(), &mut written[..]);
        pieces.extend(self.empty[kept..].iter().map(|&frame| {
            let addr = frame + Umem::HEADROOM;
            let is_written = &mut written[((addr - start) >> 11) as usize];
            if !*is_written {
                write_once(umem, addr, packet, is_written);
            }
            Piece::new(addr, len)
        }));
        self.empty.truncate(kept);
    }

    fn bytes_of(&self, packet: &[Piece]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for piece in packet {
            let start = bytes.len();
            bytes.resize(start + piece.size() as usize, 0);
            self.umem.arena().read(piece.addr, &mut bytes[start..]);
        }
        bytes
    }
}

#[cold]
fn write_once(umem: &Umem, addr: Addr, packet: &[u8], is_written: &mut bool) {
    umem.arena().write(addr, packet);
    *is_written = true;
}

impl Port for MemoryPort {
    fn fill(&mut self, free: &mut Vec<Addr>, quota: usize) {
        let kept = free.len().saturating_sub(quota.saturating_sub(self.empty.len()));
        let umem = &*self.umem;
        self.empty.extend(free[kept..].iter().map(|&addr| umem.frame_of(addr)));
        free.truncate(kept);
    }

    fn receive(&mut self, pieces: &mut Vec<Piece>, most: usize) {
        let wire = Arc::clone(&self.wire);
        let traffic = &mut *wire.traffic.lock();
        if traffic.incoming.is_empty() {
            return self.receive_flood(pieces, most, traffic);
        }
        let enough = pieces.len() + most;
        while pieces.len() < enough
            && let Some(packet) = traffic.incoming.pop_front()
        {
            self.receive_one(&packet, pieces, traffic);
        }
    }

    fn transmit(&mut self, pieces: &[Piece]) -> usize {
        let pieces = whole_packets(pieces, self.ring_size - self.frames_held().1);
        self.queued.extend_from_slice(pieces);
        pieces.len()
    }

    fn ring_doorbell(&mut self) -> bool {
        let traffic = &mut *self.wire.traffic.lock();
        self.withholding = traffic.faults.withholding;
        if traffic.faults.stalled {
            return false;
        }
        let count = super::measure(&self.queued).0 as u64;
        if traffic.faults.dropping {
            traffic.losses.not_sent += count;
        } else {
            traffic.sent += count;
            let sent = packets(&self.queued).map(|packet| self.bytes_of(packet));
            traffic.outgoing.iter_mut().zip([sent]).for_each(|(kept, sent)| kept.extend(sent));
        }
        self.done.extend(self.queued.iter().map(|piece| piece.addr));
        self.queued.clear();
        !self.withholding
    }

    fn complete(&mut self, free: &mut Vec<Addr>) {
        if !self.withholding {
            free.append(&mut self.done);
        }
    }

    fn frames_held(&self) -> (usize, usize) {
        (self.empty.len(), self.queued.len() + self.done.len())
    }

    fn unsent(&mut self) -> usize {
        super::measure(&self.queued).0
    }

    fn may_sleep(&mut self) -> bool {
        self.wire.bell.silence();
        let traffic = self.wire.traffic.lock();
        traffic.incoming.is_empty() && traffic.flood_left == 0
    }

    fn signal(&self) -> &Arc<OwnedFd> {
        self.wire.bell.signal()
    }

    fn is_zero_copy(&self) -> bool {
        true
    }

    fn losses(&self) -> Losses {
        self.wire.traffic.lock().losses
    }
}
