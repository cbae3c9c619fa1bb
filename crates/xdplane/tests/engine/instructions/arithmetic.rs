//! The ALU classes.

use super::{Case, IMMEDIATES, MIN_32, MIN_64, WIDTHS, Width, assemble, case, check, check_rules};

/// The operands come cut to the width, and the result is cut afterwards.
type Operation = (&'static str, fn(Width, u64, u64) -> u64);

const OPERATIONS: [Operation; 14] = [
    ("=", |_, _, b| b),
    ("+=", |_, a, b| a.wrapping_add(b)),
    ("-=", |_, a, b| a.wrapping_sub(b)),
    ("*=", |_, a, b| a.wrapping_mul(b)),
    ("|=", |_, a, b| a | b),
    ("&=", |_, a, b| a & b),
    ("^=", |_, a, b| a ^ b),
    ("/=", |_, a, b| a.checked_div(b).unwrap_or(0)),
    ("%=", |_, a, b| a.checked_rem(b).unwrap_or(a)),
    ("s/=", |w, a, b| if b == 0 { 0 } else { w.signed(a).wrapping_div(w.signed(b)) as u64 }),
    ("s%=", |w, a, b| if b == 0 { a } else { w.signed(a).wrapping_rem(w.signed(b)) as u64 }),
    ("<<=", |w, a, b| a << (b % u64::from(w.0))),
    (">>=", |w, a, b| a >> (b % u64::from(w.0))),
    ("s>>=", |w, a, b| (w.signed(a) >> (b % u64::from(w.0))) as u64),
];

fn operations() -> impl Iterator<Item = (Operation, Width)> {
    OPERATIONS.into_iter().flat_map(|operation| WIDTHS.map(|width| (operation, width)))
}

fn apply(((_, rule), width): (Operation, Width), a: u64, b: u64) -> u64 {
    width.unsigned(rule(width, width.unsigned(a), width.unsigned(b)))
}

fn with_register(operation @ ((sign, _), width): (Operation, Width)) -> Case {
    let r = width.letter();
    case(format!("{r}1 {sign} {r}2"), move |a, b| apply(operation, a, b))
}

/// The cases with an immediate that Linux's verifier accepts, or those that it refuses.
fn with_immediates(accepted: bool) -> Vec<Case> {
    let mut cases = Vec::new();
    for operation @ ((sign, _), width) in operations() {
        for immediate in IMMEDIATES.into_iter().chain([32, 63, 64]) {
            let linux_accepts = match sign.trim_start_matches('s') {
                "/=" | "%=" => immediate != 0,
                "<<=" | ">>=" => (immediate as u32) < width.0,
                _ => true,
            };
            if linux_accepts == accepted {
                let code = format!("{}1 {sign} {immediate}", width.letter());
                cases.push(case(code, move |a, _| apply(operation, a, immediate as u64)));
            }
        }
    }
    cases
}

#[test]
fn register_operands() {
    check(&operations().map(with_register).collect::<Vec<_>>());
}

#[test]
fn one_register_as_both_operands() {
    let cases = operations().map(|operation @ ((sign, _), width)| {
        let r = width.letter();
        case(format!("{r}1 {sign} {r}1"), move |a, _| apply(operation, a, a))
    });
    check(&cases.collect::<Vec<_>>());
}

#[test]
fn immediate_operands() {
    check(&with_immediates(true));
}

#[test]
fn immediates_that_linux_refuses_follow_the_rfc() {
    let cases = with_immediates(false);
    let Some(object) = assemble(&cases) else { return };
    check_rules(&object, &cases, 1);
}

#[test]
fn operands_known_at_load() {
    let pairs = [(7, 0), (u64::MAX, 0), (MIN_64, u64::MAX), (MIN_32, u64::MAX), (!6, 2), (!6, 97)];
    let cases =
        operations().flat_map(|op| pairs.map(|(a, b)| with_register(op).on_constants(a, b)));
    check(&cases.collect::<Vec<_>>());
}

#[test]
fn negation_and_sign_extension() {
    check(&[
        case("r1 = -r1", |a, _| a.wrapping_neg()),
        case("w1 = -w1", |a, _| (a as u32).wrapping_neg().into()),
        case("r1 = (s8)r2", |_, b| b as i8 as u64),
        case("r1 = (s16)r2", |_, b| b as i16 as u64),
        case("r1 = (s32)r2", |_, b| b as i32 as u64),
        case("w1 = (s8)w2", |_, b| (b as i8 as u32).into()),
        case("w1 = (s16)w2", |_, b| (b as i16 as u32).into()),
    ]);
}

#[test]
fn byte_swaps() {
    let cases = [16, 32, 64].into_iter().flat_map(|bits| {
        let swapped = move |a: u64, _| a.swap_bytes() >> (64 - bits);
        [
            case(format!("r1 = le{bits} r1"), move |a, _| Width(bits).unsigned(a)),
            case(format!("r1 = be{bits} r1"), swapped),
            case(format!("r1 = bswap{bits} r1"), swapped),
        ]
    });
    check(&cases.collect::<Vec<_>>());
}

#[test]
fn wide_constants() {
    check(&super::OPERANDS.map(|number| case(format!("r1 = {number:#x} ll"), move |_, _| number)));
}
