//! What is asked of a whole object: its maps, its externs, and the release that it needs.

use xdplane::check::{Answer, Check, Level, Linux};

use super::{by_rules, compile, unprivileged};
use crate::common::{assert_says, builder};

const NOTHING: &str = "XDP { return XDP_PASS; }";

#[test]
fn a_map_that_cannot_be_created_stops_the_object_even_if_nothing_uses_it() {
    let map = |members: &str| format!("struct {{ {members}; }} bad SEC(\".maps\");");
    for (declaration, says) in [
        ("MAP(bad, ARRAY, __u64, __u64, 4);".into(), "its key has 8 bytes"),
        ("MAP(bad, LPM_TRIE, __u64, __u8, 4);".into(), "needs BPF_F_NO_PREALLOC"),
        ("MAP(bad, RINGBUF, __u32, __u32, 4096);".into(), "has no key"),
        ("MAP(bad, SOCKMAP, __u32, __u8, 4);".into(), "a value of 4 or 8"),
        ("MAP(bad, ARRAY_OF_MAPS, __u32, __u32, 4);".into(), "no inner map"),
        (map("__uint(type, 99); __uint(max_entries, 1)"), "no map type 99"),
    ] {
        let Some(object) = compile(&format!("{declaration} {NOTHING}")) else { return };
        for asks_kernel in [false, true] {
            let report = Check::new(builder(&object)).kernel(asks_kernel).run().unwrap();
            let [found] = &report.diagnostics[..] else { panic!("{:?}", report.diagnostics) };
            assert_says(found, &["would refuse the object: map `bad`", says]);
            assert_eq!((report.is_ok(), report.oldest_linux, found.code), (false, None, "map"));
        }
    }
}

#[test]
fn a_lock_in_a_map_that_cannot_hold_one_is_explained() {
    let source = "MAP(recent, LRU_HASH, __u32, struct locked, 4); XDP { __u32 key = 0;
        struct locked *it = bpf_map_lookup_elem(&recent, &key);
        if (it) { bpf_spin_lock(&it->lock); bpf_spin_unlock(&it->lock); } return XDP_PASS; }";
    let Some(object) = compile(source) else { return };
    let found = unprivileged(Check::new(builder(&object))).diagnostics.remove(0);
    assert_eq!((found.level, found.code), (Level::Refused, "lock"));
    assert_says(found, &["`recent`", "lru_hash cannot hold a bpf_spin_lock"]);
}

#[test]
fn the_oldest_release_is_accepted_and_the_one_before_it_is_not() {
    let bloom = "struct { __uint(type, BPF_MAP_TYPE_BLOOM_FILTER); __uint(max_entries, 8);
        __type(value, __u32); } seen SEC(\".maps\");";
    for (source, oldest) in [
        (NOTHING.into(), Linux::OLDEST),
        (format!("{bloom} {NOTHING}"), Linux::new(5, 16)),
        ("SEC(\"xdp.frags\") int run(void *ctx) { return 2; }".into(), Linux::new(5, 18)),
        ("XDP { return bpf_ktime_get_tai_ns() & 3; }".into(), Linux::new(6, 1)),
        (
            "XDP { dynptr it; return bpf_dynptr_from_xdp(ctx, 0, &it) & 3; }".into(),
            Linux::new(6, 4),
        ),
    ] {
        let Some(object) = compile(&source) else { return };
        for linux in Linux::releases().filter(|linux| *linux <= Linux::new(6, 6)) {
            let report = by_rules(&object, linux);
            assert_eq!(report.is_ok(), linux >= oldest, "{linux}: {source}");
            assert_eq!((report.linux, report.oldest_linux), (linux, Some(oldest)), "{source}");
            assert_eq!(report.programs[0].kernel, Answer::NotAsked);
        }
    }
}

#[test]
fn the_oldest_release_lies_after_those_that_were_stricter_for_a_time() {
    let source = "MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
        XDP { PACKET(__u8, bytes, 14); bpf_tail_call(ctx, &jumps, 0); return bytes[0] & 3; }";
    let Some(object) = compile(source) else { return };
    assert!(by_rules(&object, Linux::OLDEST).is_ok());
    for linux in [Linux::new(6, 12), Linux::new(6, 19), Linux::new(7, 2), Linux::LATEST] {
        assert_eq!(by_rules(&object, linux).oldest_linux, Some(Linux::new(6, 19)), "{linux}");
    }
}

#[test]
fn a_program_that_asks_about_the_kernel_is_told_of_the_chosen_release() {
    for question in [
        "LINUX_KERNEL_VERSION >= KERNEL_VERSION(6, 1, 0)",
        "__builtin_preserve_enum_value(*(enum bpf_func_id *)BPF_FUNC_ktime_get_tai_ns, 0)",
    ] {
        let source = format!(
            "extern __u32 LINUX_KERNEL_VERSION __kconfig;
            XDP {{ return {question} ? bpf_ktime_get_tai_ns() & 3 : XDP_PASS; }}"
        );
        let Some(object) = compile(&source) else { return };
        assert_eq!(by_rules(&object, Linux::OLDEST).diagnostics, [], "{question}");
    }
}

#[test]
fn the_programs_of_one_array_must_agree_on_fragments() {
    let source = r#"SEC("xdp.frags") int next(struct xdp_md *ctx) { return XDP_DROP; }
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __uint(key_size, 4);
            __array(values, int(struct xdp_md *)); } jumps SEC(".maps") = {.values = {next}};
        XDP { bpf_tail_call(ctx, &jumps, 0); return XDP_PASS; }"#;
    let Some(object) = compile(source) else { return };
    let found = by_rules(&object, Linux::new(6, 12)).diagnostics;
    assert_says(&found[0], &["`run`", "cannot share a program array with `next`"]);
}
