//! Replaces variables with values and block parameters.
//!
//! A variable is searched for backwards from each use, and becomes a parameter of every block on the
//! way at which paths merge. `redundant_parameters` then removes those that were not needed.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::Context;
use crate::ir::{Block, FastMap, Function, Op, Table, Value, Var};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let order = function.order();
    let (mut replacements, predecessors) =
        (function.per_value(None), function.predecessors(&order));
    let mut search = Search { predecessors, latest: FastMap::default(), unfilled: VecDeque::new() };
    for &block in &order {
        let mut insts = std::mem::take(&mut function[block].insts);
        insts.retain(|&value| {
            match function[value].op {
                Op::Get(var) => replacements[value] = Some(search.find(function, block, var)),
                Op::Set(var) => {
                    let arg = function[value].args[0];
                    search.latest.insert((block, var), replacements[arg].unwrap_or(arg));
                }
                _ => return true,
            }
            false
        });
        function[block].insts = insts;
    }
    function.replace_uses(&order, |value| replacements[value].unwrap_or(value));
    // Only now is each variable's value known at the end of every block.
    while let Some((block, var)) = search.unfilled.pop_front() {
        for edge in search.predecessors[block].clone() {
            let arg = search.find(function, edge.0, var);
            function.edge_mut(edge).args.push(arg);
        }
    }
}

struct Search {
    predecessors: Table<Block, SmallVec<[(Block, u8); 2]>>,
    /// A variable's value as far as a block has been read.
    latest: FastMap<(Block, Var), Value>,
    /// The new parameters that have no arguments yet, in the order that they were added.
    unfilled: VecDeque<(Block, Var)>,
}

impl Search {
    fn find(&mut self, function: &mut Function, mut block: Block, var: Var) -> Value {
        let mut passed = Vec::new();
        let value = loop {
            if let Some(&value) = self.latest.get(&(block, var)) {
                break value;
            }
            passed.push(block);
            match self.predecessors[block][..] {
                [] => break function.constant(0),
                [(only, _)] => block = only,
                _ => {
                    self.unfilled.push_back((block, var));
                    break function.add_parameter(block);
                }
            }
        };
        self.latest.extend(passed.into_iter().map(|block| ((block, var), value)));
        value
    }
}
