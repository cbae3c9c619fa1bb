//! One grammar for all values, and text that reads back.

use xdplane_object::Object;
use xdplane_object::value::{Layout, prefix};

use crate::support::*;

const TYPES: &str = r#"
    enum mode { OFF, STRICT = 5, BROKEN = -1 };
    union v6addr { struct { __u32 p1, p2, p3, p4; }; __u8 addr[16]; };
    struct numbers { __u64 big; __s64 small; __be64 cookie; __be32 peer; __u32 saddr; __be16 port;
                     __s8 delta; bool on; enum mode mode; __int128 huge; } __attribute__((packed)) numbers;
    struct reals { float low, high; } reals;
    struct bits { __u8 low: 3; signed char high: 5; enum mode mode: 4; bool on: 1; __u8 pad: 3; } __attribute__((packed)) bits;
    struct bytes { char name[5], ip[16]; __u8 one[1], two[2], three[3], four[4], mac[6], eight[8],
                   id[16], pad[3]; } bytes;
    struct nested { struct { __u16 ports[2][2]; } inner[2]; union { __u32 word; __u8 half; }; } nested;
    struct holes { __u8 kind; __u32 count; __u8 flag: 1; } holes;
    struct endpoint { union { struct { __u32 ip4, pad1, pad2, pad3; }; union v6addr ip6; };
                      __u8 family, key; __u16 cluster; } endpoint;
    struct tuple { __u32 is_ipv6; union { struct { __be32 saddr, daddr; } v4;
                                          struct { __be32 saddr[4], daddr[4]; } v6; }; } tuple;
    struct inet { union { __u32 all[4]; __be32 ip; __be32 ip6[4]; } addr; __be16 port, pad; } inet;
    struct cache { __u32 prefixlen; __u16 cluster; __u8 pad, family;
                   union { __be32 ip4; union v6addr ip6; }; } cache;
    struct service { __u32 prefixlen; __be32 addr; __u8 proto, pad; __be16 port; } service;
    struct both { __u32 prefixlen, ip_version; union { __be32 v4; __be32 v6[4]; } to; } both;
    __u32 rate; __be32 gateway_addr; __u16 pair[2]; char letter; __u8 level; __u8 tag[2];
    struct point { __u16 x, y; } point, points[2];
    SEC("xdp") int prog(void *c) { return 0; }"#;

fn layout(object: &Object, name: &str, is_key: bool) -> Layout {
    let global = &object.globals[object.global_index(name).unwrap()];
    let make = if is_key { Layout::of_key } else { Layout::new };
    make(object.btf.as_ref(), global.type_id, global.size as usize, "")
}

/// Runs of zeroes, small numbers and letters, which is where the forms are chosen.
pub fn random_bytes(random: &mut fastrand::Rng, size: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < size {
        let range = [0..=0, 0..=0, 0..=10, 32..=126, 0..=255, 255..=255][random.usize(..6)].clone();
        bytes.extend((0..[1, 1, 4, 12][random.usize(..4)]).map(|_| random.u8(range.clone())));
    }
    bytes.truncate(size);
    bytes
}

#[track_caller]
fn assert_reads_back(layout: &Layout, bytes: &[u8]) {
    let (text, json) = (layout.text(bytes), layout.json(bytes));
    assert_eq!(layout.parse(&text).as_deref(), Ok(bytes), "{text}");
    assert_eq!(layout.parse_json(&json).as_deref(), Ok(bytes), "{json}");
}

#[test]
fn text_and_json_read_back_as_the_same_bytes() {
    let Some(object) = build(TYPES) else { return };
    let mut random = fastrand::Rng::with_seed(12);
    let names =
        "numbers reals bits bytes nested holes endpoint tuple inet cache pair letter points";
    for (name, is_key) in names.split(' ').flat_map(|name| [(name, false), (name, true)]) {
        // What lies between the fields of a value is no part of it.
        let (layout, rounds) =
            (layout(&object, name, is_key), if name == "holes" && !is_key { 0 } else { 300 });
        (0..rounds)
            .for_each(|_| assert_reads_back(&layout, &random_bytes(&mut random, layout.size())));
    }
}

