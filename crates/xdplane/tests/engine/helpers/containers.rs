//! Queues, stacks, Bloom filters, tries, LRU maps and maps of maps, as programs use them.

use super::{E2BIG, EEXIST, EINVAL, ENOENT, ENOSPC, Probe};
use crate::common::{assert_says, engines};

const PUSH: i64 = 0;
const POP: i64 = 1;
const PEEK: i64 = 2;
const NO_EXIST: i64 = 1;
const EXIST: i64 = 2;

fn keyless(kind: &str, entries: u32) -> String {
    format!(
        r#"struct {{
            __uint(type, BPF_MAP_TYPE_{kind}); __uint(max_entries, {entries}); __type(value, long);
        }} items SEC(".maps");"#
    )
}

#[test]
fn queues_and_stacks() {
    let body = "long item = 77;
        if (a == 0) return bpf_map_push_elem(&items, &b, c);
        long error = a == 1 ? bpf_map_pop_elem(&items, &item) : bpf_map_peek_elem(&items, &item);
        return error + item;";
    for (kind, [first, second]) in [("QUEUE", [20, 30]), ("STACK", [30, 20])] {
        let Some(probe) = Probe::new(&keyless(kind, 2), body) else { return };
        probe.check(&[
            ([POP, 0, 0], ENOENT),
            ([PUSH, 10, NO_EXIST], EINVAL),
            ([PUSH, 10, 0], 0),
            ([PUSH, 20, 0], 0),
            ([PUSH, 30, 0], E2BIG),
            ([PUSH, 30, EXIST], 0),
            ([PEEK, 0, 0], first),
            ([POP, 0, 0], first),
            ([POP, 0, 0], second),
            ([PEEK, 0, 0], ENOENT),
        ]);
    }
}

#[test]
fn an_array_is_updated_within_its_bounds_and_from_itself() {
    let body = "__u32 key = a, first = 0;
        struct three new = { b, b + 1, b + 2 }, *old = bpf_map_lookup_elem(&array, &first);
        if (!old) return -1;
        long error = c ? bpf_map_update_elem(&array, &key, old, BPF_EXIST)
            : bpf_map_update_elem(&array, &key, &new, BPF_ANY);
        struct three *now = bpf_map_lookup_elem(&array, &key);
        return now ? error + now->first + 100 * now->last : error;";
    for kind in ["ARRAY", "PERCPU_ARRAY"] {
        let map = format!(
            "struct three {{ int first, middle, last; }}; MAP(array, {kind}, __u32, struct three, 2);"
        );
        let Some(probe) = Probe::new(&map, body) else { return };
        let cases = [([1, 5, 0], 705), ([2, 5, 0], E2BIG), ([-1, 5, 1], E2BIG), ([0, 1, 0], 301)];
        probe.check(&cases);
        // The oracle may move between CPUs.
        probe.check_without_linux(&[([0, 1, 0], 301), ([1, 0, 1], 301), ([0, 0, 1], 301)]);
    }
}

#[test]
fn a_bloom_filter_remembers() {
    let body = "return a ? bpf_map_peek_elem(&items, &b) : bpf_map_push_elem(&items, &b, c);";
    let Some(probe) = Probe::new(&keyless("BLOOM_FILTER", 100_000), body) else { return };
    probe.check(&[
        ([PEEK, 5, 0], ENOENT),
        ([PUSH, 5, EXIST], EINVAL),
        ([PUSH, 5, 0], 0),
        ([PEEK, 5, 0], 0),
        ([PEEK, 6, 0], ENOENT),
    ]);
}

