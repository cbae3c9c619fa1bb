//! Large maps cost memory only as they fill. The test is alone in its process, whose resident
//! memory it measures.

#![cfg(target_os = "linux")]

use xdplane_abi::MapType;
use xdplane_abi::map_type::{Operation, flags, update};
use xdplane_arena::Arena;
use xdplane_maps::{Definition, Map, Source};

fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let field = |name: &str| -> u64 {
        let line = status.lines().find_map(|line| line.strip_prefix(name));
        line.map_or(0, |line| line.trim_end_matches("kB").trim().parse().unwrap())
    };
    // Where the system backs every touch with a huge page, count each as the one page it stands for.
    field("Anonymous:") - field("AnonHugePages:") / 512 * 511
}

fn large(kind: MapType) -> Definition {
    let (key_size, value_size) = match kind {
        MapType::RINGBUF | MapType::USER_RINGBUF => (0, 0),
        MapType::QUEUE | MapType::STACK | MapType::BLOOM_FILTER => (0, 4),
        MapType::LPM_TRIE => (20, 4),
        _ => (4, 4),
    };
    Definition {
        kind,
        key_size,
        value_size,
        max_entries: if kind == MapType::CPUMAP { 8192 } else { 8 << 20 },
        flags: if kind == MapType::LPM_TRIE { flags::NO_PREALLOC } else { 0 },
        inner: kind.holds_maps().then(|| Box::new(large(MapType::HASH))),
        ..Definition::default()
    }
}

fn add_a_few(map: &Map) {
    let Definition { kind, key_size, .. } = *map.definition();
    for number in 1..=10 {
        let mut key = vec![0; key_size as usize];
        key.iter_mut().step_by(4).for_each(|byte| *byte = 100 + number);
        let value = Source::Host(&[number, 0, 0, 0]);
        match kind {
            MapType::RINGBUF | MapType::PERF_EVENT_ARRAY => {}
            MapType::USER_RINGBUF => map.push(value, update::ANY).unwrap(),
            _ if map.allows(Operation::Push) => map.push(value, update::ANY).unwrap(),
            _ => map.update(&key, value, update::ANY).unwrap(),
        }
    }
}

#[test]
fn a_nearly_empty_map_of_8m_entries_takes_under_half_a_mebibyte() {
    let arena = Arena::new().unwrap();
    // Storage has no size of its own to be large.
    for kind in MapType::supported().filter(|kind| !kind.is_storage()) {
        let before = resident_kib();
        let map = Map::new(&arena, large(kind), 2).unwrap();
        add_a_few(&map);
        let grown = resident_kib().saturating_sub(before);
        assert!(grown < 512, "{kind} took {grown} KiB");
    }
}
