//! The helpers that only filters have.

use super::{assert_linux_agrees, assorted, filter, ipv4, ipv6, reported, tagged};
use crate::common::{assert_says, builder, run_on_both};

#[test]
fn bytes_are_loaded_as_in_linux() {
    let load = |call: &str, offset| {
        format!("word = -1; report({}); report(word);", call.replace('@', offset))
    };
    let calls = [
        "bpf_skb_load_bytes(ctx, @, &word, 8)",
        "bpf_skb_load_bytes_relative(ctx, @, &word, 8, BPF_HDR_START_MAC)",
        "bpf_skb_load_bytes_relative(ctx, @, &word, 8, BPF_HDR_START_NET)",
        "bpf_skb_load_bytes_relative(ctx, @, &word, 8, 2)",
    ];
    let offsets = ["0", "8", "20", "21", "34", "35", "3690", "3691", "3704", "3705", "9016", "-1"];
    let loads: String = calls.iter().flat_map(|call| offsets.map(|at| load(call, at))).collect();
    let Some(object) = filter("ingress", &format!("__u64 word; {loads} return 1;")) else { return };
    assert_linux_agrees(&object, &assorted());
}

#[test]
fn only_a_received_packet_has_a_link_header() {
    let body = "__u16 type; report(-bpf_skb_load_bytes_relative(ctx, 12, &type, 2, 0));
        report(type); return 1;";
    for (direction, expected) in [("ingress", [0, 8]), ("egress", [14, 0])] {
        let Some(object) = filter(direction, body) else { return };
        let outcomes = run_on_both(&builder(&object), &[tagged(&ipv4(17, &[]))]);
        assert_eq!(reported(&outcomes[0]), expected);
    }
}

#[test]
fn congestion_is_marked_as_in_linux() {
    let Some(object) = filter("egress", "return bpf_skb_ecn_set_ce(ctx) & 1;") else { return };
    let mut packets = Vec::new();
    for ecn in 0..4 {
        for checksum in [0_u16, 1, 2, 3, 0x1234, 0xfffe, 0xffff] {
            let mut packet = ipv4(17, &[]);
            packet[15] = 0xb8 | ecn;
            packet[24..26].copy_from_slice(&checksum.to_be_bytes());
            packets.push(packet);
        }
        let mut packet = ipv6(17, &[]);
        packet[15] = 0x85 | ecn << 4;
        packets.push(tagged(&packet));
    }
    assert_eq!(run_on_both(&builder(&object), &packets)[8].data()[15], 0xbb);
    assert_linux_agrees(&object, &packets);
}

#[test]
fn a_replayed_packet_is_in_the_root_group() {
    let body = "struct bpf_sock *sk = ctx->sk; if (!sk || !(sk = bpf_sk_fullsock(sk))) return 0;
        report(bpf_skb_cgroup_id(ctx)); report(bpf_sk_cgroup_id(sk));
        report(bpf_skb_ancestor_cgroup_id(ctx, 0)); report(bpf_skb_ancestor_cgroup_id(ctx, 1));
        report(bpf_sk_ancestor_cgroup_id(sk, 0)); report(bpf_sk_ancestor_cgroup_id(sk, -1));
        report(bpf_get_socket_uid(ctx)); report(!bpf_tcp_sock(sk)); return 1;";
    let Some(object) = filter("egress", body) else { return };
    let outcomes = run_on_both(&builder(&object), &[ipv4(6, &[])]);
    assert_eq!(reported(&outcomes[0]), [1, 1, 1, 0, 1, 0, 0, 1]);
    assert_says(&outcomes[0].unknowns()[0], &["the host's sockets", "bpf_get_socket_uid"]);
    for call in ["bpf_tcp_sock(sk)", "bpf_get_cgroup_classid(ctx)"] {
        let body = format!(
            "struct bpf_sock *sk = ctx->sk; return sk && (sk = bpf_sk_fullsock(sk)) && {call};"
        );
        let asking = builder(&filter("egress", &body).unwrap());
        let unknowns = |builder| run_on_both(builder, &[ipv4(6, &[])])[0].unknowns().len();
        assert_eq!([unknowns(&asking), unknowns(&asking.clone().no_sockets())], [1, 0], "{call}");
    }
    assert_linux_agrees(&object, &assorted());
}

#[test]
fn each_flow_has_a_cookie_of_its_own() {
    let Some(object) = filter("egress", "report(bpf_get_socket_cookie(ctx)); return 1;") else {
        return;
    };
    let packets = [ipv4(17, &[]), ipv4(17, &[1]), ipv4(6, &[]), ipv6(17, &[])];
    let cookies: Vec<_> =
        run_on_both(&builder(&object), &packets).iter().flat_map(reported).collect();
    assert_eq!(cookies[0], cookies[1]);
    assert_eq!(std::collections::BTreeSet::from_iter(cookies).len(), 3);
}