#[test]
fn the_longest_prefix_matches_even_in_the_middle_of_a_byte() {
    let map = r#"struct key { __u32 len, address; };
        struct {
            __uint(type, BPF_MAP_TYPE_LPM_TRIE); __uint(max_entries, 3);
            __uint(map_flags, BPF_F_NO_PREALLOC); __type(key, struct key); __type(value, long);
        } trie SEC(".maps");"#;
    let body = "struct key key = { b, __builtin_bswap32(a) };
        if (c > 0) return bpf_map_update_elem(&trie, &key, &c, BPF_NOEXIST);
        if (c < 0) return bpf_map_delete_elem(&trie, &key);
        long *value = bpf_map_lookup_elem(&trie, &key);
        return value ? *value : 0;";
    let Some(probe) = Probe::new(map, body) else { return };
    probe.check(&[
        ([0x0a00_0000, 8, 8], 0),
        ([0x0a80_0000, 9, 9], 0),
        ([0x0aff_ffff, 9, 1], EEXIST),
        ([0x0a80_0000, 33, 1], EINVAL),
        ([0x0b00_0000, 32, 0], 0),
        ([0, 0, 100], 0),
        ([0x0c00_0000, 8, 1], ENOSPC),
        ([0x0a7f_ffff, 32, 0], 8),
        ([0x0a80_0001, 32, 0], 9),
        ([0x0a80_0001, 8, 0], 8),
        ([0x0b00_0000, 32, 0], 100),
        ([0x0a80_0000, 10, -1], ENOENT),
        ([0x0a80_0000, 9, -1], 0),
        ([0x0a80_0001, 32, 0], 8),
    ]);
}

#[test]
fn an_lru_map_keeps_what_is_in_use() {
    let body = "long hot = -1;
        if (!b) return !!bpf_map_lookup_elem(&recent, &a);
        bpf_map_lookup_elem(&recent, &hot);
        return bpf_map_update_elem(&recent, &a, &b, BPF_ANY);";
    for kind in ["LRU_HASH", "LRU_PERCPU_HASH"] {
        let map = format!("MAP(recent, {kind}, long, long, 1000);");
        let Some(probe) = Probe::new(&map, body) else { return };
        let mut cases: Vec<_> = (-1..4000).map(|key| ([key, 1], 0)).collect();
        cases.extend([([-1, 0], 1), ([3999, 0], 1)]);
        probe.check(&cases);
        // In Linux an old key can linger on a CPU that the oracle has left.
        cases.push(([0, 0], 0));
        probe.check_without_linux(&cases);
    }
}

#[test]
fn maps_of_maps_start_with_their_initialisers() {
    let body = "__u32 outer_key = a, key = 1;
        void *inner = bpf_map_lookup_elem(&outer, &outer_key);
        if (!inner) return -1;
        if (b) bpf_map_update_elem(inner, &key, &b, BPF_ANY);
        long *value = c ? bpf_map_lookup_elem(&second, &key) : bpf_map_lookup_elem(inner, &key);
        return value ? *value : 0;";
    for (outer, inner) in [("ARRAY", "ARRAY"), ("ARRAY", "HASH"), ("HASH", "LRU_HASH")] {
        let maps = format!(
            r#"struct inner {{
                __uint(type, BPF_MAP_TYPE_{inner}); __uint(max_entries, 500);
                __type(key, __u32); __type(value, long);
            }} first SEC(".maps"), second SEC(".maps");
            struct {{
                __uint(type, BPF_MAP_TYPE_{outer}_OF_MAPS); __uint(max_entries, 4);
                __type(key, __u32); __array(values, struct inner);
            }} outer SEC(".maps") = {{ .values = {{ [0] = &first, [2] = &second }} }};"#
        );
        let Some(probe) = Probe::new(&maps, body) else { return };
        probe.check(&[
            ([0, 11, 0], 11),
            ([2, 0, 0], 0),
            ([2, 22, 0], 22),
            ([0, 0, 0], 11),
            ([0, 0, 1], 22),
            ([1, 0, 0], -1),
            ([4, 0, 0], -1),
        ]);
    }
}

#[test]
fn a_map_without_a_size_gets_one_and_a_note() {
    let maps = "MAP(flows, HASH, long, long, 0); MAP(unused, HASH, long, long, 0);";
    let body = "return bpf_map_update_elem(&flows, &a, &a, BPF_ANY);";
    let Some(probe) = Probe::new(maps, body) else { return };
    let cases: Vec<_> = (0..1024).map(|key| ([key], 0)).collect();
    probe.check_without_linux(&cases);
    let [note] = &engines(&probe.builder())[0].notes()[..] else { panic!("one note") };
    assert_says(note, &["`flows`", "1024", "`EngineBuilder::map_size(flows, "]);
    assert_eq!(probe.builder().map_size("flows", 5).build().unwrap().notes(), [""; 0]);
}
