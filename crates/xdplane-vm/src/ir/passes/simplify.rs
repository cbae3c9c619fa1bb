//! Folds constants, removes operations that change nothing, and resolves branches whose outcome is
//! known. It also puts back together a value that `promote_stack` has split among cells.

use super::Context;
use crate::ir::{Builder, Exit, Function, Op, Rewrite, Terminator, Value};
use crate::isa::{AluOp, Cond, mask};

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.update_bits();
    function.rewrite(|b, inst| match inst.op {
        Op::Require if b.inspect(|it| is_nonzero(it, inst.args[0])) == Some(true) => {
            Rewrite::Remove
        }
        _ => simplify(b, &inst.op, &inst.args).map_or(Rewrite::Keep, Rewrite::With),
    });
    for block in function.order() {
        let exit = &function[block].exit;
        if exit.op == Terminator::Branch
            && let Some(holds) = is_nonzero(function, exit.args[0])
        {
            function[block].exit = Exit::jump(exit.edges[usize::from(!holds)].clone());
        }
    }
}

/// A simpler way to the same result.
enum Simpler {
    Value(Value),
    Constant(u64),
    /// An operation with a constant as its second operand.
    Alu(AluOp, bool, Value, u64),
}

fn simplify(b: &Builder, op: &Op, args: &[Value]) -> Option<Value> {
    let simpler = b.inspect(|function| match *op {
        Op::Alu(op, wide) => arithmetic(function, op, wide, args),
        Op::Compare(cond, wide) => {
            comparison(function, cond, wide, args).map(|it| Simpler::Constant(it.into()))
        }
        Op::Select => {
            is_nonzero(function, args[0]).map(|it| Simpler::Value(args[2 - usize::from(it)]))
        }
        _ => None,
    });
    Some(match simpler? {
        Simpler::Value(value) => value,
        Simpler::Constant(number) => b.constant(number),
        Simpler::Alu(op, wide, left, right) => {
            let (op, args) = (Op::Alu(op, wide), [left, b.constant(right)]);
            simplify(b, &op, &args).unwrap_or_else(|| b.emit(op, &args))
        }
    })
}

fn arithmetic(function: &Function, op: AluOp, wide: bool, args: &[Value]) -> Option<Simpler> {
    use AluOp::*;
    let (left, right, width) = (args[0], args[args.len() - 1], mask(if wide { 64 } else { 32 }));
    let inner = |op| function.with_constant(left, op).filter(|_| wide);
    Some(match (op, function.as_constant(left), function.as_constant(right)) {
        (_, Some(left), Some(right)) => Simpler::Constant(op.apply(wide, left, right)),
        _ if function.possible_bits(&Op::Alu(op, wide), args) == 0 => Simpler::Constant(0),
        (Add | Mul | And | Or | Xor, Some(left), _) => Simpler::Alu(op, wide, right, left),
        (Add | Sub | Or | Xor | Shl | Shr | SignedShr, _, Some(0)) | (Mul, _, Some(1)) => {
            Simpler::Alu(And, true, left, width)
        }
        (Sub, _, Some(right)) if wide => Simpler::Alu(Add, true, left, right.wrapping_neg()),
        (Add, _, Some(right)) if let Some((rest, step)) = inner(Add) => {
            Simpler::Alu(Add, true, rest, step.wrapping_add(right))
        }
        (And, _, Some(kept)) if function[left].bits & !(kept & width) == 0 => Simpler::Value(left),
        (And, _, Some(kept)) if let Some((rest, bits)) = inner(And) => {
            Simpler::Alu(And, true, rest, bits & kept)
        }
        // Without 32-bit instructions, this is how clang zero-extends.
        (Shr, _, Some(32)) if let Some((rest, 32)) = inner(Shl) => {
            Simpler::Alu(And, true, rest, mask(32))
        }
        (Or, ..) if wide => {
            let [(source, low), (same, high)] = [left, right].map(|it| as_masked(function, it));
            (source == same).then_some(Simpler::Alu(And, true, source, low | high))?
        }
        _ => return None,
    })
}

/// Another value and a mask, which together give `value`. It sees through a shift down and up again.
fn as_masked(function: &Function, value: Value) -> (Value, u64) {
    let unmasked = |value| function.with_constant(value, AluOp::And).unwrap_or((value, u64::MAX));
    if let Some((part, up @ ..64)) = function.with_constant(value, AluOp::Shl)
        && let (shifted, bits) = unmasked(part)
        && let Some((source, down)) = function.with_constant(shifted, AluOp::Shr)
        && down == up
    {
        let (source, kept) = unmasked(source);
        return (source, kept & bits << up);
    }
    unmasked(value)
}

fn comparison(function: &Function, cond: Cond, wide: bool, args: &[Value]) -> Option<bool> {
    let (left, right) = (args[0], function.as_constant(args[1])?);
    let holds = |left| cond.holds(wide, left, right);
    match (cond, function.as_constant(left)) {
        (_, Some(left)) => Some(holds(left)),
        (Cond::Eq | Cond::Ne, _) if wide && right == 0 => {
            is_nonzero(function, left).map(|it| holds(it.into()))
        }
        (Cond::Lt | Cond::Le | Cond::Gt | Cond::Ge, _) => {
            Some(holds(0)).filter(|&at_least| at_least == holds(function[left].bits))
        }
        _ => None,
    }
}

/// `None` if that depends on the run.
fn is_nonzero(function: &Function, value: Value) -> Option<bool> {
    match (&function[value].op, function.with_constant(value, AluOp::Or)) {
        (&Op::Constant(number), _) => Some(number != 0),
        (Op::ValuePointer, _) | (_, Some((_, 1..))) => Some(true),
        _ => None,
    }
}
