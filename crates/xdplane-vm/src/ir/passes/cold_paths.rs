//! Marks as cold the paths for packets that are too short or have a VLAN tag, and every block that
//! only cold blocks lead to.
//!
//! Cold blocks go to the end, which keeps the usual path straight. A taken branch ends the
//! processor's fetch for that cycle, and that is what limits a short program. A wrong guess here
//! costs a packet two more jumps.

use super::Context;
use crate::ir::{Field, Flow, Function, Loops, Op, Table, Terminator, Value};
use crate::isa::Cond;

/// The EtherTypes of VLAN tags, in both byte orders.
const VLAN_TAGS: [u64; 4] = [0x8100, 0x88a8, 0x0081, 0xa888];

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let flow = Flow::of(function);
    let (loops, mut is_end, mut rare_edges) =
        (Loops::of(function, &flow), function.per_value(false), Vec::new());
    for &block in &flow.order {
        let data = &function[block];
        data.insts
            .iter()
            .for_each(|&it| is_end[it] = matches!(function[it].op, Op::Read(Field::End)));
        for edge in &data.exit.edges {
            let parameters = function[edge.to].parameters.iter().zip(&edge.args);
            parameters.for_each(|(&parameter, &arg)| is_end[parameter] |= is_end[arg]);
        }
        // The way out of a loop is no rare path, whatever the loop tests.
        let leaves_loop =
            |to| loops.innermost(block).is_some_and(|index| !loops.contains(index, to));
        if data.exit.op == Terminator::Branch
            && !data.exit.edges.iter().any(|edge| function[edge.to].is_cold || leaves_loop(edge.to))
            && let Some(holds) = rare_outcome(function, data.exit.args[0], &is_end)
        {
            rare_edges.push((block, u8::from(!holds)));
        }
    }
    for edge in rare_edges {
        let detour = function.split_edge(edge);
        function[detour].is_cold = true;
    }
    spread(function);
}

/// The outcome of a test which says that the packet is too short, or has a tag.
fn rare_outcome(function: &Function, test: Value, is_end: &Table<Value, bool>) -> Option<bool> {
    let (&Op::Compare(cond, _), &[left, right]) = (&function[test].op, &function[test].args[..])
    else {
        return None;
    };
    match cond {
        Cond::Eq | Cond::Ne => {
            VLAN_TAGS.contains(&function.as_constant(right)?).then_some(cond == Cond::Eq)
        }
        Cond::Gt | Cond::Ge if is_end[left] || is_end[right] => Some(is_end[right]),
        Cond::Lt | Cond::Le if is_end[left] || is_end[right] => Some(!is_end[right]),
        _ => None,
    }
}

fn spread(function: &mut Function) {
    let mut is_warm = function.per_block(false);
    is_warm[Function::ENTRY] = true;
    for block in function.order() {
        function[block].is_cold |= !is_warm[block];
        let data = &function[block];
        data.exit.edges.iter().for_each(|edge| is_warm[edge.to] |= !data.is_cold);
    }
}
