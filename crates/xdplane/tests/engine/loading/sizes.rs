//! Sizes that a loader chooses: those of inner maps, of saved maps, and of maps that declare none.

use xdplane::replay::{Input, Replay, Traffic};
use xdplane::{Backend, Engine, EngineBuilder, ErrorKind, MapFile, Verdict};

use crate::common::kernel::{all_backends, input};
use crate::common::{assert_says, builder, compile, packet};

/// Each packet has a new `key`, and passes while `step` is true.
fn counting(maps: &str, step: &str) -> Option<EngineBuilder> {
    let source = format!(
        r#"{maps}; MAP(sure, ARRAY, __u32, __u32, 1); __u32 next;
        SEC("xdp") int test(struct xdp_md *ctx) {{
            __u32 zero = 0, key = __sync_fetch_and_add(&next, 1);
            bpf_map_lookup_elem(&sure, &key);
            return ({step}) ? XDP_PASS : XDP_DROP;
        }}"#
    );
    Some(builder(&compile(&source)?))
}

fn nested(kind: &str, size: u32, flags: &str) -> Option<EngineBuilder> {
    let maps = format!(
        r#"struct {{ __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 1); __type(key, __u32);
            __array(values, struct {{ __uint(type, BPF_MAP_TYPE_{kind}); __uint(max_entries, {size});
                __uint(map_flags, {flags}); __type(key, __u32); __type(value, __u32); }});
        }} outer SEC(".maps")"#
    );
    let step = "{ void *inner = bpf_map_lookup_elem(&outer, &zero);
        inner && !bpf_map_update_elem(inner, &key, &key, BPF_ANY) && bpf_map_lookup_elem(inner, &key); }";
    counting(&maps, step)
}

