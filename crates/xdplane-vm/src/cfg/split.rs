//! Undoes clang's merging of calls to one helper with different maps.
//!
//! Where two paths end in a lookup, clang has each choose its map and jump to one shared call.
//! There the map is uncertain, and with it the key's size. So each path gets a copy of that block.

use super::{Block, BlockId, Exit, Graph};
use crate::isa::{Code, Op, usage};

/// A longer block is not worth copying.
const LONGEST: usize = 32;

impl Graph {
    /// Adds at most `budget` instructions.
    pub(super) fn split_shared_calls(&mut self, code: &Code, mut budget: usize) {
        let is_shared_call: Vec<_> = self.blocks.iter().map(|it| inherits_map(it, code)).collect();
        let mut is_taken = vec![false; self.blocks.len()];
        for id in 0..self.blocks.len() {
            for side in 0..2 {
                let Some(&mut to) = self.blocks[id].edge(side) else { continue };
                if is_shared_call[to]
                    && std::mem::replace(&mut is_taken[to], true)
                    && let Some(left) = budget.checked_sub(self.blocks[to].body.len() + 1)
                {
                    budget = left;
                    let copy = self.blocks.len();
                    self.blocks.push(self.blocks[to].clone());
                    self.blocks[id].edge(side).into_iter().for_each(|edge| *edge = copy);
                }
            }
        }
    }
}

impl Block {
    /// Where it goes on to, as side 0, or jumps to.
    fn edge(&mut self, side: usize) -> Option<&mut BlockId> {
        match (&mut self.exit, side) {
            (Exit::FallThrough | Exit::Branch(..), 0) => Some(&mut self.next),
            (Exit::Jump(target) | Exit::Branch(_, target), 1) => Some(target),
            _ => None,
        }
    }
}

/// Whether a block's first helper gets a map that an earlier block chose.
fn inherits_map(block: &Block, code: &Code) -> bool {
    if block.body.len() > LONGEST || matches!(block.exit, Exit::Call(_)) {
        return false;
    }
    let mut chosen_here = 0;
    for &op in &code.ops[block.body.clone()] {
        match op {
            Op::MapHandle { dst, .. } => chosen_here |= usage::of(dst),
            Op::Helper(helper) => {
                return helper.map_register().is_some_and(|reg| chosen_here & usage::of(reg) == 0);
            }
            _ => {}
        }
    }
    false
}
