//! tc programs and pipelines in the offline commands.

use serde_json::{Value, json};

use crate::packets::{Packet, SECOND, encode_with_link_type, ttls};
use crate::support::Folder;

/// Egress opens the way for the TTL that it sends, and ingress mirrors what XDP lets in.
const PROGRAM: &str = r#"
    char LICENSE[] SEC("license") = "GPL";
    __u8 open[256];
    XDP(admit) { return DATA + 34 <= END && open[DATA[22]] ? XDP_PASS : XDP_DROP; }
    SEC("tcx/ingress") int mirror(struct __sk_buff *ctx) {
        ctx->mark = 5;
        bpf_clone_redirect(ctx, 70000, 0);
        return bpf_redirect(70001, BPF_F_INGRESS);
    }
    SEC("tc") int remember(struct __sk_buff *ctx) {
        if (DATA + 34 <= END) open[DATA[22]] = 1;
        return -1;
    }"#;
pub const PIPELINE: &str = "test.o --hook remember=tc-egress -r in.pcap --local 10.0.0.1";

/// A packet from 10.0.0.9, one from 10.0.0.1 with the same TTL, and then two from 10.0.0.9.
fn packets() -> Vec<Packet> {
    let packet = |(second, (host, ttl))| {
        let mut packet = Packet::udp(second * SECOND, ttl);
        (packet.data[29], packet.data[33]) = (host, 10 - host);
        packet
    };
    (1..).zip([(9, 7), (1, 7), (9, 7), (9, 8)]).map(packet).collect()
}

pub fn folder() -> Option<Folder> {
    Folder::with_capture(&packets()).with_program(PROGRAM)
}

fn column(folder: &Folder, key: &str) -> Value {
    folder.json_lines("log").iter().map(|line| line[key].clone()).collect()
}

#[test]
fn run_logs_and_writes_what_each_hook_did() {
    let Some(folder) = folder() else { return };
    for workers in [1, 3] {
        let summary = folder
            .summary(&format!("run {PIPELINE} --workers {workers} --packets log -w out.pcap"));
        assert_eq!(column(&folder, "verdict"), json!(["DROP", "PASS", "REDIRECT", "DROP"]));
        assert_eq!(column(&folder, "code"), json!([null, -1, 7, null]));
        assert_eq!(
            column(&folder, "direction"),
            json!(["ingress", "egress", "ingress", "ingress"])
        );
        let third = &folder.json_lines("log")[2];
        assert_eq!(
            (&third["redirect"], &third["mark"]),
            (&json!({"ifindex": 70001, "ingress": true}), &json!(5))
        );
        assert_eq!(
            third["clones"],
            json!([{"redirect": {"ifindex": 70000}, "data": packets()[2].hex()}])
        );
        assert_eq!(ttls(&folder.capture("out.pcap")), [7; 3]);
        assert_eq!(
            (&summary["clones"], &summary["programs"][2]["hook"]),
            (&json!(1), &json!("tc-egress"))
        );
    }
    folder
        .run(&format!("run {PIPELINE}"))
        .exits(0)
        .prints("remember tc-egress 50 -1 1")
        .prints("1 clone sent");
}

#[test]
fn a_capture_s_own_directions_come_before_local() {
    let Some(folder) = folder() else { return };
    let cooked = packets().into_iter().zip([0, 0, 4, 0]).map(|(packet, way)| {
        let header = [0, way, 0, 1, 0, 6, 2, 0, 0, 0, 0, 1, 0, 0, 8, 0];
        Packet::new(packet.time, [&header, &packet.data[14..]].concat())
    });
    folder.write("in.pcap", encode_with_link_type(&Vec::from_iter(cooked), 113));
    folder.run(&format!("run {PIPELINE} --packets log")).exits(0);
    assert_eq!(column(&folder, "direction"), json!(["ingress", "ingress", "egress", "ingress"]));
    folder.run("run test.o --hook remember=tc-egress -r in.pcap --outgoing --packets log").exits(0);
    assert_eq!(column(&folder, "direction"), json!(["ingress", "ingress", "ingress", "ingress"]));
}

