//! Takes an edge past a test whose outcome its arguments decide, through a copy of the test's block.
//!
//! A lookup ends in a hit and a miss, and a function returns one of a few codes, only for the program
//! to test which it was.

use smallvec::SmallVec;

use super::Context;
use crate::ir::{Block, Copies, EdgeId, Exit, FastMap, Flow, Function, Op, Terminator, Value};
use crate::isa::Cond;

/// The most instructions that are worth copying.
const LONGEST: usize = 24;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let mut flow = Flow::of(function);
    let mut copies = Copies::new(function, &flow.order);
    // A copy of a loop's header would make a second way into the loop.
    let mut blocks = flow.order.clone();
    blocks.retain(|&block| is_short_test(function, block) && !flow.is_reentered(block));
    for block in blocks {
        for edge in flow.predecessors[block].clone() {
            if let Some(holds) = outcome(function, edge) {
                let copy = copy_for(function, edge, usize::from(!holds), &mut copies);
                flow.predecessors[function.edge((copy, 0)).to].push((copy, 0));
            }
        }
    }
    super::join_copies(function, copies, context);
}

fn is_short_test(function: &Function, block: Block) -> bool {
    let data = &function[block];
    !data.parameters.is_empty()
        && data.exit.op == Terminator::Branch
        && data.insts.len() <= LONGEST
        && !data.insts.iter().any(|&it| function[it].op.is_call() || function.is_vector(it))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Number(u64),
    NotZero,
}

/// What the test at the end of a block gives, when the block is entered along an edge.
fn outcome(function: &Function, edge: EdgeId) -> Option<bool> {
    let (edge, mut known) = (function.edge(edge), SmallVec::<[(Value, Known); 8]>::new());
    let (data, number) =
        (&function[edge.to], |value| function.as_constant(value).map(Known::Number));
    for (&parameter, &arg) in data.parameters.iter().zip(&edge.args) {
        known.extend(
            number(arg)
                .or(function.is_nonzero(arg).map(|_| Known::NotZero))
                .map(|it| (parameter, it)),
        );
    }
    let find = |known: &[(Value, Known)], value| {
        number(value).or(known.iter().find(|it| it.0 == value).map(|it| it.1))
    };
    for &value in &data.insts {
        let args = &function[value].args;
        let result =
            match (&function[value].op, [args.first(), args.last()].map(|it| find(&known, *it?))) {
                (&Op::Alu(op, wide), [Some(Known::Number(a)), Some(Known::Number(b))]) => {
                    op.apply(wide, a, b)
                }
                (&Op::Compare(cond, wide), [Some(Known::Number(a)), Some(Known::Number(b))]) => {
                    cond.holds(wide, a, b).into()
                }
                (
                    &Op::Compare(cond @ (Cond::Eq | Cond::Ne), true),
                    [Some(Known::NotZero), Some(Known::Number(0))],
                ) => (cond == Cond::Ne).into(),
                _ => continue,
            };
        known.push((value, Known::Number(result)));
    }
    find(&known, data.exit.args[0]).map(|it| it != Known::Number(0))
}

/// Sends an edge to a copy of its block, which ends by taking the edge with this index.
fn copy_for(function: &mut Function, id: EdgeId, taken: usize, copies: &mut Copies) -> Block {
    let (edge, block) = (function.edge(id).clone(), function.add_block());
    let original = function[edge.to].clone();
    let mut values: FastMap<_, _> = original.parameters.iter().copied().zip(edge.args).collect();
    for &value in &original.insts {
        let mut inst = function[value].clone();
        inst.args.iter_mut().for_each(|arg| *arg = *values.get(arg).unwrap_or(arg));
        let copy = function.add_inst(inst.op, &inst.args, inst.site);
        function[block].insts.push(copy);
        values.insert(value, copy);
    }
    original
        .parameters
        .iter()
        .chain(&original.insts)
        .for_each(|it| copies.add(*it, block, values[it]));
    function[block].is_cold = original.is_cold || function[id.0].is_cold;
    function[block].exit = Exit::jump(original.exit.edges[taken].clone());
    function[block].exit.uses_mut().for_each(|arg| *arg = *values.get(arg).unwrap_or(arg));
    *function.edge_mut(id) = block.into();
    block
}
