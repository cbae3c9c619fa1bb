//! What would cut the host off, or attach half of an object, is refused.

use rustix::process::Signal;
use xdplane_testkit::net::V0;

use super::*;

#[test]
fn whatever_leaves_no_way_to_the_host_needs_exclusive() {
    let host = Host::on(Net::builder().queues(2).far());
    let Some(host) = host.and_then(|host| host.with(&[("own.o", "XDP(own) { return 2; }")])) else {
        return;
    };
    for refused in [
        "attach count",
        "attach own.o count",
        "attach block drop",
        "attach count pass",
        "attach bounce",
        "attach forward -i v0 -i v1",
        "run count",
        "run count --persist",
        "run own.o drop --backend jit --pass host",
        "capture -w out.pcap",
        "capture -w out.pcap --queue 0,1",
        "capture -w out.pcap own.o --keep all",
        "capture -w out.pcap count",
    ] {
        host.ask(refused).says("10.0.0.1").refuses("--exclusive");
    }
    assert_eq!((host.status(), host.folder.names()), (Value::Null, vec!["own.o".into()]));
    for allowed in
        ["own.o", "count flows --chain-on count=drop", "block count --chain-on block=drop"]
    {
        host.ok(&format!("attach {allowed}"));
        host.ask("replace own.o bounce").refuses("--exclusive");
        assert!(host.net.peer.ping(V0.ip));
        host.ok("detach");
    }
    host.start("capture -w out.pcap --queue 1").stop(Signal::INT).exits(0);
    let capture = host.start("capture -w out.pcap own.o");
    host.ask("detach").refuses("takes every packet");
    host.ask("replace drop").refuses("--exclusive");
    capture.stop(Signal::INT).exits(0);
    host.ok("attach count --exclusive");
    host.ok("replace drop");
}

#[test]
fn an_object_with_other_programs_needs_a_function() {
    let both = r#"XDP(inward) { return 2; } SEC("tc") int outward(void *skb) { return 0; }"#;
    let Some(host) = Host::new().and_then(|host| host.with(&[("both.o", both)])) else { return };
    for command in ["attach", "run", "capture -w out.pcap"] {
        host.ask(&format!("{command} both.o")).says("`outward` (tc)").refuses("both.o:inward");
    }
    host.ok("attach both.o:inward");
    host.ask("replace both.o").refuses("left out");
}
