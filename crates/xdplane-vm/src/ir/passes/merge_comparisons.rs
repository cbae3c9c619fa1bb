//! Compares several adjacent bytes at once, where the program tests one after another and leaves by the
//! same way at the first difference. That is what clang makes of a short `memcmp`.

use super::Context;
use crate::ir::bytes::{Byte, Loads, Stores, is_run};
use crate::ir::{Block, Builder, Edge, Exit, Function, Memory, Op, Terminator, Value};
use crate::isa::Cond;

/// A block's test that two rows of bytes are equal.
struct Test {
    sides: [Vec<Byte>; 2],
    equal: Edge,
    different: Edge,
}

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let (order, has_exclusive_access) =
        (function.order(), context.resources.has_exclusive_access());
    let (predecessors, mut written) = (function.predecessors(&order), Stores::default());
    for first in order {
        function[first].insts.iter().for_each(|&it| written.note(&function[it]));
        let Some(mut merged) = test(function, first, has_exclusive_access) else { continue };
        let (mut others, mut best) = (Vec::new(), None);
        while let block = merged.equal.to
            && predecessors[block].len() == 1
            && function[block].insts.iter().all(|&it| !function[it].op.has_effect())
            && let Some(next) = test(function, block, has_exclusive_access)
            && leads_to_same(function, &next.different, &merged.different)
            && let sides = [0, 1].map(|side| [&merged.sides[side][..], &next.sides[side]].concat())
            && sides.iter().all(|it| is_run(it) && it.len() <= 8)
        {
            others.push((block, next.equal.clone()));
            best = if sides[0].len().is_power_of_two() {
                Some((sides.clone(), others.len()))
            } else {
                best
            };
            merged = Test { sides, equal: next.equal, ..merged };
        }
        let Some((sides, count)) =
            best.filter(|(sides, _)| !sides.iter().any(|it| written.has_any(it)))
        else {
            continue;
        };
        let old = function[first].exit.args[0];
        let (Op::Compare(cond, _), site) = (function[old].op.clone(), function[old].site) else {
            continue;
        };
        function[first].exit.args[0] = function.build(|b| {
            b.site.set(site);
            b.within(first, || b.compare(cond, whole(b, &sides[0]), whole(b, &sides[1])))
        });
        for (block, equal) in others.drain(..count) {
            function[block].exit = Exit::jump(equal);
        }
    }
}

fn test(function: &Function, block: Block, has_exclusive_access: bool) -> Option<Test> {
    let exit = Some(&function[block].exit).filter(|it| it.op == Terminator::Branch)?;
    let (&Op::Compare(cond @ (Cond::Eq | Cond::Ne), _), &[left, right]) =
        (&function[exit.args[0]].op, &function[exit.args[0]].args[..])
    else {
        return None;
    };
    let Op::Load(memory @ Memory { size: ..8, .. }) = function[left].op else { return None };
    let mut loads = Loads::default();
    for &value in
        function[block].insts.iter().rev().take_while(|&&it| !function[it].op.has_effect())
    {
        loads.note(function, value, has_exclusive_access);
    }
    let bytes = |value: Value| {
        let all = (0..memory.size)
            .map(|nth| loads.byte(function, value, nth))
            .collect::<Option<Vec<_>>>();
        all.filter(|_| function[value].bits <= function[left].bits)
    };
    let [equal, different] =
        [Cond::Eq, Cond::Ne].map(|it| exit.edges[usize::from(it != cond)].clone());
    Some(Test { sides: [bytes(left)?, bytes(right)?], equal, different })
}

fn leads_to_same(function: &Function, one: &Edge, other: &Edge) -> bool {
    let onward = |edge: &Edge| match &function[edge.to] {
        data if data.insts.is_empty()
            && data.parameters.is_empty()
            && data.exit.op == Terminator::Jump =>
        {
            data.exit.edges[0].clone()
        }
        _ => edge.clone(),
    };
    onward(one) == onward(other)
}

fn whole(b: &Builder, bytes: &[Byte]) -> Value {
    match bytes[0] {
        Byte::At(space, base, offset) => b.load(space, (base, offset), bytes.len() as u32),
        Byte::Constant(_) => b.constant(Byte::number(bytes)),
    }
}
