//! What `-w`, `--split` and `--packets` write.

use std::io::Write;

use serde_json::json;

use crate::packets::{Packet, decode, encode, ttls, with_ttls};
use crate::support::{BACKENDS, Folder, Run, wait_for};

/// A packet for each verdict, whose TTL is its code.
fn every_verdict() -> Option<Folder> {
    Folder::with_capture(&with_ttls(0..5)).with_program("XDP(run) { return DATA[22]; }")
}

#[test]
fn keep_chooses_what_is_written() {
    let Some(folder) = every_verdict() else { return };
    for (option, kept) in [
        ("", &[2, 3, 4][..]),
        ("--keep all", &[0, 1, 2, 3, 4]),
        ("--keep DROP,tx", &[1, 3]),
        ("--keep aborted --keep redirect", &[0, 4]),
    ] {
        folder.run(&format!("run test.o -r in.pcap -w out.pcap {option}")).exits(0);
        assert_eq!(ttls(&folder.capture("out.pcap")), kept, "{option}");
    }
}

#[test]
fn split_writes_every_verdict_and_leaves_nothing_stale() {
    let Some(folder) = every_verdict() else { return };
    let summary = folder.summary("run test.o -r in.pcap --split new/out");
    assert_eq!(summary["verdicts"], json!({"ABORTED":1, "DROP":1, "PASS":1, "TX":1, "REDIRECT":1}));
    for (code, name) in (0..).zip(["aborted", "drop", "pass", "tx", "redirect"]) {
        assert_eq!(ttls(&folder.capture(&format!("new/out/{name}.pcap"))), [code]);
    }
    folder.run("run drop -r in.pcap --split new/out").exits(0);
    assert_eq!(folder.capture("new/out/pass.pcap"), []);
}

#[test]
fn the_name_chooses_the_format() {
    let packets = [Packet::udp(1_700_000_000_123_456_789, 1)];
    let folder = Folder::with_capture(&packets);
    for (name, magic) in
        [("a.pcap", [0x4d, 0x3c]), ("a.pcapng", [10, 13]), ("a.pcapng.gz", [31, 139])]
    {
        folder.run(&format!("run pass -r in.pcap -w {name}")).exits(0);
        assert_eq!(folder.read(name)[..2], magic);
        folder.run(&format!("run pass -r {name} -w again.pcap")).exits(0);
        assert_eq!(folder.capture("again.pcap"), packets);
    }
}

#[test]
fn a_time_that_pcap_cannot_hold_gets_a_warning() {
    let run = Folder::new().run("run pass --generate 3 --interval 60y -w late.pcap");
    run.exits(0).says("cannot hold 1 timestamp exactly");
}

#[test]
fn packets_are_written_as_the_program_left_them() {
    let source = "XDP(run) {
        int change = DATA[22] - 100;
        if (bpf_xdp_adjust_tail(ctx, change) || bpf_xdp_adjust_head(ctx, -1)) return XDP_ABORTED;
        DATA[0] = 0xee;
        return XDP_TX;
    }";
    let mut packets = with_ttls([110, 80]);
    packets[0].original_len = 1000;
    let Some(folder) = Folder::with_capture(&packets).with_program(source) else { return };
    let grown = [&[0xee], &packets[0].data[..]].concat();
    let expected = [
        Packet { data: grown, original_len: 1011, time: packets[0].time },
        Packet::new(packets[1].time, [&[0xee], &packets[1].data[..40]].concat()),
    ];
    for backend in BACKENDS {
        let command =
            format!("run test.o -r in.pcap -w out.pcap --packets log --backend {backend}");
        assert_eq!(folder.summary(&command)["bytes"], 1060);
        assert_eq!(folder.capture("out.pcap"), expected);
        let line = json!({"n": 2, "verdict": "TX", "data": expected[1].hex()});
        assert_eq!(folder.json_lines("log")[1], line);
    }
}

#[test]
fn standard_output_takes_one_thing_and_the_summary_moves_aside() {
    let packets = with_ttls([1]);
    let folder = Folder::with_capture(&packets);
    for name in ["-", "/dev/stdout"] {
        let run = folder.run(&format!("run pass -r in.pcap -w {name}"));
        assert_eq!(decode(run.exits(0).says("jit backend").stdout), packets);
    }
    let run = folder.run("run drop -r in.pcap --packets -").exits(0).says("jit backend");
    assert_eq!(run.json(), json!({"n": 1, "verdict": "DROP", "data": packets[0].hex()}));
    for both in ["-w - --json", "--packets - --json", "-w - --packets -", "-w /dev/stdout --json"] {
        folder.run(&format!("run pass -r in.pcap {both}")).refuses("both write to standard output");
    }
}

#[test]
fn a_capture_is_not_written_to_a_terminal_nor_read_from_one() {
    let folder = Folder::new();
    let Some(run) = folder.run_on_terminal("run pass --generate 1 -w -") else { return };
    run.exits(2).prints("would write a capture to a terminal");
    folder.run_on_terminal("run pass -r -").unwrap().exits(2).prints("input is a terminal");
}

#[test]
fn a_packet_from_a_pipe_comes_out_before_the_pipe_ends() {
    for workers in [1, 2] {
        let folder = Folder::new();
        let mut child = folder.start(&format!("run pass -r - --packets - --workers {workers}"));
        child.stdin.as_mut().unwrap().write_all(&encode(&with_ttls([1]))).unwrap();
        wait_for(&mut child.stdout, r#"{"n":1,"verdict":"PASS""#);
        child.stdin = None;
        Run::finish(child).exits(0).says("1 packet,");
    }
}

#[test]
fn a_client_can_wait_for_each_answer_before_it_sends_the_next_packet() {
    const FILE_HEADER: usize = 24;
    for workers in [1, 3] {
        let folder = Folder::new();
        let mut child = folder.start(&format!("run pass -r - --packets - --workers {workers}"));
        for ttl in 1..=200 {
            let packets = with_ttls([ttl]);
            let (file, start) = (encode(&packets), if ttl == 1 { 0 } else { FILE_HEADER });
            child.stdin.as_mut().unwrap().write_all(&file[start..]).unwrap();
            let answer = json!({"n": ttl, "verdict": "PASS", "data": packets[0].hex()});
            assert_eq!(wait_for(&mut child.stdout, "{"), answer.to_string());
        }
        child.stdin = None;
        Run::finish(child).exits(0).says("200 packets,");
    }
}
