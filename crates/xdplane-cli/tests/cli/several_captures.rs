//! Rotated files, directions, and captures of which nothing can run.

use serde_json::Value;

use crate::packets::{Packet, encode, encode_with_link_type, with_ttls};
use crate::support::{BINARY, Folder, Run};

const SECOND: u64 = 1_000_000_000;

fn at(seconds: u64, ttl: u8) -> Packet {
    Packet::new(seconds * SECOND, with_ttls([ttl]).remove(0).data)
}

/// A cooked capture with these packet types, of which 4 is outgoing.
fn cooked(types: &[u8]) -> Vec<u8> {
    let cook = |&kind| {
        let header = [0, kind, 0, 1, 0, 6, 2, 0, 0, 0, 0, 0xa, 0, 0];
        Packet::new(SECOND, [&header, &at(0, 64).data[12..]].concat())
    };
    encode_with_link_type(&types.iter().map(cook).collect::<Vec<_>>(), 113)
}

fn ran(summary: &Value) -> u64 {
    summary["packets"].as_u64().unwrap() - summary["skipped"].as_u64().unwrap()
}

fn spec(packet: &str, passes: u64) -> String {
    format!(
        "format = 1\nprogram = 'pass'\n[[test]]\nname = 'all'\npacket = {{ {packet} }}\n\
         expect.verdicts = {{ PASS = {passes} }}\n"
    )
}

#[test]
fn outgoing_packets_run_only_on_request() {
    let folder = Folder::new();
    folder.write("any.pcap", cooked(&[0, 4, 4, 1, 4]));
    for command in ["run pass", "diff pass pass"] {
        assert_eq!(ran(&folder.summary(&format!("{command} -r any.pcap"))), 2);
        assert_eq!(ran(&folder.summary(&format!("{command} -r any.pcap --outgoing"))), 5);
    }
    for (program, packets) in [("meter", 2), ("meter:meter_egress", 3)] {
        assert_eq!(ran(&folder.summary(&format!("run {program} -r any.pcap"))), packets);
        assert_eq!(ran(&folder.summary(&format!("diff {program} {program} -r any.pcap"))), packets);
    }
    folder.run("trace pass -r any.pcap --packet 2").refuses("--outgoing");
    folder.run("trace pass -r any.pcap --packet 2 --outgoing").exits(0);
    folder.run("trace meter:meter_egress -r any.pcap --packet 2").exits(0);
    folder.run("cover pass -r any.pcap").exits(0).prints("2 packets");
    folder.run("cover pass -r any.pcap --outgoing").exits(0).prints("5 packets");
    for (more, passes) in [("", 2), (", outgoing = true", 5), (", number = 2", 1)] {
        folder.write("spec.toml", spec(&format!("capture = 'any.pcap'{more}"), passes));
        folder.run("test spec.toml").exits(0);
    }
}

#[test]
fn a_capture_of_which_nothing_can_run_is_an_error() {
    let folder = Folder::with_capture(&with_ttls([1, 2]));
    let wifi = |control: [u8; 2]| Packet::new(0, [&control[..], &[0; 58]].concat());
    folder.write("beacons.pcap", encode_with_link_type(&[wifi([0x80, 0])], 105));
    folder.write("sent.pcap", cooked(&[4]));
    for (file, cause) in [("beacons.pcap", "link type 105"), ("sent.pcap", "outgoing")] {
        folder.write("spec.toml", spec(&format!("capture = '{file}'"), 0));
        let commands =
            ["run pass", "diff pass drop", "trace pass --verdict pass", "cover pass", "bench pass"];
        for command in commands
            .map(|command| format!("{command} -r {file}"))
            .into_iter()
            .chain(["test spec.toml".into()])
        {
            let run = folder.run(&command).exits(2);
            let said = run.text() + &run.stderr;
            assert!(said.contains(file) && said.contains(cause), "{command}: {said}");
        }
    }
    let run = folder.run("run pass -r beacons.pcap -r in.pcap --json").exits(2);
    assert_eq!(ran(&run.says("beacons.pcap: no packet could run").json()), 2);
    assert_eq!(ran(&folder.summary("run pass -r sent.pcap -r in.pcap")), 2);
    folder.write("secret.pcap", encode_with_link_type(&[wifi([8, 0]), wifi([8, 0x40])], 105));
    folder.run("run pass -r secret.pcap").exits(2).says("incomplete");
}

