//! Map definitions, new and old.

use xdplane_object::{MapSpec, Slot, pseudo};

use crate::support::*;

fn shape(map: &MapSpec) -> [u32; 5] {
    [map.kind.0, map.key_size, map.value_size, map.max_entries, map.flags]
}

#[test]
fn every_attribute_is_read() {
    let source = r#"
        struct flow { __u32 address; __u16 port; };
        struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, struct flow); __type(value, __u64[3]);
                 __uint(max_entries, 100); __uint(map_flags, BPF_F_NO_PREALLOC);
                 __uint(pinning, LIBBPF_PIN_BY_NAME); __uint(numa_node, 1); } flows SEC(".maps");
        static struct { __uint(type, 30); __uint(value_size, 6); __uint(max_entries, 9);
                 enum { EXTRA = 0x100000003 } map_extra; } bloom SEC(".maps");
        static struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __uint(map_extra, 5); } events SEC(".maps");
        SEC("xdp") int prog(void *c) {
            bpf_map_delete_elem(&events, c); bpf_map_delete_elem(&flows, c);
            return bpf_map_delete_elem(&bloom, c);
        }"#;
    let Some(object) = build(source) else { return };
    let (flows, bloom) = (map(&object, "flows"), map(&object, "bloom"));
    assert_eq!((shape(flows), flows.pinned), ([1, 8, 24, 100, 1], true));
    assert_eq!(object.btf.as_ref().unwrap().type_name(flows.key_type.unwrap()), "struct flow");
    assert_eq!((shape(bloom), bloom.extra, bloom.pinned), ([30, 0, 6, 9, 0], 0x1_0000_0003, false));
    assert_eq!(map(&object, "events").extra, 5);
    let used = loads(&link(&object, "prog"), pseudo::LOAD_MAP);
    let used: Vec<_> = used.iter().map(|&(map, _)| &object.maps[map].name).collect();
    assert_eq!(used, ["events", "flows", "bloom"]);
}

#[test]
fn static_initialisers_fill_slots() {
    let source = r#"
        struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, int); __type(value, long);
                       __uint(max_entries, 2); } a SEC(".maps");
        static struct inner b SEC(".maps");
        struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __type(key, int); __uint(max_entries, 5);
                 __array(values, struct inner); } outer SEC(".maps") = { .values = { &b, [4] = &a } };
        SEC("xdp") int one(void *c) { return 1; }
        SEC("xdp") int two(void *c) { return 2; }
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(key_size, 4); __uint(max_entries, 3);
                 __array(values, int (void *)); } jumps SEC(".maps") = { .values = { [1] = two, one } };"#;
    let Some(object) = build(source) else { return };
    let (outer, jumps) = (map(&object, "outer"), map(&object, "jumps"));
    let [a, b] = ["a", "b"].map(|name| Slot::Map(object.map_index(name).unwrap()));
    assert_eq!((shape(outer), &outer.slots[..]), ([12, 4, 4, 5, 0], &[(0, b), (4, a)][..]));
    assert_eq!(shape(outer.inner.as_ref().unwrap()), [2, 4, 8, 2, 0]);
    assert_eq!(jumps.slots, [(1, Slot::Program(1)), (2, Slot::Program(0))]);
    assert_eq!(shape(jumps), [3, 4, 4, 3, 0]);
}

#[test]
fn five_words_define_a_legacy_map() {
    let source = r#"
        struct def { unsigned type, key_size, value_size, max_entries, flags; };
        struct def first SEC("maps") = { BPF_MAP_TYPE_ARRAY, 4, 8, 16 };
        static struct def second SEC("maps") = { BPF_MAP_TYPE_HASH, 2, 1, 64, 1 };
        struct ____btf_map_first { int key; long value; } ____btf_map_first SEC(".maps.first");
        SEC("xdp_prog") int prog(void *c) { return bpf_map_delete_elem(&second, c); }"#;
    for flags in [&[][..], &["-g0"]] {
        let Some(object) = build_with(source, flags) else { return };
        assert_eq!(
            object.maps.iter().map(shape).collect::<Vec<_>>(),
            [[2, 4, 8, 16, 0], [1, 2, 1, 64, 1]]
        );
        assert_eq!(loads(&link(&object, "prog"), pseudo::LOAD_MAP), [(1, 0)]);
        assert_eq!(object.maps[0].value_type.is_some(), flags.is_empty());
    }
}

#[test]
fn iproute2_ids_join_maps_and_programs() {
    let source = r#"
        struct def { unsigned type, key, value, max, flags, id, pinning, inner_id, inner_idx; };
        struct def inner SEC("maps") = { BPF_MAP_TYPE_ARRAY, 4, 8, 1, .id = 7, .inner_idx = 2 };
        struct def outer SEC("maps") = { BPF_MAP_TYPE_ARRAY_OF_MAPS, 4, 4, 3, .inner_id = 7, .pinning = 2 };
        struct def jumps SEC("maps") = { BPF_MAP_TYPE_PROG_ARRAY, 4, 4, 8, .id = 1 };
        SEC("prog") int entry(void *c) { return 1; }
        SEC("1/5") int next(void *c) { return 2; }"#;
    let Some(object) = build_with(source, &["-g0"]) else { return };
    let outer = map(&object, "outer");
    assert!(outer.pinned && !map(&object, "inner").pinned);
    assert_eq!(shape(outer.inner.as_ref().unwrap()), [2, 4, 8, 1, 0]);
    assert_eq!(outer.slots, [(2, Slot::Map(0))]);
    assert_eq!(map(&object, "jumps").slots, [(5, Slot::Program(1))]);
}

#[test]
fn a_faulty_definition_is_explained() {
    let hash = "__uint(type, BPF_MAP_TYPE_HASH);";
    let cases = [
        (format!("struct {{ {hash} }} m SEC(\".maps\");"), "-g0", "build with -g"),
        (format!("struct {{ {hash} }} m SEC(\"maps\");"), "-g", "belongs in SEC(\".maps\")"),
        ("struct { int type; } m SEC(\".maps\") = { 1 };".into(), "-g", "without the dot"),
        ("struct { __uint(key_size, 4); } m SEC(\".maps\");".into(), "-g", "has no type"),
        ("int m SEC(\".maps\");".into(), "-g", "must be a struct"),
        (format!("struct {{ {hash} __uint(entries, 1); }} m SEC(\".maps\");"), "-g", "`entries`"),
        (
            format!("struct {{ {hash} __type(key, struct s); }} m SEC(\".maps\");"),
            "-g",
            "`struct s`",
        ),
        (
            format!("struct {{ {hash} __type(key, int); __uint(key_size, 2); }} m SEC(\".maps\");"),
            "-g",
            "both 4 and 2 bytes",
        ),
    ];
    for (source, flag, expected) in cases {
        let Some(bytes) = compile(&source, &[flag]) else { return };
        assert_says(&refusal(&bytes), "map `m`");
        assert_says(&refusal(&bytes), expected);
    }
}
