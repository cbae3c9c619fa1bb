//! The jump classes. Calls are in `functions`.

use xdplane::Verdict;

use super::{Case, IMMEDIATES, MIN_32, MIN_64, WIDTHS, Width, case, check};
use crate::common::{compile_with, run_everywhere};

/// The operands come cut to the width.
type Condition = (&'static str, fn(Width, u64, u64) -> bool);

const CONDITIONS: [Condition; 11] = [
    ("==", |_, a, b| a == b),
    ("!=", |_, a, b| a != b),
    ("&", |_, a, b| a & b != 0),
    (">", |_, a, b| a > b),
    (">=", |_, a, b| a >= b),
    ("<", |_, a, b| a < b),
    ("<=", |_, a, b| a <= b),
    ("s>", |w, a, b| w.signed(a) > w.signed(b)),
    ("s>=", |w, a, b| w.signed(a) >= w.signed(b)),
    ("s<", |w, a, b| w.signed(a) < w.signed(b)),
    ("s<=", |w, a, b| w.signed(a) <= w.signed(b)),
];

fn conditions() -> impl Iterator<Item = (Condition, Width)> {
    CONDITIONS.into_iter().flat_map(|condition| WIDTHS.map(|width| (condition, width)))
}

/// Complements r1 unless the jump is taken, which also shows that comparing leaves r1 whole.
fn jump(((sign, holds), width): (Condition, Width), immediate: Option<i32>) -> Case {
    let r = width.letter();
    let right = immediate.map_or(format!("{r}2"), |number| number.to_string());
    case(format!("if {r}1 {sign} {right} goto +1; r1 ^= -1"), move |a, b| {
        let b = immediate.map_or(b, |number| number as u64);
        if holds(width, width.unsigned(a), width.unsigned(b)) { a } else { !a }
    })
}

#[test]
fn register_operands() {
    check(&conditions().map(|condition| jump(condition, None)).collect::<Vec<_>>());
}

#[test]
fn immediate_operands() {
    let cases = conditions().flat_map(|test| IMMEDIATES.map(|number| jump(test, Some(number))));
    check(&cases.collect::<Vec<_>>());
}

#[test]
fn operands_known_at_load() {
    let pairs = [(7, 7), (1, 2), (u64::MAX, 0), (MIN_32, 1), (MIN_64, 0), (1 << 32, 1)];
    let cases =
        conditions().flat_map(|test| pairs.map(|(a, b)| jump(test, None).on_constants(a, b)));
    check(&cases.collect::<Vec<_>>());
}

#[test]
fn unconditional_jumps_go_both_ways() {
    check(&["goto", "gotol"].map(|goto| {
        let code = format!("{goto} 2f; 1: r1 *= 3; {goto} 3f; 2: r1 += r2; {goto} 1b; 3:");
        case(code, |a, b| a.wrapping_add(b).wrapping_mul(3))
    }));
}

#[test]
fn gotol_reaches_past_a_16_bit_offset() {
    // The whole function is assembly, as clang's own jumps could not span it.
    let source = r#"
        SEC("xdp") __attribute__((naked)) int test(void) {
            asm("r2 = *(u32 *)(r1 + 4); r1 = *(u32 *)(r1 + 0); r1 += 60; r0 = -32998;"
                "if r1 > r2 goto 1f; gotol 2f;"
                "1: .rept 33000; r0 += 1; .endr; exit;"
                "2: r0 += 1; gotol 1b");
        }"#;
    let Some(object) = compile_with(source, &["-mcpu=v4"]) else { return };
    let outcomes = run_everywhere(&object, &[vec![0; 59], vec![0; 60]]);
    assert_eq!([outcomes[0].verdict(), outcomes[1].verdict()], [Verdict::Pass, Verdict::Tx]);
}

#[test]
fn a_backward_branch_loops() {
    let code = "r2 &= 15; 1: r1 += r2; r2 -= 1; if r2 s> 0 goto 1b";
    check(&[case(code, |a, b| a.wrapping_add((0..=b & 15).sum()))]);
}
