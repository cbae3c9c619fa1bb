//! What a new engine takes over from the one that it replaces.

mod globals;
mod resources;
mod slots;

use xdplane::{Backend, Engine, EngineBuilder, ErrorKind, MapFile, Stage, Verdict};

use crate::chains::{chain, everywhere, stages};
use crate::common::{assert_says, builder, builtin, compile, kernel, packet};

/// A program called `function`, which counts packets in the first word of `stats`.
fn counter(function: &str, key: &str, value: &str) -> Option<EngineBuilder> {
    let source = format!(
        r#"struct key {{ {key} }}; struct value {{ {value} }};
        MAP(stats, HASH, struct key, struct value, 8);
        SEC("xdp") int {function}(struct xdp_md *ctx) {{
            struct key key = {{}};
            bpf_map_update_elem(&stats, &key, &(struct value){{}}, BPF_NOEXIST);
            __u64 *count = bpf_map_lookup_elem(&stats, &key);
            if (count) __sync_fetch_and_add(count, 1);
            return XDP_PASS;
        }}"#
    );
    compile(&source).map(|object| builder(&object))
}

const KEY: &str = "__be32 address;";
const VALUE: &str = "__u64 packets; __u32 last; struct { __u16 low, high; } ports[1];";

fn counted(engine: &Engine, map: &str) -> u64 {
    let value = engine.map(map).unwrap().get([0; 4]).unwrap();
    value.map_or(0, |value| u64::from_le_bytes(*value.first_chunk().unwrap()))
}

fn run(engine: &mut Engine, packets: usize) {
    engine.run_batch(vec![packet(&[]); packets]).unwrap();
}

fn saved(engine: &Engine) -> Vec<u8> {
    let mut saved = Vec::new();
    engine.write_maps(&mut saved).unwrap();
    saved
}

#[test]
fn both_engines_count_in_the_same_map_and_the_new_outlives_the_old() {
    let Some(first) = counter("first", KEY, VALUE) else { return };
    // Typedefs and qualifiers are no part of a layout.
    let second = counter("second", KEY, &VALUE.replace("__u32", "volatile unsigned")).unwrap();
    for mut old in everywhere(&first) {
        run(&mut old, 1);
        let mut new = second.clone().replacing(&old).build().unwrap();
        assert_eq!(new.backend(), old.backend());
        run(&mut old, 10);
        drop(old);
        run(&mut new, 100);
        assert_eq!(counted(&new, "stats"), 111);
    }
}

#[test]
fn a_changed_layout_is_refused_by_its_field_unless_the_map_starts_afresh() {
    let Some(first) = counter("count", KEY, VALUE) else { return };
    let value = |from, to| (KEY, VALUE.replace(from, to));
    let cases = [
        (("__u32 address;", VALUE.into()), "`key.address` has changed from __be32 to __u32"),
        (value("__u32 last", "__s32 last"), "`value.last` has changed from __u32 to __s32"),
        (value("last", "first"), "`value.last` is gone and `value.first` is new"),
        (value("last;", "last:31;"), "`value.last` has changed from a whole number to 31 bits"),
        (value("low, high", "high, low"), "`value.ports[].low` has moved from byte 0 to byte 2"),
        (value("[1];", "[3];"), "`value.ports` has changed from"),
        (value("packets;", "packets, bytes;"), "`value.bytes` is new"),
    ];
    let mut engines: Vec<_> = everywhere(&first).collect();
    engines.iter_mut().for_each(|old| run(old, 3));
    for ((key, value), problem) in cases {
        let changed = counter("count", key, &value).unwrap();
        for old in &engines {
            let error = changed.clone().replacing(old).build().unwrap_err();
            assert_says(error, &["map `stats`", problem, "`EngineBuilder::fresh_map(stats)`"]);
            let new = changed.clone().replacing(old).fresh_map("stats").build().unwrap();
            assert_eq!([counted(old, "stats"), counted(&new, "stats")], [3, 0]);
        }
    }
}

