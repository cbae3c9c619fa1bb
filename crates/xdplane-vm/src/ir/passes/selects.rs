//! Turns a branch that only chooses between values into conditional moves. eBPF has none, and such a
//! branch often depends on a packet's bytes, which no predictor can learn.

use super::Context;
use crate::ir::{Block, Edge, Exit, Flow, Function, Loops, Op, Terminator, Value};
use crate::isa::AluOp;

/// The most instructions that a branch may be traded for, outside a loop and in one.
const LONGEST: [usize; 2] = [3, 7];

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let flow = Flow::of(function);
    let loops = Loops::of(function, &flow);
    // Backwards, so that an inner choice has become plain instructions when the outer one is reached.
    for &block in flow.order.iter().rev() {
        if function[block].exit.op == Terminator::Branch
            && let [Some((mut insts, then)), Some((more, otherwise))] =
                [0, 1].map(|index| arm(function, &flow, block, index))
            && let choices = then.args.iter().zip(&otherwise.args).filter(|(a, b)| a != b)
            && then.to == otherwise.to
            && insts.len() + more.len() + choices.clone().count()
                <= LONGEST[usize::from(loops.depth(block) > 0)]
            && !choices.clone().any(|(&it, _)| function.is_vector(it))
        {
            let (test, mut edge) = (function[block].exit.args[0], then);
            insts.extend(more);
            for (arg, other) in edge.args.iter_mut().zip(otherwise.args).filter(|(a, b)| **a != *b)
            {
                *arg = *insts.push_mut(function.add_inst(
                    Op::Select,
                    &[test, *arg, other],
                    function[test].site,
                ));
            }
            function[block].insts.extend(insts);
            function[block].exit = Exit::jump(edge);
        }
    }
}

/// The instructions on one side of a branch that could run either way, and the edge after them.
fn arm(function: &Function, flow: &Flow, block: Block, index: u8) -> Option<(Vec<Value>, Edge)> {
    let edge = function.edge((block, index));
    let data = &function[edge.to];
    let is_cheap = |&value: &Value| {
        let op = &function[value].op;
        op.is_pure()
            && !matches!(
                op,
                Op::Alu(AluOp::Div | AluOp::Mod | AluOp::SignedDiv | AluOp::SignedMod, _)
            )
    };
    if flow.predecessors[edge.to].len() > 1 {
        return Some((Vec::new(), edge.clone()));
    }
    let is_plain = data.parameters.is_empty()
        && data.exit.op == Terminator::Jump
        && data.is_cold == function[block].is_cold;
    (is_plain && data.insts.iter().all(is_cheap))
        .then(|| (data.insts.clone(), data.exit.edges[0].clone()))
}
