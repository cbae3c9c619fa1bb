//! Works out which bits of each value matter, and stops making the others.
//!
//! Without 32-bit instructions, clang computes in 64 bits and masks now and then. Here that becomes
//! 32-bit arithmetic again, whose result needs no mask, and no truncation to serve as an address.

use super::Context;
use crate::ir::bits::up_to;
use crate::ir::{Function, Op, Table, Value, VectorOp};
use crate::isa::{AluOp, mask};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    use AluOp::*;
    let (wanted, mut skipped) = (wanted_bits(function), function.per_value(None));
    let order = function.order();
    for &block in &order {
        for value in function[block].insts.clone() {
            let (Op::Alu(op, wide), args) = (function[value].op.clone(), &function[value].args)
            else {
                continue;
            };
            let (constant, width) = (
                args.get(1).and_then(|&it| function.as_constant(it)),
                mask(if wide { 64 } else { 32 }),
            );
            let unchanged = match (op, constant) {
                (And, Some(kept)) => kept & width,
                (SignExtend(bits), _) => mask(bits.into()),
                _ => 0,
            };
            let has_narrow_form = matches!(
                (op, constant),
                (Add | Sub | Mul | Or | Xor, _) | (And, None) | (Shl, Some(..32))
            );
            if wanted[value] & !unchanged == 0 && unchanged != 0 {
                skipped[value] = Some(skipped[args[0]].unwrap_or(args[0]));
            } else if has_narrow_form && wanted[value] <= mask(32) {
                function[value].op = Op::Alu(op, false);
            }
        }
    }
    function.replace_uses(&order, |value| skipped[value].unwrap_or(value));
    order.into_iter().for_each(|block| function[block].insts.retain(|&it| skipped[it].is_none()));
    function.update_bits();
}

/// The bits of each value on which some effect depends.
fn wanted_bits(function: &Function) -> Table<Value, u64> {
    let order = function.order();
    let (mut wanted, mut is_done) = (function.per_value(0), function.per_block(false));
    loop {
        let mut has_loops = false;
        let mut has_grown = false;
        for &block in order.iter().rev() {
            let data = &function[block];
            data.exit.args.iter().for_each(|&arg| wanted[arg] = u64::MAX);
            for edge in &data.exit.edges {
                has_loops |= !is_done[edge.to];
                for (&arg, &parameter) in edge.args.iter().zip(&function[edge.to].parameters) {
                    has_grown |= wanted[parameter] & !wanted[arg] != 0;
                    wanted[arg] |= wanted[parameter];
                }
            }
            for &value in data.insts.iter().rev() {
                for (index, &arg) in function[value].args.iter().enumerate() {
                    let bits = wanted_of_argument(function, value, wanted[value], index);
                    has_grown |= bits & !wanted[arg] != 0;
                    wanted[arg] |= bits;
                }
            }
            // Rounded up, so that a shift round a loop does not take a round for each bit.
            for &parameter in
                data.parameters.iter().filter(|&&it| wanted[it] != 0).collect::<Vec<_>>()
            {
                wanted[parameter] =
                    mask((wanted[parameter].ilog2() + 1).next_power_of_two().max(8));
            }
            is_done[block] = true;
        }
        if !has_loops || !has_grown {
            return wanted;
        }
        is_done = function.per_block(false);
    }
}

/// The bits of an instruction's argument on which the `wanted` bits of its result depend.
fn wanted_of_argument(function: &Function, value: Value, wanted: u64, index: usize) -> u64 {
    use AluOp::*;
    let (op, args) = (&function[value].op, &function[value].args);
    let width = |wide: bool| mask(if wide { 64 } else { 32 });
    match (op, op.memory()) {
        (_, Some(memory)) if index == 0 => width(!memory.space.is_in_arena()),
        (_, Some(memory)) => mask(8 * memory.size.min(8)),
        (Op::Write(field), _) if index + 1 == args.len() => mask(8 * field.layout().1),
        (&Op::Compare(_, wide) | &Op::RotateLeft(_, wide), _) => width(wide),
        (Op::Select, _) if index > 0 => wanted,
        (&Op::Vector(VectorOp::Splat, lane), _) => mask(8 * u32::from(lane)),
        (&Op::Alu(op, wide), _) => {
            let (wanted, constant) =
                (wanted & width(wide), args.get(1).and_then(|&it| function.as_constant(it)));
            let shift = constant.map(|by| by as u32 % width(wide).count_ones());
            match (op, shift) {
                (Add | Sub | Mul, _) => up_to(Some(wanted)),
                (And, _) => wanted & constant.unwrap_or(u64::MAX),
                (Or | Xor, _) => wanted,
                (Shl, Some(by)) => wanted >> by,
                (Shr, Some(by)) => wanted << by & width(wide),
                (SignExtend(bits) | Swap(bits), _) => mask(bits.into()),
                _ => width(wide),
            }
        }
        _ => u64::MAX,
    }
}
