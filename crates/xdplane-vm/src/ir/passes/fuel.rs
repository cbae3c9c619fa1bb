//! Limits the rounds that a packet's loops can make, unless their own tests prove a lower limit.

use super::{Context, Purpose};
use crate::ir::induction::Induction;
use crate::ir::{Block, Exit, Function, Inst, Op, Rewrite, Terminator, Var};
use crate::isa::Cond;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let Some(limit) =
        function.insts().find(|inst| matches!(inst.op, Op::SpendFuel)).map(|inst| inst.args[0])
    else {
        return;
    };
    let spends = |_: &Function, inst: &Inst| matches!(inst.op, Op::SpendFuel);
    if most_spent(function).is_some_and(|most| Some(most) <= function.as_constant(limit)) {
        return function.rewrite(spends, |_, _| Rewrite::Remove);
    }
    let (give_up, fill) =
        (function.add_block(), function.add_inst(Op::Set(Var::Fuel), &[limit], Default::default()));
    function[give_up].exit = Exit::new(Terminator::Next, &[]);
    function[Function::ENTRY].insts.insert(0, fill);
    function.rewrite(spends, |b, _| {
        let left = b.add(b.get(Var::Fuel), -1);
        let is_enough = b.compare(Cond::SignedGe, left, 0);
        match context.purpose {
            Purpose::Prefetch(_) => b.guard(is_enough, give_up),
            _ => _ = b.emit(Op::Require, &[is_enough, limit]),
        }
        b.set(Var::Fuel, left);
        Rewrite::Remove
    });
    super::ssa::run(function, context);
    super::redundant_parameters::run(function, context);
}

/// The most fuel that any packet can spend, if that is proven.
fn most_spent(function: &mut Function) -> Option<u64> {
    let (flow, loops) = function.prepare_loops().filter(|(_, loops)| loops.is_reducible)?;
    function.refresh_bits();
    let homes = function.homes(&flow.order);
    let spent_in = |function: &Function, block: Block| {
        function[block].insts.iter().filter(|&&it| matches!(function[it].op, Op::SpendFuel)).count()
            as u64
    };
    // In one round of each loop, and then outside them all.
    let mut spent = vec![0u64; loops.all.len() + 1];
    for &block in &flow.order {
        spent[loops.around(block).next().unwrap_or(loops.all.len())] += spent_in(function, block);
    }
    for (index, data) in loops.all.iter().enumerate() {
        if spent[index] > 0 {
            let rounds = function
                .build(|b| Induction::new(b, (&flow, &loops), &homes, index).most_rounds())?;
            let outer = data.outer.unwrap_or(loops.all.len());
            spent[outer] = spent[index].checked_mul(rounds)?.checked_add(spent[outer])?;
        }
    }
    spent.pop()
}
