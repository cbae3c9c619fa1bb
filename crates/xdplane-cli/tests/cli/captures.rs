//! Reading: public captures, link types, skips and snap lengths.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use xdplane_testkit::{shared, tool};

use crate::packets::{Packet, encode, encode_with_link_type, with_ttls};
use crate::support::{Folder, Run};

/// Calls `check` with each public capture in `in.pcap`, its name, link type and number of packets.
fn for_each_public_capture(check: impl Fn(&Folder, &str, &str, u64)) {
    let Some(index) = shared("captures/index.tsv") else { return };
    let text = fs::read_to_string(&index).unwrap();
    assert!(text.lines().count() > 26);
    for line in text.lines().skip(1) {
        let (folder, fields) = (Folder::new(), line.split('\t').collect::<Vec<_>>());
        std::os::unix::fs::symlink(index.with_file_name(fields[0]), folder.path("in.pcap"))
            .unwrap();
        check(&folder, fields[0], fields[5], fields[6].parse().unwrap());
    }
}

#[test]
fn public_captures_give_the_counts_of_their_index() {
    for_each_public_capture(|folder, name, _, packets| {
        let summary = folder.summary("run count -r in.pcap --outgoing");
        assert_eq!(summary["packets"], packets, "{name}");
        assert_eq!(summary["skipped"], 0, "{name}");
        assert_eq!(summary["verdicts"]["DROP"], packets, "{name}");
    });
}

#[test]
fn count_agrees_with_tcpdump() {
    if tool("tcpdump").is_none() {
        return;
    }
    for_each_public_capture(|folder, name, link_type, _| {
        let (mut capture, mut is_ethernet) = (folder.path("in.pcap"), link_type == "ether");
        // tcpdump reads only one link type, or one snap length, from a file.
        if link_type == "per-packet" || name == "test008.pcapng" {
            folder.run("run pass -r in.pcap --outgoing -w ethernet.pcap").exits(0);
            (capture, is_ethernet) = (folder.path("ethernet.pcap"), true);
        }
        let tcpdump = |test: &str| tcpdump_count(&capture, &protocol_filter(is_ethernet, test));
        let summary = folder.summary("run count -r in.pcap --outgoing");
        let protocols = summary["protocols"].as_object().unwrap();
        for (protocol, packets) in protocols {
            assert_eq!(*packets, tcpdump(&format!("= {protocol}")), "{name}: {protocol}");
        }
        let all: u64 = protocols.values().filter_map(Value::as_u64).sum();
        assert_eq!(all, tcpdump("<= 255"), "{name}");
    });
}

/// Packets that Linux would run, whose protocol passes `test`.
fn protocol_filter(is_ethernet: bool, test: &str) -> String {
    // By offsets, since tcpdump's own `vlan` moves those of everything after it, even past an `or`.
    let behind_tags = |tags: usize| {
        let is_tag = |at| format!("(ether[{at}:2] = 0x8100 or ether[{at}:2] = 0x88a8) and ");
        let (tagged, at): (String, _) =
            ((0..tags).map(|tag| is_tag(12 + 4 * tag)).collect(), 12 + 4 * tags);
        let ipv4 = format!("ether[{at}:2] = 0x0800 and ether[{}] {test}", at + 2 + 9);
        let ipv6 = format!("ether[{at}:2] = 0x86dd and ether[{}] {test}", at + 2 + 6);
        format!("({tagged}(({ipv4}) or ({ipv6})))")
    };
    match is_ethernet {
        true => [0, 1, 2].map(behind_tags).join(" or "),
        false => format!("ip[9] {test} or ip6[6] {test}"),
    }
}

