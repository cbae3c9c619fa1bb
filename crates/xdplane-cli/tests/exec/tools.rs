//! The verifier's log, coverage, traces and faults.

use std::fs;

use crate::support::{Folder, Host};

const UNCHECKED: &str = "#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
SEC(\"xdp\") int peek(struct xdp_md *ctx) {
  bpf_printk(\"queue %d\", ctx->rx_queue_index);
  return ((char *)(long)ctx->data)[99];
}
char LICENSE[] SEC(\"license\") = \"GPL\";";

const TIMER: &str = r#"#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
struct entry { struct bpf_timer timer; };
struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1); __type(key, int); __type(value, struct entry); } timers SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_SOCKMAP); __uint(max_entries, 1); __type(key, int); __type(value, int); } sockets SEC(".maps");
int fired = 0;
static int fire(void *map, int *key, struct entry *entry) { fired++; return 0; }
SEC("xdp") int start(struct xdp_md *ctx) {
  int key = 0;
  struct entry *entry = bpf_map_lookup_elem(&timers, &key);
  if (!entry || bpf_timer_init(&entry->timer, &timers, 1) || bpf_timer_set_callback(&entry->timer, fire)) return XDP_DROP;
  return bpf_timer_start(&entry->timer, 50000000, 0) ? XDP_DROP : XDP_PASS;
}
char LICENSE[] SEC("license") = "GPL";"#;

#[test]
fn coverage_adds_up_over_processes() {
    let Some(folder) = Folder::with_filter() else { return };
    folder
        .exec(Host::Plain, "--lcov bpf.info --html bpf.html --trace 2", "./skeleton; ./skeleton")
        .ok();
    let counts = fs::read_to_string(folder.path("bpf.info")).unwrap();
    // The lines that count every packet, report a drop, and report a pass.
    for line in ["DA:24,6", "DA:26,2", "DA:29,4"] {
        assert!(counts.lines().any(|it| it == line), "{line}: {counts}");
    }
    assert!(fs::read_to_string(folder.path("bpf.html")).unwrap().contains("bpf_ringbuf_output"));
}

#[test]
fn a_timer_fires_between_calls_and_a_lacking_map_fails_only_when_it_is_used() {
    let (Some(folder), Some(_)) = (Folder::new(), xdplane_testkit::tool("bpftool")) else { return };
    let Some(()) = folder.object("timer", TIMER) else { return };
    let script = "bpftool prog load timer.o /sys/fs/bpf/p pinmaps /sys/fs/bpf/m
        head -c 64 /dev/zero | bpftool prog run pinned /sys/fs/bpf/p data_in - | cut -d, -f1
        timeout 60 sh -c 'until bpftool -j map dump pinned /sys/fs/bpf/m/*bss | grep -q fired.:1; do :; done'";
    assert!(folder.same_as_linux(script).is_none_or(|it| it == "Return value: 2\n"));
    let script = format!("{script}; bpftool map getnext pinned /sys/fs/bpf/m/sockets || exit 255");
    folder
        .exec(Host::Plain, "", &script)
        .says(255, "lacks access from user space to maps of type sockmap");
}

#[test]
fn a_trace_explains_the_chosen_runs() {
    let Some(folder) = Folder::with_filter() else { return };
    let ran =
        folder.exec(Host::Plain, "--trace 2", "./skeleton").says(0, "test run 2: filter, 64 bytes");
    for text in ["test.c:26", "seen: 1 -> 2", "verdict: DROP"] {
        assert!(
            ran.stderr.contains(text) && !ran.stderr.contains("PASS"),
            "{text}: {}",
            ran.stderr
        );
    }
    let by_name = folder.exec(Host::Plain, "--trace filter", "./skeleton");
    assert_eq!(by_name.stderr.matches("verdict: ").count(), 3);
    assert!(!by_name.stderr.contains("no run"), "{}", by_name.stderr);
    let missed = folder.exec(Host::Plain, "--trace 4,fitler", "./skeleton");
    missed.says(0, "no run with number 4").says(0, "no run to trace that starts in `fitler`");
}

#[test]
fn a_mistake_is_in_the_log_or_else_a_fault_with_its_line() {
    let (Some(folder), Some(_)) = (Folder::new(), xdplane_testkit::tool("bpftool")) else { return };
    let Some(()) = folder.object("peek", UNCHECKED) else { return };
    let script = "bpftool prog load peek.o /sys/fs/bpf/peek
        head -c 64 /dev/zero | bpftool prog run pinned /sys/fs/bpf/peek data_in -";
    let refused = folder.exec(Host::Plain, "", script).says(255, "error[packet-bounds]");
    refused.says(255, "test.c:5").says(255, "Permission denied");
    let ran = folder.exec(Host::Plain, "--no-verifier --printk", script);
    let ran = ran.says(1, "fault: test run 1: test.c:5: read of 1 byte").says(1, "printk: queue 0");
    assert!(ran.stdout.starts_with("Return value: 0"), "{}", ran.stdout);
}
