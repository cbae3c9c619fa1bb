//! Objects that leave part of their set-up to a loader of their own.

use xdplane::diff::{Answer, Diff};
use xdplane::replay::{Input, Traffic};
use xdplane::{Backend, Verdict};

use crate::common::{assert_says, builder, compile, engines, packet};

const JUMPS: &str = r#"
    struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 8); __type(key, __u32); __type(value, __u32); } jumps SEC(".maps");
    SEC("xdp") int entry(struct xdp_md *ctx) { bpf_tail_call(ctx, &jumps, 7); return XDP_PASS; }
    SEC("xdp/tail") TAG int target(struct xdp_md *ctx) { return XDP_TX; }"#;

#[test]
fn a_tag_puts_a_function_into_a_program_array() {
    let source = JUMPS.replace("TAG", r#"__attribute__((btf_decl_tag("tail:jumps/7")))"#);
    let Some(object) = compile(&source) else { return };
    for mut engine in engines(&builder(&object)) {
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Verdict::Tx);
        assert_eq!(engine.notes(), [""; 0]);
    }
}

#[test]
fn an_empty_program_array_gets_a_note() {
    let Some(object) = compile(&JUMPS.replace("TAG", "")) else { return };
    let mut engine = builder(&object).program("entry").build().unwrap();
    assert_says(
        engine.notes().concat(),
        &["`jumps` is empty", "`Engine::insert_program(jumps, KEY, FUNCTION)`"],
    );
    engine.insert_program("jumps", 7, "target").unwrap();
    assert_eq!(engine.notes(), [""; 0]);
}

#[test]
fn a_map_of_maps_without_a_template_is_empty_until_it_is_given_one() {
    let Some(object) = compile(
        r#"
        struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 2); __type(key, __u32); __type(value, __u32); } outer SEC(".maps");
        struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 2); __type(key, __u64); __type(value, __u32); } fallback SEC(".maps");
        SEC("xdp") int test(struct xdp_md *ctx) {
            __u64 key = 0;
            __u32 *verdict = bpf_map_lookup_elem(bpf_map_lookup_elem(&outer, &key) ?: &fallback, &key);
            return verdict ? *verdict : XDP_PASS;
        }"#,
    ) else {
        return;
    };
    for mut engine in engines(&builder(&object)) {
        assert_says(engine.notes().concat(), &["`EngineBuilder::inner_map(outer, MAP)`"]);
        engine.map("fallback").unwrap().insert([0; 8], [1, 0, 0, 0]).unwrap();
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Verdict::Drop);
    }
    for mut engine in engines(&builder(&object).inner_map("outer", "fallback")) {
        engine.insert_inner_map("outer", [0; 4]).unwrap().insert([0; 8], [3, 0, 0, 0]).unwrap();
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Verdict::Tx);
    }
}

#[test]
fn bytes_that_a_record_leaves_unwritten_are_no_difference() {
    let Some(object) = compile(
        r#"
        struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 1 << 16); } ring SEC(".maps");
        SEC("xdp") int test(struct xdp_md *ctx) {
            __u64 *record = bpf_ringbuf_reserve(&ring, 1000, 0);
            if (record) {
                record[0] = -1;
                bpf_ringbuf_submit(record, 0);
            }
            return bpf_redirect(2, 0);
        }"#,
    ) else {
        return;
    };
    if let Err(error) = xdplane_kernel::probe() {
        return xdplane_testkit::skip(&error.to_string()).unwrap_or(());
    }
    let [mut ours, mut linux] = [Backend::Jit, Backend::Kernel]
        .map(|backend| builder(&object).backend(backend).build().unwrap());
    let input = Input::generate(&Traffic::new(), 300).unwrap();
    let comparison = Diff::new(input).run(&mut ours, &mut linux).unwrap();
    assert_eq!(comparison.answer(), Answer::Same);
}
