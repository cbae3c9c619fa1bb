//! Tags, section names and initialisers that fill program arrays.

use xdplane::{Engine, Object, Verdict};

use super::assert_verdict;
use crate::common::kernel::all_backends;
use crate::common::{assert_says, builder, compile, packet};

const CALLS: &str = r#"
    #define TAG(text) __attribute__((btf_decl_tag("tail:" text)))
    MAP(calls, PROG_ARRAY, __u32, __u32, 20);
    MAP(plain, ARRAY, __u32, __u32, 20);
    SEC("xdp/entry") int start(struct xdp_md *ctx) { bpf_tail_call(ctx, &calls, 3); return XDP_ABORTED; }
"#;

const LEGACY: &str = r#"
    struct { __u32 words[9]; } calls SEC("maps") = {{ BPF_MAP_TYPE_PROG_ARRAY, 4, 4, 8, 0, 2 }};
    SEC("xdp") int start(struct xdp_md *ctx) { bpf_tail_call(ctx, &calls, 3); return XDP_ABORTED; }
"#;

#[test]
fn tagged_targets_may_be_static_and_share_a_section() {
    let targets = r#"
        SEC("xdp/tail") TAG("calls/0x10") __noinline static int reflect(struct xdp_md *ctx) { return XDP_TX + ctx->rx_queue_index; }
        SEC("xdp/tail") TAG("calls/4") int caller(struct xdp_md *ctx) { return reflect(ctx) - 1; }
        SEC("xdp/tail") TAG("calls/3") static int parse(struct xdp_md *ctx) { bpf_tail_call(ctx, &calls, 16); return XDP_DROP; }
        SEC("xdp/tail") int spare(struct xdp_md *ctx) { return XDP_DROP; }
        SEC("tc/tail") TAG("tc_calls/1") int elsewhere(struct __sk_buff *skb) { return 0; }"#;
    let Some(object) = compile(&format!("{CALLS}{targets}")) else { return };
    assert_verdict(&builder(&object), Verdict::Tx);
}

#[test]
fn a_static_function_is_a_target_by_any_means() {
    let target = |section| {
        format!(
            r#"SEC("{section}") static int target(struct xdp_md *ctx) {{ return XDP_TX; }}
            SEC("{section}") int neighbour(struct xdp_md *ctx) {{ return XDP_DROP; }}"#
        )
    };
    let initialised = r#"
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 4); __type(key, __u32); __array(values, int ()); }
            calls SEC(".maps") = { .values = { [3] = (void *)target } };
        SEC("xdp") int start(struct xdp_md *ctx) { bpf_tail_call(ctx, &calls, 3); return XDP_ABORTED; }"#;
    let Some(object) = compile(&(target("xdp") + initialised)) else { return };
    assert_verdict(&builder(&object).program("start"), Verdict::Tx);

    let by_section = r#"SEC("2/3") static int target(struct xdp_md *ctx) { return XDP_TX; }"#;
    assert_verdict(&builder(&compile(&format!("{LEGACY}{by_section}")).unwrap()), Verdict::Tx);

    let object = compile(&format!("{CALLS}{}", target("xdp/tail"))).unwrap();
    for backend in all_backends() {
        let mut engine = builder(&object).backend(backend).build().unwrap();
        engine.insert_program("calls", 3, "target").unwrap();
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Verdict::Tx);
    }
}

#[test]
fn a_claim_that_cannot_be_honoured_is_an_error() {
    let cases = [
        (CALLS, r#"SEC("xdp/tail") TAG("gone/3")"#, "there is no map `gone`"),
        (CALLS, r#"SEC("xdp/tail") TAG("plain/3")"#, "not a program array"),
        (CALLS, r#"SEC("xdp/tail") TAG("calls/THREE")"#, "KEY is a number"),
        (CALLS, r#"SEC("xdp/tail") TAG("calls")"#, "KEY is a number"),
        (CALLS, r#"SEC("xdp/tail") TAG("calls/20")"#, "`EngineBuilder::map_size`"),
        (CALLS, r#"TAG("calls/3")"#, "no program of this object"),
        (CALLS, r#"SEC("socket/tail") TAG("calls/3")"#, "not an XDP, tc or cgroup_skb program"),
        (CALLS, r#"SEC("tc/tail") TAG("calls/3")"#, "XDP and tc programs cannot call each other"),
        (
            CALLS,
            r#"SEC("xdp/tail") TAG("calls/3") int rival(void *ctx) { return 1; } SEC("xdp/tail") TAG("calls/3")"#,
            "claim key 3",
        ),
        (LEGACY, r#"SEC("7/3")"#, "has the id 7"),
        (LEGACY, r#"SEC("2/next")"#, "KEY is a number"),
    ];
    for (rest, lead, expected) in cases {
        let source = format!("{rest}{lead} int target(void *ctx) {{ return XDP_TX; }}");
        let Some(object) = compile(&source) else { return };
        for backend in all_backends() {
            let object = Object::from_bytes(&object);
            let built = object.and_then(|it| Engine::builder(&it).backend(backend).build());
            assert_says(built.expect_err(lead), &[expected]);
        }
    }
}
