//! Chains at and past what Linux allows one program.

use xdplane::Verdict::{Aborted, Drop, Pass, Redirect, Tx};
use xdplane::{Backend, Engine, EngineBuilder, ErrorKind, Object, Stage};

use super::{chain, everywhere, stages};
use crate::common::{
    assert_says, builder, builtin, compile, compile_with, kernel, packet, refusal, traffic,
};

/// Every member runs and passes, in the engine and in Linux.
#[track_caller]
fn all_pass(members: impl IntoIterator<Item = EngineBuilder>) {
    for mut engine in everywhere(&chain(members)) {
        assert_eq!(engine.run(packet(&[])).unwrap().verdict(), Pass);
        assert!(stages(&engine, |stage| stage.verdict(Pass)).iter().all(|&count| count == 1));
        assert_eq!(engine.notes(), [""; 0]);
    }
}

#[test]
fn thirty_two_real_programs_do_the_same_in_linux() {
    const PROGRAMS: [&str; 16] = [
        "samples/xdp1_kern.o:xdp_prog1",
        "samples/xdp2_kern.o:xdp_prog1",
        "samples/xdp_rxq_info_kern.o:xdp_prognum0",
        "samples/xdp_tx_iptunnel_kern.o:_xdp_tx_iptunnel",
        "samples/xdp_adjust_tail_kern.o:_xdp_icmp",
        "samples/xdp_redirect_cpu.bpf.o:xdp_prognum5_lb_hash_ip_pairs",
        "selftests/test_xdp.o:_xdp_tx_iptunnel",
        "selftests/test_xdp_loop.o:_xdp_tx_iptunnel",
        "selftests/test_xdp_noinline.o:balancer_ingress_v4",
        "selftests/test_xdp_noinline.o:balancer_ingress_v6",
        "selftests/test_xdp_vlan.o:xdp_prognum2",
        "selftests/xdpwall.o:edgewall",
        "selftests/xdping_kern.o:xdping_server",
        "xdp-tools/xdpfilt_alw_all.o:xdpfilt_alw_all",
        "xdp-tools/xdpfilt_dny_ip.o:xdpfilt_dny_ip",
        "xdp-tools/xsk_def_xdp_prog.o:xsk_def_prog",
    ];
    let (Some(folder), Some(())) = (xdplane_testkit::corpus(""), kernel::available()) else {
        return;
    };
    let members = PROGRAMS.iter().cycle().take(32).map(|program| {
        let (file, function) = program.split_once(':').unwrap();
        let member = Engine::builder(&Object::open(folder.join(file)).unwrap()).program(function);
        let is_unsized = file.contains("redirect_cpu");
        let member = if is_unsized { member.map_size("cpus_available", 64) } else { member };
        member.chain_on([Aborted, Drop, Pass, Tx, Redirect])
    });
    let mut engines = kernel::pair(&chain(members));
    kernel::assert_same(&kernel::compare(&mut engines, &traffic::generated(300, 50)));
    assert_eq!(engines[0].stages().unwrap(), engines[1].stages().unwrap());
    assert_eq!(stages(&engines[1], Stage::packets), [300; 32]);
}

#[test]
fn a_chain_has_up_to_256_members() {
    all_pass(vec![builtin("pass"); 256]);
    let error = refusal(&chain(vec![builtin("pass"); 257]));
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert_says(error, &["programs in a chain", "256"]);
}

/// A program that looks into `count` maps of its own.
fn with_maps(count: usize) -> Option<Vec<u8>> {
    let maps: String = (0..count).map(|n| format!("MAP(m{n}, ARRAY, __u32, __u64, 1);")).collect();
    let uses: String = (0..count).map(|n| format!("&& bpf_map_lookup_elem(&m{n}, &key)")).collect();
    compile(&format!(
        r#"{maps} SEC("xdp") int many(struct xdp_md *ctx) {{
            __u32 key = 0;
            return 1 {uses} ? XDP_PASS : XDP_DROP;
        }}"#
    ))
}

#[test]
fn members_may_have_more_maps_than_one_program() {
    let Some(few) = with_maps(5) else { return };
    all_pass(vec![builder(&few); 32]);
    let most = builder(&with_maps(64).unwrap());
    all_pass([builder(&few), most.clone(), builder(&few)]);
    let Some(()) = kernel::available() else { return };
    let error = chain(vec![most; 34]).backend(Backend::Kernel).build().unwrap_err();
    assert_says(error, &["needs 34 tail calls"]);
}

