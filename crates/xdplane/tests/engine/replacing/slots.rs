//! Program arrays lead to the new code, and maps of maps to the same inner maps.

use xdplane::{Engine, Verdict};

use crate::chains::everywhere;
use crate::common::{assert_says, builder, compile, compile_with, packet};

fn codes<const N: usize>(engine: &mut Engine, keys: [u64; N]) -> [u32; N] {
    keys.map(|key| engine.run(packet(&[key])).unwrap().verdict().code())
}

#[test]
fn what_the_host_put_into_a_program_array_is_found_again_by_name() {
    let source = r#"
        SEC("xdp") int fixed(struct xdp_md *ctx) { return VERSION + 1; }
        SEC("xdp") int added(struct xdp_md *ctx) { return VERSION + 2; }
        #if VERSION == 10
        SEC("xdp") int gone(struct xdp_md *ctx) { return VERSION + 3; }
        #endif
        struct {
            __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 3); __uint(key_size, 4);
            __array(values, int(struct xdp_md *));
        } jumps SEC(".maps") = { .values = { fixed } };
        SEC("xdp") int start(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            bpf_tail_call(ctx, &jumps, words[0]);
            return VERSION;
        }"#;
    let Some(first) = compile_with(source, &["-DVERSION=10"]) else { return };
    let second = builder(&compile_with(source, &["-DVERSION=20"]).unwrap()).program("start");
    for mut old in everywhere(&builder(&first).program("start")) {
        old.insert_program("jumps", 1, "added").unwrap();
        old.insert_program("jumps", 2, "gone").unwrap();
        let mut new = second.clone().replacing(&old).build().unwrap();
        assert_eq!(codes(&mut old, [0, 1, 2]), [11, 12, 13]);
        drop(old);
        assert_eq!(codes(&mut new, [0, 1, 2]), [21, 22, 20]);
        assert_says(new.notes().concat(), &["entry 2 of program array `jumps`", "`gone`"]);
    }
}

#[test]
fn inner_maps_are_shared_however_they_got_there() {
    let source = r#"
        struct inner {
            __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1);
            __type(key, __u32); __type(value, __u32);
        } declared SEC(".maps");
        struct {
            __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 3); __type(key, __u32);
            __array(values, struct inner);
        } outer SEC(".maps") = { .values = { &declared } };
        SEC("xdp") int run(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            void *inner = bpf_map_lookup_elem(&outer, &(__u32){words[0]});
            __u32 *count = inner ? bpf_map_lookup_elem(inner, &(__u32){0}) : 0;
            return count ? ++*count : XDP_ABORTED;
        }"#;
    let Some(first) = compile(source) else { return };
    // Its maps have other indices.
    let second = compile(&format!("MAP(extra, HASH, __u32, __u32, 1); {source}")).unwrap();
    for mut old in everywhere(&builder(&first)) {
        let made = old.insert_inner_map("outer", 1_u32.to_ne_bytes()).unwrap();
        made.insert([0; 4], 10_u32.to_ne_bytes()).unwrap();
        let mut new = builder(&second).replacing(&old).build().unwrap();
        assert_eq!(codes(&mut old, [0, 1]), [1, 11]);
        drop((old, made));
        assert_eq!(codes(&mut new, [0, 1, 2]), [2, 12, Verdict::Aborted.code()]);
        let inner = new.inner_map("outer", 1_u32.to_ne_bytes()).unwrap().unwrap();
        assert_eq!(inner.sum([0; 4]).unwrap(), Some(12));
    }
}
