//! The part of a worker's state that programs and helpers use.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use xdplane_arena::{Addr, Block};
use xdplane_maps::{Map, spin_lock};

use super::conntrack::References;
use super::events::Events;
use super::helpers::routing::Mtu;
use super::log::Log;
use super::provenance::Spills;
use super::rx_metadata::Arrival;
use super::timers::TimerState;
use super::truncated::Truncated;
use super::{Fault, FaultKind, Frame, Mark, Origin, Resources, RxInfo};
use crate::limits::{MAX_CALL_DEPTH, MAX_TAIL_CALLS, STACK_SIZE};

/// The part of a [`Cpu`](crate::Cpu) that programs and helpers use.
#[derive(Debug)]
pub struct CpuState {
    pub(crate) index: u32,
    /// A frame of scratch, then stack frames, and then the images of contexts.
    stack: Block,
    pub(crate) spills: Spills,
    pub(crate) truncated: Truncated,
    /// The index in its batch of the packet that started last, or one less than the next. Generated
    /// code advances it only if its program [needs that](crate::analysis::ProgramInfo::counts_packets).
    pub(crate) packet: u32,
    /// What the batch's packets have depended on so far, and the last packet that has any of that.
    pub(crate) marks: Log<Mark>,
    pub(crate) marked: u32,
    pub(crate) mtu: Mtu,
    /// Room for the helpers that format or parse text to work in.
    pub(super) print_buffers: [Vec<u8>; 2],
    /// The frames beneath the running program: those of programs that made tail calls.
    pub(crate) frames_beneath: u32,
    /// Tail calls that this packet has made in the interpreter.
    pub(crate) tail_calls: u32,
    /// The spin lock that this packet holds, or zero.
    pub(crate) lock: Addr,
    pub(crate) locked_at: Origin,
    /// The keys that each `bpf_for_each_map_elem` has yet to visit, by the address of its cursor.
    pub(crate) walks: BTreeMap<Addr, std::vec::IntoIter<Vec<u8>>>,
    /// The user ring buffers that this packet is draining.
    pub(crate) draining: Vec<Arc<Map>>,
    /// The bytes that this packet has pulled out of its fragments, whose boundaries have stayed put.
    pub(crate) pulled: u32,
    /// The secret in the [seals](super::dynptr) of dynptrs.
    pub(crate) dynptr_key: u64,
    pub(crate) connections: References,
    /// One for each frame of the batch, if a program asks for receive metadata.
    pub(crate) arrivals: Vec<Arrival>,
    pub(crate) random: u64,
    /// The [thread](xdplane_arena::BatchScope::thread) that runs the batch.
    pub(crate) thread: usize,
    /// Where the next batch comes from.
    pub rx: RxInfo,
    /// Where a program that sees a socket buffer runs.
    pub skb: super::skb::SkbState,
    /// How it fires timers.
    pub timers: TimerState,
    /// The faults of the latest batch, in order.
    pub faults: Vec<Fault>,
    /// Where its packets depended on something [`Unknown`](super::Unknown), in order. These packets ran on.
    pub unknowns: Vec<Fault>,
    /// What the latest batch emitted.
    pub events: Events,
}

