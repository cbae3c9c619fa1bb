//! `xdplane map`, on a pinned attachment and on runs.

use serde_json::json;
use xdplane_testkit::net::{PATIENCE, wait_until};

use super::Host;
use crate::live::{PLACES, numbers};

const FILTER: &str = r#"
    enum action { ALLOW, DENY };
    struct prefix { __u32 prefixlen; __be32 address; };
    struct rule { enum action action; __s16 weight; };
    struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); __type(key, struct prefix); __type(value, struct rule);
             __uint(max_entries, 4); __uint(map_flags, BPF_F_NO_PREALLOC); } rules SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __type(key, __u32); __type(value, __u64);
             __uint(max_entries, 8); } hits SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
    const volatile __u32 slot = 5;
    XDP(filter) {
        volatile __u8 *data = DATA;
        if (data + 30 > END) return XDP_ABORTED;
        struct prefix key = { 32, *(volatile __u32 *)(data + 26) };
        __u32 index = slot;
        __u64 *count = bpf_map_lookup_elem(&hits, &index);
        if (count) ++*count;
        struct rule *rule = bpf_map_lookup_elem(&rules, &key);
        return rule && rule->action == DENY ? XDP_DROP : XDP_PASS;
    }"#;

fn everywhere(test: impl Fn(&Host)) {
    for place in [None].into_iter().chain(PLACES.map(Some)) {
        let Some(host) = Host::with(FILTER) else { return };
        let run = place.map(|place| host.start(&format!("run test.o -i v0 {place}")));
        if run.is_none() {
            host.ask("attach test.o").exits(0);
        }
        test(&host);
    }
}

#[test]
fn a_change_takes_effect_at_once() {
    everywhere(|host| {
        host.ask("map list").exits(0).prints("rules lpm_trie 8 8 4").prints("hits percpu_array");
        host.ask("map set rules 10.0.0.0/8 {action=DENY,weight=-3}").exits(0);
        assert_eq!(host.send(2)["verdicts"]["DROP"], 2);
        let found = host.ask("map get rules 10.0.0.2 --json").exits(0).json();
        assert_eq!(found["value"], json!({"action": "DENY", "weight": -3}));

        host.ask("map delete rules 10.0.0.0/8").exits(0);
        for queue in [0, 1, 1] {
            host.net.peer.sender("p0").on_queue(queue).send_all(numbers(0..1));
        }
        assert!(wait_until(PATIENCE, || host.status()["verdicts"]["PASS"] == 3));
        for command in ["get", "delete"] {
            host.ask(&format!("map {command} rules 10.0.0.0/8")).exits(1).says("no key 10.0.0.0/8");
        }
        assert_eq!(host.ask("map dump hits").exits(0).text().get(..3), Some("5 5"));
        let hits = host.ask("map dump hits --json").exits(0).json()["entries"][0].take();
        let copies = hits["per_cpu"].as_array().unwrap().iter().map(|copy| copy.as_u64().unwrap());
        assert_eq!((copies.sum::<u64>(), &hits["value"]), (5, &json!(5)));
    });
}

#[test]
fn a_file_is_loaded_whole_or_not_at_all() {
    everywhere(|host| {
        let dump = || host.ask("map dump rules").exits(0).text();
        host.folder.write("two.txt", "10.0.0.0/8 DENY 1\n192.0.2.1 ALLOW 2\n");
        let loaded = host.ask("map load rules two.txt --json").exits(0).json();
        assert_eq!(loaded, json!({"format": 1, "map": "rules", "stored": 2, "removed": 0}));
        let before = dump();
        host.folder.write("bad.txt", "10.1.0.0/16 DENY 1\n10.2.0.0/33 DENY 1\n");
        host.folder.write("many.txt", "1.0.0.1 DENY 1\n1.0.0.2 DENY 1\n1.0.0.3 DENY 1\n");
        for (arguments, reason) in [
            ("load rules bad.txt", "bad.txt:2"),
            ("load rules many.txt", "max_entries is 4"),
            ("load rules absent.txt", "cannot read absent.txt"),
            ("set rules 10.0.0.0/8 {action=DNEY}", "DENY"),
            ("get nothing 1", "choose from"),
            ("dump ring", "xdplane events"),
            ("delete hits 1", "is an array"),
            ("set .rodata 0 1", "replace --set"),
        ] {
            host.ask(&format!("map {arguments}")).refuses(reason);
        }
        assert_eq!(dump(), before);

        host.ask("map load rules many.txt --replace").exits(0).says("3 stored, 2 removed");
        host.folder.write("dumped.txt", &before);
        host.ask("map load rules dumped.txt --replace").exits(0);
        assert_eq!((dump(), before.lines().count()), (before.clone(), 2));
    });
}
