//! What the driver reports with a packet.

use std::net::Ipv6Addr;
use std::time::Duration;

use etherparse::{PacketBuilder, VlanId};
use xdplane::Outcome;
use xdplane_abi::Errno;

use crate::common::{builder, compile, engines, kernel, words};

/// Overwrites the headers before it asks, and then puts the answers there.
const SOURCE: &str = r#"
    extern int bpf_xdp_metadata_rx_timestamp(const struct xdp_md *, __u64 *) __ksym;
    extern int bpf_xdp_metadata_rx_hash(const struct xdp_md *, __u32 *, int *) __ksym;
    extern int bpf_xdp_metadata_rx_vlan_tag(const struct xdp_md *, __u16 *, __u16 *) __ksym;
    SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(volatile long, out, 7);
        for (int at = 0; at < 7; at++) out[at] = 0;
        __u64 time = 1; __u32 hash = 1; int type = 1; __u16 protocol = 1, tag = 1;
        if (bpf_xdp_metadata_rx_timestamp(ctx, &time)) return XDP_DROP;
        out[1] = bpf_xdp_metadata_rx_hash(ctx, &hash, &type);
        out[4] = bpf_xdp_metadata_rx_vlan_tag(ctx, &protocol, &tag);
        out[0] = time, out[2] = hash, out[3] = type, out[5] = protocol, out[6] = tag;
        return XDP_PASS;
    }"#;

const NONE: [u64; 3] = [Errno::ENODATA.negated(), 1, 1];

/// Each frame, with the answers for its hash and its tag. The addresses and the hashes are examples
/// in the specification of receive-side scaling.
fn cases() -> Vec<(Vec<u8>, [[u64; 3]; 2])> {
    let ethernet = || PacketBuilder::ethernet2([2; 6], [4; 6]);
    let (from, to, payload) = ([66, 9, 149, 187], [161, 142, 100, 80], [0; 30]);
    let ipv6 = |text: &str| text.parse::<Ipv6Addr>().unwrap().octets();
    let mut frames = [(); 4].map(|()| Vec::new());
    ethernet().ipv4(from, to, 9).tcp(2794, 1766, 0, 0).write(&mut frames[0], &payload).unwrap();
    let tagged = ethernet().single_vlan(VlanId::try_new(0x123).unwrap()).ipv4(from, to, 9);
    tagged.udp(2794, 1766).write(&mut frames[1], &payload).unwrap();
    ethernet().ipv4(from, to, 9).icmpv4_echo_request(1, 1).write(&mut frames[2], &payload).unwrap();
    let long = ethernet().ipv6(ipv6("3ffe:2501:200:1fff::7"), ipv6("3ffe:2501:200:3::1"), 9);
    long.udp(2794, 1766).write(&mut frames[3], &payload).unwrap();
    let mut fragment = frames[0].clone();
    fragment[20] = 0x20;
    let [tcp, tagged, icmp, long] = frames;
    vec![
        (tcp, [[0, 0x51cc_c178, 0x19], NONE]),
        (tagged, [[0, 0x51cc_c178, 0x29], [0, 0x81, 0x123]]),
        (icmp, [[0, 0x323e_8fc2, 1], NONE]),
        (fragment, [[0, 0x323e_8fc2, 1], NONE]),
        (long, [[0, 0x4020_7d3d, 0x2a], NONE]),
        (vec![7; 60], [NONE, NONE]),
    ]
}

#[test]
fn the_answers_are_those_for_the_frame_as_it_arrived() {
    let Some(object) = compile(SOURCE) else { return };
    let (frames, answers): (Vec<_>, Vec<_>) = cases().into_iter().unzip();
    for mut engine in engines(&builder(&object)) {
        engine.workers()[0].set_time(Duration::from_nanos(12_345));
        for (outcome, [hash, tag]) in engine.run_batch(&frames).unwrap().iter().zip(&answers) {
            assert_eq!(words(outcome.data())[..7], [&[12_345][..], hash, tag].concat());
        }
    }
    if kernel::available().is_some() && has_metadata() {
        kernel::assert_same(&kernel::compare(&mut kernel::pair(&builder(&object)), &frames));
    }
}

fn has_metadata() -> bool {
    let name = "bpf_xdp_metadata_rx_vlan_tag";
    xdplane_kernel::types_with(name).is_some_and(|types| types.find(name).next().is_some())
}

#[test]
fn a_hash_of_bytes_that_were_not_captured_is_unknown() {
    let source = r#"extern int bpf_xdp_metadata_rx_hash(const struct xdp_md *, __u32 *, int *) __ksym;
        SEC("xdp") int test(struct xdp_md *ctx) {
            __u32 hash; int type;
            return bpf_xdp_metadata_rx_hash(ctx, &hash, &type) ? XDP_DROP : XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let frame = cases().remove(0).0;
    for mut engine in engines(&builder(&object)) {
        let run = |saved| engine.workers()[0].run_truncated(&frame[..saved], 100).unwrap();
        assert_eq!([37, 38].map(run).each_ref().map(Outcome::unknowns).map(<[_]>::len), [1, 0]);
    }
}
