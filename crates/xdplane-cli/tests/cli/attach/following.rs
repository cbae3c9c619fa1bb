//! `events` and `status --watch`

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::wait_for;

const ALERTS: &str = r#"
    char LICENSE[] SEC("license") = "GPL";
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } alerts SEC(".maps");
    struct alert { __u32 version; } last;
    const volatile __u32 version = 1;
    XDP(test) {
        last.version = version;
        bpf_ringbuf_output(&alerts, &last, sizeof last, 0);
        bpf_printk("version %u", version);
        return XDP_DROP;
    }"#;

#[test]
fn events_are_followed_across_a_replacement_until_the_end() {
    let Some(host) = Host::with(ALERTS) else { return };
    host.run("attach test.o -i v0").exits(0);
    host.run("events -i v0 --event-type alerts=nothing").refuses("no type `nothing`");
    let mut follower = host.command("events -i v0 --event-type alerts=alert").spawn().unwrap();
    wait_for(&mut follower.stderr, "ready");
    host.run("events -i v0").refuses("another process is following");
    for version in [1, 2] {
        host.run(&format!("replace test.o -i v0 --set version={version}")).exits(0);
        host.send(1);
        let mut lines = [(); 2].map(|()| wait_for(&mut follower.stdout, "kind"));
        lines.sort_by_key(|line| line.contains("printk"));
        let [ring, print] = lines.map(|line| serde_json::from_str::<Value>(&line).unwrap());
        assert_eq!(ring["value"], json!({"version": version}));
        assert_eq!(print["text"], format!("version {version}"));
    }
    host.run("detach -i v0").exits(0);
    Run::finish(follower).exits(0).says("detached").says("4 events, 0 lost");
}

#[test]
fn a_ring_keeps_its_events_for_a_later_reader() {
    let Some(host) = Host::with(ALERTS) else { return };
    host.run("attach test.o -i v0").exits(0);
    host.send(2);
    assert_eq!(host.run("events -i v0 -c 4").exits(0).text().lines().count(), 4);
}

#[test]
fn watching_shows_rates_and_changes() {
    let Some(host) = Host::with(FILTER) else { return };
    host.run("attach test.o -i v0").exits(0);
    let mut watcher = host.command("status --watch").spawn().unwrap();
    wait_for(&mut watcher.stdout, "attached by xdplane");
    host.send(1000);
    assert!(wait_for(&mut watcher.stdout, ", DROP ").ends_with("pkt/s"));
    host.run("detach -i v0").exits(0);
    wait_for(&mut watcher.stdout, "v0: detached");
    kill_process(Pid::from_child(&watcher), Signal::INT).unwrap();
    Run::finish(watcher).exits(0);
    let last = host.run("status --watch --duration 0 --json").exits(0).json();
    assert_eq!(last, json!({"format": 1, "attachments": []}));
}
