//! Which of an object's programs run, and where.

use xdplane::{EngineBuilder, Hook, Verdict};

use crate::common::kernel::all_backends;
use crate::common::{assert_says, builder, compile, compile_with, refusal};

const PROGRAMS: &str = r#"
    __u32 runs;
    #define TC(section, name) SEC(section) int name(struct __sk_buff *ctx) { runs++; return -1; }
    TC("tc", plain) TC("classifier", old) TC("from-host", named) TC("?tcx/egress", out) TC("tc/ingress", in)"#;
const XDP: &str = r#"SEC("xdp") int front(struct xdp_md *ctx) { runs++; return XDP_PASS; }"#;

/// `name@hook` for each program.
fn layout(builder: EngineBuilder) -> String {
    let engine = builder.build().unwrap();
    let stages = engine.stages().unwrap().into_iter().chain(engine.lone_stage());
    Vec::from_iter(stages.map(|it| format!("{}@{}", it.name(), it.hook()))).join(" ")
}

#[test]
fn sections_names_and_hooks_select_the_programs() {
    let Some(object) = compile(&format!("{PROGRAMS}{XDP}")) else { return };
    let (all, ingress, egress) = (|| builder(&object), Hook::TcIngress, Hook::TcEgress);
    let cases = [
        (all(), "front@xdp in@tc-ingress out@tc-egress"),
        (all().program("front"), "front@xdp"),
        (all().program("out"), "out@tc-egress"),
        (all().program("old"), "old@tc-ingress"),
        (all().program("old").hook("old", egress), "old@tc-egress"),
        (all().program("front").hook("from-host", egress), "front@xdp named@tc-egress"),
        (
            all().hook("in", egress).hook("plain", egress),
            "front@xdp out@tc-egress in@tc-egress plain@tc-egress",
        ),
        (
            all().program("old").hook("old", ingress).hook("old", egress),
            "old@tc-ingress old#2@tc-egress",
        ),
        (
            all().program("old").then(all().program("in").priority(1)),
            "in@tc-ingress old@tc-ingress",
        ),
    ];
    for (builder, expected) in cases {
        assert_eq!(layout(builder), expected);
    }
    assert_says(all().build().unwrap().notes().concat(), &["do not run: plain, old, named"]);
    assert_says(
        all().program("old").build().unwrap().notes().concat(),
        &["`old` gives no direction"],
    );
}

#[test]
fn a_mistaken_selection_says_what_to_do() {
    let Some(object) = compile(&format!("{PROGRAMS}{XDP}")) else { return };
    let lone = compile(r#"SEC("tc") int shape(struct __sk_buff *ctx) { return 0; }"#).unwrap();
    let cases = [
        (builder(&lone), "`EngineBuilder::hook(shape, tc-ingress)` or tc-egress"),
        (builder(&lone).hook("shap", Hook::TcEgress), "no program `shap`; choose from: shape"),
        (builder(&object).hook("front", Hook::TcEgress), "cannot run at tc-egress"),
        (builder(&object).hook("in", Hook::Xdp), "cannot run at xdp"),
        (builder(&object).program("in").chain_on([Verdict::Drop]), "returns -1"),
    ];
    for (builder, expected) in cases {
        assert_says(refusal(&builder), &[expected]);
    }
    let attached = builder(&lone).program("shape").for_attachment().build();
    assert_says(attached.unwrap_err(), &["`shape` gives no direction"]);
}

#[test]
fn programs_share_the_maps_of_their_object_and_those_pinned_by_name() {
    let pinned = r#"
        struct { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1); __type(key, __u32); __type(value, __u32);
                 __uint(pinning, LIBBPF_PIN_BY_NAME); } seen SEC(".maps");
        __u32 own;
        #define COUNT __u32 zero = 0, *all = bpf_map_lookup_elem(&seen, &zero); if (all) ++*all; own++
        SEC("tc/ingress") int after(struct __sk_buff *ctx) { COUNT; return -1; }"#;
    let with_xdp =
        format!(r#"{pinned} SEC("xdp") int before(void *ctx) {{ COUNT; return XDP_PASS; }}"#);
    let (Some(first), Some(second)) = (compile(&with_xdp), compile(pinned)) else { return };
    let named = |function| builder(&first).program(function);
    for backend in all_backends() {
        let pipeline = named("after").then(builder(&second)).then(named("before"));
        let mut engine = pipeline.backend(backend).build().unwrap();
        assert_eq!(engine.run([0; 60]).unwrap().code(), Some(-1));
        assert_eq!(engine.map("seen").unwrap().get([0; 4]).unwrap().unwrap(), [3, 0, 0, 0]);
        assert_eq!(["after:own", "after#2:own"].map(|it| engine.global(it).unwrap()[0]), [2, 1]);
    }
}

#[test]
fn an_iproute2_object_without_types_runs_with_its_tail_calls() {
    let source = r#"
        struct { __u32 words[9]; } calls SEC("maps") = {{ BPF_MAP_TYPE_PROG_ARRAY, 4, 4, 8, 0, 2 }};
        SEC("2/3") int target(struct __sk_buff *ctx) { return ctx->len; }
        SEC("ingress") int start(struct __sk_buff *ctx) { bpf_tail_call(ctx, &calls, 3); return 2; }
        SEC("egress") int spare(struct __sk_buff *ctx) { return 2; }"#;
    for xdp in ["", r#"SEC("xdp") int front(void *ctx) { return XDP_PASS; }"#] {
        let Some(object) = compile_with(&format!("{source}{xdp}"), &["-g0"]) else { return };
        for backend in all_backends() {
            let builder = builder(&object).hook("start", Hook::TcIngress).backend(backend);
            assert_eq!(builder.build().unwrap().run([0; 61]).unwrap().code(), Some(61));
        }
    }
}

#[test]
fn each_type_makes_tail_calls_only_to_its_own() {
    let source = r#"
        MAP(for_xdp, PROG_ARRAY, __u32, __u32, 1);
        MAP(for_tc, PROG_ARRAY, __u32, __u32, 1);
        SEC("xdp") int front(void *ctx) { bpf_tail_call(ctx, &for_xdp, 0); return XDP_DROP; }
        SEC("xdp/tail") int pass(void *ctx) { return XDP_PASS; }
        SEC("tc/ingress") int back(void *ctx) { bpf_tail_call(ctx, &for_tc, 0); return 2; }
        SEC("tc") int keep(void *ctx) { return 3; }"#;
    let Some(object) = compile(source) else { return };
    for backend in all_backends() {
        let mut engine = builder(&object).backend(backend).build().unwrap();
        for (array, function) in [("for_xdp", "keep"), ("for_tc", "pass")] {
            assert!(engine.insert_program(array, 0, function).is_err(), "{backend}");
        }
        engine.insert_program("for_xdp", 0, "pass").unwrap();
        engine.insert_program("for_tc", 0, "keep").unwrap();
        assert_eq!(engine.run([0; 60]).unwrap().code(), Some(3));
    }
}