fn file(maps: &str) -> MapFile {
    MapFile::from_reader(format!(r#"{{"format":1,"maps":{{{maps}}}}}"#).as_bytes()).unwrap()
}

fn with_inner(size: u32) -> MapFile {
    file(&format!(
        r#""outer":{{"entries":[{{"key":"00000000","inner":{{"max_entries":{size}}}}}]}}"#
    ))
}

fn dump(engine: &Engine) -> MapFile {
    let mut text = Vec::new();
    engine.write_maps(&mut text).unwrap();
    MapFile::from_reader(&text[..]).unwrap()
}

fn passes(engine: &mut Engine, packets: usize) -> xdplane::Result<usize> {
    let outcomes = engine.run_batch(vec![packet(&[]); packets])?;
    Ok(outcomes.iter().filter(|outcome| outcome.verdict() == Verdict::Pass).count())
}

#[test]
fn an_inner_map_has_the_size_that_it_is_given() {
    for (kind, flags) in [("HASH", "0"), ("ARRAY", "BPF_F_INNER_MAP")] {
        let Some(builder) = nested(kind, 2, flags) else { return };
        for backend in all_backends() {
            let builder = builder.clone().backend(backend);
            let mut engine = builder.clone().maps(&with_inner(30)).build().unwrap();
            assert_eq!(passes(&mut engine, 10), Ok(10), "{kind} on {backend}");
            let mut reloaded = builder.clone().maps(&dump(&engine)).build().unwrap();
            assert_eq!(passes(&mut reloaded, 50), Ok(20), "{kind} on {backend}");
            let mut set = builder.maps(&with_inner(30)).inner_size("outer", 7).build().unwrap();
            assert_eq!(passes(&mut set, 50), Ok(7), "{kind} on {backend}");
        }
    }
}

#[test]
fn a_plain_inner_array_has_its_templates_size() {
    let Some(builder) = nested("ARRAY", 2, "0") else { return };
    for backend in all_backends() {
        let builder = builder.clone().backend(backend).maps(&with_inner(30));
        let error = builder.clone().build().unwrap_err();
        assert_says(error, &["BPF_F_INNER_MAP", "`EngineBuilder::inner_size(outer, 30)`"]);
        assert_eq!(passes(&mut builder.inner_size("outer", 30).build().unwrap(), 50), Ok(30));
    }
    assert_says(builder.inner_size("sure", 3).build().unwrap_err(), &["not a map of maps"]);
}

const INSERT: &str = "!bpf_map_update_elem(&it, &key, &key, BPF_ANY)";

#[test]
fn a_saved_map_does_not_silently_change_its_size() {
    let Some(declared) = counting("MAP(it, HASH, __u32, __u32, 10)", INSERT) else { return };
    let sizeless = counting("MAP(it, HASH, __u32, __u32, 0)", INSERT).unwrap();
    let saved = |size| dump(&declared.clone().map_size("it", size).build().unwrap());
    for backend in all_backends() {
        let run = |builder: EngineBuilder, packets| {
            passes(&mut builder.backend(backend).build().unwrap(), packets)
        };
        assert_eq!(run(declared.clone().maps(&saved(20)), 50), Ok(20));
        assert_eq!(run(sizeless.clone().maps(&saved(20)), 50), Ok(20));
        assert_eq!(run(declared.clone().maps(&saved(20)).map_size("it", 5), 50), Ok(5));
        // The source may have grown since, and a saved default is still a guess.
        assert_eq!(run(declared.clone().maps(&saved(4)), 4), Ok(4));
        assert_says(
            run(declared.clone().maps(&saved(4)), 5).unwrap_err(),
            &["`EngineBuilder::map_size(it, N)`"],
        );
        let guess = dump(&sizeless.clone().build().unwrap());
        assert_says(
            run(sizeless.clone().maps(&guess), 1025).unwrap_err(),
            &["`EngineBuilder::map_size(it, N)`"],
        );
    }
}

#[test]
fn no_result_depends_on_a_guessed_size() {
    let keyless = |kind| {
        format!(
            r#"struct {{ __uint(type, BPF_MAP_TYPE_{kind}); __type(value, __u32); }} it SEC(".maps")"#
        )
    };
    let keyed = |kind| format!("MAP(it, {kind}, __u32, __u32, 0)");
    let trie = r#"struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); __uint(map_flags, BPF_F_NO_PREALLOC);
        __type(key, __u64); __type(value, __u32); } it SEC(".maps")"#;
    let cases = [
        (keyed("HASH"), INSERT),
        (keyed("LRU_HASH"), INSERT),
        (keyed("LRU_PERCPU_HASH"), INSERT),
        (keyed("ARRAY"), INSERT),
        (keyed("PERCPU_ARRAY"), "bpf_map_lookup_elem(&it, &key)"),
        (
            trie.into(),
            "!bpf_map_update_elem(&it, &(__u64){ (__u64)key << 32 | 32 }, &key, BPF_ANY)",
        ),
        (keyless("QUEUE"), "!bpf_map_push_elem(&it, &key, BPF_ANY)"),
        (keyless("STACK"), "!bpf_map_push_elem(&it, &key, BPF_EXIST)"),
        (keyless("BLOOM_FILTER"), "!bpf_map_push_elem(&it, &key, BPF_ANY)"),
    ];
    for (map, step) in cases {
        let Some(builder) = counting(&map, step) else { return };
        for backend in all_backends() {
            let mut engine = builder.clone().backend(backend).build().unwrap();
            assert_eq!(passes(&mut engine, 1024), Ok(1024), "{map} on {backend}");
            let error = passes(&mut engine, 1).expect_err(&format!("{map} on {backend}"));
            assert_eq!(error.kind(), ErrorKind::Limit);
            assert_says(error, &["map `it`", "`EngineBuilder::map_size(it, N)`"]);
        }
        assert!(passes(&mut builder.map_size("it", 1024).build().unwrap(), 1025).is_ok());
    }
}

#[test]
fn a_walk_a_ring_and_an_inner_map_are_no_exception() {
    let walk = "MAP(it, ARRAY, __u32, __u32, 0);
        static long visit(void *map, void *key, void *value, void *context) { return 0; }";
    let ring = r#"struct { __uint(type, BPF_MAP_TYPE_RINGBUF); } it SEC(".maps")"#;
    let Some(walk) = counting(walk, "bpf_for_each_map_elem(&it, visit, 0, 0)") else { return };
    let ring = counting(ring, "bpf_ringbuf_query(&it, BPF_RB_RING_SIZE)").unwrap();
    let inner = nested("HASH", 0, "0").unwrap().maps(&with_inner(1024));
    for (builder, option) in [
        (walk, "`EngineBuilder::map_size(it, "),
        (ring, "`EngineBuilder::map_size(it, "),
        (inner, "`EngineBuilder::inner_size(outer, "),
    ] {
        for backend in all_backends() {
            let engine = builder.clone().backend(backend).build();
            assert_says(engine.and_then(|mut it| passes(&mut it, 1025)).unwrap_err(), &[option]);
        }
    }
}

#[test]
fn a_replay_ends_with_any_number_of_workers() {
    let Some(builder) = counting("MAP(it, HASH, __u32, __u32, 0)", INSERT) else { return };
    for workers in [1, 3] {
        let generated = Input::generate(&Traffic::new(), 3000).unwrap();
        for input in [generated, input(&vec![packet(&[]); 3000])] {
            let engine = builder.clone().backend(Backend::Jit).workers(workers).build();
            let (report, error) =
                Replay::new(input).run(&mut engine.unwrap()).unwrap_err().into_parts();
            assert_says(error, &["`EngineBuilder::map_size(it, N)`"]);
            assert_eq!(report.verdict(Verdict::Drop), 0);
        }
    }
}
