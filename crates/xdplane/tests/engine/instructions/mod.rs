//! Every instruction of RFC 9669, on edge-case operands.
//!
//! Clang assembles the cases, so no encoding comes from our own code. Each result is checked
//! against the RFC's rule, written again here in Rust, and against Linux.

mod arithmetic;
mod atomics;
mod jumps;
mod memory;

use xdplane::Outcome;

use crate::common::{assert_linux_agrees, builder, compile_with, engines, packet, words};

const MIN_32: u64 = 1 << 31;
const MIN_64: u64 = 1 << 63;

/// Each case runs on every pair of these.
#[rustfmt::skip]
const OPERANDS: [u64; 18] = [
    0, 1, 7, 31, 32, 63, 64, 0x80, 0x8000, MIN_32 - 1, MIN_32, 0xffff_ffff, 1 << 32,
    0x0123_4567_89ab_cdef, MIN_64 - 1, MIN_64, -16_i64 as u64, u64::MAX,
];

const IMMEDIATES: [i32; 8] = [0, 1, 7, 31, -1, -16, i32::MAX, i32::MIN];

/// So many results fit in the part of a packet that a program can address.
const CASES_IN_A_PROGRAM: usize = 400;

/// Instructions that find their operands in r1 and r2 and leave their result in r1.
/// r8 points at a map value, and r9 at the packet.
struct Case {
    code: String,
    rule: Box<dyn Fn(u64, u64) -> u64>,
}

fn case(code: impl Into<String>, rule: impl Fn(u64, u64) -> u64 + 'static) -> Case {
    Case { code: code.into(), rule: Box::new(rule) }
}

impl Case {
    /// The same with constant operands, so that the result is worked out at load.
    fn on_constants(self, a: u64, b: u64) -> Self {
        let result = (self.rule)(a, b);
        case(format!("r1 = {a:#x} ll; r2 = {b:#x} ll; {}", self.code), move |_, _| result)
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Width(u32);

const WIDTHS: [Width; 2] = [Width(32), Width(64)];

impl Width {
    /// What its registers' names start with.
    fn letter(self) -> char {
        if self.0 == 64 { 'r' } else { 'w' }
    }

    fn unsigned(self, number: u64) -> u64 {
        number << (64 - self.0) >> (64 - self.0)
    }

    fn signed(self, number: u64) -> i64 {
        (number as i64) << (64 - self.0) >> (64 - self.0)
    }
}

fn check(cases: &[Case]) {
    for cases in cases.chunks(CASES_IN_A_PROGRAM) {
        let Some(object) = assemble(cases) else { return };
        let outcomes = check_rules(&object, cases, 1);
        assert_linux_agrees(&object, &packets(cases), &outcomes);
    }
}

/// Returns the outcomes, which the rules leave no room to differ between backends.
fn check_rules(object: &[u8], cases: &[Case], workers: usize) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for mut engine in engines(&builder(object).workers(workers)) {
        outcomes = engine.run_batch(packets(cases)).unwrap();
        assert_eq!(outcomes.iter().find_map(Outcome::fault), None);
        for ((a, b), outcome) in pairs().zip(&outcomes) {
            for (Case { code, rule }, &result) in cases.iter().zip(&words(outcome.data())[2..]) {
                let (expected, backend) = (rule(a, b), engine.backend());
                assert!(
                    result == expected,
                    "{backend}: `{code}` on {a:#x}, {b:#x} gave {result:#x}, not {expected:#x}"
                );
            }
        }
    }
    outcomes
}

fn pairs() -> impl Iterator<Item = (u64, u64)> {
    OPERANDS.into_iter().flat_map(|a| OPERANDS.map(|b| (a, b)))
}

/// Two operands, then a word for each result.
fn packets(cases: &[Case]) -> Vec<Vec<u8>> {
    let unwritten = vec![0xdead_dead; cases.len()];
    pairs().map(|(a, b)| packet(&[&[a, b], &unwritten[..]].concat())).collect()
}

fn assemble(cases: &[Case]) -> Option<Vec<u8>> {
    let steps = cases.iter().zip(2..).map(|(Case { code, .. }, word)| {
        let operands = "r1 = *(u64 *)(r9 + 0); r2 = *(u64 *)(r9 + 8)";
        format!("\"{operands}; {}; *(u64 *)(r9 + {}) = r1;\"\n", code.replace('%', "%%"), word * 8)
    });
    let (steps, words) = (steps.collect::<String>(), cases.len() + 2);
    let source = format!(
        r#"
        __u64 value[4];
        SEC("xdp") int test(struct xdp_md *ctx) {{
            PACKET(__u64, words, {words});
            asm volatile("r9 = %0; r8 = value ll;" {steps}
                :: "r"(words) : "r0", "r1", "r2", "r3", "r4", "r5", "r8", "r9", "memory");
            return XDP_PASS;
        }}"#
    );
    compile_with(&source, &["-mcpu=v4"])
}
