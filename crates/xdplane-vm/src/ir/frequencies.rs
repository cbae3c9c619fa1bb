//! Guesses how often each block runs for one packet.

use super::{Block, EdgeId, Flow, Function, Loops, Table, Terminator};

/// How many rounds a loop is taken to make.
const ROUNDS: f32 = 8.0;
const OF_COLD: f32 = 0.001;
/// The first edge of a branch is the one that the program's compiler, or a pass, has put first.
const OF_FIRST: f32 = 0.55;
/// A way that ends the packet within this many instructions usually handles an exception.
const SOON: u32 = 8;
const OF_EARLY_END: f32 = 0.25;

pub(crate) struct Frequencies {
    blocks: Table<Block, f32>,
    /// The share of each block's runs that take its first edge.
    shares: Table<Block, f32>,
}

impl Frequencies {
    pub(crate) fn of(function: &Function, flow: &Flow, loops: &Loops) -> Self {
        let mut this = Self { blocks: function.per_block(1.0), shares: function.per_block(1.0) };
        // The most instructions that are left to run from each block.
        let mut left = function.per_block(u32::MAX / 4);
        for &block in flow.order.iter().rev() {
            let data = &function[block];
            let warm = data.exit.edges.iter().filter(|edge| !function[edge.to].is_cold);
            left[block] = (data.insts.len() as u32
                + warm.map(|edge| left[edge.to]).max().unwrap_or(0))
            .min(u32::MAX / 4);
            if data.exit.op == Terminator::Branch {
                let ways = [0, 1].map(|index| data.exit.edges[index].to);
                let leaves =
                    |to| loops.innermost(block).is_some_and(|index| !loops.contains(index, to));
                let ends_early =
                    |to| left[to] <= SOON && ways.iter().any(|&other| left[other] > 3 * SOON);
                let guesses = [
                    (ways.map(|to| function[to].is_cold), OF_COLD),
                    (ways.map(leaves), 1.0 / ROUNDS),
                    (ways.map(ends_early), OF_EARLY_END),
                ];
                let guess = guesses.into_iter().find(|([first, second], _)| first != second);
                this.shares[block] =
                    guess.map_or(
                        OF_FIRST,
                        |([first, _], share)| if first { share } else { 1.0 - share },
                    );
            }
        }
        for &block in &flow.order[1..] {
            let edges =
                flow.predecessors[block].iter().filter(|&&(from, _)| !flow.goes_back(from, block));
            let inflow: f32 = edges.map(|&edge| this.of_edge(edge)).sum();
            this.blocks[block] = match loops.innermost(block).map(|index| loops.all[index].header) {
                Some(header) if header == block => (ROUNDS * inflow).min(1e20),
                // The exits of a loop must not add up to more than has entered it.
                header => inflow.min(header.map_or(1.0, |it| this.blocks[it])).max(1e-20),
            };
        }
        this
    }

    pub(crate) fn of_block(&self, block: Block) -> f32 {
        self.blocks[block]
    }

    pub(crate) fn of_edge(&self, (from, index): EdgeId) -> f32 {
        self.blocks[from] * if index == 0 { self.shares[from] } else { 1.0 - self.shares[from] }
    }
}
