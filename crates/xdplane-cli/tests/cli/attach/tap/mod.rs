//! `tap`, on each kind of target.

mod lifetime;
mod others;
mod tracing;
mod wireshark;

use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::contract::Schema;
use crate::live::Started;
use crate::support::wait_for;

/// The destination port is the verdict. `stamp` changes the last byte, and `clip` the length.
const PROGRAMS: &str = r#"
    #define PORT(first) ((first) + 38 > END ? 2 : (first)[37])
    XDP(by_port) { volatile __u8 *data = DATA; return PORT(data); }
    XDP(stamp) {
        volatile __u8 *data = DATA;
        if (data + 64 <= END) data[63] = 0xee;
        return XDP_PASS;
    }
    XDP(clip) { bpf_xdp_adjust_tail(ctx, -10); return XDP_DROP; }
    SEC("xdp.frags") int long_ones(void *ctx) { return XDP_DROP; }
    SEC("tcx/ingress") int arrived(struct __sk_buff *ctx) { return ctx->len > 100 ? 2 : 0; }
    SEC("tcx/egress") int leaving(struct __sk_buff *ctx) {
        __u8 mark = 0xdd;
        bpf_skb_store_bytes(ctx, 63, &mark, 1, 0);
        return ctx->len > 100 ? 2 : -1;
    }"#;

const PIPELINE: &str = "test.o:by_port test.o:arrived test.o:leaving";
/// The options of a run in the kernel and in the engine, after none for a pinned attachment.
const OWNERS: [Option<&str>; 3] = [None, Some(""), Some("--backend jit --pass drop")];

fn to_port(port: u16, len: usize) -> Vec<u8> {
    Udp { destination_port: port, ..Udp::default() }.numbered(port.into(), len)
}

fn tagged(mut frame: Vec<u8>) -> Vec<u8> {
    frame.splice(12..12, [0x81, 0, 0, 7]);
    frame
}

impl Host {
    /// Puts programs on `v0`. They stay until the result is given to [`release`](Self::release).
    fn install(&self, programs: &str, owner: Option<&str>) -> Option<Started> {
        let Some(options) = owner else {
            self.run(&format!("attach {programs} -i v0")).exits(0);
            return None;
        };
        Some(Started::new(&self.net, &self.folder, &format!("run {programs} -i v0 {options}")))
    }

    fn release(&self, run: Option<Started>) {
        match run {
            Some(run) => _ = run.stop(Signal::INT).exits(0),
            None => _ = self.run("detach -i v0").exits(0),
        }
    }

    /// Starts a tap on `v0` that prints JSON, and waits until it is ready.
    fn tap(&self, options: &str, filter: &str) -> Child {
        let mut command = self.command(&format!("tap -i v0 --json {options}"));
        let mut tap = command.args(["--filter", filter]).spawn().unwrap();
        wait_for(&mut tap.stderr, "ready");
        tap
    }

    /// Sends frames to `v0`, and waits until its programs have counted them.
    fn deliver(&self, frames: &[Vec<u8>]) {
        let expected = self.status()["packets"].as_u64().unwrap() + frames.len() as u64;
        self.net.peer.sender("p0").send_all(frames);
        assert!(wait_until(PATIENCE, || self.status()["packets"] == expected));
    }
}

fn lines(run: &Run) -> Vec<Value> {
    run.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Ends a tap that has lost nothing, and gives its packets in order of time.
fn stop(tap: Child) -> Vec<Value> {
    kill_process(Pid::from_child(&tap), Signal::INT).unwrap();
    let mut packets = lines(&Run::finish(tap).exits(0).says(", 0 lost"));
    packets.sort_by_key(|packet| packet["time"].to_string());
    packets
}

/// Each packet's verdict, program and hook.
fn decisions(packets: &[Value]) -> Vec<String> {
    let words = |it: &Value| {
        ["verdict", "program", "hook"].map(|key| it[key].as_str().unwrap_or("-").to_owned())
    };
    packets.iter().map(|packet| words(packet).join(" ")).collect()
}

fn frames(packets: &[Value]) -> Vec<Vec<u8>> {
    packets.iter().map(|packet| hex::decode(packet["data"].as_str().unwrap()).unwrap()).collect()
}

#[test]
fn taps_choose_by_verdict_and_expression_and_name_the_program_that_decided() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    for owner in OWNERS {
        let run = host.install("test.o:by_port test.o:stamp", owner);
        let all = host.tap("", "");
        let (bad, udp_2) = (host.tap("--verdict drop,aborted", ""), host.tap("", "dst port 2"));
        let (changed, none) =
            (host.tap("--after", "ether[63] = 0xee"), host.tap("--verdict tx", ""));
        let (short, sampled) = (host.tap("-s 20", "greater 100"), host.tap("--sample 1M", ""));
        let sent = [to_port(1, 64), to_port(2, 64), to_port(0, 1000), to_port(9, 64)];
        host.deliver(&sent);

        let all = stop(all);
        let expected =
            ["DROP by_port xdp", "PASS stamp xdp", "ABORTED by_port xdp", "ABORTED by_port xdp"];
        assert_eq!(
            (decisions(&all), frames(&all)),
            (expected.map(Into::into).into(), sent.to_vec())
        );
        assert_eq!((&all[3]["code"], &all[3]["queue"]), (&json!(9), &json!(0)));
        assert_eq!(all[0]["summary"], "UDP 10.0.0.2:4000 > 10.0.0.1:1");
        let age = xdplane::unstable::supervisor::unix_time().as_secs_f64()
            - all[0]["time"].as_str().unwrap().parse::<f64>().unwrap();
        assert!((0.0..PATIENCE.as_secs_f64()).contains(&age), "{age}");
        assert_eq!(frames(&stop(bad)), [0, 2, 3].map(|at| sent[at].clone()));
        assert_eq!(frames(&stop(udp_2)), sent[1..2]);
        assert_eq!(frames(&stop(changed)), [[&sent[1][..63], &[0xee]].concat()]);
        assert_eq!(stop(none), [Value::Null; 0]);
        let short = stop(short);
        assert_eq!(
            (frames(&short), &short[0]["length"]),
            (vec![sent[2][..20].into()], &json!(1000))
        );
        // Each CPU counts for itself.
        let mut cpus = Vec::from_iter(stop(sampled).iter().map(|it| it["cpu"].as_u64().unwrap()));
        cpus.sort();
        assert!(!cpus.is_empty() && cpus.windows(2).all(|pair| pair[0] != pair[1]), "{cpus:?}");
        host.release(run);
    }
}

