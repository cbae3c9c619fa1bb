//! Each operation on ranges must keep every result that the numbers in them can have.

use fastrand::Rng;

use super::Operator::*;
use super::*;

fn number(rng: &mut Rng) -> u64 {
    let edges = [0, 1 << 7, 1 << 16, 1 << 31, 1 << 32, 1 << 63];
    match rng.u8(..4) {
        0 => rng.u64(..70),
        1 => rng.u64(..) >> rng.u32(..64),
        2 => rng.u64(..300).wrapping_neg(),
        _ => {
            (edges[rng.usize(..edges.len())] + rng.u64(..9)) ^ u64::from(rng.bool()).wrapping_neg()
        }
    }
}

/// A number, and a range that has it.
fn sample(rng: &mut Rng) -> (u64, Range) {
    let first = number(rng);
    let mut range = Range::exactly(first);
    for _ in 0..rng.u8(..4) {
        let other = if rng.bool() { number(rng) } else { first.wrapping_add(rng.u64(..40)) };
        range = range.join(&Range::exactly(other));
    }
    (first, range.tightened().unwrap())
}

fn has(range: &Range, number: u64) -> bool {
    range.covers(&Range::exactly(number))
}

#[test]
fn arithmetic_and_its_inverse_lose_no_number() {
    let operators = [Add, Sub, Mul, Div, Rem, SignedDiv, SignedRem, And, Or, Xor];
    let operators = [&operators[..], &[ShiftLeft, ShiftRight, SignedShiftRight]].concat();
    let rng = &mut Rng::with_seed(1);
    for _ in 0..100_000 {
        let op = Binary { operator: operators[rng.usize(..operators.len())], narrow: rng.bool() };
        let ((a, left), (b, right)) = (sample(rng), sample(rng));
        assert!(
            has(&op.apply(&left, &right), op.evaluate(a, b)),
            "{op:?} {a} {b} {left:?} {right:?}"
        );
        let b = if op.operator.is_shift() { b % op.width() } else { b };
        let result = Range::exactly(op.evaluate(a, b)).join(&sample(rng).1);
        let result = result.meet(&op.apply(&left, &Range::exactly(b))).unwrap();
        let input = op.invert(&left, b, &result);
        assert!(input.is_some_and(|it| has(&it, a)), "{op:?} {a} {b} {left:?} {result:?}");
    }
}

#[test]
fn comparisons_lose_no_number() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..100_000 {
        let (signed, or_equal) = (rng.bool(), rng.bool());
        let conditions =
            [Condition::Equal, Condition::Overlap, Condition::Less { signed, or_equal }];
        let test = Comparison { condition: conditions[rng.usize(..3)], narrow: rng.bool() };
        let ((a, left), (b, right)) = (sample(rng), sample(rng));
        let test = if test.holds(a, b) { test } else { test.negated() };
        let kept = test.assume(&left, &right).is_some_and(|[x, y]| has(&x, a) && has(&y, b));
        assert!(kept, "{test:?} {a} {b} {left:?} {right:?}");
    }
}

#[test]
fn resizing_aligning_and_widening_lose_no_number() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..30_000 {
        let ((a, range), (b, other), bytes) = (sample(rng), sample(rng), 1 << rng.u32(..3));
        let spare = 64 - 8 * bytes;
        assert!(has(&range.truncated(bytes), a & mask_of(bytes)), "{a} {range:?}");
        assert!(
            has(&range.sign_extended(bytes), ((a << spare) as i64 >> spare) as u64),
            "{a} {range:?}"
        );
        assert!(range.aligned().is_some_and(|it| has(&it, a)), "{a} {range:?}");
        let wide = range.widened(&other, &[-1, 0, 64, 1 << 40]);
        assert!(has(&wide, a) && has(&wide, b), "{range:?} {other:?}");
    }
}
