//! Clocks, random numbers and CPUs.

use std::collections::HashSet;
use std::io::Cursor;
use std::time::Duration;

use xdplane::Verdict;
use xdplane::replay::{Input, Replay};
use xdplane_io::{Format, Precision, Writer};

use super::{Probe, input};
use crate::common::{builder, column, compile, engines, linux, packet, run_on_both, words};

#[test]
fn every_clock_reads_the_packets_time() {
    let source = r#"
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 5);
            words[0] = bpf_ktime_get_ns();
            words[1] = bpf_ktime_get_boot_ns();
            words[2] = bpf_ktime_get_coarse_ns();
            words[3] = bpf_ktime_get_tai_ns();
            words[4] = bpf_jiffies64();
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let now = 1_700_000_000_123_456_789;
    let expected = packet(&[now, now, now, now, 1_700_000_000_123]);
    for mut engine in engines(&builder(&object)) {
        assert_eq!(engine.run(packet(&[9; 5])).unwrap().data(), packet(&[]));
        engine.workers()[0].set_time(Duration::from_nanos(now));
        assert_eq!(engine.run(packet(&[])).unwrap().data(), expected);
    }
    let Some((_, mut loaded)) = linux::load(&object, 0) else { return };
    assert_eq!(loaded.batch().unwrap().run(&packet(&[]), now).unwrap().data, expected);
}

#[test]
fn random_numbers_depend_only_on_the_seed() {
    let Some(probe) = Probe::new("", "return bpf_get_prandom_u32();") else { return };
    let packets = vec![packet(&[]); 200];
    let numbers = |seed| column(&run_on_both(&probe.builder().seed(seed), &packets), 0);
    // The first outputs of SplitMix64 from zero.
    assert_eq!(numbers(0)[..2], [0xe220_a839, 0x6e78_9e6a]);
    let all: HashSet<_> = [numbers(0), numbers(7), numbers(7)].concat().into_iter().collect();
    assert_eq!(all.len(), 400);

    let Some((_, mut loaded)) = linux::load(&probe.object, 7) else { return };
    let mut batch = loaded.batch().unwrap();
    let in_linux = packets.iter().map(|packet| words(batch.run(packet, 0).unwrap().data)[0]);
    assert_eq!(in_linux.collect::<Vec<_>>(), numbers(7));
}

#[test]
fn each_worker_is_a_cpu_on_node_zero_with_random_numbers_of_its_own() {
    let body = "return a ? bpf_get_prandom_u32() : bpf_get_numa_node_id() * 100 + bpf_get_smp_processor_id();";
    let Some(probe) = Probe::new("", body) else { return };
    for mut engine in engines(&probe.builder().workers(3)) {
        let mut ask = |a| -> Vec<u64> {
            let workers = engine.workers().iter_mut();
            workers.map(|worker| words(worker.run(packet(&[a])).unwrap().data())[0]).collect()
        };
        assert_eq!(ask(0), [0, 1, 2]);
        assert_eq!(ask(1).into_iter().collect::<HashSet<_>>().len(), 3);
    }
}

#[test]
fn another_cpus_value_can_be_looked_up() {
    for kind in ["PERCPU_ARRAY", "PERCPU_HASH", "LRU_PERCPU_HASH"] {
        let body = "__u32 key = 1;
            if (b) return bpf_map_update_elem(&values, &key, &b, BPF_ANY);
            long *value = bpf_map_lookup_percpu_elem(&values, &key, a);
            return value ? *value : -1;";
        let map = format!("MAP(values, {kind}, __u32, long, 1000);");
        let Some(probe) = Probe::new(&map, body) else { return };
        probe.check(&[([0, 5], 0), ([1 << 20, 0], -1), ([-1, 0], -1)]);
        for mut engine in engines(&probe.builder().workers(3)) {
            engine.workers()[1].run(input(&[0, 55], 64)).unwrap();
            let outcomes = engine.run_batch([0, 1, 2, 3].map(|cpu| input(&[cpu], 64))).unwrap();
            assert_eq!(column(&outcomes, 0), [0, 55, 0, u64::MAX], "{kind}");
        }
    }
}

/// A burst of 20, then a packet each millisecond.
const TOKEN_BUCKET: &str = r#"
    __u64 last, credit;
    SEC("xdp") int test(struct xdp_md *ctx) {
        __u64 now = bpf_ktime_get_ns(), cost = 1000000;
        credit = !last || credit + now - last > 20 * cost ? 20 * cost : credit + now - last;
        last = now;
        if (credit < cost)
            return XDP_DROP;
        credit -= cost;
        return XDP_PASS;
    }"#;

#[test]
fn a_token_bucket_passes_what_its_rate_allows() {
    let Some(object) = compile(TOKEN_BUCKET) else { return };
    let times = || (1..=10_000).map(|number| number * 700_000);
    let mut passes = Vec::new();
    for mut engine in engines(&builder(&object)) {
        let worker = &mut engine.workers()[0];
        let passed = times().filter(|&time| {
            worker.set_time(Duration::from_nanos(time));
            worker.run(packet(&[])).unwrap().verdict() == Verdict::Pass
        });
        passes.push(passed.collect::<Vec<_>>());
    }
    assert_eq!((passes[0].len(), &passes[0]), (7019, &passes[1]));

    let Some((_, mut loaded)) = linux::load(&object, 0) else { return };
    let mut batch = loaded.batch().unwrap();
    let passed = times().filter(|&time| batch.run(&packet(&[]), time).unwrap().code == 2);
    assert_eq!(passed.collect::<Vec<_>>(), passes[0]);
}

#[test]
fn a_token_bucket_follows_a_captures_clock_the_same_on_every_run() {
    let Some(object) = compile(TOKEN_BUCKET) else { return };
    let mut capture = Writer::new(Vec::new(), Format::PCAP, Precision::Micro).unwrap();
    for number in 0..10_000 {
        capture.write(1_700_000_000_000_000_000 + number * 700_000, &[0; 60], 60).unwrap();
    }
    let capture = capture.finish().unwrap();
    let passed = |mut engine| {
        let (input, mut numbers) = (Input::from_reader(Cursor::new(capture.clone())), Vec::new());
        let replay = Replay::new(input.unwrap()).on_packet(|packet| {
            numbers.extend((packet.verdict() == Some(Verdict::Pass)).then(|| packet.number()));
            Ok(())
        });
        replay.run(&mut engine).unwrap();
        numbers
    };
    let [first, second] = [(); 2].map(|()| engines(&builder(&object)).map(passed));
    assert_eq!((first[0].len(), &first[0], &first), (7019, &first[1], &second));
}