#[test]
fn without_types_the_definition_decides() {
    let legacy = |definition: &str| {
        let source = format!(
            r#"unsigned table[5] __attribute__((section("maps"), used)) = {{ {definition} }};
            __attribute__((section("xdp"), used)) int run(void *ctx) {{ return 2; }}"#
        );
        xdplane_testkit::compile(&source, &["-g0"]).map(|object| builder(&object))
    };
    let Some(first) = legacy("1, 4, 8, 16, 0") else { return };
    let old = first.build().unwrap();
    let cases = [
        ("2, 4, 8, 16, 0", "its type has changed from hash to array"),
        ("1, 8, 8, 16, 0", "key_size has changed from 4 to 8"),
        ("1, 4, 4, 16, 0", "value_size has changed from 8 to 4"),
        ("1, 4, 8, 16, 1", "map_flags"),
    ];
    for (definition, problem) in cases {
        let error = legacy(definition).unwrap().replacing(&old).build().unwrap_err();
        assert_says(error, &["map `table`", problem]);
    }
    // One that declares no size takes the old one's.
    old.map("table").unwrap().insert([1; 4], [2; 8]).unwrap();
    let new = legacy("1, 4, 8, 0, 0").unwrap().replacing(&old).build().unwrap();
    assert_eq!(new.map("table").unwrap().get([1; 4]).unwrap(), Some(vec![2; 8]));
}

#[test]
fn members_that_stay_keep_their_maps_and_counts_as_a_chain_changes() {
    let Some(a) = counter("a", KEY, VALUE) else { return };
    let [b, c] = ["b", "c"].map(|function| counter(function, KEY, VALUE).unwrap());
    for mut engine in everywhere(&a) {
        let mut replace = |members: &[&EngineBuilder], packets| {
            run(&mut engine, packets);
            engine = chain(members.iter().copied().cloned()).replacing(&engine).build().unwrap();
            let names = stages(&engine, |stage| format!("{}:stats", stage.name()));
            names.iter().for_each(|name| assert_eq!(engine.map(name).unwrap().name(), name));
            let counts: Vec<_> = names.iter().map(|name| counted(&engine, name)).collect();
            (counts, stages(&engine, Stage::packets))
        };
        assert_eq!(replace(&[&b, &a], 1), (vec![0, 1], vec![0, 0]));
        assert_eq!(replace(&[&a, &c, &b], 10), (vec![11, 0, 10], vec![10, 0, 10]));
        assert_eq!(replace(&[&c, &b], 100), (vec![100, 110], vec![100, 110]));
        // It gets the key among the counters that it had before, and its map, but not the counts.
        assert_eq!(replace(&[&c, &b, &a], 0), (vec![100, 110, 111], vec![100, 110, 0]));
    }
}

#[test]
fn a_map_that_the_map_file_lists_is_not_shared() {
    let Some(first) = counter("count", KEY, VALUE) else { return };
    for mut old in everywhere(&first) {
        run(&mut old, 1);
        let file = MapFile::from_reader(&saved(&old)[..]).unwrap();
        run(&mut old, 1);
        let new = first.clone().maps(&file).replacing(&old).build().unwrap();
        assert_eq!([counted(&old, "stats"), counted(&new, "stats")], [2, 1]);
    }
}

#[test]
fn workers_of_both_engines_run_at_once_and_lose_no_count() {
    let members = || builtin("count").chain_on([Verdict::Drop]).then(builtin("pass"));
    let mut udp = [0; 60];
    (udp[12], udp[23]) = (0x08, 17);
    let mut old = members().workers(2).build().unwrap();
    let mut new = members().replacing(&old).build().unwrap();
    std::thread::scope(|scope| {
        for worker in [&mut old.workers()[0], &mut new.workers()[1]] {
            scope.spawn(|| worker.run_batch(vec![udp; 20_000]).unwrap());
        }
    });
    assert_eq!(new.map("protocols").unwrap().sum(17_u32.to_ne_bytes()).unwrap(), Some(40_000));
    assert_eq!(stages(&new, Stage::packets), [40_000; 2]);
}

#[test]
fn mistakes_in_a_replacement_are_errors() {
    let old = builtin("count").build().unwrap();
    let error = builtin("count").replacing(&old).fresh_map("protocol").build().unwrap_err();
    assert_says(error, &["no map `protocol`", "protocols"]);
    builtin("count").replacing(&old).backend(Backend::Interpreter).build().unwrap();
    let Some(()) = kernel::available() else { return };
    let error = builtin("count").replacing(&old).backend(Backend::Kernel).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadArgument);
}
