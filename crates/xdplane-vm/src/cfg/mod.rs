//! The whole program as one control-flow graph, with calls expanded.
//!
//! Each call gets its own [`Instance`] of the function that it calls, so the analysis knows what
//! the arguments are there and the JIT needs no calling convention. Expansion can be exponential,
//! so past a budget calls share one instance for each function and depth, and its returns choose
//! where to go at run time.

mod expand;
mod order;
mod split;

use std::ops::Range;

use crate::isa::{Pc, Test};

pub(crate) type BlockId = usize;
pub(crate) type InstanceId = usize;

/// A copy of a function, with a stack frame of its own.
#[derive(Debug)]
pub(crate) struct Instance {
    pub function: usize,
    /// How many calls are under way beneath it.
    pub depth: usize,
    pub entry: BlockId,
    /// The blocks that call it. It returns to their `next`.
    pub callers: Vec<BlockId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub instance: InstanceId,
    /// The straight-line instructions. Unless `exit` falls through, it stands at `body.end`.
    pub body: Range<Pc>,
    pub exit: Exit,
    /// The block for the instruction after it.
    pub next: BlockId,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Exit {
    FallThrough,
    Jump(BlockId),
    /// Goes on to the next block where the test fails.
    Branch(Test, BlockId),
    Call(InstanceId),
    /// To the caller, or from the program itself with the verdict.
    Return,
}

#[derive(Debug)]
pub(crate) struct Graph {
    pub instances: Vec<Instance>,
    /// Block 0 is the entry.
    pub blocks: Vec<Block>,
    /// The blocks that some path reaches. Only an edge to a loop head goes backwards in it, and
    /// an outermost loop is finished before what follows it.
    pub order: Vec<BlockId>,
    /// For each block, the blocks whose edges to it go backwards: none unless it heads a loop.
    pub latches: Vec<Vec<BlockId>>,
    /// For each instruction, whether taking its jump or call spends fuel. Every cycle has one.
    pub spends_fuel: Vec<bool>,
}

impl Graph {
    pub(crate) fn successors(&self, id: BlockId) -> impl Iterator<Item = BlockId> {
        let block = &self.blocks[id];
        let (direct, callers): (_, &[BlockId]) = match block.exit {
            Exit::FallThrough => ([Some(block.next), None], &[]),
            Exit::Jump(target) => ([Some(target), None], &[]),
            Exit::Branch(_, target) => ([Some(target), Some(block.next)], &[]),
            Exit::Call(callee) => ([Some(self.instances[callee].entry), None], &[]),
            Exit::Return => ([None, None], &self.instances[block.instance].callers),
        };
        direct.into_iter().flatten().chain(callers.iter().map(|&caller| self.blocks[caller].next))
    }

    pub(crate) fn is_loop_head(&self, id: BlockId) -> bool {
        !self.latches[id].is_empty()
    }
}
