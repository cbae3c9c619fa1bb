//! Dataflow with a fact for each byte of each register and stack frame, on top of the [`Analysis`].
//!
//! Registers and frames lie in one flat space, so that a move, a load and a store are all copies.

use std::collections::BTreeSet;
use std::ops::Range as Bytes;
use std::rc::Rc;

use super::{Analysis, StackBytes, State};
use crate::cfg::BlockId;
use crate::isa::{Reg, SAVED};
use crate::limits::STACK_SIZE;

const PAGE: usize = 64;
/// A stack frame, and then room for registers.
const FRAME: usize = STACK_SIZE as usize + 2 * PAGE;
/// The average number of visits to a block after which a dataflow is given up.
const MOST_VISITS: usize = 32;

/// Each depth of call has its own r6 to r9.
pub(super) fn register(reg: Reg, depth: usize) -> Bytes<usize> {
    let depth = if SAVED.contains(&reg.into()) { depth } else { 0 };
    let start = frame(depth).end + 8 * usize::from(reg);
    start..start + 8
}

pub(super) fn frame(depth: usize) -> Bytes<usize> {
    depth * FRAME..depth * FRAME + STACK_SIZE as usize
}

pub(super) fn on_stack(StackBytes { depth, bytes, .. }: &StackBytes) -> Bytes<usize> {
    let start = frame(*depth).start;
    start + bytes.start as usize..start + bytes.end as usize
}

/// What is known of one byte. A chain of joins must be short.
pub(super) trait Fact: Clone + Default + Eq {
    fn join(&self, other: &Self) -> Self;
}

/// A fact for each byte, in pages that copies share.
#[derive(Clone, Debug)]
pub(super) struct Facts<T>(Vec<Rc<[T; PAGE]>>);

impl<T: Fact> Facts<T> {
    pub(super) fn new(size: usize) -> Self {
        let blank = Rc::new(std::array::from_fn(|_| T::default()));
        Self(vec![blank; size / PAGE])
    }

    pub(super) fn get(&self, at: usize) -> &T {
        &self.0[at / PAGE][at % PAGE]
    }

    pub(super) fn set(&mut self, at: usize, fact: T) {
        if *self.get(at) != fact {
            Rc::make_mut(&mut self.0[at / PAGE])[at % PAGE] = fact;
        }
    }

    pub(super) fn fill(&mut self, bytes: Bytes<usize>, fact: T) {
        bytes.for_each(|at| self.set(at, fact.clone()));
    }

    /// Joins `other` into these, and says whether that changed them.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for (own, other) in self.0.iter_mut().zip(&other.0).filter(|(own, other)| own != other) {
            let joined = std::array::from_fn(|at| own[at].join(&other[at]));
            if joined != **own {
                (*own, changed) = (Rc::new(joined), true);
            }
        }
        changed
    }
}

impl Analysis<'_> {
    /// The bytes in the flat space.
    pub(super) fn flat_size(&self) -> usize {
        FRAME * (1 + self.graph.instances.iter().map(|it| it.depth).max().unwrap_or(0))
    }

    /// The blocks that can follow one that ends in `state`.
    pub(super) fn followers(&self, id: BlockId, state: State) -> impl Iterator<Item = BlockId> {
        self.successors(id, state).into_iter().map(|(to, _)| to)
    }

    /// The facts on entry to each block that can be reached, in the graph's order, unless they
    /// take too long to settle. `through` gives the facts on each edge out of a block.
    pub(super) fn solve<T: Fact>(
        &self,
        start: Facts<T>,
        mut through: impl FnMut(BlockId, Facts<T>) -> Vec<(BlockId, Facts<T>)>,
    ) -> Option<Vec<(BlockId, Facts<T>)>> {
        let order = &self.graph.order;
        let mut rank = vec![0; self.graph.blocks.len()];
        order.iter().enumerate().for_each(|(position, &id)| rank[id] = position);
        let mut entries = vec![None; order.len()];
        entries[0] = Some(start);
        let (mut pending, mut visits) = (BTreeSet::from([0]), MOST_VISITS * (order.len() + 64));
        while let Some(position) = pending.pop_first() {
            visits = visits.checked_sub(1)?;
            for (to, facts) in through(order[position], entries[position].clone()?) {
                let changed = match &mut entries[rank[to]] {
                    Some(old) => old.absorb(&facts),
                    empty => empty.replace(facts).is_none(),
                };
                pending.extend(changed.then_some(rank[to]));
            }
        }
        Some(order.iter().zip(entries).filter_map(|(&id, facts)| Some((id, facts?))).collect())
    }
}
