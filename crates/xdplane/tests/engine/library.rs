//! Maps from outside, batches and workers.

use std::thread;

use xdplane::{ErrorKind, Verdict};

use crate::common::{
    assert_says, builder, builtin, column, compile, engines, packet, refusal, run_everywhere,
    run_on_both, traffic, words,
};

const BLOCKLIST: &str = r#"
    MAP(blocked, HASH, __u64, __u64, 2);
    SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(__u64, words, 1);
        __u64 *hits = bpf_map_lookup_elem(&blocked, words);
        if (!hits)
            return XDP_PASS;
        *hits += 1;
        return XDP_DROP;
    }"#;

#[test]
fn a_program_sees_changes_to_its_map_and_the_host_sees_the_program_s() {
    let Some(object) = compile(BLOCKLIST) else { return };
    let key = 7_u64.to_ne_bytes();
    for mut engine in engines(&builder(&object)) {
        let blocked = engine.map("blocked").unwrap();
        let mut verdict = || engine.run(packet(&[7])).unwrap().verdict();
        assert_eq!((verdict(), blocked.get(key)), (Verdict::Pass, Ok(None)));
        blocked.insert(key, 10_u64.to_ne_bytes()).unwrap();
        assert_eq!((verdict(), blocked.sum(key)), (Verdict::Drop, Ok(Some(11))));
        assert_eq!(blocked.keys().unwrap(), [key]);
        assert_eq!([blocked.remove(key), blocked.remove(key)], [Ok(true), Ok(false)]);
        assert_eq!(verdict(), Verdict::Pass);
    }
}

#[test]
fn misuse_of_a_map_is_an_error() {
    let Some(object) = compile(BLOCKLIST) else { return };
    let engine = builder(&object).build().unwrap();
    assert_says(engine.map("blocks").unwrap_err(), &["blocks", "blocked"]);
    let blocked = engine.map("blocked").unwrap();
    assert_says(blocked.get([0; 4]).unwrap_err(), &["`blocked`", "keys have 8 bytes, not 4"]);
    assert_says(blocked.insert([0; 8], [0; 9]).unwrap_err(), &["values have 8 bytes, not 9"]);
    let results = [1, 2, 3].map(|key| blocked.insert([key; 8], [0; 8]).map_err(|e| e.kind()));
    assert_eq!(results, [Ok(()), Ok(()), Err(ErrorKind::Limit)]);
}

#[test]
fn engines_share_nothing_and_a_map_outlives_its_engine() {
    let maps = [1, 2].map(|packets| {
        let mut engine = builtin("count").build().unwrap();
        let udp = [&[0; 12][..], &[0x08, 0x00], &[17; 46]].concat();
        engine.run_batch(vec![udp; packets]).unwrap();
        engine.map("protocols").unwrap()
    });
    assert_eq!(maps.map(|map| map.sum(17_u32.to_ne_bytes()).unwrap()), [Some(1), Some(2)]);
}

#[test]
fn a_batch_equals_its_packets_one_by_one() {
    let packets = traffic::generated(300, 20);
    for mut engine in engines(&builtin("bounce")) {
        let singly: Vec<_> = packets.iter().map(|packet| engine.run(packet).unwrap()).collect();
        assert_eq!(engine.run_batch(&packets).unwrap(), singly);
        assert_eq!(engine.run_batch(&packets[..0]).unwrap(), []);
    }
}

#[test]
fn the_context_and_the_linear_part_are_linux_s() {
    let source = r#"
        SEC("xdp.frags") int test(struct xdp_md *ctx) {
            PACKET(__u16, halves, 4);
            halves[0] = DATA_END - DATA;
            halves[1] = DATA - (void *)(long)ctx->data_meta;
            halves[2] = ctx->ingress_ifindex;
            halves[3] = ctx->rx_queue_index;
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let packets = [14, 3520, 3521, 9000, 73_152].map(|len| vec![0x55; len]);
    let expected = [14, 3520, 3520, 3520, 3520].map(|linear| 1 << 32 | linear);
    let outcomes = run_everywhere(&object, &packets);
    assert_eq!(column(&outcomes, 0), expected);
    assert!(outcomes.iter().zip(&packets).all(|(after, before)| after.data()[8..] == before[8..]));
}

#[test]
fn a_frame_that_linux_would_not_run_stops_its_batch_before_it_starts() {
    let mut engine = builtin("flows").build().unwrap();
    for len in [0, 13, xdplane_io::MAX_FRAME_LEN + 1] {
        let batch = [traffic::generated(10, 10), vec![vec![0; len]]].concat();
        assert_eq!(engine.run_batch(batch).unwrap_err().kind(), ErrorKind::BadArgument);
    }
    assert_eq!(engine.map("flows").unwrap().keys().unwrap().len(), 0);
}

#[test]
fn every_return_code_is_kept_and_none_is_a_fault() {
    use Verdict::{Aborted, Drop, Pass, Redirect, Tx, Unknown};
    let source = r#"SEC("xdp") long test(struct xdp_md *ctx) { return *(long *)DATA; }"#;
    let Some(object) = compile(source) else { return };
    let packets = [0, 1, 2, 3, 4, 5, 1 << 32 | 2].map(|code| packet(&[code]));
    let outcomes = run_on_both(&builder(&object), &packets);
    let results: Vec<_> = outcomes.iter().map(|it| (it.verdict(), it.fault())).collect();
    assert_eq!(results, [Aborted, Drop, Pass, Tx, Redirect, Unknown(5), Pass].map(|v| (v, None)));
}

#[test]
fn the_number_of_workers_is_checked() {
    for workers in [0, 1025] {
        assert_says(refusal(&builtin("drop").workers(workers)), &["1 to 1024 workers"]);
    }
}

#[test]
fn workers_on_threads_lose_no_count() {
    const WORKERS: u64 = 4;
    const KEYS: u64 = 50;
    const ROUNDS: u64 = 200;
    let source = r#"
        MAP(shared, HASH, __u64, __u64, 64);
        MAP(own, PERCPU_ARRAY, __u32, __u64, 1);
        __u64 total;
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            __u64 zero = 0;
            bpf_map_update_elem(&shared, words, &zero, BPF_NOEXIST);
            __u64 *count = bpf_map_lookup_elem(&shared, words);
            __u64 *mine = bpf_map_lookup_elem(&own, &zero);
            if (!count || !mine)
                return XDP_ABORTED;
            __sync_fetch_and_add(count, 1);
            __sync_fetch_and_add(&total, 1);
            *mine += 1;
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let packets: Vec<_> = (0..KEYS * ROUNDS).map(|number| packet(&[number % KEYS])).collect();
    for mut engine in engines(&builder(&object).workers(WORKERS as usize)) {
        thread::scope(|scope| {
            for worker in engine.workers() {
                scope.spawn(|| worker.run_batch(&packets).unwrap());
            }
        });
        let (shared, own) = (engine.map("shared").unwrap(), engine.map("own").unwrap());
        for key in 0..KEYS {
            assert_eq!(shared.sum(key.to_ne_bytes()), Ok(Some(WORKERS * ROUNDS)));
        }
        let copies = own.get_all([0; 4]).unwrap().unwrap().concat();
        assert_eq!(words(&copies), [KEYS * ROUNDS; WORKERS as usize]);
        assert_eq!(words(&engine.global("total").unwrap()), [WORKERS * KEYS * ROUNDS]);
    }
}