fn tcpdump_count(capture: &Path, filter: &str) -> u64 {
    let mut tcpdump = tool("tcpdump").unwrap();
    tcpdump.args(["-Onr", "-", "--count", filter]).stdin(File::open(capture).unwrap());
    Run::of(&mut tcpdump).exits(0).text().split(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_cooked_packet_from_a_blocked_source_gets_an_ethernet_header_and_is_dropped() {
    const LINUX_SLL: u32 = 113;
    let source = "XDP(run) {
        if (DATA + 34 > END || DATA[12] != 0x08 || DATA[13] != 0) return XDP_ABORTED;
        return DATA[26] == 10 && DATA[29] == 66 ? XDP_DROP : XDP_PASS;
    }";
    let Some(folder) = Folder::new().with_program(source) else { return };
    let mut frames = with_ttls([64, 64]);
    frames[0].data[29] = 66;
    let header = [0, 0, 0, 1, 0, 6, 2, 0, 0, 0, 0, 0xa, 0, 0];
    let cook = |frame: &Packet| Packet::new(frame.time, [&header, &frame.data[12..]].concat());
    folder
        .write("any.pcap", encode_with_link_type(&[cook(&frames[0]), cook(&frames[1])], LINUX_SLL));

    folder.run("run test.o -r any.pcap --split out").exits(0);
    for (name, frame) in ["out/drop.pcap", "out/pass.pcap"].into_iter().zip(frames) {
        let [written] = &folder.capture(name)[..] else { panic!("{name} needs one packet") };
        assert_eq!(written.data[6..], frame.data[6..]);
    }
}

#[test]
fn skipped_packets_keep_their_numbers_and_are_counted_by_reason() {
    let mut packets = with_ttls(1..=5);
    packets[1] = Packet::new(0, vec![0; 13]);
    packets[2] = Packet::new(0, vec![0; xdplane_io::MAX_FRAME_LEN + 1]);
    packets[4] = Packet::new(0, vec![0; 1]);
    let folder = Folder::with_capture(&packets);
    let run = folder.run("run pass -r in.pcap -w out.pcap --keep all --packets log --json");
    let summary = run.exits(0).says("some packets are skipped").json();
    let (short, long) = (
        "shorter than its link header (14 bytes on Ethernet)",
        "longer than 513 KiB, which not even BIG TCP reaches",
    );
    assert_eq!([&summary["packets"], &summary["skipped"], &summary["bytes"]], [5, 3, 120]);
    assert_eq!(summary["skip_reasons"], json!({ short: 2, long: 1 }));
    let log = folder.json_lines("log");
    assert_eq!(log[2], json!({"n": 3, "skipped": long}));
    assert_eq!(log[3], json!({"n": 4, "verdict": "PASS", "data": packets[3].hex()}));
    assert_eq!(folder.capture("out.pcap"), [packets[0].clone(), packets[3].clone()]);
}

#[test]
fn a_foreign_link_type_is_named_in_the_summary() {
    const WIFI: u32 = 105;
    let folder = Folder::new();
    folder.write("wifi.pcap", encode_with_link_type(&with_ttls([1, 2]), WIFI));
    folder.run("run count -r wifi.pcap").exits(2).prints("link type 105");
}

#[test]
fn a_snap_length_is_counted_and_kept() {
    let mut packets = with_ttls(1..=3);
    packets[1..].iter_mut().for_each(|packet| packet.original_len = 1500);
    let folder = Folder::with_capture(&packets);
    let run = folder.run("run pass -r in.pcap -w out.pcap");
    run.exits(0).prints("2 packets had been cut by the snap length");
    assert_eq!(folder.capture("out.pcap"), packets);
}

#[test]
fn standard_input_is_read_once() {
    let (folder, file) = (Folder::new(), encode(&with_ttls(1..=3)));
    assert_eq!(folder.run_piped("run count -r - --json", &file).exits(0).json()["packets"], 3);
    for input in ["-", "/dev/stdin"] {
        let run = folder.run_piped(&format!("run pass -r {input} --loop 2 -w out.pcap"), &file);
        run.refuses("it can be read only once");
    }
    assert!(folder.names().is_empty());
}

#[test]
fn an_empty_capture_is_done_at_once_however_often_it_loops() {
    let folder = Folder::with_capture(&[]);
    assert_eq!(folder.summary("run count -r in.pcap --loop 1T")["protocols"], json!({}));
    folder.run("run flows -r in.pcap").exits(0).prints("0 packets").prints("0 flows");
}

/// From 8 MiB on, another thread reads ahead.
#[test]
fn a_long_capture_is_run_in_order_up_to_its_end_a_limit_or_a_cut() {
    let folder = Folder::new();
    folder.run("run pass --generate 9000 --size 1400 -w in.pcap").exits(0);
    let whole = folder.read("in.pcap");
    folder.run("run pass -r in.pcap -w out.pcap").exits(0);
    assert!(folder.read("out.pcap") == whole);
    assert_eq!(folder.summary("run count -r in.pcap -c 4321")["packets"], 4321);

    folder.write("cut.pcap", &whole[..whole.len() - 100]);
    folder.run("run pass -r cut.pcap -w kept.pcap").exits(2).says("9000");
    assert_eq!(folder.capture("kept.pcap").len(), 8999);
}
