//! Loads and stores of every size, in each kind of memory.

use super::{Case, IMMEDIATES, Width, case, check};

/// Each access's bits, and its offset in a word.
const ACCESSES: [(u32, u32); 8] =
    [(8, 0), (8, 7), (16, 0), (16, 2), (16, 6), (32, 0), (32, 4), (64, 0)];

/// Fills the word at `base + word` from r1, then accesses a part of it.
fn accesses(base: &str, word: i32, (bits, offset): (u32, u32)) -> Vec<Case> {
    let whole = format!("*(u64 *)({base} {word:+})");
    let part = |sign| format!("*({sign}{bits} *)({base} {:+})", word + offset as i32);
    let (width, shift) = (Width(bits), offset * 8);
    let load = |sign| format!("{whole} = r1; r1 = {}", part(sign));
    let store = |source: &str| format!("{whole} = r1; {} = {source}; r1 = {whole}", part('u'));
    let stored = move |a: u64, b| a & !(width.unsigned(!0) << shift) | width.unsigned(b) << shift;

    let mut cases =
        vec![case(load('u'), move |a, _| width.unsigned(a >> shift)), case(store("r2"), stored)];
    if bits < 64 {
        cases.push(case(load('s'), move |a, _| width.signed(a >> shift) as u64));
    }
    cases.extend(IMMEDIATES.map(|n| case(store(&n.to_string()), move |a, _| stored(a, n as u64))));
    cases
}

/// Checks every access to one word, with other instructions before and after each.
fn check_word(base: &str, word: i32, [before, after]: [&str; 2]) {
    let cases = ACCESSES.into_iter().flat_map(|access| accesses(base, word, access));
    let cases =
        cases.map(|case| Case { code: format!("{before}; {}; {after}", case.code), ..case });
    check(&cases.collect::<Vec<_>>());
}

#[test]
fn the_top_and_bottom_of_the_stack() {
    check_word("r10", -8, ["", ""]);
    check_word("r10", -512, ["", ""]);
}

#[test]
fn the_stack_at_an_offset_found_at_run_time() {
    let clear = "*(u64 *)(r10 - 8) = 0; *(u64 *)(r10 - 16) = 0";
    check_word("r4", -16, [&format!("{clear}; r3 = r1; r3 &= 8; r4 = r10; r4 += r3"), ""]);
}

#[test]
fn a_map_value() {
    check_word("r8", 24, ["", ""]);
}

#[test]
fn the_packet() {
    // The word holds the first operand, which the next case needs back.
    check_word("r9", 0, ["r3 = r1", "*(u64 *)(r9 + 0) = r3"]);
}

#[test]
fn unaligned_loads_from_the_packet() {
    let cases = [16, 32, 64].into_iter().flat_map(|bits| {
        [1, 3, 7].map(|offset| {
            case(format!("r1 = *(u{bits} *)(r9 + {offset})"), move |a, b| {
                Width(bits).unsigned(a >> (offset * 8) | b << (64 - offset * 8))
            })
        })
    });
    check(&cases.collect::<Vec<_>>());
}
