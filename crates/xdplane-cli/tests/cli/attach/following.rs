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
fn several_readers_get_every_event_whichever_of_them_ends() {
    const BOTH: &str = r#"
        char LICENSE[] SEC("license") = "GPL";
        struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 1 << 20); } ring SEC(".maps");
        struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __uint(key_size, 4);
                 __uint(value_size, 4); } perf SEC(".maps");
        __u32 number;
        XDP(test) {
            __u32 own = number++;
            bpf_ringbuf_output(&ring, &own, sizeof own, 0);
            if (END - DATA > 100) bpf_perf_event_output(ctx, &perf, BPF_F_CURRENT_CPU, &own, 4);
            return XDP_DROP;
        }"#;
    let Some(host) = Host::with(BOTH) else { return };
    host.run("attach test.o -i v0").exits(0);
    let mut readers = Vec::from_iter((0..4).map(|_| {
        let mut reader = host.command("events -i v0").spawn().unwrap();
        wait_for(&mut reader.stderr, "ready");
        reader
    }));
    let expect = |reader: &mut std::process::Child, numbers: std::ops::Range<u32>| {
        for number in numbers {
            let line = wait_for(&mut reader.stdout, "kind");
            assert!(line.contains(&hex::encode(number.to_ne_bytes())), "{number}: {line}");
        }
    };
    host.net.peer.sender("p0").send(&Udp::default().numbered(0, 200));
    readers.iter_mut().for_each(|reader| (0..2).for_each(|_| expect(reader, 0..1)));

    // The first leads, and its output blocks while the others are read.
    (0..20).for_each(|_| _ = host.send(100));
    readers.iter_mut().rev().for_each(|reader| expect(reader, 1..2001));
    let mut next = 2001;
    for signal in [Signal::INT, Signal::KILL] {
        let first = readers.remove(0);
        kill_process(Pid::from_child(&first), signal).unwrap();
        Run::finish(first);
        host.send(100);
        readers.iter_mut().for_each(|reader| expect(reader, next..next + 100));
        next += 100;
    }
    host.run("detach -i v0").exits(0);
    for reader in readers {
        Run::finish(reader).exits(0).says("2,202 events, 0 lost");
    }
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
