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
