//! Wrong and damaged files get a clear message and exit code 2.

use crate::packets::{encode, ttls, with_ttls};
use crate::support::Folder;

const PASS: &str = "XDP(run) { return XDP_PASS; }";

#[test]
fn a_wrong_program_is_named() {
    let Some(folder) = Folder::with_capture(&with_ttls([1])).with_program(PASS) else { return };
    let object = folder.read("test.o");
    folder.write("half.o", &object[..object.len() / 2]);
    folder.write("empty.o", "");
    for (program, reason) in [
        ("missing.o", "missing.o: no such file"),
        ("cuont", "the built-ins are drop, pass, count, bounce, forward, flows"),
        ("in.pcap", "capture"),
        ("half.o", "half.o: "),
        ("empty.o", "empty.o: "),
        (".", "cannot read .: Is a directory"),
        ("test.o:other", "no XDP program `other`; choose from: run"),
    ] {
        folder.run(&format!("run {program} -r in.pcap")).refuses(reason);
    }
}

#[test]
fn what_the_engine_lacks_is_refused_by_name() {
    let helper = "XDP(run) { return bpf_get_current_pid_tgid(); }";
    let map = "struct { __uint(type, 999); __uint(max_entries, 1); __type(key, int);
                        __type(value, int); } odd SEC(\".maps\");
               XDP(run) { int key = 0; return !bpf_map_lookup_elem(&odd, &key); }";
    for (source, reason) in [(helper, "bpf_get_current_pid_tgid"), (map, "map `odd`")] {
        let Some(folder) = Folder::new().with_program(source) else { return };
        folder.run("run test.o --generate 1").refuses(reason);
    }
}

#[test]
fn a_wrong_capture_is_named() {
    let folder = Folder::new();
    folder.write("program.o", b"\x7fELF\x02\x01\x01");
    folder.write("dump.txt", "12:00:00 IP 10.0.0.1 > 10.0.0.2: UDP\n");
    folder.write("header.pcap", &encode(&[])[..10]);
    for (capture, reason) in [
        ("missing.pcap", "cannot read missing.pcap: No such file"),
        (".", "cannot read .: Is a directory"),
        ("program.o", "are program and capture swapped?"),
        ("dump.txt", "dump.txt: not a capture: it is text"),
        ("header.pcap", "inside its file header"),
        ("-", "standard input: not a capture: it is empty"),
    ] {
        folder.run(&format!("run count -r {capture} --json")).refuses(reason);
    }
}

#[test]
fn a_cut_capture_is_processed_up_to_the_cut() {
    let (folder, file) = (Folder::new(), encode(&with_ttls([1, 2, 3])));
    folder.write("cut.pcap", &file[..file.len() - 7]);
    for options in ["", "--workers 2", "--loop 3"] {
        let run = folder.run(&format!("run pass -r cut.pcap -w out.pcap --json {options}"));
        let run = run.exits(2).says("cut.pcap: the capture is cut short at frame 3");
        assert_eq!(run.json()["packets"], 2);
        assert_eq!(ttls(&folder.capture("out.pcap")), [1, 2]);
    }
    assert_eq!(folder.summary("run pass -r cut.pcap -c 2")["packets"], 2);
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let run = Folder::new().run("run count -r \x1b[2J.pcap");
    run.refuses(r"cannot read \u{1b}[2J.pcap");
}