#[test]
fn a_tap_goes_on_across_replacements_and_ends_with_its_programs() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    for owner in OWNERS {
        let run = host.install("test.o:by_port", owner);
        let (mut before, after) = (host.tap("", ""), host.tap("--after", ""));
        let steps = [
            "test.o:by_port",
            "test.o:clip",
            "test.o:stamp test.o:clip --chain-on clip=drop",
            "test.o:long_ones",
        ];
        for programs in steps {
            host.run(&format!("replace {programs} -i v0 --exclusive")).exits(0);
            wait_for(&mut before.stderr, "now tapping");
            host.deliver(&[to_port(1, 64)]);
        }
        let after = stop(after);
        assert_eq!(Vec::from_iter(after[..3].iter().map(|it| &it["length"])), [64, 54, 54]);
        host.run("detach -i v0").exits(0);
        let before = lines(&Run::finish(before).exits(0).says("4 packets, 0 lost"));
        let expected = ["DROP by_port xdp", "DROP clip xdp", "PASS - xdp", "DROP long_ones xdp"];
        assert_eq!(decisions(&before), expected);
        assert_eq!(frames(&before), vec![to_port(1, 64); 4]);
        run.map(|run| run.stop(Signal::INT).exits(0));
    }
}

#[test]
fn a_tap_follows_tail_calls_and_a_chain_that_is_split_over_programs() {
    let Some(host) = Host::with(&format!("{PROGRAMS}{FILTER}")) else { return };
    // A built-in has another licence than these, so it cannot share a program with them.
    let chain = "test.o:stamp count test.o:filter --chain-on count=drop";
    host.run(&format!("attach {chain} -i v0")).exits(0);
    let tap = host.tap("--verdict drop", "port 2");
    host.deliver(&[to_port(1, 64), to_port(2, 64)]);
    let seen = stop(tap);
    assert_eq!(
        (decisions(&seen), frames(&seen)),
        (vec!["DROP filter xdp".into()], vec![to_port(2, 64)])
    );
    let mut schema = Schema::default();
    schema.add("tap", &seen[0]);
    schema.compare("tap");
}

#[test]
fn the_engine_names_a_member_that_faults_and_copies_a_frame_of_several_buffers() {
    let source = r#"
        SEC("xdp.frags") int first(void *ctx) { return XDP_PASS; }
        SEC("xdp.frags") int careless(struct xdp_md *ctx) { return DATA[100] ? XDP_DROP : XDP_TX; }"#;
    let net = Net::builder().addresses(false).mtu(9000).build();
    let Some(host) = net.zip(Host::with(source)).map(|(net, host)| Host { net, ..host }) else {
        return;
    };
    // Sockets take such frames from Linux 6.6 on.
    if !xdplane_testkit::linux_is_at_least(6, 6) {
        return;
    }
    let _run = host.install("test.o:first test.o:careless", OWNERS[2]);
    let (tap, sent) = (host.tap("", ""), [to_port(1, 64), to_port(0x0101, 9000)]);
    host.deliver(&sent);
    let seen = stop(tap);
    assert_eq!(decisions(&seen), ["ABORTED careless xdp", "TX careless xdp"]);
    assert_eq!(frames(&seen), sent);
}

