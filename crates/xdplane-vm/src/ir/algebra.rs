//! The identities by which one instruction becomes a simpler one.

use super::{Builder, Function, Op, Operand, Value};
use crate::isa::{AluOp, Cond, mask};

/// A simpler way to the same result.
enum Simpler {
    Value(Value),
    Constant(u64),
    Unary(Op, Value),
    Binary(Op, Value, Value),
    /// An operation with a constant as its second operand.
    With(Op, Value, u64),
}

impl Builder {
    /// Emits the simplest instruction that gives the result of this one, if it needs any.
    pub(crate) fn folded(&self, op: Op, args: &[Value]) -> Value {
        match self.inspect(|function| simpler(function, &op, args)) {
            None => self.emit(op, args),
            Some(Simpler::Value(value)) => value,
            Some(Simpler::Constant(number)) => self.constant(number),
            Some(Simpler::Unary(op, value)) => self.folded(op, &[value]),
            Some(Simpler::Binary(op, left, right)) => self.folded(op, &[left, right]),
            Some(Simpler::With(op, left, right)) => self.folded(op, &[left, self.constant(right)]),
        }
    }

    /// The same for arithmetic on 64 bits.
    pub(crate) fn folded_alu(&self, op: AluOp, left: impl Operand, right: impl Operand) -> Value {
        self.folded(Op::Alu(op, true), &[left.value(self), right.value(self)])
    }
}

fn simpler(function: &Function, op: &Op, args: &[Value]) -> Option<Simpler> {
    match *op {
        Op::Alu(op @ (AluOp::SignExtend(_) | AluOp::Swap(_)), wide) => {
            unary(function, op, wide, args[0])
        }
        Op::Alu(op, wide) => arithmetic(function, op, wide, args[0], args[1]),
        Op::Compare(cond, wide) => comparison(function, cond, wide, args[0], args[1]),
        Op::Select => select(function, args[0], args[1], args[2]),
        Op::Min | Op::Max => extreme(function, matches!(op, Op::Min), args[0], args[1]),
        Op::MultiplyHigh | Op::FoldedMultiply => {
            let product = u128::from(function.as_constant(args[0])?)
                * u128::from(function.as_constant(args[1])?);
            let low = if matches!(op, Op::FoldedMultiply) { product as u64 } else { 0 };
            Some(Simpler::Constant((product >> 64) as u64 ^ low))
        }
        _ => None,
    }
}

fn bits_of(wide: bool) -> u32 {
    if wide { 64 } else { 32 }
}

fn masked(value: Value, kept: u64) -> Simpler {
    Simpler::With(Op::Alu(AluOp::And, true), value, kept)
}

fn unary(function: &Function, op: AluOp, wide: bool, value: Value) -> Option<Simpler> {
    match (op, function.as_constant(value), &function[value].op) {
        (_, Some(number), _) => Some(Simpler::Constant(op.apply(wide, number, number))),
        (AluOp::SignExtend(bits), ..) if function[value].bits <= mask(u32::from(bits) - 1) => {
            Some(Simpler::Value(value))
        }
        (AluOp::Swap(bits), _, &Op::Alu(inner, _)) if inner == op => {
            Some(masked(function[value].args[0], mask(bits.into())))
        }
        _ => None,
    }
}

