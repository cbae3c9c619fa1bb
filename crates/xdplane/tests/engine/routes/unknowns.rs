//! Lookups whose answer a routes file leaves open, and the JSON of `ip -j`.

use xdplane::Routes;

use super::{FIB_LOOKUP, Query, SKIP_NEIGHBOUR, SOURCE, answers};
use crate::common::{assert_says, builder, compile, run_on_both};

const LINKS: &str = "2: wan:\n3: lan:\ndefault via 192.0.2.1 dev wan\n";

#[test]
fn what_a_host_may_answer_otherwise_is_unknown() {
    let Some(object) = compile(FIB_LOOKUP) else { return };
    for (lines, to, cause) in [
        ("10.0.0.0/8 nexthop dev wan nexthop dev lan", "10.0.0.1", "several paths"),
        ("10.0.0.0/8 nexthop dev wan dead nexthop dev lan", "10.0.0.1", ""),
        ("10.0.0.0/8 nexthop dev wan nexthop dev lan", "11.0.0.1", ""),
        ("::/0 via fe80::1 dev wan\n::/0 via fe80::2 dev lan", "2600::1", "several paths"),
        ("::/0 from 2001::/16 via fe80::1 dev wan", "2600::1", "`from`"),
        ("::/0 from 2002::/16 via fe80::1 dev wan", "2600::1", ""),
        ("100: from all lookup 7", "10.0.0.1", "table all"),
        ("100: from 10.0.0.0/8 lookup 7", "10.0.0.1", ""),
        ("100: from all dport 53 blackhole", "10.0.0.1", "a rule"),
        ("1000: from all lookup [l3mdev-table]", "10.0.0.1", "a rule"),
        ("100: from all iif lan blackhole", "10.0.0.1", "arrived on"),
        ("inet lan forwarding off", "10.0.0.1", "arrived on"),
        ("inet6 lan forwarding off", "10.0.0.1", ""),
        (r#"[{"dst":"10.0.0.0/8","dev":"lan","metrics":[{"mtu":1400}]}]"#, "10.0.0.1", "locked"),
    ] {
        let routes = Routes::from_text(&format!("{LINKS}{lines}")).unwrap();
        let outcome = &run_on_both(&builder(&object).routes(&routes), &[Query::to(to).packet()])[0];
        let said: String = outcome.unknowns().iter().map(ToString::to_string).collect();
        assert!(said.contains(cause) && said.is_empty() == cause.is_empty(), "{lines}: {said}");
    }
}

#[test]
fn so_is_the_source_among_several_ipv6_addresses() {
    let Some(object) = compile(FIB_LOOKUP) else { return };
    let links = "2: wan:\n inet6 2001:db8::1/64\n inet6 fe80::1/64\n";
    for (lines, flags, is_unknown) in [
        ("::/0 dev wan", SOURCE, false),
        (" inet6 2001:db8::2/64\n::/0 dev wan", SOURCE, true),
        (" inet6 2001:db8::2/64\n::/0 dev wan", 0, false),
        (" inet6 2001:db8::2/64\n::/0 dev wan src 2001:db8::2", SOURCE, false),
    ] {
        let routes = Routes::from_text(&format!("{links}{lines}")).unwrap();
        let packet = Query { flags, ..Query::to("2600::1") }.packet();
        let outcome = &run_on_both(&builder(&object).routes(&routes), &[packet])[0];
        assert_eq!(!outcome.unknowns().is_empty(), is_unknown, "{lines} with {flags}");
    }
}

#[test]
fn json_may_be_mixed_with_text_and_prompts() {
    let text = r#"[root@r ~]# ip -j link
        [][{},{"ifindex":2,"ifname":"wan","mtu":1400,"link_type":"ether","address":"02:00:00:00:00:a1"}]
        [ {
            "dst": "default", "gateway": "192.0.2.1", "dev": "wan", "flags": [ ]
        } ] # the uplink
        10.0.0.0/8 dev wan"#;
    let queries =
        ["8.8.8.8", "10.0.0.1"].map(|to| Query { flags: SKIP_NEIGHBOUR, ..Query::to(to) });
    let Some(found) = answers(&Routes::from_text(text).unwrap(), &queries) else { return };
    assert_eq!(found, ["2 192.0.2.1 0>0 1400", "2 10.0.0.1 0>0 1400"]);
    for (json, fix) in [
        (r#"[{"dst":"default","dev":"wan""#, "EOF"),
        (r#"[{"dst":"default","dev":"eth9"}]"#, "no interface `eth9`"),
        (r#"[{"ifname":"wan"}]"#, "-brief"),
        (r#"[{"name":"wan"}]"#, "expected an interface"),
        (r#"[] default dev wan"#, "ip -j"),
    ] {
        assert_says(Routes::from_text(&format!("{LINKS}{json}")).unwrap_err(), &["line 4", fix]);
    }
}

/// After a batch's first packet, the JIT answers without the helper.
#[test]
fn every_packet_of_a_batch_gets_the_same_mtu_and_marks() {
    let source = r#"SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(int, words, 4);
        __u32 len = words[1];
        words[3] = bpf_check_mtu(ctx, words[0], &len, words[2], 0);
        words[1] = len;
        if (words[2] & 1) words[2] = bpf_check_mtu(ctx, 0, &len, 1, 0);
        return XDP_PASS;
    }"#;
    let Some(object) = compile(source) else { return };
    let mut random = fastrand::Rng::with_seed(6);
    let packet = |_| {
        let len = [0, 0, 1000, -5, 65_536][random.usize(..5)];
        let words = [random.i32(0..4), len, random.i32(-3..4) * 25, 0];
        [words.map(i32::to_le_bytes).as_flattened(), &vec![0; random.usize(950..1050)]].concat()
    };
    let packets: Vec<_> = (0..200).map(packet).collect();
    let plain = builder(&object);
    let with = |text| plain.clone().routes(&Routes::from_text(text).unwrap());
    for (builder, marks) in [(with("1: wan: mtu 1000"), 0), (with(LINKS), 1), (plain.clone(), 1)] {
        for (packet, outcome) in packets.iter().zip(run_on_both(&builder, &packets)) {
            assert!(packet[0] > 1 || outcome.unknowns().len() == marks, "{outcome:?}");
        }
    }
}
