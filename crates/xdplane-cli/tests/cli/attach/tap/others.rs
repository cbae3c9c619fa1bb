//! Interfaces that have no program, or another tool's.

use xdplane_testkit::net::guest;

use super::*;

#[test]
fn a_bare_interface_is_tapped_both_ways_until_programs_are_attached() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    let (mut all, mut dropped) = (host.tap("", "not port 7"), host.tap("--verdict drop", ""));
    let in_vlan = host.tap("", "vlan 7 and port 1");
    assert!(host.status().is_null());
    let (receiver, sent) = (host.net.host.receiver("v0"), [to_port(1, 64), tagged(to_port(1, 64))]);
    host.net.peer.sender("p0").send_all([&to_port(7, 64), &sent[0], &sent[1]]);
    receiver.take(3);
    host.net.host.sender("v0").send(&to_port(2, 64));
    let seen = [(); 3].map(|()| serde_json::from_str(&wait_for(&mut all.stdout, "data")).unwrap());
    assert_eq!(frames(&seen), [&sent[..], &[to_port(2, 64)]].concat());
    assert_eq!(
        seen.each_ref().map(|it: &Value| &it["direction"]),
        ["ingress", "ingress", "egress"]
    );
    assert_eq!(decisions(&seen), ["PASS - -"; 3]);
    assert_eq!(frames(&stop(in_vlan)), sent[1..]);

    host.run("attach test.o:by_port -i v0").exits(0);
    for tap in [&mut all, &mut dropped] {
        wait_for(&mut tap.stderr, "now tapping v0: by_port at xdp");
    }
    host.deliver(&sent[..1]);
    assert_eq!([all, dropped].map(|tap| decisions(&stop(tap))), [["DROP by_port xdp"]; 2]);
}

/// Returns false if the kernel refuses fentry and fexit, and the tap says so.
fn taps_other_tools_programs() -> Option<bool> {
    let source = format!(
        r#"{PROGRAMS}
        SEC("tc") int both_ways(struct __sk_buff *ctx) {{ return ctx->len > 100 ? 2 : 0; }}"#
    );
    // An older bpftool does not know the sections for tcx.
    let source = source.replace("tcx/ingress", "tc").replace("tcx/egress", "tc");
    let (host, _) = (Host::with(&source)?, (tool("tc")?, tool("bpftool")?));
    let (object, pins) = (host.folder.path("test.o"), host.bpffs.path().join("theirs"));
    let (object, pins, run) =
        (object.display(), pins.display(), |it: &str| host.net.host.output(it));
    run(&format!("bpftool prog loadall {object} {pins}"));
    run(&format!("bpftool net attach xdp pinned {pins}/stamp dev v0"));
    let tried = host.run("tap -i v0 --duration 1ms");
    if tried.code != Some(0) {
        tried.says("`stamp`").refuses("this kernel does not allow fentry and fexit on it");
        return Some(false);
    }
    let deliver = |frames: &[Vec<u8>], tap: &mut Child, copies: usize| {
        host.net.peer.sender("p0").send_all(frames);
        let line = |_| serde_json::from_str(&wait_for(&mut tap.stdout, "data")).unwrap();
        Vec::<Value>::from_iter((0..copies).map(line))
    };
    let (mut before, after) = (host.tap("", "port 2"), host.tap("--after", "ether[63] = 0xee"));
    let seen = deliver(&[to_port(1, 60), to_port(2, 64)], &mut before, 1);
    assert_eq!(
        (decisions(&seen), frames(&seen)),
        (vec!["PASS stamp xdp".into()], vec![to_port(2, 64)])
    );
    assert_eq!(frames(&stop(after)), [[&to_port(2, 64)[..63], &[0xee]].concat()]);

    run(&format!("bpftool net attach xdp pinned {pins}/long_ones dev v0 overwrite"));
    wait_for(&mut before.stderr, "now tapping v0: another tool's long_ones at xdp");
    assert_eq!(decisions(&deliver(&[to_port(2, 64)], &mut before, 1)), ["DROP long_ones xdp"]);
    assert!(stop(before).is_empty());

    run("bpftool net detach xdp dev v0");
    run("tc qdisc add dev v0 clsact");
    for hook in ["ingress", "egress"] {
        run(&format!("tc filter add dev v0 {hook} bpf da pinned {pins}/both_ways"));
    }
    let (mut all, in_vlan) = (host.tap("", ""), host.tap("--verdict drop", "vlan 7 and port 2"));
    let sent = [to_port(2, 64), tagged(to_port(2, 120)), tagged(to_port(3, 120))];
    host.net.host.sender("v0").send(&to_port(4, 64));
    let seen = deliver(&sent, &mut all, 4);
    let verdicts =
        ["PASS both_ways tc-egress", "PASS both_ways tc-ingress", "DROP both_ways tc-ingress"];
    assert_eq!(decisions(&seen)[..3], verdicts);
    assert_eq!((&frames(&seen)[1..], &frames(&stop(in_vlan))[..]), (&sent[..], &sent[1..2]));
    Some(stop(all).is_empty())
}

#[test]
fn other_tools_programs_are_tapped_or_the_refusal_is_reported() {
    taps_other_tools_programs();
}

#[test]
#[ignore = "needs a stock kernel"]
fn a_stock_kernel_allows_a_tap_on_other_tools_programs() {
    if guest::inside().is_some() {
        assert_eq!(taps_other_tools_programs(), Some(true));
    }
}