#[test]
fn an_added_member_is_named_while_it_lasts() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    for owner in OWNERS {
        let run = host.install("test.o:by_port", owner);
        let tap = host.tap("", "");
        let change = |command: &str, program: &str| {
            Run::of(host.command(command).args([program, "-i", "v0"])).exits(0);
            host.deliver(&[to_port(3, 64)]);
            host.status()["programs"][0]["name"].as_str().unwrap().to_owned()
        };
        let (dropping, allowing) = (change("add", "drop:port 3"), change("add", "allow:port 3"));
        change("remove", &allowing);
        change("remove", &dropping);
        let [dropped, allowed] = [format!("DROP {dropping} xdp"), format!("PASS {allowing} xdp")];
        assert_eq!(decisions(&stop(tap)), [&dropped, &allowed, &dropped, "TX by_port xdp"]);
        host.release(run);
    }
}

#[test]
fn a_packet_of_a_pipeline_is_copied_once_with_its_final_verdict() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    for options in ["", "--mode clsact"] {
        host.run(&format!("attach {PIPELINE} -i v0 {options}")).exits(0);
        let (all, at_xdp) = (host.tap("", ""), host.tap("--hook xdp", ""));
        let (left, in_vlan) = (host.tap("--hook tc-egress --after", ""), host.tap("", "vlan 7"));
        // Behind a tag, what `by_port` reads is the last byte of the address.
        let mut with_tag = tagged(to_port(1, 64));
        with_tag[37] = 2;
        let sent = [to_port(1, 64), to_port(2, 64), to_port(2, 200), with_tag, to_port(5, 64)];
        host.deliver(&sent[..4]);
        host.net.host.sender("v0").send(&sent[4]);

        let all = stop(all);
        let expected = [
            "DROP by_port xdp",
            "PASS arrived tc-ingress",
            "DROP arrived tc-ingress",
            "PASS arrived tc-ingress",
            "PASS leaving tc-egress",
        ];
        let mut seen = Vec::from_iter(decisions(&all).into_iter().zip(frames(&all)));
        let mut expected = Vec::from_iter(expected.map(String::from).into_iter().zip(sent.clone()));
        seen.sort();
        expected.sort();
        assert_eq!(seen, expected);
        assert_eq!((&all[4]["code"], &all[4]["direction"]), (&json!(-1), &json!("egress")));
        assert_eq!(frames(&stop(at_xdp)), sent[..4]);
        assert_eq!(frames(&stop(left)), [[&sent[4][..63], &[0xdd]].concat()]);
        assert_eq!(frames(&stop(in_vlan)), sent[3..4]);
        host.run("detach -i v0").exits(0);
    }
}

#[test]
fn a_tap_sees_only_its_own_interface_and_whole_jumbo_frames() {
    let net = Net::builder().addresses(false).mtu(9000).far().build();
    let Some(host) = net.zip(Host::with(PROGRAMS)).map(|(net, host)| Host { net, ..host }) else {
        return;
    };
    host.run("attach test.o:long_ones -i v0 -i v1").exits(0);
    let tap = host.tap("", "ether[8000] = 3 or less 100");
    host.net.far().sender("p1").send(&to_port(4, 64));
    assert!(wait_until(PATIENCE, || host.status()["packets"] == 1));
    let sent = [to_port(0x0303, 9000), to_port(0x0404, 9000)].map(|mut frame| {
        frame[8000] = frame[37];
        frame
    });
    host.deliver(&sent);
    assert_eq!(frames(&stop(tap)), sent[..1]);
}

#[test]
fn a_line_says_what_happened_and_mistakes_are_refused() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    host.run("attach test.o:by_port -i v0").exits(0);
    let mut tap = host.command("tap -i v0 -c 1").spawn().unwrap();
    assert_eq!(wait_for(&mut tap.stderr, "ready"), "ready: tapping v0: by_port at xdp");
    host.deliver(&[to_port(1, 64), to_port(2, 64)]);
    let text = Run::finish(tap).exits(0).says("1 packet, 0 lost").text();
    let line = "DROP by by_port at xdp: UDP 10.0.0.2:4000 > 10.0.0.1:1, 64 bytes\n";
    assert_eq!(text.split_once("Z ").unwrap().1, line);

    host.run("tap -i v0 --duration 10ms").exits(0).says("0 packets");
    host.run("tap -i v9").refuses("v9");
    host.run("tap -i v0 --filter porrt").refuses("--filter");
    host.run("tap -i v0 --hook tc-egress").refuses("v0: it has no program at tc-egress");
    host.run("tap -i v0 -w missing/out.pcapng").refuses("missing/out.pcapng");
    host.run("tap -i v0 -w /dev/full").refuses("/dev/full");
    let elsewhere = host.net.host.run(|| host.folder.run("tap -i v0 --pin-dir none --duration 0"));
    assert!(
        elsewhere.code == Some(0) || elsewhere.stderr.contains("--pin-dir"),
        "{}",
        elsewhere.stderr
    );
    let taps = [(); 8].map(|()| host.tap("", ""));
    host.run("tap -i v0").refuses("8 taps are running at xdp");
    host.deliver(&[to_port(1, 64)]);
    assert_eq!(taps.map(|tap| stop(tap).len()), [1; 8]);
}
