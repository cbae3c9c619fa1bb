//! Values as an operator sets, dumps and loads them.

use std::time::{Duration, SystemTime};

use super::*;
use crate::packets::{Packet, encode};

const STATE: &str = r#"
    struct settings { __u32 idle_seconds, log_drops; __u8 low: 4, high: 4; };
    MAP(bans, HASH, __be32, __u64, 64);
    MAP(closed_port, PERCPU_ARRAY, __u32, __u16, 1);
    MAP(counts, PERCPU_HASH, __be32, __u64, 8);
    MAP(settings, ARRAY, __u32, struct settings, 1);
    MAP(rules, PERCPU_HASH, __be32, struct settings, 8);
    XDP(guard) {
        SOURCE(source);
        __u32 zero = 0;
        __u64 one = 1, *until = bpf_map_lookup_elem(&bans, &source);
        __u16 *port = bpf_map_lookup_elem(&closed_port, &zero);
        bpf_map_update_elem(&counts, &source, &one, BPF_NOEXIST);
        if (port && *port == 53) return XDP_TX;
        return until && bpf_ktime_get_ns() < *until ? XDP_DROP : XDP_PASS;
    }"#;

fn host(place: Place) -> Option<Host> {
    let mut host =
        Host::on(Net::builder().addresses(false).queues(2))?.with(&[("state.o", STATE)])?;
    host.attach(place, "state.o");
    Some(host)
}

#[test]
fn a_dump_and_a_load_change_no_copy() {
    for place in PLACES {
        let Some(host) = host(place) else { return };
        host.passes("192.0.2.1", 1);
        host.ok("map set closed_port 0 53");
        for (map, key) in [("closed_port", "0"), ("counts", "192.0.2.1")] {
            let copies =
                || host.ok(&format!("map get {map} {key} --json")).json()["per_cpu"].take();
            let before = copies();
            for form in ["", "--json"] {
                host.folder.write("dump", host.ok(&format!("map dump {map} {form}")).stdout);
                host.ok(&format!("map set {map} {key} 7"));
                host.ok(&format!("map load {map} dump --replace"));
                assert_eq!(copies(), before, "{map} {form}");
            }
        }
        host.folder.write("ports", host.ok("map dump closed_port").stdout);
        let replay =
            host.folder.summary("run state.o --generate 5 --mix udp --map closed_port=ports");
        assert_eq!(replay["verdicts"]["TX"], 5);
        host.folder.write("edited", "0 80 per_cpu=[53, 53]\n");
        host.ask("map load closed_port edited").refuses("edited:1: the value is not the total");
    }
}

#[test]
fn fields_that_are_not_named_keep_their_values() {
    for place in PLACES {
        let Some(host) = host(place) else { return };
        for (map, key) in [("settings", "0"), ("rules", "192.0.2.1")] {
            let first = || {
                let mut entry = host.ok(&format!("map get {map} {key} --json")).json();
                let value =
                    if map == "rules" { entry["per_cpu"][0].take() } else { entry["value"].take() };
                value
                    .as_object()
                    .unwrap()
                    .values()
                    .map(|it| it.as_u64().unwrap())
                    .collect::<Vec<_>>()
            };
            host.ok(&format!("map set {map} {key} {{idle_seconds=5,log_drops=1,low=2}}"));
            host.ok(&format!("map set {map} {key} idle_seconds=60")).says("from {idle_seconds=5");
            assert_eq!(first(), [60, 1, 2, 0]);
            host.folder.write("list", format!("{key} high=3\n"));
            host.ok(&format!("map load {map} list"));
            assert_eq!(first(), [60, 1, 2, 3]);
            host.ok(&format!("map load {map} list --replace"));
            assert_eq!(first(), [0, 0, 0, 3]);
        }
    }
}

#[test]
fn a_replay_of_a_dump_counts_from_its_hosts_boot() {
    let Some(host) = host(Place::Pinned) else { return };
    let uptime =
        Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Monotonic)).unwrap();
    let (now, hour) = (SystemTime::UNIX_EPOCH.elapsed().unwrap(), Duration::from_hours(1));
    host.ok(&format!("map set bans 192.0.2.1 {}", (uptime + hour).as_nanos()));
    let at = |time: Duration| Packet::new(time.as_nanos() as u64, from([192, 0, 2, 1].into()));
    host.folder.write("in.pcap", encode(&[now, now + hour / 2, now + 2 * hour].map(at)));
    let drops = |options: &str| {
        host.folder.summary(&format!("run state.o -r in.pcap {options}"))["verdicts"]["DROP"].take()
    };
    for form in ["", "--json"] {
        host.folder.write("bans", host.ok(&format!("map dump bans {form}")).stdout);
        for backend in ["jit", "interp", "kernel"] {
            assert_eq!(
                drops(&format!("--map bans=bans --backend {backend} --dump-maps maps.json")),
                2
            );
        }
        assert_eq!(drops("--load-maps maps.json"), 2);
    }
    let later = (now - uptime + 2 * hour).as_secs();
    assert_eq!(drops(&format!("--map bans=bans --boot-time {later}")), 3);
    assert_eq!(drops("--map bans=bans --boot-time 2001-01-01T02:00:00+02:00"), 0);
    host.folder.write("other", "# boot-time 2001-01-01T00:00:00Z\n0 1\n");
    host.folder
        .run("run state.o -r in.pcap --map bans=bans --map closed_port=other")
        .refuses("--boot-time");
    host.ok("map load closed_port other").says("another boot");
}