#[test]
fn a_packet_that_meets_no_program_is_skipped() {
    let Some(folder) = folder() else { return };
    for (program, skipped) in [
        ("test.o:admit", 1),
        ("test.o:mirror", 1),
        ("test.o:remember --hook remember=tc-egress", 3),
    ] {
        assert_eq!(
            folder.summary(&format!("run {program} -r in.pcap --local 10.0.0.1"))["skipped"],
            skipped
        );
        assert_eq!(folder.summary(&format!("run {program} -r in.pcap"))["skipped"], 0);
    }
    folder
        .run("run test.o --hook remember=tc-egress -r in.pcap")
        .exits(0)
        .says("no packet was outgoing");
}

#[test]
fn mistaken_options_are_refused() {
    let Some(folder) = folder() else { return };
    for (options, reason) in [
        ("--hook remember", "as in shape=tc-egress"),
        ("--hook remember=egress", "`egress` is not a hook"),
        ("--hook remembr=tc-egress", "no program `remembr`"),
        ("--local 10.0.0", "--local: `10.0.0` is not an IP address"),
        ("--local 10.0.0.1 --outgoing", "cannot be used with"),
        ("--priority mirror=1", "give it as test.o:mirror"),
        ("--chain-on mirror=drop", "`mirror` is a tc program of test.o"),
        ("--queue 65535", "--queue 65535: Linux numbers"),
    ] {
        folder.run(&format!("run test.o -r in.pcap {options}")).refuses(reason);
    }
    let folder =
        folder.with_program(r#"SEC("tc") int shape(struct __sk_buff *ctx) { return 0; }"#).unwrap();
    folder.run("run test.o -r in.pcap").refuses("--hook shape=tc-ingress or tc-egress");
}

#[test]
fn the_tools_take_a_pipeline() {
    let Some(folder) = folder() else { return };
    let trace = folder.run(&format!("trace {PIPELINE} --packet 3")).exits(0);
    trace
        .prints("60 bytes, ingress")
        .prints("= returns PASS in mirror")
        .prints("clone: 60 bytes to interface 70000 mark: 5 code: 7");
    folder.run(&format!("diff test.o {PIPELINE}")).exits(0).prints("same: compared 4 packets");
    let lines = &folder.summary(&format!("cover {PIPELINE}"))["lines"];
    assert!(lines["run"] == lines["all"] && lines["all"].as_u64() > Some(5), "{lines}");
    folder.run("check test.o --no-kernel").exits(0).prints("remember tc 14 runs");
    folder
        .run(&format!("bench {PIPELINE} --quick"))
        .exits(0)
        .prints("DROP 50.0%, PASS 25.0%, REDIRECT 25.0%");
}

const SPEC: &str = r#"
format = 1
program = "test.o"
hook.remember = "tc-egress"
[[test]]
name = "by step"
[[test.step]]
packet.ipv4.ttl = 7
expect.verdict = "DROP"
[[test.step]]
direction = "egress"
packet.ipv4.ttl = 7
expect.code = -1
[[test.step]]
packet.ipv4.ttl = 7
expect = { code = "TC_ACT_REDIRECT", mark = 5, redirect = 70001, clones = [70000] }
[[test]]
name = "by address"
local = "10.0.0.1"
packet.capture = "in.pcap"
expect.verdicts = { DROP = 2, PASS = 1, REDIRECT = 1 }
"#;

#[test]
fn a_spec_sends_packets_both_ways() {
    let Some(folder) = folder() else { return };
    let test = |from: &str, to: &str| {
        folder.write("spec.toml", SPEC.replace(from, to));
        folder.run("test spec.toml --backend jit,interp")
    };
    test("", "").exits(0);
    test("mark = 5", "mark = 6").exits(1).prints("spec.toml:16: mark: expected 6, found 5");
    test("code = -1", "code = \"shot\"").exits(1).prints("code: expected 2, found -1");
    test("[70000]", "[]").exits(1).prints("clones: expected [], found [70000]");
    for (from, to, reason) in [
        ("\"egress\"", "\"out\"", "spec.toml:11: `direction` is"),
        ("\"tc-egress\"", "\"egress\"", "spec.toml:4: `egress` is not a hook"),
        ("\"tc-egress\"", "\"tc-ingress\"", "spec.toml:11: no program sees egress packets"),
        ("code = -1", "code = \"SHUT\"", "did you mean `SHOT`"),
        ("\"10.0.0.1\"", "\"host\"", "spec.toml:19: `host` is not an IP address"),
    ] {
        let run = test(from, to).exits(2);
        assert!(
            (run.text() + &run.stderr).contains(reason),
            "{reason}: {}{}",
            run.text(),
            run.stderr
        );
    }
}
