//! Lists in the forms that users have them.

mod dumps;
mod feeds;
mod mistakes;
mod ranges;
mod tables;

use xdplane::{Backend, Engine, EngineBuilder, List, Map, Result, TextLoad};

use crate::common::{assert_says, builder, compile};

const MAPS: &str = r#"
struct v4 { __u32 prefixlen, data; };
struct both { __u32 length, ip_version; __be32 address[4]; };
struct service { __be32 addr; __be16 port; __u16 pad; };
struct target { __u32 ip, port; };
enum action { ALLOW, DENY };
struct rule { enum action action; __u32 rate; };
struct mac { __u8 bytes[6]; };
struct v6 { __u8 addr[16]; };
#define TRIE(name, key_type, value_type, entries) struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); \
    __uint(max_entries, entries); __uint(map_flags, 1); __type(key, key_type); \
    __type(value, value_type); } name SEC(".maps")
TRIE(v4, struct v4, __u32, 100); TRIE(both, struct both, __u8, 300); TRIE(rules, struct v4, struct rule, 9);
MAP(hosts, HASH, __u32, __u32, 300);
MAP(hosts6, HASH, struct v6, unsigned __int128, 300);
MAP(macs, HASH, struct mac, __u64, 9);
MAP(swaps, HASH, __be32, __be32, 9);
MAP(nat_table, HASH, __be32, __u32, 9);
MAP(targets, HASH, __be32, struct target, 9);
MAP(ports, HASH, __be16, __u32, 300);
MAP(services, HASH, struct service, __u8, 300);
MAP(recent, LRU_HASH, __be32, __u8, 300);
MAP(ring, ARRAY, __u32, __u32, 70000);
struct { __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS); __uint(max_entries, 4); __type(key, __be16);
         __array(values, struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 8);
                                  __type(key, __u32); __type(value, __u32); }); } outer SEC(".maps");
SEC("xdp") int pass(struct xdp_md *ctx) { return XDP_PASS; }"#;

fn maps() -> Option<EngineBuilder> {
    static OBJECT: std::sync::OnceLock<Option<Vec<u8>>> = std::sync::OnceLock::new();
    Some(builder(OBJECT.get_or_init(|| compile(MAPS)).as_ref()?).backend(Backend::Interpreter))
}

fn engine() -> Option<Engine> {
    Some(maps()?.build().unwrap())
}

fn contents(map: &Map) -> String {
    let mut entries = Vec::new();
    let add = |key: &[u8], value: &[u8]| {
        entries.push(format!("{} {}", map.key_text(key), map.value_text(value)));
    };
    map.for_each(add).unwrap();
    entries.sort();
    entries.join("; ")
}

fn replace(map: &Map, fields: &str, text: &str) -> Result<TextLoad> {
    let list = List::from_reader("list", text.as_bytes());
    map.replace_with_list(if fields.is_empty() { list } else { list.field(fields) })
}

/// Each case is a map, the chosen fields, a list and the map's contents.
#[track_caller]
fn assert_loads(cases: &[(&str, &str, &str, &str)]) {
    let Some(engine) = engine() else { return };
    for (name, fields, text, expected) in cases {
        let map = engine.map(name).unwrap();
        replace(&map, fields, text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(contents(&map), *expected, "{text}");
    }
}

/// Each case is a map, the chosen fields, a list and a part of the message.
#[track_caller]
fn assert_refused(cases: &[(&str, &str, &str, &str)]) {
    let Some(engine) = engine() else { return };
    for (name, fields, text, reason) in cases {
        let map = engine.map(name).unwrap();
        assert_says(replace(&map, fields, text).expect_err(text), &[reason]);
        assert_eq!(contents(&map), "", "{text}");
    }
}
