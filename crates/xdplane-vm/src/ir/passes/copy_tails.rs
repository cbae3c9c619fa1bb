//! Gives each usual way its own copy of the few instructions that end a packet, which saves it a jump.

use super::Context;
use crate::ir::{FastMap, Function, Terminator};

const LONGEST: usize = 3;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let order = function.order();
    let predecessors = function.predecessors(&order);
    for block in order {
        let tail = &function[block];
        if !matches!(tail.exit.op, Terminator::Next | Terminator::Return)
            || tail.is_cold
            || tail.insts.len() > LONGEST
            || predecessors[block].len() < 2
        {
            continue;
        }
        let tail = tail.clone();
        for &edge @ (from, _) in predecessors[block].iter() {
            if function[from].is_cold {
                continue;
            }
            let to = if function[from].exit.op == Terminator::Jump {
                from
            } else {
                function.split_edge(edge)
            };
            let mut values: FastMap<_, _> =
                tail.parameters.iter().copied().zip(function.edge((to, 0)).args.clone()).collect();
            for &value in &tail.insts {
                let mut inst = function[value].clone();
                inst.args.iter_mut().for_each(|arg| *arg = *values.get(arg).unwrap_or(arg));
                let copy = function.add_inst(inst.op, &inst.args, inst.site);
                function[to].insts.push(copy);
                values.insert(value, copy);
            }
            function[to].exit = tail.exit.clone();
            function[to].exit.uses_mut().for_each(|arg| *arg = *values.get(arg).unwrap_or(arg));
        }
        function[block].is_cold = true;
    }
}
