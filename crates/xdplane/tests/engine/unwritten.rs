//! Stack that a program never wrote, which is zero here and leftovers in Linux.

use xdplane::check::{Check, Diagnostic, Level};

use crate::common::{assert_says, builder, compile_with, marked_line, run_on_both};

const DECLARATIONS: &str = "\
    struct padded { __u32 address; __u8 protocol; }; struct pair { __u32 a, b; }; \
    struct name { __u8 text[16]; }; struct prefix { __u32 length; __u8 address[16]; }; \
    struct flags { __u8 a: 3, b: 5; }; \
    MAP(padded, HASH, struct padded, __u8, 8); MAP(pairs, HASH, struct pair, __u8, 8); \
    MAP(names, HASH, struct name, __u8, 8); MAP(flags, HASH, struct flags, __u8, 8); \
    MAP(values, HASH, __u32, struct padded, 8); \
    struct { __uint(type, BPF_MAP_TYPE_LPM_TRIE); __uint(max_entries, 8); __uint(map_flags, 1); \
        __type(key, struct prefix); __type(value, __u8); } trie SEC(\".maps\"); \
    struct { __uint(type, BPF_MAP_TYPE_BLOOM_FILTER); __uint(max_entries, 8); \
        __type(value, struct padded); } bloom SEC(\".maps\"); \
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(\".maps\"); \
    static __noinline void touch(volatile __u32 *word, __u8 does) { if (does) *word = 1; } \
    static __noinline int scribble(__u8 n) { volatile __u64 junk[4] = {n, n, n, n}; return junk[1] > 9; } ";

/// `p` is the packet. The source has the body's line numbers.
fn compile(functions: &str, body: &str, cpu: &str) -> Option<(Vec<u8>, String)> {
    let source = format!(
        "{DECLARATIONS}{functions} SEC(\"xdp\") int run(struct xdp_md *ctx) {{ \
         PACKET(volatile __u8, p, 32); {body}\nreturn XDP_PASS; }}"
    );
    let find = "-DFIND(map, key)=if (bpf_map_lookup_elem(&map, &key)) return XDP_DROP";
    Some((compile_with(&source, &["-w", find, cpu])?, source))
}

/// Runs a packet for each first byte. Those with some words must fault at the marked line.
#[track_caller]
fn assert_runs(functions: &str, body: &str, cases: &[(u8, &str)]) {
    for cpu in ["-mcpu=v1", "-mcpu=v3"] {
        let Some((object, source)) = compile(functions, body, cpu) else { return };
        let packets = cases.iter().map(|&(first, _)| [&[first][..], &[7; 63]].concat());
        let outcomes = run_on_both(&builder(&object), &packets.collect::<Vec<_>>());
        for (outcome, &(first, words)) in outcomes.iter().zip(cases) {
            let fault = outcome.fault().map(ToString::to_string);
            assert_eq!(fault.is_some(), !words.is_empty(), "{cpu}, {first}: {fault:?}\n{body}");
            if let Some(fault) = fault {
                assert_says(fault, &[&format!("test.c:{}:", marked_line(&source)), words]);
            }
        }
    }
}

const PADDED: &str = "struct padded key; key.address = p[1]; key.protocol = p[2];\n";

#[test]
fn padding_in_a_key_is_a_fault_at_its_line() {
    for call in [
        "FIND(padded, key);",
        "__u8 one = 1; bpf_map_update_elem(&padded, &key, &one, 0);",
        "bpf_map_delete_elem(&padded, &key);",
        "bpf_map_push_elem(&bloom, &key, 0);",
        "bpf_map_peek_elem(&bloom, &key);",
        "__u64 copy = *(volatile __u64 *)&key; FIND(padded, copy);",
    ] {
        assert_runs("", &format!("{PADDED}{call} // here"), &[(0, "bytes 5 to 7 of the key")]);
        let cleared = PADDED.replace("key;", "key; __builtin_memset(&key, 0, sizeof key);");
        assert_runs("", &format!("{cleared}{call}"), &[(0, "")]);
    }
}

#[test]
fn only_the_packets_whose_path_leaves_bytes_unwritten_fault() {
    let start = "struct pair key; key.a = 1; touch(&key.b, p[0]);\n";
    let unguarded = format!("{start}FIND(pairs, key); // here");
    assert_runs("", &unguarded, &[(1, ""), (0, "bytes 4 to 7"), (1, "")]);
    assert_runs("", &format!("{start}if (p[0]) FIND(pairs, key);"), &[(1, ""), (0, "")]);
}

#[test]
fn a_loop_or_a_helper_writes_only_as_far_as_it_goes() {
    let looped = "struct name key; int n = p[0];\n_Pragma(\"nounroll\") \
                  for (int i = 0; i < n && i < 16; i++) key.text[i] = p[1];\nFIND(names, key); // here";
    assert_runs("", looped, &[(16, ""), (5, "bytes 5 to 15"), (15, "byte 15 ")]);
    let loaded = "struct name key; __u32 n = (p[0] & 15) + 1;\n\
                  if (bpf_xdp_load_bytes(ctx, 0, &key, n)) return XDP_DROP;\nFIND(names, key); // here";
    assert_runs("", loaded, &[(15, ""), (8, "bytes 9 to 15")]);
    let unchecked =
        "struct pair key; bpf_xdp_load_bytes(ctx, p[0], &key, 8);\nFIND(pairs, key); // here";
    assert_runs("", unchecked, &[(0, ""), (200, "bytes 0 to 7")]);
}

