//! `--events`, `--event-type` and `--routes`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Reports where a packet for 10.0.0.1 would go.
const ROUTER: &str = r#"
    #include <linux/bpf.h>
    #include <bpf/bpf_helpers.h>
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } hops SEC(".maps");
    const struct hop { int result, interface; } *unused_hop __attribute__((unused));
    SEC("xdp") int route(struct xdp_md *ctx) {
        struct bpf_fib_lookup query = { .family = 2, .ifindex = 1, .ipv4_dst = 0x0100000a };
        struct hop hop = { bpf_fib_lookup(ctx, &query, sizeof(query), 0) };
        hop.interface = query.ifindex;
        bpf_ringbuf_output(&hops, &hop, sizeof(hop), 0);
        return XDP_PASS;
    }"#;
const ROUTES: &str = "4: eth0:\ndefault dev eth0\n10.0.0.1 dev eth0 lladdr 02:00:00:00:00:01\n";

fn folder() -> Option<TempDir> {
    let (object, folder) = (xdplane_testkit::compile(ROUTER, &[])?, TempDir::new().unwrap());
    fs::write(folder.path().join("router.o"), object).unwrap();
    fs::write(folder.path().join("routes.txt"), ROUTES).unwrap();
    Some(folder)
}

/// Standard output and standard error of a run of three packets, which must exit with `code`.
#[track_caller]
fn run(folder: &TempDir, options: &str, code: i32) -> [String; 2] {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xdplane"));
    command.current_dir(folder).args(["run", "router.o", "--generate", "3"]);
    let output = command.args(options.split_whitespace()).output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{options}: {texts:?}");
    texts
}

#[test]
fn events_go_to_standard_output_or_a_file() {
    let Some(folder) = folder() else { return };
    let options = "--routes routes.txt --event-type hops=hop --events";
    let [lines, summary] = run(&folder, &format!("{options} -"), 0);
    let events: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(events.iter().map(|event| &event["n"]).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!(events[2]["value"], json!({"result": 0, "interface": 4}));
    assert!(summary.contains("3 events emitted."), "{summary}");

    let [summary, _] = run(&folder, &format!("{options} events.jsonl --json --workers 2"), 0);
    assert_eq!(fs::read_to_string(folder.path().join("events.jsonl")).unwrap(), lines);
    assert_eq!(summary.parse::<Value>().unwrap()["events"], 3);
}

#[test]
fn a_plain_run_says_what_it_lacked_and_left_out() {
    let Some(folder) = folder() else { return };
    let [summary, notes] = run(&folder, "", 1);
    assert!(summary.contains("3 events emitted and not written; add --events"), "{summary}");
    assert!(notes.contains("--routes FILE"), "{notes}");
}

#[test]
fn a_refusal_destroys_nothing() {
    let Some(folder) = folder() else { return };
    fs::write(folder.path().join("old"), "precious").unwrap();
    let refusals = [
        ("--events router.o", "would overwrite the program"),
        ("--routes routes.txt --events ./routes.txt", "would overwrite --routes"),
        ("--events old --packets old", "would overwrite"),
        ("--events - --json", "both write to standard output"),
        ("--events old --event-type hops=hip", "no type `hip`"),
        ("--events old --routes old", "would overwrite --routes"),
        ("--events routes.txt --routes old", "old: line 1, `precious`"),
        ("--event-type hops=hop", "--events"),
    ];
    for (options, says) in refusals {
        let [_, error] = run(&folder, options, 2);
        assert!(error.contains(says), "{options}: {error}");
    }
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!([read("old"), read("routes.txt")], ["precious", ROUTES]);
}
