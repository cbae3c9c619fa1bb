//! `xdplane trace`

use serde_json::{Value, json};

use crate::packets::{Packet, encode, with_ttls};
use crate::support::{BACKENDS, Folder};

/// Drops a source's third packet and those after it, and faults on a TTL of 9.
pub const LIMITER: &str = "struct seen { __u32 packets; __u64 time; }; __u32 calls;
struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 8); __type(key, __be32); __type(value, struct seen); } sources SEC(\".maps\");
XDP(limit) {
    if (DATA + 34 > END) return XDP_ABORTED;
    if (DATA[22] == 9)
        calls = DATA[999];
    __be32 key = *(volatile __be32 *)(DATA + 26);
    struct seen *seen = bpf_map_lookup_elem(&sources, &key), first = {1};
    if (!seen)
        return bpf_map_update_elem(&sources, &key, &first, BPF_NOEXIST) + XDP_PASS;
    seen->time = bpf_ktime_get_ns();
    DATA[22]--;
    calls++;
    return ++seen->packets > 2 ? XDP_DROP : XDP_PASS;
}";

/// `first` counts three rounds in a callback, then tail-calls `second`.
pub const TAIL_CALLER: &str = "struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, __u32); __type(value, __u32); } jumps SEC(\".maps\");
int rounds;
static long step(__u32 index, void *unused) {
    rounds++;
    return 0; }
XDP(first) { bpf_loop(3, step, 0, 0);
    bpf_tail_call(ctx, &jumps, 0);
    return bpf_get_prandom_u32() & 1; }
XDP(second) {
    bpf_xdp_adjust_tail(ctx, -4);
    return XDP_PASS; }";

fn steps(trace: &Value) -> &[Value] {
    trace["steps"].as_array().unwrap()
}

fn lines(trace: &Value) -> Vec<u64> {
    steps(trace).iter().filter_map(|step| step["line"].as_u64()).collect()
}

#[test]
fn the_packet_meets_the_state_that_those_before_it_left() {
    let Some(folder) = Folder::with_capture(&with_ttls([64; 4])).with_program(LIMITER) else {
        return;
    };
    let run = |options: &str| folder.run(&format!("trace test.o -r in.pcap {options}")).exits(0);
    for backend in BACKENDS {
        run(&format!("--packet 3 --backend {backend}"))
            .prints("packet 3, 60 bytes eth")
            .prints("ipv4 src=10.0.0.1 dst=10.0.0.2")
            .prints("bpf_map_lookup_elem(sources, 10.0.0.1) -> found {packets=2, time=2000000000}")
            .prints("test.c:12 seen->time = bpf_ktime_get_ns(); = bpf_ktime_get_ns() -> 3000000000")
            .prints("test.c:13 DATA[22]--; = packet ipv4.ttl: 64 -> 63")
            .prints("test.c:14 calls++; = calls: 1 -> 2")
            .prints("= sources[10.0.0.1].packets: 2 -> 3")
            .prints("changed: ipv4.ttl: 64 -> 63 verdict: DROP");
    }
    assert_eq!(run("--verdict DROP").text(), run("--packet 3").text());
    run("--packet 1").prints("-> NULL").prints("(sources, 10.0.0.1, {packets=1, time=0}, 1) -> 0");

    let trace = run("--packet 1 --json").json();
    assert!(
        lines(&trace).contains(&11)
            && !lines(&trace).iter().any(|line| [7, 12, 13, 14].contains(line))
    );
    let lookup = steps(&trace).iter().find_map(|step| step["effects"].get(0)).unwrap();
    assert_eq!(
        [&lookup["map"], &lookup["key"], &lookup["result"]],
        ["sources", "10.0.0.1", "NULL"]
    );
    assert_eq!(
        (&trace["headers"]["udp"]["dst_port"], &trace["verdict"]),
        (&json!("53"), &json!("PASS"))
    );
}

#[test]
fn instructions_show_pointers_without_addresses() {
    let Some(folder) = Folder::with_capture(&with_ttls([64])).with_program(LIMITER) else { return };
    let arguments = "trace test.o -r in.pcap --packet 1 --instructions";
    let run =
        folder.run(arguments).exits(0).prints("=data+34").prints("=data_end").prints("exit r0=2");
    assert_eq!(run.prints("call bpf_map_lookup_elem r0=0").text(), folder.run(arguments).text());
    let first = &folder.summary(arguments)["steps"][0];
    assert_eq!((&first["index"], &first["registers"][10]), (&json!(0), &json!("fp+0")));
}

#[test]
fn a_fault_ends_the_trace_at_its_line() {
    let Some(folder) = Folder::with_capture(&with_ttls([64, 9])).with_program(LIMITER) else {
        return;
    };
    let run = folder.run("trace test.o -r in.pcap --verdict fault").exits(1).prints("packet 2,");
    run.prints("test.c:7 calls = DATA[999]; fault: test.c:7: read of 1 byte")
        .prints("verdict: ABORTED");
}

#[test]
fn callbacks_tail_calls_and_chains_are_followed() {
    let Some(folder) = Folder::with_capture(&with_ttls([64])).with_program(TAIL_CALLER) else {
        return;
    };
    let arguments = "trace test.o:first --tail-call jumps:0=second -r in.pcap --packet 1";
    let run = folder.run(arguments).exits(0).prints("= rounds: 2 -> 3");
    run.prints("= bpf_tail_call(ctx, jumps, 0) -> second in second")
        .prints("= packet length: 60 -> 56");
    let lines = lines(&folder.summary(arguments));
    assert_eq!((lines.iter().filter(|&&line| line == 5).count(), lines.last()), (3, Some(&12)));
    folder.run("trace test.o:first -r in.pcap --packet 1").prints("jumps, 0) -> -2 (ENOENT)");

    folder.run("trace test.o:second count -r in.pcap --packet 1").prints("= returns PASS in count");
    let chain = folder.summary("trace test.o:second count -r in.pcap --packet 1");
    let mut files: Vec<_> =
        steps(&chain).iter().map(|step| step["file"].as_str().unwrap()).collect();
    files.dedup();
    assert!(
        files[0].ends_with("test.c") && files.iter().any(|file| file.ends_with("count.c")),
        "{files:?}"
    );
    assert!(!chain.to_string().contains("xdplane_"), "{chain}");
}

#[test]
fn an_endless_run_is_cut_but_has_its_verdict() {
    let source = "volatile int stop; XDP(spin) { while (!stop) {} return XDP_PASS; }";
    let Some(folder) = Folder::with_capture(&with_ttls([64])).with_program(source) else { return };
    let run = folder.run("trace test.o -r in.pcap --packet 1 --fuel 150k").exits(1);
    run.prints("the run went on, but a trace ends here").prints("verdict: ABORTED");
}

#[test]
fn a_packet_that_cannot_be_traced_is_explained() {
    let packets = [Packet::new(0, vec![0; 5]), Packet::udp(1, 64)];
    let folder = Folder::with_capture(&packets);
    let refuses =
        |options: &str, why| folder.run(&format!("trace count -r in.pcap {options}")).refuses(why);
    refuses("--packet 1", "no program runs on packet 1");
    refuses("--packet 3", "there is no packet 3 among the 2 read");
    refuses("--verdict tx", "none of the 2 packets read gets TX");
    refuses("--packet 2 --workers 2", "leave out --workers");
    refuses("", "--packet");
    folder
        .run_piped("trace count -r - --verdict drop", &encode(&packets))
        .exits(0)
        .prints("packet 2,");
}

#[test]
fn a_cgroup_filter_has_its_context_and_leaves_the_packet_alone() {
    let folder = Folder::with_capture(&with_ttls([64; 2]));
    let run = folder.run("trace meter:meter_ingress -r in.pcap --packet 2").exits(0);
    let text = run.prints("bpf_skb_cgroup_id(ctx)").prints("protocol=17}].packets: 1 -> 2").text();
    assert!(!text.contains("= packet") && text.ends_with("verdict: PASS\n"), "{text}");
}

#[test]
fn an_event_shows_its_addresses_as_addresses() {
    let folder = Folder::new();
    folder.write("list.txt", "0.0.0.0/0");
    let run = folder.run("trace block --generate 9 --map blocked=list.txt --verdict drop");
    run.exits(0).prints(r#"event: drops {"source":"10."#).prints(r#""reason":"BLOCKED""#);
}
