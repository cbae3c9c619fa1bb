//! What cannot be loaded, and what the message says.

use xdplane::{Error, ErrorKind, Object, Verdict};
use xdplane_abi::opcode::{Insn, alu, class};
use xdplane_io::{Format, Precision, Writer};

use crate::common::{assert_says, builder, compile, marked_line, packet, refusal, run_on_both};
use crate::functions::nested_calls;

fn refusal_of(source: &str) -> Option<Error> {
    Some(refusal(&builder(&compile(source)?)))
}

#[test]
fn a_missing_helper_is_named_with_its_line() {
    let source = r#"
        SEC("xdp") int test(struct xdp_md *ctx) {
            bpf_skb_vlan_pop((void *)ctx); // here
            return ((int (*)(void))9999)();
        }"#;
    let Some(error) = refusal_of(source) else { return };
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_says(error, &[&format!("test.c:{}", marked_line(source)), "bpf_skb_vlan_pop", "9999"]);
}

#[test]
fn a_missing_helper_behind_a_constant_matters_only_when_it_is_set() {
    let source = r#"
        const volatile _Bool pop = 0;
        SEC("xdp") int test(struct xdp_md *ctx) {
            return pop ? bpf_skb_vlan_pop((void *)ctx) : XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    assert_eq!(run_on_both(&builder(&object), &[packet(&[])])[0].verdict(), Verdict::Pass);
    assert_says(refusal(&builder(&object).set("pop", true)), &["bpf_skb_vlan_pop"]);
}

#[test]
fn a_missing_map_type_refuses_only_the_program_that_uses_it() {
    let source = r#"
        MAP(sockets, SOCKMAP, __u32, __u64, 4);
        SEC("xdp") int with(struct xdp_md *ctx) {
            __u32 zero = 0;
            return bpf_map_lookup_elem(&sockets, &zero) ? XDP_PASS : XDP_DROP;
        }
        SEC("xdp") int without(struct xdp_md *ctx) { return XDP_TX; }"#;
    let Some(object) = compile(source) else { return };
    let error = refusal(&builder(&object).program("with"));
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_says(error, &["`sockets`", "sockmap"]);
    let outcomes = run_on_both(&builder(&object).program("without"), &[packet(&[])]);
    assert_eq!(outcomes[0].verdict(), Verdict::Tx);
}

#[test]
fn recursion() {
    let source = r#"
        static __noinline int fibonacci(int n) {
            return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); // here
        }
        SEC("xdp") int test(struct xdp_md *ctx) { return fibonacci(ctx->ingress_ifindex); }"#;
    let Some(error) = refusal_of(source) else { return };
    assert_says(error, &[&format!("test.c:{}", marked_line(source)), "fibonacci", "recursion"]);
}

#[test]
fn calls_that_nest_too_deep() {
    let Some(error) = refusal_of(&nested_calls(17)) else { return };
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert_says(error, &["more than 16 deep"]);
}

#[test]
fn a_map_past_the_memory_limit_loads_once_it_is_made_smaller() {
    let source = r#"
        struct page { char bytes[4096]; };
        MAP(pages, ARRAY, __u32, struct page, 1 << 21);
        SEC("xdp") int test(struct xdp_md *ctx) {
            __u32 key = 7;
            return bpf_map_lookup_elem(&pages, &key) ? XDP_PASS : XDP_DROP;
        }"#;
    let Some(object) = compile(source) else { return };
    assert_says(refusal(&builder(&object)), &["`pages`", "4 GiB", "max_entries"]);
    let outcomes = run_on_both(&builder(&object).map_size("pages", 8), &[packet(&[])]);
    assert_eq!(outcomes[0].verdict(), Verdict::Pass);
}

#[test]
fn damaged_instructions() {
    let source = r#"
        SEC("xdp") int test(struct xdp_md *ctx) {
            return 0x12345678;
        }"#;
    let Some(object) = compile(source) else { return };
    let original = [class::ALU32 | alu::MOV, 0, 0, 0, 0x78, 0x56, 0x34, 0x12];
    let at = object.windows(8).position(|bytes| bytes == original).unwrap();
    let mov = class::ALU64 | alu::MOV;
    let damages = [
        (at, [0xff, 0, 0, 0], "no eBPF instruction"),
        (at, [mov, 11, 0, 0], "no register r11"),
        (at, [mov, 10, 0, 0], "read-only"),
        (at, [Insn::JUMP, 0, 100, 0], "jump"),
        (at, [Insn::LDDW, 0, 0, 0], "second half"),
        (at + 8, [mov, 0, 0, 0], "without an exit"),
    ];
    for (at, bytes, says) in damages {
        let mut damaged = object.clone();
        damaged[at..at + 4].copy_from_slice(&bytes);
        let error = refusal(&builder(&damaged));
        assert_eq!(error.kind(), ErrorKind::BadFile, "{error}");
        assert_says(error, &[says]);
    }
}

#[test]
fn several_programs_and_none_named() {
    let source = r#"
        SEC("xdp") int first(struct xdp_md *ctx) { return XDP_DROP; }
        SEC("xdp") int second(struct xdp_md *ctx) { return XDP_TX; }
        SEC("socket") int third(struct __sk_buff *skb) { return 0; }"#;
    let Some(object) = compile(source) else { return };
    assert_says(refusal(&builder(&object)), &["several", "first, second"]);
    assert_says(refusal(&builder(&object).program("fourth")), &["fourth", "first, second"]);
    assert_says(
        refusal(&builder(&object).program("third")),
        &["not an XDP, tc or cgroup_skb program", "socket"],
    );
    let outcomes = run_on_both(&builder(&object).program("second"), &[packet(&[])]);
    assert_eq!(outcomes[0].verdict(), Verdict::Tx);
}

#[test]
fn a_capture_as_the_program() {
    for format in [Format::PCAP, Format::PCAPNG] {
        let capture = Writer::new(Vec::new(), format, Precision::Micro).unwrap().finish().unwrap();
        let error = Object::from_bytes(&capture).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadFile);
        assert_says(error, &["not an eBPF object", "capture"]);
    }
}

#[test]
fn a_missing_file_and_an_unknown_built_in() {
    let missing = Object::open("no/such/filter.o").unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Io);
    assert_says(missing, &["no/such/filter.o"]);
    let unknown = Object::builtin("cuont").unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::NotFound);
    assert_says(unknown, &["cuont", "count"]);
}
