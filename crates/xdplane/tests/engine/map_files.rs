//! Saving and restoring maps, and the host's access to maps that have no plain values.

use xdplane::{Backend, Engine, EngineBuilder, ErrorKind, MapFile, Verdict};

use crate::common::kernel::all_backends;
use crate::common::{assert_says, builder, compile, packet, words};

/// Written by the first release. Never change it: every release must load it.
const FORMAT_1: &str = include_str!("format-1.json");

const EVERY_TYPE: &str = r#"
struct stats { __u32 packets; __be32 peer; };
struct prefix { __u32 len; __u8 address[4]; };
MAP(array, ARRAY, __u32, __u64, 100000);
MAP(hash, HASH, __u16, __u32, 3);
MAP(lru, LRU_HASH, __u32, __u32, 4096);
MAP(per_cpu, PERCPU_HASH, __u32, struct stats, 4);
MAP(ports, DEVMAP, __u32, __u32, 4);
struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); __uint(max_entries, 4); __uint(map_flags, 1);
         __type(key, struct prefix); __type(value, __u8); } trie SEC(".maps");
#define ITEMS(name, kind) struct { __uint(type, BPF_MAP_TYPE_##kind); \
    __uint(max_entries, 4); __type(value, __u32); } name SEC(".maps")
ITEMS(queue, QUEUE); ITEMS(stack, STACK); ITEMS(bloom, BLOOM_FILTER);
struct inner { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 2);
               __type(key, __u32); __type(value, __u32); } named SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 4); __type(key, __u32);
         __array(values, struct inner); } outer SEC(".maps") = { .values = { [0] = &named } };
MAP(jumps, PROG_ARRAY, __u32, __u32, 4);
const volatile __u32 limit = 7;
__u32 step = 1, start = 5;
__u64 total;

SEC("xdp") int second(struct xdp_md *ctx) { return XDP_TX; }
SEC("xdp") int first(struct xdp_md *ctx) {
    PACKET(__u64, out, 4);
    __u32 key = 1, item = 0, *found;
    void *inner = bpf_map_lookup_elem(&outer, &key);
    if (inner && (found = bpf_map_lookup_elem(inner, &key)))
        out[0] = *found;
    out[1] = !bpf_map_peek_elem(&bloom, &key);
    bpf_map_peek_elem(&stack, &item);
    out[2] = item;
    out[3] = total += step * limit + start;
    bpf_tail_call(ctx, &jumps, 2);
    return XDP_PASS;
}"#;

fn every_type() -> Option<EngineBuilder> {
    Some(builder(&compile(EVERY_TYPE)?).program("first"))
}

