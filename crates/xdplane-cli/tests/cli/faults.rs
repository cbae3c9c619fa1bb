//! A program's mistakes.

use rustix::process::{Pid, Signal, kill_process};

use crate::packets::{ttls, with_ttls};
use crate::support::{BACKENDS, Folder, Run, wait_for};

/// The TTL chooses the mistake, and is also its line.
const MISTAKES: &str = "\
struct { __uint(type, 1); __uint(max_entries, 1); __type(key, int); __type(value, int); } m SEC(\".maps\");
XDP(run) { volatile char local[8] = {}; int key = DATA[22];
    if (key == 4) return 1 + (DATA[99] & 1);
    if (key == 5) return *(volatile int *)bpf_map_lookup_elem(&m, &key);
    if (key == 6) local[DATA[22] * 200] = 1;
    if (key == 7) while (DATA[22]) {}
    return XDP_PASS;
}";

#[test]
fn each_place_is_shown_once_with_its_line_and_counted() {
    let folder = Folder::with_capture(&with_ttls([0, 4, 5, 6, 7, 4, 4, 0]));
    let Some(folder) = folder.with_program(MISTAKES) else { return };
    for (backend, workers) in BACKENDS.into_iter().flat_map(|backend| [(backend, 1), (backend, 2)])
    {
        let command =
            format!("run test.o -r in.pcap --fuel 1k --backend {backend} --workers {workers}");
        let run = folder.run(&format!("{command} --json --packets log")).exits(1);
        let run = run.says("fault: packet 2: test.c:4: read of 1 byte at offset 99");
        let run = run.says("4 | if (key == 4) return 1 + (DATA[99] & 1);");
        let run = run.says("fault: packet 3: test.c:5: read of 4 bytes through a null pointer");
        let run = run.says("fault: packet 4: test.c:6: write of 1 byte at frame pointer");
        let run = run.says("fault: packet 5: test.c:7: the loop had not ended after 1000");
        let summary = run.says("test.c:4").json();
        assert_eq!([&summary["faults"], &summary["verdicts"]["ABORTED"]], [6, 6]);

        let log = folder.json_lines("log");
        assert_eq!(log[6]["verdict"], "ABORTED");
        assert!(log[6]["fault"].as_str().unwrap().starts_with("test.c:4: "));
        assert_eq!(log[7].get("fault"), None);
        folder.run(&command).exits(1).prints("6 faults, counted as ABORTED: 3 test.c:4: read");
    }
}

#[test]
fn an_endless_loop_on_every_packet_does_not_keep_a_run_from_ending() {
    let Some(folder) = Folder::new().with_program("XDP(run) { while (DATA[0] | 1) {} }") else {
        return;
    };
    for options in ["", "--workers 2", "--workers 2 --packets log"] {
        let command = format!("run test.o --generate 1G --json {options}");
        let check = |summary: &serde_json::Value| {
            assert_eq!(summary["faults"], summary["packets"]);
            if options.ends_with("log") {
                assert_eq!(summary["packets"], folder.json_lines("log").len());
            }
        };
        let mut child = folder.start(&command);
        wait_for(&mut child.stderr, "test.c:2");
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let run = Run::finish(child).exits(1);
        assert!(!run.stderr.contains("test.c:2"), "{}", run.stderr);
        check(&run.json());

        // On a busy machine the time may be up before the first packet.
        let run = folder.run(&format!("{command} --duration 50ms"));
        let summary = run.json();
        check(&summary);
        run.exits((summary["packets"] != 0).into());
    }
}

#[test]
fn an_unknown_return_code_is_aborted_with_one_warning_and_no_fault() {
    let folder = Folder::with_capture(&with_ttls([2, 0, 9, 5, 200]));
    let Some(folder) = folder.with_program("XDP(run) { return DATA[22]; }") else { return };
    let run = folder.run("run test.o -r in.pcap --json --packets log -w out.pcap --keep aborted");
    let summary = run.exits(0).says("warning").says("packet 3: return code 9").json();
    assert_eq!([&summary["verdicts"]["ABORTED"], &summary["faults"]], [4, 0]);
    assert_eq!(folder.json_lines("log")[2]["verdict"], "ABORTED");
    assert_eq!(ttls(&folder.capture("out.pcap")), [0, 9, 5, 200]);
}

#[test]
fn source_text_cannot_steer_the_terminal() {
    let line = "XDP(run) { return DATA[9999]; } /* \x1b[2J\x07 */";
    let renamed = format!("#line 1 \"a\\033\\\"b.c\"\n{line}");
    for (source, shown) in [(line, r"/* \u{1b}[2J\u{7} */"), (&renamed, r#"a\u{1b}"b.c:1"#)] {
        let Some(folder) = Folder::new().with_program(source) else { return };
        let run = folder.run("run test.o --generate 1 --packets log").exits(1).says(shown);
        assert!(!(run.text() + &run.stderr).contains(['\x1b', '\x07']));
        let fault = &folder.json_lines("log")[0]["fault"];
        assert_eq!(fault.as_str().unwrap().starts_with("a\x1b\"b.c:1"), source == renamed);
    }
}