#[test]
fn any_prefix_reads_back() {
    let Some(object) = build(TYPES) else { return };
    let mut random = fastrand::Rng::with_seed(13);
    for name in ["cache", "service", "both"] {
        let layout = layout(&object, name, true).into_trie_key();
        for _ in 0..1000 {
            let mut key = random_bytes(&mut random, layout.size());
            key[..4].copy_from_slice(&random.u32(..=(layout.size() as u32 - 4) * 8).to_le_bytes());
            prefix::clear_host_bits(&mut key);
            assert_reads_back(&layout, &key);
        }
    }
}

#[test]
fn a_global_and_a_maps_value_take_the_same_text() {
    let cases: &[(&str, &str, &[u8])] = &[
        ("rate", "5.0", &[5, 0, 0, 0]),
        ("rate", "htonl(5)", &[0, 0, 0, 5]),
        ("rate", "\"1_000\"", &[0xe8, 3, 0, 0]),
        ("gateway_addr", "5", &[0, 0, 0, 5]),
        ("gateway_addr", "bpf_htonl(5)", &[0, 0, 0, 5]),
        ("level", "'a'", b"a"),
        ("level", "'5'", &[5]),
        ("letter", "'5'", b"5"),
        ("tag", "0x0102", &[1, 2]),
        ("tag", "7, 8", &[7, 8]),
        ("pair", "htons(80) 2.0", &[0, 80, 2, 0]),
        ("pair", "192.0.2.1", &[192, 0, 2, 1]),
        ("point", "1 2", &[1, 0, 2, 0]),
        ("point", "y=2", &[0, 0, 2, 0]),
        ("point", r#"{"x": 1, "y": "0x2"}"#, &[1, 0, 2, 0]),
        ("point", "192.0.2.1", &[192, 0, 2, 1]),
        ("points", "{x=1}, {y=2}", &[1, 0, 0, 0, 0, 0, 2, 0]),
    ];
    let Some(mut object) = build(TYPES) else { return };
    for &(name, text, bytes) in cases {
        object.set_global(name, text).unwrap_or_else(|error| panic!("{name}={text}: {error}"));
        assert_eq!(object.global_bytes(name).unwrap(), bytes, "{name}={text}");
        assert_eq!(layout(&object, name, false).parse(text).as_deref(), Ok(bytes), "{name} {text}");
    }
    for (name, text) in [("rate", "5.5"), ("bytes.mac", "2:0:0:0:1"), ("bytes.eight", "1000")] {
        assert_says(&object.set_global(name, text).unwrap_err().to_string(), text);
    }
}

#[test]
fn an_address_in_a_union_shows_in_its_own_family() {
    let cases = [
        ("endpoint", "{ip4=192.0.2.1, family=1, key=0, cluster=0}"),
        ("endpoint", "{ip4=192.0.2.1, family=2, key=0, cluster=0}"),
        ("endpoint", "{ip6=2001:db8::1, family=2, key=0, cluster=0}"),
        ("endpoint", "{ip6=c000:201::, family=10, key=0, cluster=0}"),
        ("tuple", "{is_ipv6=0, v4={saddr=0.0.0.0, daddr=192.0.2.1}}"),
        ("tuple", "{is_ipv6=1, v6={saddr=fe80::, daddr=::}}"),
        ("inet", "{addr={ip=192.0.2.1}, port=53}"),
        ("inet", "{addr={ip6=::1}, port=53}"),
    ];
    let Some(object) = build(TYPES) else { return };
    for (name, text) in cases {
        for layout in [false, true].map(|is_key| layout(&object, name, is_key)) {
            assert_eq!(layout.text(&layout.parse(text).unwrap()), text);
        }
    }
}
