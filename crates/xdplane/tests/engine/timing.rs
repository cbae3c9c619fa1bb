//! The loops that benchmarks time do the work that a replay does. No test here judges a time.

use xdplane::unstable::bench::{EngineLoop, PacketLoop};
use xdplane::{Backend, EngineBuilder};

use crate::common::{assert_says, builder, builtin, compile, kernel, traffic};

fn packet_loop(builder: &EngineBuilder, backend: Backend, packets: &[Vec<u8>]) -> EngineLoop {
    EngineLoop::fresh(builder.clone().backend(backend).build().unwrap(), packets).unwrap()
}

/// Spoils each packet and moves both its ends, and sums all that it was given.
const RESHAPER: &str = r#"
__u64 sum;
static __noinline int spoil(struct xdp_md *ctx) {
    __u32 length = bpf_xdp_get_buff_len(ctx);
    __u8 byte = 0;
    for (__u32 at = 0; at < 200; at++)
        if (!bpf_xdp_load_bytes(ctx, at, &byte, 1))
            sum = sum * 31 + byte;
    bpf_xdp_load_bytes(ctx, length - 1, &byte, 1);
    sum += length + byte;
    bpf_xdp_store_bytes(ctx, 0, &sum, 8);
    bpf_xdp_store_bytes(ctx, length - 8, &sum, 8);
    return length;
}
SEC("xdp") int reshape(struct xdp_md *ctx) {
    __u32 length = spoil(ctx);
    bpf_xdp_adjust_head(ctx, length & 1 ? -20 : 4);
    bpf_xdp_adjust_tail(ctx, length & 2 ? 9 : -3);
    return 1 + length % 3;
}"#;

#[test]
fn every_pass_meets_the_packets_as_they_were_given() {
    let Some(object) = compile(RESHAPER) else { return };
    let mut random = fastrand::Rng::with_seed(1);
    let lengths = (30..160).chain([1514, 3000, 64]);
    let packets: Vec<Vec<u8>> =
        lengths.map(|len| (0..len).map(|_| random.u8(..)).collect()).collect();
    let mut plain = builder(&object).build().unwrap();
    let outcomes = plain.run_batch(&packets).unwrap();
    let expected: Vec<_> =
        outcomes.iter().map(|it| (it.verdict().code(), it.data().to_vec())).collect();
    (0..2).for_each(|_| drop(plain.run_batch(&packets).unwrap()));

    for backend in kernel::all_backends() {
        let (mut packet_loop, all) =
            (packet_loop(&builder(&object), backend, &packets), 0..packets.len());
        assert!(packet_loop.results(all.clone()).unwrap() == expected, "{backend}");
        packet_loop.run(all.clone()).unwrap();
        assert!(packet_loop.run_harness(all.clone()).unwrap().is_some());
        packet_loop.run(all).unwrap();
        assert_eq!(
            packet_loop.engine.global("sum").unwrap(),
            plain.global("sum").unwrap(),
            "{backend}"
        );
    }
}

#[test]
fn one_run_spreads_over_every_flow() {
    let packets = traffic::generated(5000, 4500);
    for backend in kernel::all_backends() {
        let mut packet_loop =
            packet_loop(&builtin("flows").map_size("flows", 8192), backend, &packets);
        packet_loop.run(0..packets.len()).unwrap();
        assert_eq!(
            packet_loop.engine.map("flows").unwrap().keys().unwrap().len(),
            4500,
            "{backend}"
        );
    }
}

#[test]
fn the_kernel_says_what_it_cannot_loop_over() {
    let Some(()) = kernel::available() else { return };
    let engine = builtin("count").backend(Backend::Kernel).build().unwrap();
    assert_says(EngineLoop::fresh(engine, &[vec![0; 9000]]).unwrap_err(), &["over 3520 bytes"]);
}

/// Each packet takes three tail calls, one of them from a function. The last target moves the start
/// of the packet, and reads the clock.
const TAIL_CALLS: &str = r#"
__u64 sum, has_real_clock;
int second(struct xdp_md *), third(struct xdp_md *), last(struct xdp_md *);
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 4);
    __type(key, __u32);
    __array(values, int (struct xdp_md *));
} next SEC(".maps") = { .values = { second, third, last } };
static __noinline int go_on(struct xdp_md *ctx) {
    bpf_tail_call(ctx, &next, 0);
    return sum & 1;
}
SEC("xdp") int first(struct xdp_md *ctx) { return go_on(ctx); }
SEC("xdp") int second(struct xdp_md *ctx) { bpf_tail_call(ctx, &next, 1); return XDP_ABORTED; }
SEC("xdp") int third(struct xdp_md *ctx) {
    bpf_tail_call(ctx, &next, 2 + bpf_xdp_get_buff_len(ctx) % 2);
    return XDP_DROP;
}
SEC("xdp") int last(struct xdp_md *ctx) {
    __u8 byte = 0;
    bpf_xdp_load_bytes(ctx, 20, &byte, 1);
    sum = sum * 31 + byte + bpf_xdp_get_buff_len(ctx);
    has_real_clock = bpf_ktime_get_ns() > 0;
    return bpf_xdp_adjust_head(ctx, 6) ? XDP_ABORTED : XDP_TX;
}"#;

#[test]
fn every_packet_of_a_pass_gets_its_tail_calls() {
    let Some(object) = compile(TAIL_CALLS) else { return };
    let mut random = fastrand::Rng::with_seed(2);
    let packets: Vec<Vec<u8>> =
        (40..340).map(|len| (0..len).map(|_| random.u8(..)).collect()).collect();
    let builder = builder(&object).program("first");
    let mut plain = builder.clone().build().unwrap();
    let outcomes = plain.run_batch(&packets).unwrap();
    let expected: Vec<_> =
        outcomes.iter().map(|it| (it.verdict().code(), it.data().to_vec())).collect();
    plain.run_batch(&packets[100..]).unwrap();

    for backend in kernel::all_backends() {
        let mut packet_loop = packet_loop(&builder, backend, &packets);
        assert!(packet_loop.results(0..packets.len()).unwrap() == expected, "{backend}");
        assert!(packet_loop.run_harness(0..packets.len()).unwrap().is_some());
        assert!(!packet_loop.run(100..packets.len()).unwrap().is_zero());
        let global = |name| packet_loop.engine.global(name).unwrap();
        assert_eq!(global("sum"), plain.global("sum").unwrap(), "{backend}");
        assert_eq!(global("has_real_clock") != [0; 8], backend == Backend::Kernel);
    }
}

#[test]
fn a_ring_buffer_is_emptied_between_passes() {
    let source = r#"
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 65536); } ring SEC(".maps");
    __u64 lost;
    SEC("xdp") int report(struct xdp_md *ctx) {
        __u64 length = bpf_xdp_get_buff_len(ctx);
        lost += bpf_ringbuf_output(&ring, &length, sizeof length, 0) != 0;
        return XDP_PASS;
    }"#;
    let Some(object) = compile(source) else { return };
    let packets: Vec<_> = (0..3000).map(|index| vec![0; 60 + index % 7]).collect();
    for backend in kernel::all_backends() {
        let mut packet_loop = packet_loop(&builder(&object), backend, &packets);
        (0..3).for_each(|_| _ = packet_loop.run(0..packets.len()).unwrap());
        packet_loop.results(1..3).unwrap();
        assert_eq!(packet_loop.events, [61_u64, 62].map(u64::to_ne_bytes), "{backend}");
        assert_eq!(packet_loop.engine.global("lost").unwrap(), [0; 8], "{backend}");
    }
}