impl CpuState {
    pub(crate) const STACK_BYTES: u32 =
        (1 + MAX_CALL_DEPTH as u32 * (1 + MAX_TAIL_CALLS)) * STACK_SIZE;
    /// How many [images](Self::image_of) there are, which is a power of two, and the room for each.
    pub(crate) const IMAGES: u32 = 64;
    pub(crate) const IMAGE_BYTES: u32 = 320;
    /// How far the images start above the first stack frame.
    pub(crate) const STACK_TO_IMAGES: u32 = Self::STACK_BYTES - STACK_SIZE;
    pub(crate) const RANDOM_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    /// Each a shift and a factor.
    pub(crate) const RANDOM_ROUNDS: [(u32, u64); 3] =
        [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)];

    pub(crate) fn new(resources: &Resources, index: u32) -> Result<Self, xdplane_arena::Error> {
        assert!(index < resources.workers, "no such worker");
        let len = Self::STACK_BYTES + Self::IMAGES * Self::IMAGE_BYTES;
        let stack = Block::new(&resources.arena, len.into())?;
        Ok(Self {
            index,
            spills: Spills::new(stack.start()),
            stack,
            truncated: Truncated::default(),
            packet: u32::MAX,
            marks: Log::default(),
            marked: u32::MAX,
            mtu: Mtu::NONE,
            print_buffers: Default::default(),
            unknowns: Vec::new(),
            frames_beneath: 0,
            tail_calls: 0,
            lock: 0,
            locked_at: Origin { program: 0, pc: 0 },
            walks: BTreeMap::new(),
            connections: References::default(),
            arrivals: Vec::new(),
            draining: Vec::new(),
            pulled: 0,
            dynptr_key: RandomState::new().hash_one(index),
            random: resources.seed ^ u64::from(index).reverse_bits(),
            thread: usize::MAX,
            rx: resources.rx,
            skb: Default::default(),
            timers: TimerState::default(),
            faults: Vec::new(),
            events: Events::default(),
        })
    }

    /// The worker's number.
    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    pub(crate) fn scratch(&self) -> Addr {
        self.stack.start()
    }

    /// Where the context of the packet with this index is written out, for a program that sees a
    /// socket buffer.
    #[inline]
    pub(crate) fn image_of(&self, packet: u32) -> Addr {
        self.stack.start() + Self::STACK_BYTES + packet % Self::IMAGES * Self::IMAGE_BYTES
    }

    /// A word of the `__sk_buff` of the latest batch's first packet, if its program uses that word.
    pub fn context_word(&self, offset: u32) -> u32 {
        self.stack.arena().load(self.image_of(0) + offset, 4) as u32
    }

    /// The running packet's image.
    pub(crate) fn image(&self) -> Addr {
        self.image_of(self.packet)
    }

    /// The index of the next packet to run.
    #[inline]
    pub(crate) fn next_packet(&self) -> usize {
        self.packet.wrapping_add(1) as usize
    }

    #[inline]
    pub(crate) fn set_next_packet(&mut self, index: usize) {
        self.packet = (index as u32).wrapping_sub(1);
    }

    /// The lowest address of the running program's stack frame at `depth`.
    #[inline]
    pub(crate) fn stack_frame(&self, depth: usize) -> Addr {
        self.stack.start() + (1 + self.frames_beneath + depth as u32) * STACK_SIZE
    }

    /// SplitMix64, which is short enough for the JIT and the kernel backend to write out too.
    pub(crate) fn random(&mut self) -> u32 {
        self.random = self.random.wrapping_add(Self::RANDOM_STEP);
        let round =
            |bits: u64, (shift, factor): (u32, u64)| (bits ^ bits >> shift).wrapping_mul(factor);
        (Self::RANDOM_ROUNDS.into_iter().fold(self.random, round) >> 32) as u32
    }

    #[inline]
    pub(crate) fn start_batch(&mut self) {
        self.set_next_packet(0);
        self.mtu.bytes = 0;
        self.faults.clear();
        self.unknowns.clear();
        self.events.clear();
    }

    pub(crate) fn record(&mut self, fault: Fault) {
        if fault.kind != FaultKind::RECORDED {
            self.faults.push(fault);
        }
    }

    /// Ends a packet. Holding something is a fault, unless it already has one.
    pub(crate) fn clean_up(&mut self, index: usize, frame: &mut Frame) {
        if let Some(fault) = self.end_packet(index)
            && self.faults.last().is_none_or(|last| last.frame != index)
        {
            self.faults.push(fault);
            frame.verdict = 0;
        }
    }

    /// Releases what the packet still holds, and says if that was a mistake.
    fn end_packet(&mut self, frame: usize) -> Option<Fault> {
        (self.tail_calls, self.pulled) = (0, 0);
        while let Some(map) = self.draining.pop() {
            map.user_ring().inspect(|ring| ring.end_drain());
        }
        self.end_truncated_packet(frame);
        let unsent =
            self.events.end_packet(frame as u32).map(|origin| (origin, FaultKind::RECORD_KEPT));
        let held = (self.lock != 0).then(|| {
            spin_lock::unlock(self.stack.arena(), std::mem::take(&mut self.lock));
            (self.locked_at, FaultKind::LOCK_KEPT)
        });
        let unreleased = self.connections.end_packet().map(|it| (it, FaultKind::CONNECTION_KEPT));
        held.or(unsent).or(unreleased).map(|(origin, kind)| origin.fault(frame, kind))
    }
}
