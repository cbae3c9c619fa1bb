//! Loads at once a number that the program puts together from adjacent bytes, as clang does for each
//! field of a packed structure.

use super::Context;
use crate::ir::bytes::{Byte, Loads, Stores, is_run};
use crate::ir::{Builder, Effects, Function, Op, Rewrite, Value};
use crate::isa::AluOp;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let (mut loads, mut written, mut plans) = (Loads::default(), Stores::default(), Vec::new());
    for block in function.order() {
        loads.clear();
        for &value in &function[block].insts {
            let op = &function[value].op;
            if op.effects() != Effects::NONE {
                written.note(&function[value]);
                loads.clear();
            }
            loads.note(function, value, context.resources.has_exclusive_access());
            if matches!(op, Op::Alu(AluOp::Or, _)) {
                plans.push(
                    (!loads.is_empty()).then(|| plan(function, &loads, value, &written)).flatten(),
                );
            }
        }
    }
    if plans.iter().any(Option::is_some) {
        let mut plans = plans.into_iter();
        function.rewrite(
            |_, inst| matches!(inst.op, Op::Alu(AluOp::Or, _)),
            |b, _| plans.next().flatten().map_or(Rewrite::Keep, |plan| Rewrite::With(plan.emit(b))),
        );
    }
}

struct Plan {
    /// The first in memory.
    first: Byte,
    size: u32,
    is_swapped: bool,
    /// How many zero bytes are below the number.
    skip: u32,
}

fn plan(function: &Function, loads: &Loads, value: Value, written: &Stores) -> Option<Plan> {
    let all = (0..8).map(|nth| loads.byte(function, value, nth)).collect::<Option<Vec<_>>>()?;
    let (skip, last) = (
        all.iter().position(|&it| it != Byte::ZERO)?,
        all.iter().rposition(|&it| it != Byte::ZERO)?,
    );
    let mut bytes = all[skip..=last].to_vec();
    let is_swapped = !is_run(&bytes);
    if is_swapped {
        bytes.reverse();
    }
    let is_settled = matches!(bytes[0], Byte::At(..)) && !written.has_any(&bytes);
    (is_settled && is_run(&bytes) && [2, 4, 8].contains(&bytes.len())).then_some(Plan {
        first: bytes[0],
        size: bytes.len() as u32,
        is_swapped,
        skip: skip as u32,
    })
}

impl Plan {
    fn emit(self, b: &Builder) -> Value {
        let Byte::At(space, base, offset) = self.first else { unreachable!("a plan is for loads") };
        let loaded = b.load(space, (base, offset), self.size);
        let number = if self.is_swapped {
            b.alu(AluOp::Swap(8 * self.size as u8), true, loaded, 0)
        } else {
            loaded
        };
        b.shl(number, 8 * self.skip)
    }
}