fn arithmetic(
    function: &Function,
    op: AluOp,
    wide: bool,
    left: Value,
    right: Value,
) -> Option<Simpler> {
    use AluOp::*;
    let (bits, same) = (bits_of(wide), Op::Alu(op, wide));
    let (width, inner) = (mask(bits), |op| with_constant(function, left, op, wide));
    if !wide
        && let halves = [left, right].map(|it| low_half_of(function, it))
        && halves != [left, right]
    {
        return Some(Simpler::Binary(same, halves[0], halves[1]));
    }
    Some(match (op, function.as_constant(left), function.as_constant(right).map(|it| it & width)) {
        (_, Some(left), Some(right)) => Simpler::Constant(op.apply(wide, left, right)),
        _ if function.possible_bits(&same, &[left, right]) == 0 => Simpler::Constant(0),
        (Add | Mul | And | Or | Xor, Some(_), _) => Simpler::Binary(same, right, left),
        (Add | Sub | Or | Xor | Shl | Shr | SignedShr, _, Some(0)) | (Mul | Div, _, Some(1)) => {
            masked(left, width)
        }
        (Sub | Xor, ..) if left == right => Simpler::Constant(0),
        (And | Or, ..) if left == right => masked(left, width),
        (Sub, _, Some(right)) => Simpler::With(Op::Alu(Add, wide), left, right.wrapping_neg()),
        (Sub, ..)
            if let Some((a, b)) = function.operands_of(left, Add)
                && [a, b].contains(&right) =>
        {
            masked(if a == right { b } else { a }, width)
        }
        (Add, _, Some(right)) if let Some((rest, step)) = inner(Add) => {
            Simpler::With(same, rest, step.wrapping_add(right) & width)
        }
        (And, _, Some(kept)) if function[left].bits & !kept == 0 => Simpler::Value(left),
        (And, _, Some(kept)) if !wide => masked(left, kept),
        (And, _, Some(kept)) if let Some((rest, bits)) = inner(And) => masked(rest, bits & kept),
        (Div, _, Some(divisor)) if divisor.is_power_of_two() => {
            Simpler::With(Op::Alu(Shr, wide), left, divisor.ilog2().into())
        }
        (Mod, _, Some(divisor)) if divisor.is_power_of_two() => masked(left, divisor - 1),
        // Without 32-bit instructions, this is how clang extends a number, and shifts its low half.
        (Shr | SignedShr, _, Some(by))
            if by < bits.into()
                && let Some((rest, up)) = inner(Shl)
                && up == by =>
        {
            match (op, bits - by as u32) {
                (Shr, kept) => masked(rest, mask(kept)),
                (_, kept @ (8 | 16 | 32)) => {
                    Simpler::Unary(Op::Alu(SignExtend(kept as u8), wide), rest)
                }
                _ => return None,
            }
        }
        (Shr, _, Some(by @ ..32))
            if let Some((rest, kept)) = inner(And)
                && kept | mask(by as u32) == mask(32) =>
        {
            Simpler::With(Op::Alu(Shr, false), rest, by)
        }
        (SignedShr, ..) if function[left].bits <= width >> 1 => {
            Simpler::Binary(Op::Alu(Shr, wide), left, right)
        }
        (Or | Xor | Add, _, None)
            if let Some(rotation) =
                rotation(function, wide, left, right).or(rotation(function, wide, right, left)) =>
        {
            rotation
        }
        (Or, ..) if wide => {
            let [(source, low), (same, high)] = [left, right].map(|it| as_masked(function, it));
            (source == same).then_some(masked(source, low | high))?
        }
        _ => return None,
    })
}

/// The operands of `op` with a constant, if it is at least as wide as its user.
fn with_constant(function: &Function, value: Value, op: AluOp, wide: bool) -> Option<(Value, u64)> {
    match (&function[value].op, &function[value].args[..]) {
        (&Op::Alu(found, is_wide), &[left, right]) if found == op && (is_wide || !wide) => {
            Some((left, function.as_constant(right)?))
        }
        _ => None,
    }
}

/// The value that `value` has its low half from.
fn low_half_of(function: &Function, value: Value) -> Value {
    match (
        &function[value].op,
        function[value].args.get(1).and_then(|&it| function.as_constant(it)).map(|it| it as u32),
    ) {
        (Op::Alu(AluOp::And, _), Some(u32::MAX))
        | (Op::Alu(AluOp::Mul, _), Some(1))
        | (Op::Alu(AluOp::SignExtend(32), _), _) => function[value].args[0],
        _ => value,
    }
}

/// The rotation whose two parts are a shift `up` and a shift `down`.
fn rotation(function: &Function, wide: bool, up: Value, down: Value) -> Option<Simpler> {
    let ((rotated, by), (source, rest)) = (
        with_constant(function, up, AluOp::Shl, false)?,
        with_constant(function, down, AluOp::Shr, false)?,
    );
    let [is_up_wide, is_down_wide] =
        [up, down].map(|it| matches!(function[it].op, Op::Alu(_, true)));
    let is_of_low_half =
        (!wide || !is_up_wide) && (!is_down_wide || function[source].bits <= mask(32));
    match (by, by.wrapping_add(rest)) {
        (1..64, 64) if wide && is_up_wide && is_down_wide && rotated == source => {
            Some(Simpler::Unary(Op::RotateLeft(by as u8, true), rotated))
        }
        (1..32, 32)
            if is_of_low_half
                && low_half_of(function, rotated) == low_half_of(function, source) =>
        {
            Some(Simpler::Unary(Op::RotateLeft(by as u8, false), rotated))
        }
        _ => None,
    }
}

