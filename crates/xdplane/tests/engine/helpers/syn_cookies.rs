//! SYN cookies, and the socket lookups that find nothing.

use std::time::Duration;

use super::{EACCES, EINVAL, Probe, input};
use crate::common::{assert_says, engines, words};

/// A SYN that offers the segment size `a`, and the two helpers for one version of IP.
fn handshake(version: u8, body: &str) -> Option<Probe> {
    let header = if version == 4 { "iphdr" } else { "ipv6hdr" };
    let declarations = format!(
        "#include <linux/ip.h>\n#include <linux/ipv6.h>\n#include <linux/tcp.h>
        #define swap __builtin_bswap32
        #define make(len) bpf_tcp_raw_gen_syncookie_ipv{version}(&ip, &syn.tcp, len)
        #define check() bpf_tcp_raw_check_syncookie_ipv{version}(&ip, &syn.tcp)"
    );
    let syn = format!(
        "struct {header} ip = {{ .version = {version} }};
        struct {{ struct tcphdr tcp; __u8 options[8]; }} syn = {{
            {{ .source = 1, .dest = 2, .seq = swap(1000), .doff = 7, .syn = 1 }},
            {{ 1, 1, 4, 2, 2, 4, a >> 8, a }},
        }};"
    );
    Probe::new(&declarations, &format!("{syn}{body}"))
}

#[test]
fn the_segment_size_is_rounded_down_to_one_of_four() {
    let ipv4 = [(0, 536), (100, 536), (1299, 536), (1300, 1300), (1459, 1440), (9000, 1460)];
    let ipv6 = [(0, 1220), (1419, 1220), (1420, 1420), (1440, 1440), (8939, 1440), (9000, 8940)];
    for (version, sizes) in [(4, ipv4), (6, ipv6)] {
        let Some(probe) = handshake(version, "return b ? make(24) : make(28) >> 32;") else {
            return;
        };
        probe.check(&sizes.map(|(offered, kept)| ([offered, 0], kept)));
        probe.check(&[([1460, 1], EINVAL)]);
    }
}

const ACKNOWLEDGE: &str = "syn.tcp.seq = swap(1001); syn.tcp.ack_seq = swap(cookie + 1);";

#[test]
fn a_cookie_is_good_for_its_own_connection() {
    let body = format!(
        "__u32 cookie = make(28) + c; {ACKNOWLEDGE} syn.tcp.source += b; return (int)check();"
    );
    for version in [4, 6] {
        let Some(probe) = handshake(version, &body) else { return };
        probe.check(&[([1460, 0, 0], 0), ([1460, 1, 0], EACCES), ([1460, 0, 1 << 20], EACCES)]);
    }
}

#[test]
fn a_cookie_expires_with_the_next_minute_and_depends_on_the_seed() {
    let body =
        format!("__u32 cookie = b; if (!b) return (__u32)make(28); {ACKNOWLEDGE} return check();");
    let Some(probe) = handshake(4, &body) else { return };
    let mut cookies = Vec::new();
    for mut engine in [0, 1].into_iter().flat_map(|seed| engines(&probe.builder().seed(seed))) {
        let worker = &mut engine.workers()[0];
        let mut run_at = |second, cookie| {
            worker.set_time(Duration::from_secs(second));
            words(worker.run(input(&[1460, cookie], 64)).unwrap().data())[0] as i64
        };
        let cookie = run_at(630, 0);
        assert_eq!([630, 719, 720].map(|second| run_at(second, cookie)), [0, 0, EACCES]);
        cookies.push(cookie);
    }
    assert!(cookies[0] == cookies[1] && cookies[1] != cookies[2], "{cookies:?}");
}

#[test]
fn socket_lookups_find_nothing_and_leave_the_result_unknown() {
    let body = "struct bpf_sock_tuple tuple = {};
        struct bpf_sock *socket = a == 0 ? bpf_sk_lookup_tcp(ctx, &tuple, 12, -1, 0)
            : a == 1 ? bpf_sk_lookup_udp(ctx, &tuple, 12, -1, 0)
            : bpf_skc_lookup_tcp(ctx, &tuple, 12, -1, 0);
        if (!socket) return 404;
        long state = a == 0 ? socket->state : 0;
        bpf_sk_release(socket);
        return state;";
    let Some(probe) = Probe::new("", body) else { return };
    for outcome in probe.check(&[0, 1, 2].map(|which| ([which], 404))) {
        assert_says(&outcome.unknowns()[0], &["_lookup_", "the host's sockets"]);
    }
}
