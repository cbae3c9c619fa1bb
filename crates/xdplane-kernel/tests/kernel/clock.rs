//! The shared clock.

use xdplane_kernel::{Error, Options};

use crate::support::*;

fn split_mix(mut state: u64) -> impl FnMut() -> u32 {
    move || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ z >> 31) >> 32) as u32
    }
}

#[test]
fn each_helper_gives_the_engine_s_value() {
    let source = r#"SEC("xdp") int run(struct xdp_md *ctx) {
        __u64 seen[] = { bpf_ktime_get_ns(), bpf_ktime_get_boot_ns(), bpf_ktime_get_coarse_ns(),
            bpf_ktime_get_tai_ns(), bpf_jiffies64(), bpf_get_smp_processor_id(),
            bpf_get_numa_node_id(), bpf_get_prandom_u32() };
        return bpf_xdp_store_bytes(ctx, 0, seen, sizeof(seen));
    }"#;
    let options = Options { cpu: last_cpu(), ..shared_clock(42) };
    let Some(mut fixture) = Fixture::with(source, options) else { return };
    assert_eq!(fixture.loaded.rewritten_helpers().len(), 8);
    let mut random = split_mix(42);
    for time in [0, 1_700_000_000_123_456_789, u64::MAX] {
        let expected = [time, time, time, time, time / 1_000_000, 0, 0, random().into()];
        let mut batch = fixture.loaded.batch().unwrap();
        assert_eq!(
            batch.run(&[1; 64], time).unwrap().data,
            expected.map(u64::to_ne_bytes).concat()
        );
    }
    assert!(Fixture::of(fixture.object, Options::default()).loaded.rewritten_helpers().is_empty());
}

#[test]
fn one_random_sequence_runs_through_loops_functions_callbacks_and_tail_calls() {
    let source = r#"
        int last(void *);
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, int);
                 __array(values, int (void *)); } jumps SEC(".maps") = { .values = { last } };
        __u32 hash;
        volatile int rounds = 3;
        #define MIX() (hash = hash * 31 + bpf_get_prandom_u32())
        __noinline int function(void) { return MIX(); }
        static long callback(__u32 index, void *unused) { MIX(); return 0; }
        SEC("xdp") int last(void *ctx) { return MIX(); }
        SEC("xdp") int run(void *ctx) {
            #pragma nounroll
            for (int i = 0; i < rounds && i < 8; i++) MIX();
            if (!rounds) MIX();
            function();
            bpf_loop(2, callback, 0, 0);
            MIX();
            bpf_tail_call(ctx, &jumps, 0);
            return 0;
        }"#;
    let Some(mut fixture) = Fixture::with(source, shared_clock(0)) else { return };
    assert_eq!(fixture.loaded.rewritten_helpers(), ["bpf_get_prandom_u32"]);
    assert_eq!(split_mix(0)(), 0xe220_a839);
    let (mut random, mut hash) = (split_mix(0), 0u32);
    for _ in 0..3 {
        hash = (0..8).fold(hash, |hash, _| hash.wrapping_mul(31).wrapping_add(random()));
        assert_eq!(fixture.code(), hash);
    }
}

#[test]
fn the_cpu_number_still_indexes_without_a_check() {
    let source = r#"
        int by_cpu[8192] = { 9 };
        SEC("xdp") int run(void *ctx) { return by_cpu[bpf_get_smp_processor_id()]; }"#;
    let Some(mut fixture) = Fixture::with(source, shared_clock(0)) else { return };
    assert_eq!(fixture.code(), 9);
}

#[test]
fn a_refusal_after_a_rewrite_names_the_right_line() {
    let source = r#"SEC("xdp") int run(struct xdp_md *ctx) {
        if (bpf_get_prandom_u32() & 1) return 1;
        volatile char byte = *(char *)(long)ctx->data;
        return bpf_get_prandom_u32();
    }"#;
    let Some(object) = build(source, &[]) else { return };
    let Err(Error::Refused(refusal)) = try_load(&object, shared_clock(0)) else { panic!() };
    assert_eq!(refusal.line.unwrap().line, line(3));
    assert_says(refusal.log.lines().rfind(|line| line.starts_with("; ")).unwrap(), "char byte");
}
