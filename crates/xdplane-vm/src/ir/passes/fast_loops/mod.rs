//! Puts before a loop a faster one that does most of its rounds.
//!
//! Most of a loop's tests compare a counter or a pointer with a limit: its bounds checks, its fuel and
//! its own condition. How many rounds are sure to pass them all can be worked out beforehand. The fast
//! loop makes that many without the tests, on vectors if it can, and then hands over to the original.
//! So the original still makes the last round, and meets any fault.

mod lanes;
mod masks;
mod reductions;
mod scalar;
mod vector;

use super::Context;
use crate::ir::induction::{Guard, Induction};
use crate::ir::{Block, Copies, FastMap, Function, Op, Terminator, Value};

/// A loop that cannot make this many rounds does not repay the counting.
const FEWEST_ROUNDS: u64 = 18;
/// The most instructions in a loop that is copied, and in all such loops together.
const LONGEST: usize = 300;
const BUDGET: usize = 10_000;

/// A loop's round, without the tests that have become guards.
struct Body {
    guards: Vec<Guard>,
    passed_checks: Vec<Value>,
    /// For each branch that a guard decides, the edge that it takes.
    decided: FastMap<Block, usize>,
    /// Whether the loop can also be left by a test that is no guard.
    is_search: bool,
    /// The instructions that are not cold.
    size: usize,
}

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let Some((flow, loops)) = function.prepare_loops() else { return };
    function.refresh_bits();
    let (homes, mut copies, mut budget) =
        (function.homes(&flow.order), Copies::new(function, &flow.order), BUDGET);
    for (index, data) in loops.all.iter().enumerate() {
        let insts = || data.blocks.iter().flat_map(|&block| &function[block].insts);
        let size = insts().count();
        if !data.is_innermost
            || data.is_rare
            || function[data.header].is_cold
            || size > LONGEST.min(budget)
            || data.blocks[1..].iter().any(|&it| flow.is_reentered(it))
            || insts().flat_map(|&it| &function[it].args).any(|&it| function.is_vector(it))
        {
            continue;
        }
        budget -= size;
        function.build(|b| {
            let induction = &mut Induction::new(b, (&flow, &loops), &homes, index);
            // An inner search usually ends at once, and would pay for the counting each time.
            let is_worthwhile = |body: &Body| !body.is_search || loops.depth(data.header) == 1;
            if induction.most_rounds().is_none_or(|most| most >= FEWEST_ROUNDS)
                && let Some(body) = Body::of(induction).filter(is_worthwhile)
            {
                let assumed = induction.assumptions.len();
                if vector::add_loop(induction, &body, context.resources).is_none() {
                    induction.assumptions.truncate(assumed);
                    scalar::add_loop(induction, &body, &mut copies);
                }
            }
        });
    }
    super::join_copies(function, copies, context);
}

impl Body {
    /// `None` if it has no guard, or makes a call in a usual round.
    fn of(induction: &mut Induction<'_>) -> Option<Self> {
        let (guards, passed_checks, decided) = Default::default();
        let (b, mut body) =
            (induction.b, Self { guards, passed_checks, decided, is_search: false, size: 0 });
        let is_cold = |block: Block| b.inspect(|it| it[block].is_cold);
        for &block in induction.blocks().iter().filter(|&&it| !is_cold(it)) {
            let data = b.inspect(|it| it[block].clone());
            body.size += data.insts.len();
            for value in data.insts {
                let inst = b.inst(value);
                if inst.op.is_call() {
                    return None;
                } else if matches!(inst.op, Op::Require)
                    && let Some(guard) = induction.guard(inst.args[0], true)
                {
                    body.guards.push(guard);
                    body.passed_checks.push(value);
                }
            }
            let unusual = data
                .exit
                .edges
                .iter()
                .position(|edge| !induction.contains(edge.to) || is_cold(edge.to));
            let Some(unusual) = unusual.filter(|_| data.exit.op == Terminator::Branch) else {
                continue;
            };
            let stays = induction.contains(data.exit.edges[1 - unusual].to);
            match stays.then(|| induction.guard(data.exit.args[0], unusual == 1)).flatten() {
                Some(guard) => {
                    body.guards.push(guard);
                    body.decided.insert(block, 1 - unusual);
                }
                None => {
                    body.is_search |=
                        data.exit.edges.iter().any(|edge| !induction.contains(edge.to))
                }
            }
        }
        (!body.guards.is_empty()).then_some(body)
    }
}
