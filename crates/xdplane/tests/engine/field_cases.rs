//! Faults that users of other runtimes have reported.

use xdplane::{Object, Verdict};

use crate::common::{
    builder, column, compile, compile_with, engines, packet, run_everywhere, run_on_both, words,
};

#[test]
fn dividing_by_zero_gives_zero_and_leaves_the_remainder() {
    let source = r#"
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 3);
            words[1] = 7 / words[0];
            words[2] = 7 % words[0];
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let outcomes = run_everywhere(&object, &[packet(&[0, 9, 9])]);
    assert_eq!(words(outcomes[0].data())[..3], [0, 0, 7]);
}

#[test]
fn a_negative_immediate_is_compared_as_64_bits() {
    let source = r#"
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            return words[0] == -16 ? XDP_TX : XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let packets = [packet(&[0xffff_ffff_ffff_fff0]), packet(&[0xffff_fff0])];
    let outcomes = run_everywhere(&object, &packets);
    assert_eq!([outcomes[0].verdict(), outcomes[1].verdict()], [Verdict::Tx, Verdict::Pass]);
}

#[test]
fn each_call_has_its_own_frame() {
    let source = r#"
        static __noinline int third(void) { volatile int local = 3; return local; }
        static __noinline int second(void) {
            volatile int local = 2;
            int rest = third();
            return local * 10 + rest;
        }
        static __noinline int first(void) {
            volatile int local = 1;
            int rest = second();
            return local * 100 + rest;
        }
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            words[0] = first();
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    assert_eq!(column(&run_everywhere(&object, &[packet(&[])]), 0), [123]);
}

#[test]
fn a_guarded_read_and_a_map_increment_succeed() {
    let source = r#"
        #include <linux/if_ether.h>
        MAP(seen, ARRAY, __u32, __u64, 1);
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(struct ethhdr, ethernet, 1);
            __u32 zero = 0;
            if (ethernet->h_proto != __builtin_bswap16(ETH_P_IP))
                return XDP_DROP;
            __u64 *count = bpf_map_lookup_elem(&seen, &zero);
            if (count)
                ethernet->h_dest[0] = ++*count;
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let mut shortest = [0; 14];
    shortest[12] = 0x08;
    assert_eq!(column(&run_everywhere(&object, &[shortest; 3]), 0), [1, 2, 3]);
}

#[test]
fn a_string_literal_can_be_indexed() {
    let source = r#"
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            words[0] = "abcd"[words[0] & 3];
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    assert_eq!(column(&run_everywhere(&object, &[packet(&[2])]), 0), [99]);
}

/// Today's libbpf refuses such an object, so Linux is not asked.
#[test]
fn an_old_object_loads_and_runs() {
    let source = r#"
        struct { __u32 type, key_size, value_size, max_entries, flags; }
            seen SEC("maps") = { BPF_MAP_TYPE_ARRAY, 4, 8, 1, 0 };
        SEC("tc") int beside(struct __sk_buff *skb) { return bpf_skb_vlan_pop(skb); }
        SEC("xdp_prog") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            __u32 zero = 0;
            __u64 *count = bpf_map_lookup_elem(&seen, &zero);
            if (count)
                words[0] = ++*count;
            return XDP_PASS;
        }"#;
    for debug_information in ["-g", "-g0"] {
        let Some(object) = compile_with(source, &["-mcpu=v1", debug_information]) else { return };
        assert_eq!(Object::from_bytes(&object).unwrap().programs().collect::<Vec<_>>(), ["test"]);
        assert_eq!(column(&run_on_both(&builder(&object), &[[0; 60]; 2]), 0), [1, 2]);
    }
}

#[test]
fn a_per_cpu_u32_has_a_copy_for_each_worker_and_the_right_sum() {
    let source = r#"
        MAP(seen, PERCPU_ARRAY, __u32, __u32, 2);
        SEC("xdp") int test(struct xdp_md *ctx) {
            __u32 zero = 0, *count = bpf_map_lookup_elem(&seen, &zero);
            if (count)
                *count += 1;
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let counts = [5_u32, 0, 2];
    for mut engine in engines(&builder(&object).workers(counts.len())) {
        for (worker, count) in engine.workers().iter_mut().zip(counts) {
            worker.run_batch(vec![[0; 60]; count as usize]).unwrap();
        }
        let seen = engine.map("seen").unwrap();
        assert_eq!(seen.get_all([0; 4]).unwrap().unwrap(), counts.map(u32::to_ne_bytes));
        assert_eq!(seen.sum([0; 4]), Ok(Some(7)));
        assert_eq!(seen.sum(1_u32.to_ne_bytes()), Ok(Some(0)));
    }
}
