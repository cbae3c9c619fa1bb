//! How the commands show timers.

use crate::packets::with_ttls;
use crate::support::Folder;

/// A packet's TTL is the key whose timer it starts. The callback faults for key 2.
const PROGRAM: &str = r#"
    char LICENSE[] SEC("license") = "GPL";
    struct slot { long runs; struct bpf_timer timer; };
    struct {
        __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 4);
        __type(key, __u32); __type(value, struct slot);
    } slots SEC(".maps");
    static int tick(void *map, __u32 *key, struct slot *slot) {
        slot->runs++;
        bpf_printk("tick %d", *key);
        return *key == 2 ? ((volatile long *)slot)[3] : 0;
    }
    XDP(starts) {
        if (DATA + 34 > END) return XDP_DROP;
        __u32 key = DATA[22];
        struct slot *slot = bpf_map_lookup_elem(&slots, &key);
        if (!slot) return XDP_DROP;
        bpf_timer_init(&slot->timer, &slots, 1);
        bpf_timer_set_callback(&slot->timer, tick);
        bpf_timer_start(&slot->timer, 1, 0);
        return XDP_PASS;
    }
"#;

#[test]
fn callbacks_show_in_summaries_events_traces_and_map_files() {
    let Some(folder) = Folder::with_capture(&with_ttls([1, 2, 9])).with_program(PROGRAM) else {
        return;
    };
    let summary = folder.summary("run test.o -r in.pcap -c 2 --events e.jsonl --dump-maps m.json");
    assert_eq!([&summary["timers"], &summary["events"]], [1, 1]);
    assert_eq!(folder.json_lines("e.jsonl")[0]["text"], "tick 1");
    folder.run("run test.o -r in.pcap -c 1 --load-maps m.json").exits(0).says("holds no timers");

    let failed = folder.run("run test.o -r in.pcap").exits(1);
    failed.says("fault: packet 3: test.c:12: in a timer's callback").prints("2 timers fired.");

    let trace = folder.run("trace test.o -r in.pcap --packet 2").exits(0);
    trace.prints("timer of slots[1], ").prints("slots[1].runs: 0 -> 1").prints("event: printk");
    let trace = folder.run("trace test.o -r in.pcap --verdict fault --json").exits(1).json();
    assert_eq!([&trace["timers"][0]["function"], &trace["timers"][0]["key"]], ["tick", "2"]);
}
