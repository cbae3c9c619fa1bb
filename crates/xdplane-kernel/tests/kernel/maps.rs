//! Reading and writing maps from outside.

use rustix::thread::{CpuSet, sched_setaffinity};
use xdplane_abi::map_type::update;
use xdplane_kernel::Errno;

use crate::support::*;

fn with_maps(maps: &str) -> Option<Fixture> {
    Fixture::new(&format!("{maps}{PASS}"))
}

#[test]
fn a_per_cpu_counter_is_right_for_a_thread_confined_to_one_cpu() {
    let source = r#"
        MAP(counts, PERCPU_ARRAY, int, __u32, 1);
        SEC("xdp") int run(struct xdp_md *ctx) {
            int key = 0;
            __u32 *count = bpf_map_lookup_elem(&counts, &key);
            return count ? ++*count : 0;
        }"#;
    let mut only = CpuSet::new();
    only.set(last_cpu().unwrap());
    sched_setaffinity(None, &only).unwrap();
    let Some(mut fixture) = Fixture::new(source) else { return };
    let (map, slot) = (fixture.map("counts"), fixture.loaded.cpu_slot());
    map.update(&word(0), &word(10), update::ANY).unwrap();
    assert_eq!([fixture.code(), fixture.code()], [11, 12]);

    let possible = std::fs::read_to_string("/sys/devices/system/cpu/possible").unwrap();
    let cpus = possible.trim().rsplit('-').next().unwrap().parse::<usize>().unwrap() + 1;
    let value = map.lookup(&word(0)).unwrap().unwrap();
    let mut expected = vec![word(10); cpus];
    expected[slot] = word(12);
    assert_eq!(value.len(), 8 * cpus);
    assert_eq!(map.copies(&value).collect::<Vec<_>>(), expected);
    assert_eq!(map.entries().unwrap(), [(word(0).to_vec(), value)]);

    map.update_copy(&word(0), slot, &word(50)).unwrap();
    assert_eq!(fixture.code(), 51);
    assert_says(map.update_copy(&word(0), cpus, &word(0)).unwrap_err(), "no copy");
}

#[test]
fn updates_and_deletes_give_the_kernel_s_errors() {
    let Some(fixture) = with_maps("MAP(table, HASH, int, int, 1);") else { return };
    let map = fixture.map("table");
    let errno = |key, flags| map.update(&word(key), &word(5), flags).err().and_then(|e| e.errno());
    assert_eq!(errno(1, update::EXIST), Some(Errno::ENOENT));
    assert_eq!(errno(1, update::NO_EXIST), None);
    assert_eq!(errno(1, update::NO_EXIST), Some(Errno::EEXIST));
    assert_eq!(errno(2, update::ANY), Some(Errno::E2BIG));
    assert_eq!([map.delete(&word(1)).unwrap(), map.delete(&word(1)).unwrap()], [true, false]);
    assert_eq!(map.lookup(&word(1)).unwrap(), None);
    assert_eq!(map.entries().unwrap(), []);
    assert_says(map.lookup(&[1]).unwrap_err(), "keys have 4 bytes, not 1");
    assert_says(map.update(&word(1), &[], update::ANY).unwrap_err(), "values have 4 bytes, not 0");
    assert_says(map.pop().unwrap_err(), "it holds keys and values");
}

#[test]
fn large_maps_are_listed_whole() {
    let maps = "typedef char page[200000];
        MAP(array, ARRAY, int, int, 1000000); MAP(hash, HASH, int, int, 50000);
        MAP(wide, HASH, int, page, 64);";
    let Some(fixture) = with_maps(maps) else { return };
    let mut next = 0;
    let in_order = |key: &[u8], _: &[u8]| {
        assert_eq!(key, word(next));
        next += 1;
    };
    fixture.map("array").for_each(in_order).unwrap();
    assert_eq!(next, 1_000_000);

    // A batch has room for only two of the wide values, which some bucket is likely to exceed.
    for (name, count, words) in [("hash", 50_000, 1), ("wide", 64, 50_000)] {
        let map = fixture.map(name);
        let mut written: Vec<_> =
            (0..count).map(|n| (word(n).to_vec(), word(!n).repeat(words))).collect();
        written.iter().for_each(|(key, value)| map.update(key, value, update::ANY).unwrap());
        let mut read = map.entries().unwrap();
        read.sort();
        written.sort();
        assert!(read == written, "{name}");
    }
}

#[test]
fn tries_and_devmaps_list_only_what_they_were_given() {
    let maps = r#"
        struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); __type(key, __u64); __type(value, int);
                 __uint(max_entries, 8); __uint(map_flags, BPF_F_NO_PREALLOC); } routes SEC(".maps");
        MAP(ports, DEVMAP, int, int, 8); MAP(sockets, XSKMAP, int, int, 8);"#;
    let Some(fixture) = with_maps(maps) else { return };
    let prefix = [word(12), [10, 16, 0, 0]].concat();
    for (name, key) in [("routes", prefix), ("ports", word(3).to_vec())] {
        fixture.map(name).update(&key, &word(1), update::ANY).unwrap();
        assert_eq!(fixture.map(name).entries().unwrap(), [(key, word(1).to_vec())]);
    }
    assert!(fixture.map("routes").lookup(&[word(32), [10, 31, 2, 3]].concat()).unwrap().is_some());
    assert_says(fixture.map("sockets").entries().unwrap_err(), "cannot be reached");
}

#[test]
fn queues_and_stacks_survive_being_listed() {
    let maps = r#"
        #define KEYLESS(name, kind) struct { __uint(type, BPF_MAP_TYPE_##kind); \
            __type(value, int); __uint(max_entries, 3); } name SEC(".maps")
        KEYLESS(queue, QUEUE); KEYLESS(stack, STACK); KEYLESS(seen, BLOOM_FILTER);"#;
    let Some(fixture) = with_maps(maps) else { return };
    for (name, next) in [("queue", 2), ("stack", 4)] {
        let map = fixture.map(name);
        (1..=4).for_each(|n| map.push(&word(n), update::EXIST).unwrap());
        assert_eq!(map.push(&word(5), update::ANY).unwrap_err().errno(), Some(Errno::E2BIG));
        assert_eq!(map.contents().unwrap(), [2, 3, 4].map(word));
        assert_eq!(map.peek().unwrap().unwrap(), word(next));
        assert_eq!(map.pop().unwrap().unwrap(), word(next));
        assert_eq!(map.contents().unwrap().len(), 2);
    }
    let filter = fixture.map("seen");
    assert!(!filter.may_contain(&word(7)).unwrap());
    filter.push(&word(7), update::ANY).unwrap();
    assert!(filter.may_contain(&word(7)).unwrap());
}

#[test]
fn a_large_array_that_is_mapped_shows_only_its_entries_in_use() {
    let source = format!(
        "struct odd {{ char bytes[11]; }}; MAP(table, ARRAY, int, struct odd, 20000);{PASS}"
    );
    let options = xdplane_kernel::Options { maps_arrays: true, ..Default::default() };
    let Some(fixture) = Fixture::with(&source, options) else { return };
    let map = fixture.map("table");
    let written = [(0, 0), (1, 10), (256, 7), (19_999, 10)].map(|(index, byte)| {
        let mut value = vec![0; 11];
        value[byte] = 9;
        map.update(&word(index), &value, update::ANY).unwrap();
        (word(index).to_vec(), value)
    });
    let mut found = Vec::new();
    map.for_each_in_use(|key, value| found.push((key.to_vec(), value.to_vec()))).unwrap();
    assert_eq!(found, written);
}
