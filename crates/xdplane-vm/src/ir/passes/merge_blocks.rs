//! Skips each block that only passes a jump on, and joins a block to the only one that leads to it.

use super::Context;
use crate::ir::{Block, Exit, Function, Table, Terminator};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    skip_empty_blocks(function);
    join_blocks(function);
}

fn skip_empty_blocks(function: &mut Function) {
    let order = function.order();
    let (uses, mut is_empty) = (function.use_counts(&order), function.per_block(false));
    for &block in &order {
        let data = &function[block];
        let is_only_passed_on = |&parameter| {
            data.exit.uses().filter(|&it| it == parameter).count() == uses[parameter] as usize
        };
        is_empty[block] = data.insts.is_empty()
            && data.exit.op == Terminator::Jump
            && data.parameters.iter().all(is_only_passed_on);
    }
    // Backwards, so that an empty block already leads past any others.
    for &from in order.iter().rev() {
        for index in 0..function[from].exit.edges.len() as u8 {
            skip(function, (from, index), &is_empty);
        }
        if let [then, otherwise] = &function[from].exit.edges[..]
            && then == otherwise
        {
            function[from].exit = Exit::jump(then.clone());
        }
    }
}

fn skip(function: &mut Function, id @ (from, _): (Block, u8), is_empty: &Table<Block, bool>) {
    let edge = function.edge(id);
    let data = &function[edge.to];
    let [onward] = &data.exit.edges[..] else { return };
    // An empty cold block between two warm ones is what says that this way is rare.
    if is_empty[edge.to] && (!data.is_cold || function[from].is_cold || function[onward.to].is_cold)
    {
        let mut onward = onward.clone();
        for arg in &mut onward.args {
            *arg = data
                .parameters
                .iter()
                .position(|it| it == arg)
                .map_or(*arg, |index| edge.args[index]);
        }
        *function.edge_mut(id) = onward;
    }
}

fn join_blocks(function: &mut Function) {
    let mut order = function.order();
    let (predecessors, mut originals) = (function.predecessors(&order), function.per_value(None));
    let (mut is_joined, mut has_parameters) = (function.per_block(false), false);
    for &block in &order {
        while function[block].exit.op == Terminator::Jump
            && let edge = function[block].exit.edges[0].clone()
            && predecessors[edge.to].len() == 1
        {
            let next = std::mem::take(&mut function[edge.to]);
            for (parameter, arg) in next.parameters.into_iter().zip(edge.args) {
                (originals[parameter], has_parameters) = (Some(arg), true);
            }
            function[block].insts.extend(next.insts);
            function[block].exit = next.exit;
            function[block].is_cold |= next.is_cold && predecessors[block].len() == 1;
            is_joined[edge.to] = true;
        }
    }
    order.retain(|&block| !is_joined[block]);
    if has_parameters {
        function.replace_uses(&order, |value| {
            std::iter::successors(Some(value), |&it| originals[it]).last().unwrap_or(value)
        });
    }
}