fn dump(engine: &Engine) -> String {
    let mut text = Vec::new();
    engine.write_maps(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The first release wrote no comment on an entry.
fn without_comments(text: &str) -> String {
    let line = |line: &str| match line.split_once(r#","comment":{"#) {
        Some((entry, rest)) => format!("{entry}}}{}\n", if rest.ends_with(',') { "," } else { "" }),
        None => format!("{line}\n"),
    };
    text.lines().map(line).collect()
}

fn load(builder: &EngineBuilder, text: impl AsRef<[u8]>) -> xdplane::Result<Engine> {
    builder.clone().maps(&MapFile::from_reader(text.as_ref())?).build()
}

fn one_map(name: &str, body: &str) -> String {
    format!(r#"{{"format":1,"maps":{{"{name}":{{{body}}}}}}}"#)
}

fn fill(engine: &mut Engine) {
    let insert =
        |map, key: &[u8], value: &[u8]| engine.map(map).unwrap().insert(key, value).unwrap();
    insert("array", &256_u32.to_le_bytes(), &[1; 8]);
    insert("array", &2_u32.to_le_bytes(), &[2; 8]);
    insert("hash", &[9, 0], &[0; 4]);
    insert("hash", &[1, 2], &[3; 4]);
    insert("lru", &[4; 4], &[5; 4]);
    insert("per_cpu", &[0; 4], &[3, 0, 0, 0, 10, 0, 0, 1]);
    insert("ports", &[3, 0, 0, 0], &[1, 0, 0, 0]);
    insert("trie", &[8, 0, 0, 0, 10, 0, 0, 0], &[1]);
    insert("trie", &[12, 0, 0, 0, 10, 16, 0, 0], &[2]);
    insert("named", &[6; 4], &[7; 4]);
    for map in ["queue", "stack", "bloom"] {
        for item in [1_u32, 9] {
            engine.map(map).unwrap().push(item.to_le_bytes()).unwrap();
        }
    }
    let inner = engine.insert_inner_map("outer", [1, 0, 0, 0]).unwrap();
    inner.insert([1, 0, 0, 0], [42, 0, 0, 0]).unwrap();
    engine.insert_program("jumps", 2, "second").unwrap();
}

#[track_caller]
fn assert_sees_all(engine: &mut Engine, total: u64) {
    let outcome = engine.run(packet(&[])).unwrap();
    assert_eq!(
        (outcome.verdict(), &words(outcome.data())[..4]),
        (Verdict::Tx, &[42, 1, 9, total][..])
    );
}

#[test]
fn programs_see_what_the_host_puts_in_and_a_round_trip_loses_nothing() {
    let Some(builder) = every_type() else { return };
    for backend in all_backends() {
        let builder = builder.clone().backend(backend);
        let mut engine = builder.clone().build().unwrap();
        fill(&mut engine);
        assert_sees_all(&mut engine, 12);
        assert_eq!(engine.map("stack").unwrap().items().unwrap(), [[1, 0, 0, 0], [9, 0, 0, 0]]);
        assert_eq!(engine.inner_map("outer", [0; 4]).unwrap().unwrap().name(), "named");
        let text = dump(&engine);
        assert_eq!(dump(&load(&builder, &text).unwrap()), text, "{backend}");
        let without_bloom = |text: &str| -> Vec<String> {
            text.lines().filter(|line| !line.contains("bloom")).map(Into::into).collect()
        };
        assert_eq!(
            without_bloom(&without_comments(&text)),
            without_bloom(FORMAT_1),
            "{backend}:\n{text}"
        );
    }
}

#[test]
fn format_1_loads_however_an_editor_saved_it() {
    let Some(builder) = every_type() else { return };
    let windows = format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n"));
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let (little, big) = (utf16(u16::to_le_bytes), utf16(u16::to_be_bytes));
    for text in [FORMAT_1.as_bytes(), windows.as_bytes(), &little, &big] {
        let mut engine = load(&builder, text).unwrap();
        assert_eq!(without_comments(&dump(&engine)), FORMAT_1);
        assert_sees_all(&mut engine, 24);
    }
}

#[test]
fn settings_take_precedence_over_saved_globals_and_constants() {
    let Some(builder) = every_type() else { return };
    let saved = dump(&builder.clone().set("start", 0).set("step", 2).build().unwrap());
    let mut engine = load(&builder.set("limit", 100).set("step", 3), saved).unwrap();
    assert_eq!(words(engine.run(packet(&[])).unwrap().data())[3], 300);
    assert_says(
        engine.notes().pop().unwrap(),
        &["other constants", ".rodata (limit)", "`EngineBuilder::set`"],
    );
}

#[test]
fn another_number_of_workers_keeps_totals_and_addresses() {
    let Some(builder) = every_type() else { return };
    let values = r#""0100000000000000","ff0000000a000001","030000000a000002""#;
    let text =
        one_map("per_cpu", &format!(r#""entries":[{{"key":"00000000","values":[{values}]}}]"#));
    let copies = |builder: EngineBuilder| {
        let engine = load(&builder, &text).unwrap();
        assert_says(engine.notes().pop().unwrap(), &["`per_cpu`", "3 per-CPU copies"]);
        engine.map("per_cpu").unwrap().get_all([0; 4]).unwrap().unwrap()
    };
    for backend in all_backends() {
        assert_eq!(copies(builder.clone().backend(backend)), [[3, 1, 0, 0, 10, 0, 0, 1]]);
    }
    assert_eq!(copies(builder.workers(4))[2..], [[3, 0, 0, 0, 10, 0, 0, 2], [0; 8]]);
}

#[test]
fn a_file_that_does_not_fit_names_the_map_the_entry_and_the_fix() {
    let Some(builder) = every_type() else { return };
    let entries = |map, list: &str| one_map(map, &format!(r#""entries":[{list}]"#));
    let entry = |key: &str| format!(r#"{{"key":"{key}","value":"00000000"}}"#);
    let cases: [(String, &[&str]); 16] = [
        (r#"{"format":2,"new":0}"#.into(), &["format 2 is newer", "upgrade"]),
        (FORMAT_1[..200].into(), &["cut short"]),
        (one_map("gone", ""), &["no map `gone`", "hash"]),
        (one_map("hash", r#""key_size":4"#), &["`hash`", "key_size is 4 in the file and 2"]),
        (one_map("hash", r#""type":"array""#), &["type is array in the file and hash"]),
        (one_map(".bss", r#""value_size":4"#), &["`.bss`", "value_size is 4"]),
        (one_map("hash", r#""entires":[]"#), &["`hash`", "unknown field `entires`"]),
        (one_map("hash", r#""items":["00"]"#), &["has no `items`"]),
        (one_map("bloom", r#""bits":"01""#), &["`bloom`", "`items`"]),
        (entries("hash", &entry("0x01")), &["`hash`: entry 1", "not hex", "line 1"]),
        (entries("hash", &entry("01")), &["`hash`: entry 1: its keys have 2 bytes, not 1"]),
        (entries("hash", &["0100"; 2].map(entry).join(",")), &["entry 2", "same key"]),
        (
            entries("hash", &["0100", "0200", "0300", "0400"].map(entry).join(",")),
            &["4 entries", "`EngineBuilder::map_size`"],
        ),
        (entries("jumps", &entry("00000000")), &["entry 1", "`program`"]),
        (entries("jumps", r#"{"key":"00000000","program":"x"}"#), &["`jumps`: entry 1", "second"]),
        (entries("outer", r#"{"key":"00000000","map":"lru"}"#), &["`outer`: entry 1"]),
    ];
    for backend in all_backends() {
        for (text, parts) in &cases {
            let error = load(&builder.clone().backend(backend), text).unwrap_err();
            assert_says(&error, &["map file: "]);
            assert_says(error, parts);
        }
    }
}

#[test]
fn raw_ids_never_reach_a_program_array_or_a_map_of_maps() {
    let Some(builder) = every_type() else { return };
    for backend in all_backends() {
        let mut engine = builder.clone().backend(backend).build().unwrap();
        for name in ["jumps", "outer"] {
            let refusal = engine.map(name).unwrap().insert([0; 4], [0; 4]).unwrap_err();
            assert_says(refusal, &[name, "not values"]);
        }
        assert_eq!(
            engine.insert_program("jumps", 4, "second").unwrap_err().kind(),
            ErrorKind::Limit
        );
        assert_says(engine.insert_program("hash", 0, "second").unwrap_err(), &["not a prog_array"]);
        engine.insert_program("jumps", 2, "second").unwrap();
        assert!(engine.map("jumps").unwrap().remove([2, 0, 0, 0]).unwrap());
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Verdict::Pass);
        if backend == Backend::Kernel {
            let refusal = load(&builder.clone().backend(backend), FORMAT_1).unwrap_err();
            assert_says(refusal, &["`bloom`", "Linux lets nobody set"]);
        }
    }
}
