//! Prove or check: what each register and stack slot can hold at each instruction.
//!
//! This is abstract interpretation over the expanded graph, with one [`State`] for each block.
//! It never refuses a program. What it proves needs no check in the JIT, and the rest gets one.
//!
//! Why it ends: a block's state only ever grows, by joins. At a loop head, which every cycle
//! has, bounds that keep moving jump to a few thresholds, and a head that still keeps changing
//! forgets everything. So each block is visited a bounded number of times.
//!
//! Why it is trusted: tests run the interpreter with its `audit`, which asserts every claim.

mod access;
mod branch;
pub(crate) mod byte_order;
mod bytewise;
mod dynptr;
mod image_words;
mod info;
mod join;
mod link;
mod range;
mod range_alu;
pub(crate) mod reach;
pub(crate) mod read_only;
mod stack;
mod state;
mod timers;
mod transfer;
pub(crate) mod unwritten;
mod value;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use access::{Access, StackBytes};
pub(crate) use dynptr::{Backing, Slice};
pub(crate) use image_words::ImageWords;
pub(crate) use info::ProgramInfo;
pub(crate) use range::Range;
pub(crate) use state::State;
pub(crate) use value::{Pointer, Region, Value};

use crate::cfg::{BlockId, Exit, Graph};
use crate::isa::{Code, Op, Pc};
use crate::runtime::Resources;
use join::Widening;

/// Changes that come round a loop before its head's bounds are widened, before they are widened only to
/// a few fixed numbers, and before the head forgets everything.
const WIDEN_AFTER: u32 = 2;
const HURRY_AFTER: u32 = 24;
const FORGET_AFTER: u32 = 60;
/// Changes that come into a loop from outside before they count as those do.
const FREE_ENTRIES: u32 = 30;

/// A program with everything that is known about it.
#[derive(Debug)]
pub(crate) struct Analysis<'a> {
    pub code: &'a Code,
    pub graph: &'a Graph,
    pub resources: &'a Resources,
    /// The state on entry to each block; `None` where it cannot be reached.
    entries: Vec<Option<State>>,
    tracking: OnceCell<Option<Arc<unwritten::Tracking>>>,
}

impl<'a> Analysis<'a> {
    pub(crate) fn new(code: &'a Code, graph: &'a Graph, resources: &'a Resources) -> Self {
        let mut analysis = Self {
            code,
            graph,
            resources,
            entries: vec![None; graph.blocks.len()],
            tracking: OnceCell::new(),
        };
        let mut rank = vec![0; graph.blocks.len()];
        graph.order.iter().enumerate().for_each(|(position, &id)| rank[id] = position);
        let (mut changes, mut entries) = (vec![0; graph.blocks.len()], vec![0; graph.blocks.len()]);
        let mut pending = BTreeSet::from([0]);
        analysis.entries[0] = Some(State::at_start(code.program_type()));
        while let Some(position) = pending.pop_first() {
            let id = graph.order[position];
            let Some(state) = analysis.walk(id, |_, _, _| {}) else { continue };
            for (to, state) in analysis.successors(id, state) {
                // An outer loop's counter must not be widened to an inner loop's numbers.
                let counts =
                    rank[to] <= position || graph.is_loop_head(to) && entries[to] > FREE_ENTRIES;
                if analysis.merge(to, state, if counts { changes[to] } else { 0 }, &rank) {
                    *(if counts { &mut changes[to] } else { &mut entries[to] }) += 1;
                    pending.insert(rank[to]);
                }
            }
        }
        analysis
    }

    pub(crate) fn entry(&self, id: BlockId) -> Option<&State> {
        self.entries[id].as_ref()
    }

    /// Shows each straight-line instruction that can be reached, with the state before it.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(Pc, Op, &State)) {
        for &id in &self.graph.order {
            self.walk(id, &mut visit);
        }
    }

    /// Returns the state at the end of the block's body.
    pub(crate) fn walk(&self, id: BlockId, mut visit: impl FnMut(Pc, Op, &State)) -> Option<State> {
        let mut state = self.entry(id)?.clone();
        for pc in self.graph.blocks[id].body.clone() {
            let op = self.code.ops[pc];
            visit(pc, op, &state);
            state.step(op, self.resources);
        }
        Some(state)
    }

    /// Where control can go from the end of a block, and in what state.
    pub(crate) fn successors(&self, id: BlockId, mut state: State) -> Vec<(BlockId, State)> {
        match self.graph.blocks[id].exit {
            Exit::Branch(test, target) => {
                let edges =
                    [target, self.graph.blocks[id].next].into_iter().zip(state.branch(test));
                return edges.filter_map(|(to, state)| Some((to, state?))).collect();
            }
            Exit::Call(callee) => state.call(callee),
            Exit::Return if state.depth() > 0 => state.return_to_caller(),
            Exit::FallThrough | Exit::Jump(_) | Exit::Return => {}
        }
        let targets = self.graph.successors(id);
        targets.map(|to| (to, state.resumed_in(self.graph.blocks[to].instance))).collect()
    }

    /// Joins `state` into a block's entry, and says whether that changed.
    fn merge(&mut self, id: BlockId, state: State, changes: u32, rank: &[usize]) -> bool {
        let Some(old) = &self.entries[id] else {
            self.entries[id] = Some(state);
            return true;
        };
        let widening = (changes >= WIDEN_AFTER)
            .then(|| Widening::new(self.limits(id, rank), changes > HURRY_AFTER));
        let mut joined = old.join(&state, widening.as_ref());
        if changes > FORGET_AFTER && joined != *old {
            joined.forget_everything();
        }
        let changed = joined != *old;
        self.entries[id] = Some(joined);
        changed
    }

    /// The numbers at which a loop's counters are likely to stop: those that it tests them for at its
    /// ends, and where it can be left.
    fn limits(&self, head: BlockId, rank: &[usize]) -> impl Iterator<Item = u64> {
        const LATCHES: usize = 3;
        const EXITS: usize = 6;
        const BLOCKS: usize = 200;
        let (graph, latches) = (self.graph, &self.graph.latches[head]);
        // A latch that only jumps usually follows the block with the test.
        let ends = latches
            .iter()
            .take(LATCHES)
            .flat_map(|&latch| [latch, latch.saturating_sub(1)])
            .chain([head]);
        let inside = rank[head]..=latches.last().map_or(0, |&latch| rank[latch]);
        let blocks = graph.order[inside.clone()].iter().copied().take(BLOCKS);
        let exits =
            blocks.filter(move |&id| graph.successors(id).any(|to| !inside.contains(&rank[to])));
        ends.chain(exits.take(EXITS)).filter_map(|id| {
            let Exit::Branch(test, _) = self.graph.blocks[id].exit else { return None };
            let state = self.walk(id, |_, _, _| {})?;
            let [left, right] = [state.reg(test.left), state.operand(test.right)].map(Value::range);
            let (limit, other) =
                if right.constant().is_some() { (right, left) } else { (left, right) };
            limit.constant().filter(|_| other.link.is_some() || other.constant().is_some())
        })
    }
}
