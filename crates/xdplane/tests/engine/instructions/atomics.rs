//! Atomic operations. With one worker the JIT may use plain instructions, so both forms are run.

use xdplane_abi::asm::{Assembler, assemble as assemble_raw};

use super::{Case, WIDTHS, Width, assemble, case, check, check_rules};
use crate::common::{assert_says, builder, packet, run_on_both};

type Operation = (&'static str, &'static str, fn(u64, u64) -> u64);

const OPERATIONS: [Operation; 4] = [
    ("add", "+=", u64::wrapping_add),
    ("or", "|=", |a, b| a | b),
    ("and", "&=", |a, b| a & b),
    ("xor", "^=", |a, b| a ^ b),
];

/// The word at `place` starts as r1, and r2 is the operand. One case reads the word afterwards,
/// and one the register that gets the old value, if any does.
fn observed(
    place: &str,
    width: Width,
    code: &str,
    fetched: Option<&str>,
    change: impl Fn(u64, u64) -> u64 + 'static,
) -> Vec<Case> {
    let code = format!("*(u64 *)({place}) = r1; {code}");
    let memory = case(format!("{code}; r1 = *(u64 *)({place})"), move |a, b| {
        a & !width.unsigned(!0) | width.unsigned(change(a, b))
    });
    let register = match fetched {
        Some(register) => case(format!("{code}; r1 = {register}"), move |a, _| width.unsigned(a)),
        None => case(format!("{code}; r1 = r2"), |_, b| b),
    };
    vec![memory, register]
}

fn modifications(place: &str, width: Width, (name, sign, change): Operation) -> [Vec<Case>; 2] {
    let (r, pointer) = (width.letter(), format!("(u{} *)({place})", width.0));
    let fetch = format!("{r}2 = atomic_fetch_{name}({pointer}, {r}2)");
    [
        observed(place, width, &format!("lock *{pointer} {sign} {r}2"), None, change),
        observed(place, width, &fetch, Some("r2"), change),
    ]
}

fn exchanges(place: &str, width: Width) -> [Vec<Case>; 2] {
    let (r, suffix) = (width.letter(), if width.0 == 64 { "_64" } else { "32_32" });
    let exchange = format!("{r}2 = xchg{suffix}({place}, {r}2)");
    let compare = format!("r0 = r2; r3 = -42; {r}0 = cmpxchg{suffix}({place}, {r}0, {r}3)");
    let if_equal = move |a, b| if width.unsigned(a ^ b) == 0 { -42_i64 as u64 } else { a };
    [
        observed(place, width, &exchange, Some("r2"), |_, b| b),
        observed(place, width, &compare, Some("r0"), if_equal),
    ]
}

fn check_place(place: &str) {
    let groups = WIDTHS.into_iter().flat_map(|width| {
        let modified = OPERATIONS.into_iter().flat_map(move |op| modifications(place, width, op));
        modified.chain(exchanges(place, width))
    });
    let cases: Vec<_> = groups.flatten().collect();
    let Some(object) = assemble(&cases) else { return };
    check_rules(&object, &cases, 2);
    check(&cases);
}

#[test]
fn on_a_map_value() {
    check_place("r8 + 8");
}

#[test]
fn on_the_stack() {
    check_place("r10 - 16");
}

/// Not every clang can assemble a load-acquire or a store-release.
fn raw(write: impl FnOnce(&mut Assembler)) -> String {
    format!(".8byte {:#x}", u64::from_le_bytes(assemble_raw(write)[0].to_bytes()))
}

#[test]
fn load_acquire_and_store_release() {
    let mut cases = Vec::new();
    for ((base, offset), bytes) in
        [(8, 8), (10, -16)].into_iter().flat_map(|it| [1, 2, 4, 8].map(|bytes| (it, bytes)))
    {
        let (place, low) =
            (format!("*(u64 *)(r{base} + {offset})").replace("+ -", "- "), Width(8 * bytes));
        let load = raw(|asm| asm.load_acquire(bytes, 1, base, offset));
        let store = raw(|asm| asm.store_release(bytes, base, offset, 2));
        cases.push(case(format!("{place} = r2; {load}"), move |_, b| low.unsigned(b)));
        cases.push(case(format!("{place} = r1; {store}; r1 = {place}"), move |a, b| {
            a & !low.unsigned(!0) | low.unsigned(b)
        }));
    }
    let Some(object) = assemble(&cases) else { return };
    check_rules(&object, &cases, 1);
    check_rules(&object, &cases, 2);
    if xdplane_testkit::linux_is_at_least(6, 15) {
        check(&cases);
    }
}

#[test]
fn an_ordered_access_needs_an_aligned_place_that_is_not_the_packet() {
    for code in [raw(|asm| asm.load_acquire(4, 1, 9, 0)), raw(|asm| asm.store_release(4, 8, 2, 1))]
    {
        let Some(object) = assemble(&[case(code, |a, _| a)]) else { return };
        let outcomes = run_on_both(&builder(&object), &[packet(&[])]);
        assert_says(outcomes[0].fault().unwrap(), &["aligned place"]);
    }
}