#[test]
fn files_after_one_option_run_in_time_order_and_repeated_ones_as_given() {
    let folder = Folder::new();
    for (name, seconds) in [("x.pcap1", 30), ("x.pcap10", 20), ("ring", 10)] {
        folder.write(name, encode(&[at(seconds, 1), at(seconds + 1, 2)]));
    }
    folder.run("run pass -r x.pcap10 -w x.pcapng.zst").exits(0);
    assert_eq!(folder.read("x.pcapng.zst")[..4], [0x28, 0xb5, 0x2f, 0xfd]);
    let times = |arguments: &str| {
        folder.run(&format!("run {arguments} -w out.pcap --packets log")).exits(0);
        let log = folder.json_lines("log");
        assert!(log.iter().zip(1..).all(|(line, number)| line["n"] == number));
        folder.capture("out.pcap").iter().map(|packet| packet.time / SECOND).collect::<Vec<_>>()
    };
    assert_eq!(times("-r x.pcap1 x.pcapng.zst ring pass"), [10, 11, 20, 21, 30, 31]);
    assert_eq!(times("pass -r x.pcap1 -r x.pcap10 ring"), [30, 31, 10, 11, 20, 21]);
    assert_eq!(times("pass -r x.pcap10 ring --loop 2"), [10, 11, 20, 21, 24, 25, 34, 35]);
    folder.run("cover -r x.pcap1 ring pass").exits(0).prints("4 packets");

    folder.run("run pass -r ring x.pcap2 -w new.pcap").refuses("cannot read x.pcap2");
    folder.run("run pass -r ring x.pcap1 -w x.pcap1").refuses("would overwrite the input");
    folder.run("run pass -r ring -w new.pcap.bz2").refuses(".bz2 files are not written");
    assert!(folder.names().iter().all(|name| !name.starts_with("new")));
    folder.write("cut.pcap", &folder.read("x.pcap1")[..120]);
    folder.run("run pass -r ring cut.pcap").exits(2).says("cut.pcap: the capture is cut short");
}

#[test]
fn the_clock_runs_on_through_a_file_that_starts_earlier() {
    let source = "XDP(run) { return bpf_ktime_get_ns() / 1000000000 == 38 ? XDP_DROP : XDP_PASS; }";
    let Some(folder) = Folder::new().with_program(source) else { return };
    folder.write("late.pcap", encode(&[at(30, 1), at(31, 1)]));
    folder.write("early.pcap", encode(&[at(10, 1), at(17, 1)]));
    for workers in [1, 2] {
        let command = format!("run -r late.pcap -r early.pcap test.o --workers {workers}");
        assert_eq!(folder.summary(&command)["verdicts"]["DROP"], 1);
    }
}

#[test]
fn many_files_need_few_descriptors() {
    let folder = Folder::new();
    (0..300).for_each(|index| folder.write(&format!("x.pcap{index}"), encode(&[at(index, 1)])));
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -n 40; exec \"$0\" run pass -r x.pcap* -w out.pcap", BINARY]);
    Run::of(shell.current_dir(folder.path(""))).exits(0);
    assert!(folder.capture("out.pcap").iter().map(|packet| packet.time / SECOND).eq(0..300));
}

#[test]
fn generated_flows_meet_one_worker_however_long_the_period() {
    let folder = Folder::new();
    for traffic in ["--flows 50k --size 64-200 --mix udp", "--flows 5 --size 2000 --interval 1ms"] {
        let verdicts = |workers| {
            let command =
                format!("run block --generate 200k {traffic} --set rate=2 --workers {workers}");
            folder.summary(&command)["verdicts"].take()
        };
        let alone = verdicts(1);
        assert!(alone["DROP"] != 0 && alone["PASS"] != 0, "{alone}");
        assert_eq!([verdicts(2), verdicts(3)], [alone.clone(), alone], "{traffic}");
    }
}

#[test]
fn a_big_tcp_frame_is_read_and_written_whole() {
    let mut packets = with_ttls(1..=3);
    packets[1] = Packet::new(packets[1].time, [&packets[1].data[..], &[7; 524_280]].concat());
    let folder = Folder::with_capture(&packets);
    folder.run("run pass -r in.pcap -w out.pcapng.lz4").exits(0);
    folder.run("run pass -r out.pcapng.lz4 -w out.pcap").exits(0);
    assert!(folder.capture("out.pcap") == packets);
}
