//! `--filter`, `drop:` and `allow:` on the command line.

use serde_json::Value;
use xdplane_testkit::tool;

use crate::support::{Folder, Run};

/// With 1,000 packets in `in.pcap`. libpcap comes with tcpdump.
fn folder() -> Option<Folder> {
    let folder = tool("tcpdump").map(|_| Folder::new())?;
    folder.run("run pass --generate 1000 -w in.pcap").exits(0);
    Some(folder)
}

fn numbers(lines: &[Value], verdict: &str) -> Vec<u64> {
    let chosen = lines.iter().filter(|line| line["verdict"] == verdict);
    chosen.map(|line| line["n"].as_u64().unwrap()).collect()
}

#[test]
fn a_filter_leaves_packets_out_and_keeps_their_numbers() {
    let Some(folder) = folder() else { return };
    folder.run("run drop:udp -r in.pcap --loop 2 --packets all.jsonl").exits(0);
    let expected = numbers(&folder.json_lines("all.jsonl"), "DROP");
    assert!((200..1000).contains(&expected.len()));
    for source in ["-r in.pcap --loop 2", "-r in.pcap -r in.pcap", "--generate 1000 --loop 2"] {
        for (more, count) in [("", expected.len()), ("--workers 2", expected.len()), ("-c 7", 7)] {
            let summary = folder
                .summary(&format!("run pass {source} {more} --filter udp --packets some.jsonl"));
            assert_eq!([&summary["packets"], &summary["skipped"]], [count, 0], "{source} {more}");
            assert_eq!(numbers(&folder.json_lines("some.jsonl"), "PASS"), expected[..count]);
        }
    }
    let sharded = folder.summary("run pass --generate 1000 --loop 2 --workers 2 --filter udp");
    assert_eq!(sharded["packets"], expected.len());
    assert_eq!(folder.summary("run pass -r in.pcap --filter sctp")["packets"], 0);
}

#[test]
fn every_command_takes_a_rule_and_a_filter() {
    let Some(folder) = folder() else { return };
    folder.run("diff drop:udp drop -r in.pcap --filter udp").exits(0);
    folder.run("diff drop:udp drop -r in.pcap").exits(1);
    folder.run("check drop:udp").exits(0).prints("drop_udp");
    let trace = folder.run("trace allow:arp drop:udp -r in.pcap --filter ip6 --verdict drop");
    trace.exits(0).prints("if A == 0x86dd").prints("DROP");
    let allowed = folder.run("trace allow:udp drop -r in.pcap --verdict pass");
    allowed.exits(0).prints("returns PASS");
    folder.run("cover drop:udp -r in.pcap --fail-under 30").exits(0);
    folder.run("cover drop:udp -r in.pcap --filter arp --fail-under 30").exits(1);
    folder.run("run allow:udp drop -r in.pcap").exits(0).prints("Allowed");
    assert_eq!(folder.summary("run drop:drop -r in.pcap")["verdicts"]["DROP"], 1000);
}

#[test]
fn a_bad_expression_or_a_missing_library_is_explained() {
    let Some(folder) = folder() else { return };
    folder.run("run drop: -r in.pcap -w out.pcap").refuses("has no expression");
    folder
        .run("run pass -r in.pcap --filter port -w out.pcap")
        .refuses("--filter: expression `port`");
    folder.run("run drop:udp port 53 -r in.pcap").refuses("put all of that in quotes");
    folder.run("run pass --generate 1 --filter inbound").refuses("not supported");
    folder.run("run pass -i v0 --filter udp").refuses("--filter cannot apply");
    let without = |line| Run::of(folder.command(line).env("XDPLANE_LIBPCAP", "/absent/libpcap.so"));
    without("run drop:udp -r in.pcap").refuses("tcpdump expressions need libpcap");
    without("run drop -r in.pcap").exits(0);
    assert_eq!(folder.names(), ["in.pcap"]);
}
