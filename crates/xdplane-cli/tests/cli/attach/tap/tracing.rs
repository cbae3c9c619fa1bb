//! `trace -i`

use super::*;

const LISTED: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, __u8); __type(value, __u32);
             __uint(max_entries, 8); } closed SEC(".maps");
    XDP(filter) {
        volatile __u8 *data = DATA;
        if (data + 38 > END) return XDP_PASS;
        __u8 port = data[37];
        return bpf_map_lookup_elem(&closed, &port) ? XDP_DROP : XDP_PASS;
    }
    SEC("tcx/egress") int leaving(struct __sk_buff *skb) { return skb->len > 100 ? 2 : 0; }"#;

fn trace(host: &Host, options: &str) -> Child {
    let mut trace = host.command(&format!("trace -i v0 {options}")).spawn().unwrap();
    wait_for(&mut trace.stderr, "ready");
    trace
}

#[test]
fn the_next_matching_packet_is_explained_with_the_live_maps() {
    let Some(host) = Host::with(LISTED) else { return };
    for owner in OWNERS {
        let run = host.install("test.o:filter", owner);
        for port in [5, 6] {
            host.run(&format!("map -i v0 set closed {port} 77")).exits(0);
        }
        let explained = trace(&host, "--verdict drop --filter udp[3]!=5");
        host.deliver(&[to_port(4, 64), to_port(5, 64), to_port(6, 64)]);
        Run::finish(explained)
            .exits(0)
            .prints("= bpf_map_lookup_elem(closed, 6) -> found 77")
            .prints("verdict: DROP live: ")
            .prints("DROP by filter at xdp: UDP 10.0.0.2:4000 > 10.0.0.1:6");

        let outdated = trace(&host, "--verdict drop --json");
        host.run("map -i v0 set closed 7 1").exits(0);
        host.deliver(&[to_port(7, 64)]);
        let shown =
            Run::finish(outdated).exits(1).says("it gave PASS, but the packet got DROP").json();
        assert_eq!([&shown["verdict"], &shown["live"]["verdict"]], ["PASS", "DROP"]);
        assert_eq!(shown["live"]["agrees"], false);
        host.release(run);
    }
}

#[test]
fn a_replacement_gets_a_new_snapshot_and_an_outgoing_packet_its_own_hook() {
    let Some(host) = Host::with(LISTED) else { return };
    host.run("trace -i v0 --verdict drop").refuses("v0");
    host.run("attach test.o:filter -i v0").exits(0);
    host.run("trace -i v0 --verdict drop --duration 10ms").refuses("no matching packet came");
    host.run("trace -i v0 --packet 1").refuses("cannot be used with");
    let mut explained = trace(&host, "--verdict drop");
    host.run("replace test.o -i v0").exits(0);
    wait_for(&mut explained.stderr, "took a new snapshot");
    assert!(host.net.host.sender("v0").try_send(&to_port(1, 200)).is_err());
    Run::finish(explained).exits(0).prints("in leaving").prints("DROP by leaving at tc-egress");
}
