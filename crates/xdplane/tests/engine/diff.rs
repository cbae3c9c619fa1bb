//! Comparing two engines, and the kernel backend.

use xdplane::diff::{Answer, Comparison};
use xdplane::replay::Replay;
use xdplane::{Backend, ErrorKind, Outcome, Verdict};

use crate::common::kernel::{assert_same, available, compare, input, pair};
use crate::common::{
    assert_says, builder, builtin, compile, compile_with, marked_line, packet, traffic,
};

/// Compares two builds of a source: without and with `NEW`.
fn old_and_new(source: &str, packets: &[Vec<u8>]) -> Option<Comparison> {
    let objects = [compile(source)?, compile_with(source, &["-DNEW"])?];
    Some(compare(&mut objects.map(|object| builder(&object).build().unwrap()), packets))
}

fn against_linux(source: &str, packets: &[Vec<u8>]) -> Option<Comparison> {
    available()?;
    Some(compare(&mut pair(&builder(&compile(source)?).seed(7)), packets))
}

fn lines(comparison: &Comparison) -> Vec<String> {
    let differences = comparison.differences().iter();
    let changes = differences.flat_map(|it| it.changes().iter().map(move |change| (it, change)));
    changes.map(|(difference, change)| format!("{}: {change}", difference.subject())).collect()
}

fn udp() -> Vec<u8> {
    let mut frame = vec![0; 60];
    frame[12..24].copy_from_slice(&[8, 0, 0x45, 0, 0, 46, 0, 0, 0, 0, 64, 17]);
    frame[39] = 26;
    frame
}

#[test]
fn differences_are_shown_field_by_field() {
    let source = r#"
        struct key { __be16 port; __u8 protocol, pad; };
        struct value { __u32 packets; int balance; };
        MAP(flows, HASH, struct key, struct value, 4);
        #ifdef NEW
        MAP(added, ARRAY, __u32, __u32, 1);
        MAP(widened, ARRAY, __u32, __u64, 1);
        enum { N = 1 };
        __u64 first;
        #else
        MAP(widened, ARRAY, __u32, __u32, 1);
        enum { N = 0 };
        #endif
        const volatile int constant = N;
        __u32 seen, agreed;
        SEC("xdp") int run(struct xdp_md *ctx) {
            PACKET(__u8, bytes, 60);
            bytes[22] -= N, bytes[50] += N, seen += constant, agreed++;
            struct key key = { __builtin_bswap16(53), 17 };
            bpf_map_update_elem(&flows, &key, &(struct value){ 1, -N }, 0);
            return N ? XDP_TX : XDP_PASS;
        }"#;
    let Some(comparison) = old_and_new(source, &[udp()]) else { return };
    assert_eq!(comparison.answer(), Answer::Different);
    let expected = [
        "packet 1: verdict: PASS -> TX",
        "packet 1: ipv4.ttl: 64 -> 63",
        "packet 1: payload[8..9]: 00 -> 01",
        "map `flows`, key {port=53, protocol=17, pad=0}: value.balance: 0 -> -1",
        "global `seen`: seen: 0 -> 1",
    ];
    assert_eq!(lines(&comparison), expected);
    assert_says(comparison.notes().join("\n"), &["`added` is only in", "`first` is only in"]);
}

#[test]
fn nothing_compared_is_never_the_same() {
    let mut engines = ["pass"; 2].map(|name| builtin(name).build().unwrap());
    let comparison = compare(&mut engines, &[[0; 5]]);
    assert_eq!((comparison.answer(), comparison.skipped()), (Answer::Inconclusive, 1));
    assert_eq!(comparison.reasons(), ["no packet was compared"]);
}

#[test]
fn a_fault_is_a_difference_and_has_its_line() {
    let source = r#"SEC("xdp") int run(struct xdp_md *ctx) {
        #ifdef NEW
        return ((__u8 *)DATA)[100]; // here
        #endif
        return XDP_ABORTED;
    }"#;
    let Some(comparison) = old_and_new(source, &[udp()]) else { return };
    assert_eq!((comparison.answer(), comparison.faults()), (Answer::Different, 1));
    assert_says(&lines(&comparison)[0], &[&format!("test.c:{}", marked_line(source))]);
}

