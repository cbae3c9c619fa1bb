//! Moves constants from the base address of an access into its offset.
//!
//! An access to the arena uses only the low half of its base. Accesses through one pointer then
//! share a single truncation, and a base that plainly fits in 32 bits needs none.

use super::Context;
use crate::ir::{Address, Function, Op};
use crate::isa::{AluOp, mask, sign_extend};
use crate::pointer;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.refresh_bits();
    for block in function.order() {
        for value in function[block].insts.clone() {
            let inst = &function[value];
            let Some(memory) = inst.op.memory().filter(|it| it.space.is_in_arena()) else {
                continue;
            };
            let steps = std::iter::successors(Some((inst.args[0], memory.offset)), |&it| {
                fold(function, it)
            });
            let (base, offset) = steps.last().unwrap_or((inst.args[0], memory.offset));
            function[value].args[0] = base;
            function[value].op.memory_mut().into_iter().for_each(|memory| memory.offset = offset);
        }
    }
}

fn fold(function: &Function, (base, offset): Address) -> Option<Address> {
    if let Some((addr, pointer::TAGGER)) = function.with_constant(base, AluOp::Mul) {
        return Some((addr, offset));
    }
    let (Op::Alu(AluOp::Add, wide), &[rest, step]) = (&function[base].op, &function[base].args[..])
    else {
        return None;
    };
    let step =
        function.as_constant(step).map(|it| if *wide { it } else { sign_extend(it, 32) as u64 })?;
    let total = i32::try_from((step as i64).checked_add(offset.into())?).ok()?;
    // Nothing lies within 32 KiB of either end of the arena, so a small step cannot wrap round it.
    let is_small = i16::try_from(total).is_ok();
    let cannot_wrap = function[rest].bits.checked_add(step).is_some_and(|most| most <= mask(31));
    (is_small || cannot_wrap).then_some((rest, total))
}
