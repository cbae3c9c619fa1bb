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