#[test]
fn a_trie_reads_only_its_prefix_and_bitfields_count_by_the_bit() {
    let trie = "struct prefix key; key.length = p[0]; *(__u32 *)key.address = p[1];\nFIND(trie, key); // here";
    assert_runs("", trie, &[(32, ""), (8, ""), (33, "byte 8 "), (128, "bytes 8 to 19")]);
    let bits = "volatile struct flags key; key.a = p[1]; if (p[0]) key.b = p[2];\nFIND(flags, key); // here";
    assert_runs("", bits, &[(1, ""), (0, "byte 0 ")]);
}

#[test]
fn what_an_earlier_call_left_is_not_written() {
    let find = format!(
        "static __noinline int find(volatile __u8 *p) {{ {PADDED}FIND(padded, key); // here\nreturn 0; }}"
    );
    assert_runs(&find, "if (scribble(p[0]) || find(p)) return XDP_TX;", &[(0, "bytes 5 to 7")]);
}

#[test]
fn a_verdict_or_a_branch_that_leftovers_decide_is_a_fault() {
    let start = "volatile __u32 word; touch(&word, p[0]);\n";
    let branch = format!("{start}if (word == 1) bpf_get_prandom_u32(); // here");
    assert_runs("", &branch, &[(1, ""), (0, "the condition depends")]);
    let redirect = format!("{start}return bpf_redirect(word, 0); // here");
    assert_runs("", &redirect, &[(1, ""), (0, "an argument comes from")]);
    assert_runs(
        "",
        &format!("{start}return word; }} int unused() {{ // here"),
        &[(1, ""), (0, "the verdict")],
    );
    // As clang may order `p[0] && word == 1`.
    assert_runs("", &format!("{start}if (word == 1 && p[0]) return XDP_TX;"), &[(1, ""), (0, "")]);
}

fn diagnostics(body: &str, asks_kernel: bool) -> Option<(Vec<Diagnostic>, String)> {
    let (object, source) = compile("", body, "-mcpu=v3")?;
    Some((Check::new(builder(&object)).kernel(asks_kernel).run().unwrap().diagnostics, source))
}

#[test]
fn check_reports_leftovers_in_a_key_a_value_an_event_and_the_packet() {
    let sometimes = "struct pair key; key.a = 1; touch(&key.b, p[0]); __u32 zero = 0;\n";
    for (start, sink, words) in [
        (PADDED, "FIND(padded, key);", "bytes 5 to 7 of the key"),
        (PADDED, "bpf_map_update_elem(&values, &key, &key, 0);", "bytes 5 to 7 of the value"),
        (PADDED, "bpf_ringbuf_output(&ring, &key, sizeof key, 0);", "bytes 5 to 7 of the event"),
        (PADDED, "*(__u64 *)p = *(volatile __u64 *)&key;", "the packet gets"),
        (PADDED, "bpf_xdp_store_bytes(ctx, 0, &key, sizeof key);", "the packet gets"),
        (PADDED, "bpf_printk(\"%d\", ((volatile __u8 *)&key)[6]);", "a printed number"),
        (sometimes, "FIND(pairs, key);", "bytes 4 to 7 of the key"),
        (sometimes, "bpf_map_update_elem(&values, &zero, &key, 0);", "bytes 4 to 7 of the value"),
    ] {
        for asks_kernel in [false, true] {
            let body = format!("{start}{sink} // here");
            let Some((found, source)) = diagnostics(&body, asks_kernel) else { return };
            let [found] = &found[..] else { panic!("{sink}: {found:#?}") };
            assert_eq!((found.level, found.code), (Level::Fault, "unwritten"), "{sink}");
            assert_eq!(found.labels[0].place, format!("test.c:{}", marked_line(&source)));
            assert_says(&found.message, &[words]);
        }
    }
}

#[test]
fn check_warns_of_a_verdict_that_linux_would_take_from_leftovers() {
    let body = format!("{PADDED}return ((volatile __u8 *)&key)[6] & 3;");
    let Some((object, _)) = compile("", &body, "-mcpu=v3") else { return };
    let report = Check::new(builder(&object)).kernel(false).run().unwrap();
    let found = Vec::from_iter(report.diagnostics.iter().map(|it| (it.level, it.code)));
    assert_eq!((found, report.is_ok()), (vec![(Level::NotVerified, "unwritten")], true));
}

#[test]
fn check_has_nothing_against_a_buffer_that_a_helper_has_filled() {
    let body = "struct pair key; int error = bpf_xdp_load_bytes(ctx, p[0], &key, 8);\n\
                if (error < 0) return XDP_DROP;\nFIND(pairs, key);";
    let Some((found, _)) = diagnostics(body, false) else { return };
    assert_eq!(found, []);
}
