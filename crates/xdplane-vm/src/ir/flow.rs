//! The order of a function's blocks, the edges into each, and their dominators.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Block, Function, Table};

/// The block that an edge leaves, and its index there.
pub(crate) type EdgeId = (Block, u8);

pub(crate) struct Flow {
    /// Reverse postorder.
    pub order: Vec<Block>,
    pub predecessors: Table<Block, SmallVec<[EdgeId; 2]>>,
    /// The nearest other block on every path to each block. The entry has itself.
    pub dominator: Table<Block, Block>,
    rank: Table<Block, u32>,
    /// The places in [`Self::preorder`] of the blocks that each dominates.
    subtree: Table<Block, Range<u32>>,
}

impl Flow {
    pub(crate) fn of(function: &Function) -> Self {
        let order = function.order();
        let (predecessors, mut rank) = (function.predecessors(&order), function.per_block(0));
        (0..).zip(&order).for_each(|(position, &block)| rank[block] = position);
        let (dominator, subtree) = (function.per_block(Function::ENTRY), function.per_block(0..1));
        let mut flow = Self { order, predecessors, dominator, rank, subtree };
        flow.find_dominators();
        flow.number_subtrees(function);
        flow
    }

    /// By the method of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let has_cycles = self.order.iter().any(|&block| self.is_reentered(block));
        for round in 0.. {
            let mut has_changed = false;
            for &block in &self.order[1..] {
                // The deepest first, so that each step up the tree is taken once.
                let sources = self.predecessors[block].iter().rev().map(|&(from, _)| from);
                let common = sources
                    .filter(|&from| round > 0 || !self.goes_back(from, block))
                    .reduce(|mut a, mut b| {
                        while a != b {
                            let later = if self.rank[a] > self.rank[b] { &mut a } else { &mut b };
                            *later = self.dominator[*later];
                        }
                        a
                    });
                let common = common.unwrap_or(Function::ENTRY);
                has_changed |= std::mem::replace(&mut self.dominator[block], common) != common;
            }
            if !has_cycles || round > 0 && !has_changed {
                break;
            }
        }
    }

    fn number_subtrees(&mut self, function: &Function) {
        for &block in self.order[1..].iter().rev() {
            self.subtree[self.dominator[block]].end += self.subtree[block].end;
        }
        let mut next = function.per_block(1);
        for &block in &self.order[1..] {
            let (start, size) = (next[self.dominator[block]], self.subtree[block].end);
            next[self.dominator[block]] += size;
            (self.subtree[block], next[block]) = (start..start + size, start + 1);
        }
    }

    /// Whether every path to `block` passes `dominator`, as it does if they are the same.
    pub(crate) fn dominates(&self, dominator: Block, block: Block) -> bool {
        self.subtree[dominator].contains(&self.subtree[block].start)
    }

    /// Whether an edge goes against the order. Every cycle has one that does.
    pub(crate) fn goes_back(&self, from: Block, to: Block) -> bool {
        self.rank[to] <= self.rank[from]
    }

    pub(crate) fn is_reentered(&self, block: Block) -> bool {
        self.predecessors[block].iter().any(|&(from, _)| self.goes_back(from, block))
    }

    /// Each block, and straight after it those that it dominates. No more edges go back than in `order`.
    pub(crate) fn preorder(&self) -> Vec<Block> {
        let mut blocks = self.order.clone();
        self.order.iter().for_each(|&block| blocks[self.subtree[block].start as usize] = block);
        blocks
    }
}