/// Another value and a mask, which together give `value`. It sees through a shift down and up again.
fn as_masked(function: &Function, value: Value) -> (Value, u64) {
    let unmasked = |value| function.with_constant(value, AluOp::And).unwrap_or((value, u64::MAX));
    if let Some((part, up @ ..64)) = function.with_constant(value, AluOp::Shl)
        && let (shifted, bits) = unmasked(part)
        && let Some((source, down)) = with_constant(function, shifted, AluOp::Shr, false)
        && let width = bits_of(matches!(function[shifted].op, Op::Alu(_, true)))
        && down == up
        && down < width.into()
    {
        let (source, kept) = unmasked(source);
        return (source, kept & mask(width) & bits << up);
    }
    unmasked(value)
}

fn comparison(
    function: &Function,
    cond: Cond,
    wide: bool,
    left: Value,
    right: Value,
) -> Option<Simpler> {
    let (width, known) = (mask(bits_of(wide)), |holds: bool| Simpler::Constant(holds.into()));
    let (bits, number) =
        (function[left].bits & width, function.as_constant(right).map(|it| it & width));
    let holds = |left| number.is_some_and(|right| cond.holds(wide, left, right));
    Some(match (cond, function.as_constant(left), number) {
        (_, Some(left), Some(_)) => known(holds(left)),
        (_, Some(_), None) => Simpler::Binary(Op::Compare(cond.mirrored(), wide), right, left),
        _ if cond.is_signed() && bits | function[right].bits & width <= width >> 1 => {
            Simpler::Binary(Op::Compare(cond.unsigned(), wide), left, right)
        }
        (Cond::Overlap | Cond::NoOverlap, ..) => return None,
        _ if left == right => known(cond.holds(wide, 0, 0)),
        (Cond::Lt | Cond::Le | Cond::Gt | Cond::Ge, _, Some(_)) if holds(0) == holds(bits) => {
            known(holds(0))
        }
        (Cond::Eq | Cond::Ne, _, Some(number)) => {
            match (&function[left].op, &function[left].args[..]) {
                _ if number & !bits != 0
                    || number == 0 && wide && function.is_nonzero(left) == Some(true) =>
                {
                    known(cond == Cond::Ne)
                }
                (Op::Compare(..), _) if holds(1) => Simpler::Value(left),
                (&Op::Compare(inner, wide), &[a, b]) => {
                    Simpler::Binary(Op::Compare(inner.negated(), wide), a, b)
                }
                (&Op::Alu(swap @ AluOp::Swap(size), _), &[value])
                    if function[value].bits | function[left].bits <= width & mask(size.into()) =>
                {
                    Simpler::With(Op::Compare(cond, wide), value, swap.apply(true, number, 0))
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}

fn select(function: &Function, test: Value, then: Value, otherwise: Value) -> Option<Simpler> {
    Some(match (function.is_nonzero(test), [then, otherwise].map(|it| function.as_constant(it))) {
        (Some(holds), _) => Simpler::Value(if holds { then } else { otherwise }),
        _ if then == otherwise => Simpler::Value(then),
        (_, [Some(1), Some(0)]) => Simpler::With(Op::Compare(Cond::Ne, true), test, 0),
        (_, [Some(0), Some(1)]) => Simpler::With(Op::Compare(Cond::Eq, true), test, 0),
        _ => return None,
    })
}

fn extreme(function: &Function, is_min: bool, left: Value, right: Value) -> Option<Simpler> {
    let is_below = |low: Value, high: Value| {
        low == high || function[low].bits <= function.as_constant(high).unwrap_or(0)
    };
    let (low, high) =
        [(left, right), (right, left)].into_iter().find(|&(low, high)| is_below(low, high))?;
    Some(Simpler::Value(if is_min { low } else { high }))
}

impl Function {
    pub(crate) fn can_simplify(&self, op: &Op, args: &[Value]) -> bool {
        simpler(self, op, args).is_some()
    }

    /// `None` if that depends on the run.
    pub(crate) fn is_nonzero(&self, value: Value) -> Option<bool> {
        match (&self[value].op, self.with_constant(value, AluOp::Or)) {
            (&Op::Constant(number), _) => Some(number != 0),
            (Op::ValuePointer, _) | (_, Some((_, 1..))) => Some(true),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::ir::Form;

    fn evaluate(function: &Function, value: Value, inputs: &[u64]) -> u64 {
        let args = &function[value].args;
        let arg = |index: usize| evaluate(function, args[index.min(args.len() - 1)], inputs);
        match function[value].op {
            Op::Constant(number) => number,
            Op::Parameter => {
                inputs[function[Function::ENTRY].parameters.binary_search(&value).unwrap()]
            }
            Op::Alu(op, wide) => op.apply(wide, arg(0), arg(1)),
            Op::Compare(cond, wide) => cond.holds(wide, arg(0), arg(1)).into(),
            Op::Select => arg(if arg(0) == 0 { 2 } else { 1 }),
            Op::Min => arg(0).min(arg(1)),
            Op::Max => arg(0).max(arg(1)),
            Op::RotateLeft(by, true) => arg(0).rotate_left(by.into()),
            Op::RotateLeft(by, false) => (arg(0) as u32).rotate_left(by.into()).into(),
            ref other => panic!("{other:?}"),
        }
    }

    fn number(rng: &mut Rng) -> u64 {
        let shifts = [0, 1, 7, 8, 16, 24, 25, 32, 39, 48, 56, 57, 64];
        let (shift, any) = (rng.choice(shifts).unwrap(), rng.u64(..));
        let (low, high) = (u64::MAX.unbounded_shr(shift), u64::MAX.unbounded_shl(shift));
        rng.choice([
            shift.into(),
            shift.into(),
            shift.into(),
            low,
            high,
            high & mask(32),
            any & low,
            mask(32) + 2,
        ])
        .unwrap()
    }

    #[test]
    fn a_simpler_instruction_gives_the_same_result() {
        use {AluOp::*, Cond::*};
        let ops = [
            Add, Sub, Mul, Div, Mod, Or, Or, Or, And, And, Xor, Shl, Shl, Shl, Shr, Shr, Shr,
            SignedShr,
        ];
        let (mut rng, mut rotations) = (Rng::with_seed(1), 0);
        for _ in 0..40_000 {
            let (b, inputs) = (Builder::new(Form::Batch), [number(&mut rng), rng.u64(..)]);
            let mut values = vec![b.parameter(Function::ENTRY), b.parameter(Function::ENTRY)];
            for _ in 0..6 {
                let (wide, recent) = (rng.bool(), &values[values.len().saturating_sub(3)..]);
                let mut args = [(); 3].map(|()| *rng.choice(recent).unwrap());
                args[[0, 1, 1, 1, 1, 2, 2][rng.usize(..7)]] = b.constant(number(&mut rng));
                let (op, count) = match rng.u8(..16) {
                    0 => (
                        Op::Alu(
                            rng.choice([
                                SignExtend(8),
                                SignExtend(32),
                                Swap(16),
                                Swap(32),
                                Swap(64),
                            ])
                            .unwrap(),
                            true,
                        ),
                        1,
                    ),
                    1 | 2 => (
                        Op::Compare(
                            rng.choice([Eq, Ne, Lt, Ge, SignedLt, SignedGt, Overlap]).unwrap(),
                            wide,
                        ),
                        2,
                    ),
                    3 => rng.choice([(Op::Select, 3), (Op::Min, 2), (Op::Max, 2)]).unwrap(),
                    4 => {
                        let (by, bits) = (rng.u32(..33), rng.choice([32, 64]).unwrap());
                        args = [
                            b.alu(Shl, rng.bool(), args[0], by),
                            b.alu(Shr, rng.bool(), args[0], bits - by),
                            args[0],
                        ];
                        (Op::Alu(Or, wide), 2)
                    }
                    _ => (Op::Alu(rng.choice(ops).unwrap(), wide), 2),
                };
                let (plain, simple) =
                    (b.emit(op.clone(), &args[..count]), b.folded(op, &args[..count]));
                b.inspect(|it| {
                    let result = evaluate(it, simple, &inputs);
                    assert!(
                        result == evaluate(it, plain, &inputs) && result & !it[simple].bits == 0,
                        "{inputs:x?}\n{}",
                        it.text(|_| String::new())
                    );
                    rotations += u32::from(matches!(it[simple].op, Op::RotateLeft(..)));
                });
                values.push(simple);
            }
        }
        assert!(rotations > 1000, "{rotations}");
    }
}
