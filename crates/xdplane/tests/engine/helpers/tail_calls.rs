//! `bpf_tail_call`.

use xdplane::Verdict;

use super::Probe;
use crate::common::{
    assert_says, builder, column, compile, marked_line, packet, run_everywhere, run_on_both,
};

/// `test` comes first, as the oracle wants. Slot 0 has `target`, and slot 1 is empty.
pub fn with_target(test: &str, target: &str) -> String {
    format!(
        r#"extern struct jumps {{
            __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
            __uint(max_entries, 2);
            __uint(key_size, 4);
            __array(values, int(struct xdp_md *));
        }} jumps;
        static __noinline int jump(struct xdp_md *ctx, __u32 slot) {{
            volatile int missed = 50;
            bpf_tail_call(ctx, &jumps, slot);
            return missed;
        }}
        SEC("xdp") int test(struct xdp_md *ctx) {{ PACKET(__u64, words, 4); {test} }}
        SEC("xdp") int target(struct xdp_md *ctx) {{ PACKET(__u64, words, 4);
            {target}
        }}
        struct jumps jumps SEC(".maps") = {{ .values = {{ [0] = target }} }};"#
    )
}

#[test]
fn a_call_never_returns_and_an_empty_slot_falls_through() {
    let test = "bpf_tail_call(ctx, &jumps, words[0]); return XDP_PASS;";
    let Some(object) = compile(&with_target(test, "words[1] = 7; return XDP_TX;")) else { return };
    let outcomes = run_everywhere(&object, &[0, 1, 2, u32::MAX.into()].map(|at| packet(&[at])));
    let verdicts: Vec<_> = outcomes.iter().map(|outcome| outcome.verdict()).collect();
    assert_eq!(verdicts, [Verdict::Tx, Verdict::Pass, Verdict::Pass, Verdict::Pass]);
    assert_eq!(column(&outcomes, 1), [7, 0, 0, 0]);
}

#[test]
fn each_packet_may_make_33() {
    let again = "words[0]++; bpf_tail_call(ctx, &jumps, 0); return XDP_TX;";
    let first = "bpf_tail_call(ctx, &jumps, 0); return XDP_DROP;";
    let Some(object) = compile(&with_target(first, again)) else { return };
    assert_eq!(column(&run_everywhere(&object, &[packet(&[]), packet(&[100])]), 0), [33, 133]);
}

#[test]
fn from_a_function_the_target_returns_to_its_caller() {
    let test = "volatile long mine = 1000;
        long result = jump(ctx, words[0]) + mine;
        bpf_xdp_store_bytes(ctx, 8, &result, 8);
        return XDP_PASS;";
    let target = "volatile long junk[8] = { -1, -1, -1, -1, -1, -1, -1, -1 };
        return bpf_xdp_adjust_tail(ctx, -8) + junk[7] + 4;";
    let Some(object) = compile(&with_target(test, target)) else { return };
    let outcomes = run_everywhere(&object, &[packet(&[0]), packet(&[1])]);
    assert_eq!(column(&outcomes, 1), [1003, 1050]);
    assert_eq!([outcomes[0].data().len(), outcomes[1].data().len()], [56, 64]);
}

#[test]
fn calls_from_functions_share_the_limit() {
    let twice = "words[0]++; return (jump(ctx, 0) + jump(ctx, 0)) & 1;";
    let Some(object) = compile(&with_target("jump(ctx, 0); return XDP_PASS;", twice)) else {
        return;
    };
    assert_eq!(column(&run_on_both(&builder(&object), &[packet(&[]), packet(&[])]), 0), [33, 33]);
}

#[test]
fn a_fault_in_the_target_names_its_line_and_ends_the_caller() {
    let target = "return ((volatile __u8 *)words)[words[0]] + XDP_PASS; // here";
    let source = with_target("jump(ctx, 0); return XDP_TX;", target);
    let Some(object) = compile(&source) else { return };
    let outcomes = run_on_both(&builder(&object), &[63, 64, 63].map(|at| packet(&[at])));
    let verdicts: Vec<_> = outcomes.iter().map(|outcome| outcome.verdict()).collect();
    assert_eq!(verdicts, [Verdict::Tx, Verdict::Aborted, Verdict::Tx]);
    let place = format!("test.c:{}", marked_line(&source));
    assert_says(outcomes[1].fault().unwrap(), &[&place, "offset 64"]);
}

#[test]
fn another_type_of_map_is_a_fault() {
    let body = "if (a) bpf_tail_call(ctx, &plain, 0); // here\n return 0;";
    let Some(probe) = Probe::new("MAP(plain, ARRAY, int, int, 1);", body) else { return };
    probe.check_fault(0, 1, &["bpf_tail_call", "type"]);
}