#[test]
fn only_a_difference_after_an_eviction_is_inconclusive() {
    let source = |from: u64| {
        format!(
            r#"MAP(recent, LRU_HASH, __u64, __u64, 4);
            SEC("xdp") int run(struct xdp_md *ctx) {{
                PACKET(__u64, words, 1);
                __u64 key = words[0];
                bpf_map_update_elem(&recent, &key, &key, 0);
                #ifdef NEW
                if (key >= {from}) return XDP_DROP;
                #endif
                return XDP_PASS;
            }}"#
        )
    };
    let packets: Vec<_> = (0..20).map(|key| packet(&[key])).collect();
    let [Some(early), Some(late)] = [1, 15].map(|from| old_and_new(&source(from), &packets)) else {
        return;
    };
    assert_eq!([early.answer(), late.answer()], [Answer::Different, Answer::Inconclusive]);
    assert_eq!((early.differing_packets(), early.differences().len()), (19, 5));
    assert_says(&late.reasons()[0], &["`recent`", "`EngineBuilder::map_size(recent, "]);
    let Some(linux) = against_linux(&source(0), &packets) else { return };
    assert_ne!(linux.answer(), Answer::Different);
}

const EMITS: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
    MAP(perf, PERF_EVENT_ARRAY, __u32, __u32, 0);
    SEC("xdp") int run(struct xdp_md *ctx) {
        __u64 record[2] = { bpf_ktime_get_ns(), bpf_get_prandom_u32() };
        bpf_perf_event_output(ctx, &perf, BPF_F_CURRENT_CPU, record, 9);
        #ifdef NEW
        record[0]++;
        #endif
        bpf_ringbuf_output(&ring, record, sizeof record, 0);
        return bpf_xdp_adjust_head(ctx, -8) ?: 1 + record[1] % 3;
    }"#;

#[test]
fn events_are_compared_under_one_clock() {
    let Some(changed) = old_and_new(EMITS, &[udp()]) else { return };
    assert_eq!(lines(&changed), ["packet 1: event 2 to `ring`[0..1]: 40 -> 41"]);
    let Some(comparison) = against_linux(EMITS, &traffic::generated(300, 10)) else { return };
    assert_same(&comparison);
    assert!(comparison.verdict(Verdict::Tx) > 50);
}

#[test]
fn a_secret_of_the_kernel_makes_a_difference_inconclusive() {
    let source = r#"SEC("xdp") int run(struct xdp_md *ctx) {
        PACKET(__u64, words, 8);
        char ip[20] = { 0x45 }, tcp[20] = { [12] = 0x50 };
        words[0] = bpf_tcp_raw_gen_syncookie_ipv4((void *)ip, (void *)tcp, 20);
        return XDP_PASS;
    }"#;
    let Some(comparison) = against_linux(source, &[packet(&[])]) else { return };
    assert_eq!(comparison.answer(), Answer::Inconclusive);
    assert_says(&comparison.reasons()[0], &["SYN cookies"]);
}

#[test]
fn a_replay_in_the_kernel_gives_the_engines_packets_and_says_what_was_rewritten() {
    let (Some(()), Some(object)) = (available(), compile(EMITS)) else { return };
    let (packets, mut engines) = (traffic::generated(500, 10), pair(&builder(&object)));
    let [ours, linux] = engines.each_mut().map(|engine| {
        let mut seen = Vec::new();
        let replay = Replay::new(input(&packets)).on_packet(|packet| {
            seen.push((packet.verdict(), packet.data().to_vec()));
            Ok(())
        });
        assert_eq!(replay.run(engine).unwrap().packets(), 500);
        seen
    });
    assert!(ours == linux);
    let [ours, linux] = engines.each_mut().map(|engine| engine.run(udp()).unwrap());
    let ring =
        |outcome: &Outcome| outcome.events().iter().find(|it| it.map() == Some("ring")).cloned();
    assert_eq!(ring(&ours).unwrap(), ring(&linux).unwrap());
    assert_says(engines[1].notes().join("\n"), &["bpf_get_prandom_u32", "bpf_ktime_get_ns"]);
}

#[test]
fn the_kernel_back_end_explains_its_refusals() {
    let crowded = builtin("pass").backend(Backend::Kernel).workers(2).build().unwrap_err();
    assert_says(crowded, &["one worker", "jit"]);
    let source = r#"SEC("xdp") int run(struct xdp_md *ctx) { return *(__u8 *)DATA; }"#;
    let (Some(()), Some(object)) = (available(), compile(source)) else { return };
    let refusal = builder(&object).backend(Backend::Kernel).build().unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Refused);
    assert_says(&refusal, &["test.c:1", "invalid access to packet"]);
    assert_says(refusal.verifier_log().unwrap(), &["0: (", "invalid access to packet"]);
}
