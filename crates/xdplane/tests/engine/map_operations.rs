//! Random operations on every type of map that a program can change, on the JIT, the interpreter
//! and Linux.
//!
//! `XDPLANE_SEEDS=0..1000 cargo test -p xdplane --test engine map_operations` runs more.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use xdplane::Engine;
use xdplane_kernel::Loaded;

use crate::common::{builder, compile, engines, linux, packet, words};

const OPERATIONS_FOR_EACH_SEED: usize = 1000;

/// A packet holds the map's number, the operation, a key, a value and flags; then the result.
///
/// The LRU maps never fill, since what they evict is not defined. Nor is what a Bloom filter takes
/// for present, so this one is large enough to make no mistake.
const SOURCE: &str = r#"
    #define DECLARE(name, kind, entries, ...) struct { \
        __uint(type, BPF_MAP_TYPE_##kind); __uint(max_entries, entries); __VA_ARGS__; \
    } name SEC(".maps")
    #define KEY(type) __type(key, type); __type(value, long)
    #define LAZY __uint(map_flags, BPF_F_NO_PREALLOC)
    DECLARE(array, ARRAY, 12, KEY(__u32));
    DECLARE(percpu_array, PERCPU_ARRAY, 12, KEY(__u32));
    DECLARE(hash, HASH, 8, KEY(long));
    DECLARE(lazy_hash, HASH, 8, KEY(long); LAZY);
    DECLARE(percpu_hash, PERCPU_HASH, 8, KEY(long));
    DECLARE(lru_hash, LRU_HASH, 1 << 14, KEY(long));
    DECLARE(lru_percpu_hash, LRU_PERCPU_HASH, 1 << 14, KEY(long));
    DECLARE(trie, LPM_TRIE, 12, __uint(key_size, 6); __uint(value_size, 8); LAZY);
    DECLARE(queue, QUEUE, 5, __type(value, long));
    DECLARE(stack, STACK, 5, __type(value, long));
    DECLARE(bloom, BLOOM_FILTER, 1 << 20, __type(value, long));

    static __always_inline long keyed(void *map, long operation, long key, long value, long flags) {
        if (operation == 0) return bpf_map_update_elem(map, &key, &value, flags);
        if (operation == 1) return bpf_map_delete_elem(map, &key);
        long *found = bpf_map_lookup_elem(map, &key);
        return found ? ++*found : -1000;
    }
    static __always_inline long listed(void *map, long operation, long value, long flags) {
        if (operation == 0) return bpf_map_push_elem(map, &value, flags);
        long error = operation == 1 ? bpf_map_pop_elem(map, &value) : bpf_map_peek_elem(map, &value);
        return error ?: value;
    }
    #define KEYED(number, map) if (w[0] == number) w[5] = keyed(&map, w[1], w[2], w[3], w[4])
    SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(volatile long, w, 6);
        long item = w[2];
        KEYED(0, array); KEYED(1, percpu_array); KEYED(2, hash); KEYED(3, lazy_hash);
        KEYED(4, percpu_hash); KEYED(5, lru_hash); KEYED(6, lru_percpu_hash); KEYED(7, trie);
        if (w[0] == 8) w[5] = listed(&queue, w[1], w[3], w[4]);
        if (w[0] == 9) w[5] = listed(&stack, w[1], w[3], w[4]);
        if (w[0] == 10)
            w[5] = w[1] ? bpf_map_peek_elem(&bloom, &item) : bpf_map_push_elem(&bloom, &item, w[4]);
        return XDP_PASS;
    }"#;

const KEYED: [&str; 8] = [
    "array",
    "percpu_array",
    "hash",
    "lazy_hash",
    "percpu_hash",
    "lru_hash",
    "lru_percpu_hash",
    "trie",
];
const TRIE: u64 = 7;
const MAPS: u64 = 11;

fn operation(rng: &mut Rng) -> Vec<u8> {
    let map = rng.u64(..MAPS);
    let key = match map {
        // A length of up to 16 bits or just beyond, and few enough patterns to meet again.
        TRIE => rng.choice([0, 1, 3, 8, 9, 16, 16, 17]).unwrap() | (rng.u64(..) & 0x81a0) << 32,
        _ => rng.u64(..16),
    };
    let flags = rng.choice([0, 0, 0, 0, 1, 1, 2, 2, 3, 4, 8]).unwrap();
    packet(&[map, rng.choice([0, 0, 1, 2]).unwrap(), key, rng.u64(..1 << 40), flags])
}

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn contents(engine: &Engine, name: &str) -> Contents {
    let map = engine.map(name).unwrap();
    let entry = |key: Vec<u8>| (key.clone(), map.get(key).unwrap().unwrap());
    map.keys().unwrap().into_iter().map(entry).collect()
}

fn contents_in_linux(loaded: &Loaded, index: usize) -> Contents {
    let map = loaded.map(index).unwrap();
    let slot = if map.is_per_cpu() { loaded.cpu_slot() } else { 0 };
    let entry = |(key, value): (_, Vec<u8>)| (key, map.copies(&value).nth(slot).unwrap().to_vec());
    map.entries().unwrap().into_iter().map(entry).collect()
}

#[test]
fn results_and_contents_agree() {
    let Some(object) = compile(SOURCE) else { return };
    let (has_linux, mut errors) = (linux::available().is_some(), BTreeSet::new());
    for seed in xdplane_testkit::seeds(0..10) {
        let mut rng = Rng::with_seed(seed);
        let packets: Vec<_> = (0..OPERATIONS_FOR_EACH_SEED).map(|_| operation(&mut rng)).collect();
        let mut engines = engines(&builder(&object));
        let [outcomes, interpreted] =
            engines.each_mut().map(|ours| ours.run_batch(&packets).unwrap());
        assert!(outcomes == interpreted, "seed {seed}: the JIT and the interpreter differ");
        let [ours, interpreted] = engines.map(|engine| KEYED.map(|name| contents(&engine, name)));
        assert_eq!(ours, interpreted, "seed {seed}");
        let results = outcomes.iter().map(|outcome| words(outcome.data())[5] as i64);
        errors.extend(results.filter(|&result| result < 0));

        let Some((parsed, mut loaded)) = has_linux.then(|| linux::load(&object, 0)).flatten()
        else {
            continue;
        };
        let mut batch = loaded.batch().unwrap();
        for (index, (packet, ours)) in packets.iter().zip(&outcomes).enumerate() {
            let linux = words(batch.run(packet, 0).unwrap().data);
            assert_eq!(words(ours.data()), linux, "seed {seed}, operation {index}: ours, Linux");
        }
        for (name, ours) in KEYED.iter().zip(ours) {
            let linux = contents_in_linux(batch.loaded(), parsed.map_index(name).unwrap());
            assert_eq!(ours, linux, "seed {seed}, {name}: ours, Linux");
        }
    }
    assert_eq!(Vec::from_iter(errors), [-1000, -28, -22, -17, -7, -2], "every refusal was met");
}
