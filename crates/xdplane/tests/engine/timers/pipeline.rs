//! Timers that a tc program starts, for an XDP program on the same maps.

use xdplane::Verdict;
use xdplane::replay::Replay;

use super::*;
use crate::common::{compile, engines};

/// The XDP program passes every packet, and turns those round that come while the gate is open.
const GATE: &str = r#"
    struct gate { long is_open; struct bpf_timer timer; };
    MAP(gates, ARRAY, __u32, struct gate, 1);
    static int close_gate(void *map, __u32 *key, struct gate *gate) { return gate->is_open = 0; }
    SEC("xdp") int looks(struct xdp_md *ctx) {
        __u32 key = 0;
        struct gate *gate = bpf_map_lookup_elem(&gates, &key);
        return gate && gate->is_open ? XDP_TX : XDP_PASS;
    }
    SEC("tc/ingress") int opens(struct __sk_buff *skb) {
        __u32 key = 0;
        struct gate *gate = bpf_map_lookup_elem(&gates, &key);
        if (!gate) return 2;
        gate->is_open = 1;
        bpf_timer_init(&gate->timer, &gates, 1);
        bpf_timer_set_callback(&gate->timer, close_gate);
        bpf_timer_start(&gate->timer, 3000000, 0);
        return 0;
    }"#;

#[test]
fn a_timer_of_a_tc_program_fires_between_the_packets_of_a_pipeline() {
    let Some(object) = compile(GATE) else { return };
    let packets = Vec::from_iter((0..600).map(|at| (at * MS, packet(&[]))));
    for mut engine in engines(&builder(&object)) {
        let replay = Replay::new(capture(&packets)).on_packet(|packet| {
            let expected = if packet.number() % 3 == 1 { Verdict::Pass } else { Verdict::Tx };
            assert_eq!(packet.verdict(), Some(expected), "packet {}", packet.number());
            Ok(())
        });
        assert_eq!(replay.run(&mut engine).unwrap().timers(), 199);
    }
}
