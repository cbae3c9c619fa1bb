//! The second half of the prefetch pass: leaves a function that changes only its own stack and the
//! buffers of keys.
//!
//! Every other store is dropped. The function gives a packet up where a check fails, where it would
//! need a call or would move the packet, and where it can note no further key.

use super::Context;
use crate::ir::{Block, Exit, Field, Function, Op, Rewrite, Space, Terminator};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let give_up = function.add_block();
    function.rewrite(
        |_, inst| inst.op.has_effect(),
        |b, inst| match inst.op {
            Op::Store(memory) | Op::Atomic(_, memory)
                if matches!(memory.space, Space::Stack | Space::Keys) =>
            {
                Rewrite::Keep
            }
            Op::Store(_) | Op::Write(Field::Verdict) => Rewrite::Remove,
            Op::Atomic(_, memory) => Rewrite::With(b.emit(Op::Load(memory), &inst.args[..1])),
            Op::Require => {
                b.guard(inst.args[0], give_up);
                Rewrite::Remove
            }
            _ if inst.op.is_call() || matches!(inst.op, Op::Write(_)) => {
                b.jump(give_up);
                b.enter(b.block());
                Rewrite::With(b.constant(0))
            }
            _ => Rewrite::Keep,
        },
    );

    let order = function.order();
    let (predecessors, mut leads_to_key) =
        (function.predecessors(&order), function.per_block(false));
    let mut pending: Vec<_> = order.iter().copied().filter(|&it| notes_key(function, it)).collect();
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut leads_to_key[block], true) {
            pending.extend(predecessors[block].iter().map(|&(from, _)| from));
        }
    }
    for block in order {
        if !leads_to_key[block] {
            function[block].insts.clear();
        }
        if !leads_to_key[block] || function[block].exit.op == Terminator::Abort {
            function[block].exit = Exit::new(Terminator::Next, &[]);
        }
    }
}

fn notes_key(function: &Function, block: Block) -> bool {
    let mut ops = function[block].insts.iter().map(|&value| &function[value].op);
    ops.any(|op| matches!(op, Op::Store(memory) if memory.space == Space::Keys))
}