#[test]
fn a_member_may_use_the_whole_stack_and_every_frame() {
    let source = r#"
        #define CALLS(name, callee) static __noinline int name(int n) { return callee(n + 1) + 1; }
        static __noinline int f7(volatile int n) { return n; }
        CALLS(f6, f7) CALLS(f5, f6) CALLS(f4, f5) CALLS(f3, f4) CALLS(f2, f3) CALLS(f1, f2)
        SEC("xdp") int deep(struct xdp_md *ctx) { return f1(ctx->rx_queue_index) - 10; }
        SEC("xdp") int wide(struct xdp_md *ctx) {
            volatile __u64 all[64];
            all[0] = all[63] = 1;
            return all[0] + all[63];
        }"#;
    let Some(object) = compile(source) else { return };
    all_pass(["deep", "wide", "deep"].map(|name| builder(&object).program(name)));
}

/// Only where the verifier follows a loop round by round does this need more than one part.
#[test]
fn members_may_together_outlast_the_verifier() {
    let source = r#"SEC("xdp") int slow(struct xdp_md *ctx) {
        __u32 sum = ctx->rx_queue_index;
        for (int round = 0; round < 3000; round++)
            asm volatile(".rept 120\n %0 += 1\n .endr" : "+r"(sum));
        return XDP_PASS;
    }"#;
    let Some(object) = compile(source) else { return };
    all_pass(vec![builder(&object); 3]);
}

#[test]
fn each_member_brings_its_own_fuel() {
    let source = r#"SEC("xdp") int spins(struct xdp_md *ctx) {
        for (volatile int round = 0; round < 600000; round++) {}
        return XDP_PASS;
    }"#;
    let Some(object) = compile(source) else { return };
    let twice = builder(&object).then(builder(&object));
    assert_eq!(twice.clone().build().unwrap().run(packet(&[])).unwrap().verdict(), Pass);
    assert!(twice.fuel(1_000_000).build().unwrap().run(packet(&[])).unwrap().fault().is_some());
}

#[test]
fn members_need_no_btf() {
    let source = r#"
        static int calls;
        static __attribute__((noinline)) int next(int by) { return calls += by; }
        __attribute__((section("prog"), used)) int bare(void *ctx) { return next(!!ctx) + 1; }"#;
    let Some(bare) = xdplane_testkit::compile(source, &["-g0"]) else { return };
    all_pass([builder(&bare), builtin("flows"), builder(&bare)]);
}

#[test]
fn each_member_keeps_its_own_licence() {
    let source = r#"
        static long (*const gpl_only)(void *, void *, __u64, void *, __u64) = (void *)25;
        struct { __uint(type, 4); __uint(key_size, 4); __uint(value_size, 4); } out SEC(".maps");
        char licence[] SEC("license") = NAME;
        SEC("xdp") int quiet(struct xdp_md *ctx) { return XDP_PASS; }
        SEC("xdp") int sends(struct xdp_md *ctx) { gpl_only(ctx, &out, 0, &(int){0}, 4); return XDP_PASS; }"#;
    let licensed = |name: &str| {
        let flags = ["-include", "linux/bpf.h", "-include", "bpf/bpf_helpers.h"];
        xdplane_testkit::compile(&source.replace("NAME", name), &flags)
    };
    let (Some(free), Some(())) = (licensed("\"GPL\""), kernel::available()) else { return };
    let closed = licensed("\"Proprietary\"").unwrap();
    let sends = builder(&free).program("sends");
    all_pass([builder(&closed).program("quiet"), sends.clone()]);
    let borrows = sends.then(builder(&closed).program("sends")).backend(Backend::Kernel);
    assert_says(borrows.build().unwrap_err().verifier_log().unwrap(), &["GPL"]);
}

#[test]
fn linux_refuses_a_chain_by_the_member_at_fault() {
    let source = r#"SEC("xdp") int careless(struct xdp_md *ctx) { return *(char *)DATA; }"#;
    let (Some(object), Some(())) = (compile_with(source, &[]), kernel::available()) else { return };
    let members = [builtin("flows"), builder(&object), builtin("drop")];
    let error = chain(members).backend(Backend::Kernel).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
    assert_says(error, &["`careless`", "test.c:1"]);
}

#[test]
fn a_program_for_a_devmap_is_no_member() {
    let source = r#"SEC("xdp/devmap") int egress(struct xdp_md *ctx) { return XDP_PASS; }"#;
    let Some(object) = compile(source) else { return };
    assert_says(refusal(&builtin("pass").then(builder(&object))), &["`egress`", "xdp/devmap"]);
}
