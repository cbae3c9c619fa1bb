//! Copies a short block that tests its parameter into each block that jumps to it.
//!
//! An inline lookup ends in a hit and a miss, which merge only for the program to test the result
//! for null. In the copies that test has a known outcome, so `simplify` removes it.
//!
//! This runs before `ssa`, while later blocks still get their values through variables.

use super::Context;
use crate::ir::{Block, FastMap, Function, Op, Table, Terminator};

/// The most instructions that are worth copying, apart from those that get or set a variable.
const LONGEST: usize = 24;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let order = function.order();
    let (predecessors, exports) = (function.predecessors(&order), exports(function, &order));
    // Backwards, since a block that has received a copy may then be worth copying itself.
    for &block in order.iter().rev() {
        let sources = || predecessors[block].iter().map(|&(from, _)| from);
        if !exports[block]
            && is_short_test(function, block)
            && sources().all(|from| function[from].exit.op == Terminator::Jump)
            && sources().any(|from| passes_known_value(function, from))
        {
            sources().for_each(|from| append_copy(function, block, from));
        }
    }
}

/// For each block, whether another block uses one of its values.
fn exports(function: &Function, order: &[Block]) -> Table<Block, bool> {
    let (mut homes, mut exports) = (function.per_value(None), function.per_block(false));
    for &block in order {
        let data = &function[block];
        data.parameters.iter().chain(&data.insts).for_each(|&value| homes[value] = Some(block));
        let args = data.insts.iter().flat_map(|&value| &function[value].args).copied();
        for home in args.chain(data.exit.uses()).filter_map(|value| homes[value]) {
            exports[home] |= home != block;
        }
    }
    exports
}

fn is_short_test(function: &Function, block: Block) -> bool {
    let data = &function[block];
    let ops = || data.insts.iter().map(|&value| &function[value].op);
    if data.parameters.is_empty()
        || data.exit.op != Terminator::Branch
        || ops().filter(|op| !matches!(op, Op::Get(_) | Op::Set(_))).count() > LONGEST
        || ops().any(Op::is_call)
    {
        return false;
    }
    let mut derived = data.parameters.clone();
    for &value in &data.insts {
        let inst = &function[value];
        if matches!(inst.op, Op::Alu(..) | Op::Compare(..))
            && inst.args.iter().any(|arg| derived.contains(arg))
        {
            derived.push(value);
        }
    }
    derived.contains(&data.exit.args[0])
}

fn passes_known_value(function: &Function, from: Block) -> bool {
    let mut args = function[from].exit.edges[0].args.iter();
    args.any(|&arg| matches!(function[arg].op, Op::Constant(_) | Op::ValuePointer))
}

fn append_copy(function: &mut Function, block: Block, to: Block) {
    let (original, args) = (function[block].clone(), &function[to].exit.edges[0].args);
    let mut copies: FastMap<_, _> = original.parameters.into_iter().zip(args.clone()).collect();
    for value in original.insts {
        let mut inst = function[value].clone();
        inst.args.iter_mut().for_each(|arg| *arg = *copies.get(arg).unwrap_or(arg));
        let copy = function.add_inst(inst.op, &inst.args, inst.site);
        function[to].insts.push(copy);
        copies.insert(value, copy);
    }
    function[to].exit = original.exit;
    function[to].exit.uses_mut().for_each(|arg| *arg = *copies.get(arg).unwrap_or(arg));
}
