//! One worker's own state.

use std::collections::BTreeMap;
use std::sync::Arc;

use xdplane_arena::{Addr, Block};
use xdplane_maps::spin_lock;

use super::events::Events;
use super::provenance::Spills;
use super::unknown::Unsaved;
use super::{Arrival, Environment, Fault, FaultKind, Frame, Origin, Unknown};
use crate::dispatch::Generation;
use crate::jit::Hints;
use crate::limits::{MAX_CALL_DEPTH, MAX_TAIL_CALLS, STACK_SIZE};
use crate::watch::Watch;
use crate::{AutoTuner, prefetch::Way};

/// One worker's own state.
#[derive(Debug)]
pub struct Cpu {
    index: u32,
    /// A word of scratch and a filter's image, then stack frames.
    stack: Block,
    pub(crate) spills: Spills,
    pub(crate) unsaved: Unsaved,
    /// What the running packet has depended on so far.
    pub(super) met: Vec<(Origin, Unknown)>,
    /// The frames beneath the running program: those of programs that made tail calls.
    pub(crate) frames_beneath: u32,
    /// Tail calls that this packet has made in the interpreter.
    pub(crate) tail_calls: u32,
    /// The code that tail calls last ran on.
    pub(crate) generation: Option<Arc<Generation>>,
    /// The spin lock that this packet holds, or zero.
    pub(crate) lock: Addr,
    pub(crate) locked_at: Origin,
    /// The keys that each `bpf_for_each_map_elem` has yet to visit, by the address of its cursor.
    pub(crate) walks: BTreeMap<Addr, std::vec::IntoIter<Vec<u8>>>,
    pub(crate) random: u64,
    pub(crate) trials: AutoTuner<Way>,
    /// Made when a scout first runs.
    pub(crate) hints: Option<Box<Hints>>,
    /// Where the next batch comes from.
    pub arrival: Arrival,
    /// Where a filter runs.
    pub filter: crate::filter::Scope,
    /// The faults of the latest batch, in order.
    pub faults: Vec<Fault>,
    /// Where its packets depended on something [`Unknown`], in order. These packets ran on.
    pub unknowns: Vec<Fault>,
    /// What the latest batch emitted.
    pub events: Events,
    /// While there is one, programs run in the interpreter, which shows it each instruction.
    pub watch: Option<Box<Watch>>,
}

impl Cpu {
    pub(crate) const STACK_BYTES: u32 =
        (1 + MAX_CALL_DEPTH as u32 * (1 + MAX_TAIL_CALLS)) * STACK_SIZE;
    pub(crate) const RANDOM_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    /// Each a shift and a factor.
    pub(crate) const RANDOM_ROUNDS: [(u32, u64); 3] =
        [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)];

    /// The state for worker number `index`.
    ///
    /// # Panics
    /// If the environment has no such worker.
    pub fn new(environment: &Environment, index: u32) -> Result<Self, xdplane_arena::Error> {
        assert!(index < environment.workers, "no such worker");
        let stack = Block::new(&environment.arena, Self::STACK_BYTES.into())?;
        Ok(Self {
            index,
            spills: Spills::new(stack.start()),
            stack,
            unsaved: Unsaved::default(),
            met: Vec::new(),
            unknowns: Vec::new(),
            frames_beneath: 0,
            tail_calls: 0,
            generation: None,
            lock: 0,
            locked_at: Origin { program: 0, pc: 0 },
            walks: BTreeMap::new(),
            random: environment.seed ^ u64::from(index).reverse_bits(),
            trials: AutoTuner::default(),
            hints: None,
            arrival: environment.arrival,
            filter: Default::default(),
            faults: Vec::new(),
            events: Events::default(),
            watch: None,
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

    pub(crate) fn filter_image(&self) -> Addr {
        self.scratch() + 8
    }

    /// The lowest address of the running program's stack frame at `depth`.
    #[inline]
    pub(crate) fn stack_frame(&self, depth: usize) -> Addr {
        self.stack.start() + (1 + self.frames_beneath + depth as u32) * STACK_SIZE
    }

    /// SplitMix64, which is short enough for the JIT and the kernel back end to write out too.
    pub(crate) fn random(&mut self) -> u32 {
        self.random = self.random.wrapping_add(Self::RANDOM_STEP);
        let round =
            |bits: u64, (shift, factor): (u32, u64)| (bits ^ bits >> shift).wrapping_mul(factor);
        (Self::RANDOM_ROUNDS.into_iter().fold(self.random, round) >> 32) as u32
    }

    #[inline]
    pub(crate) fn start_batch(&mut self) {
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
    pub(crate) fn settle(&mut self, index: usize, frame: &mut Frame) {
        if let Some(fault) = self.end_packet(index)
            && self.faults.last().is_none_or(|last| last.frame != index)
        {
            self.faults.push(fault);
            frame.verdict = 0;
        }
    }

    /// Releases what the packet still holds, and says if that was a mistake.
    pub(crate) fn end_packet(&mut self, frame: usize) -> Option<Fault> {
        self.tail_calls = 0;
        self.collect_unknowns(frame);
        let unsent = self.events.end_packet(frame).map(|origin| (origin, FaultKind::RECORD_KEPT));
        let held = (self.lock != 0).then(|| {
            spin_lock::unlock(self.stack.arena(), std::mem::take(&mut self.lock));
            (self.locked_at, FaultKind::LOCK_KEPT)
        });
        held.or(unsent).map(|(origin, kind)| origin.fault(frame, kind))
    }
}
