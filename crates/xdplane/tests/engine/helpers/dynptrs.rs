//! Dynptrs and their slices. The VM's own tests run random calls on those of XDP.

use xdplane::check::Check;
use xdplane::trace::{Effect, Tracer};
use xdplane::{Engine, Object, Verdict};
use xdplane_testkit::KFUNCS;
use xdplane_testkit::random_dynptrs::{self, Manner};

use super::{E2BIG, EINVAL, Probe, input};
use crate::common::{assert_says, builder, compile, engines, kernel, run_on_both, words};

const DECLARATIONS: &str = r#"char memory[16], other[16];
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");"#;

/// The body has the dynptrs `d`, of the packet, and `e`, and the pointer `p`.
fn probe(section: &str, body: &str) -> Option<Probe> {
    let body = format!("dynptr d, e; volatile __u8 *p; bpf_dynptr_from_xdp(ctx, 0, &d);\n{body}");
    Probe::in_section(section, &format!("{KFUNCS}{DECLARATIONS}"), &body)
}

/// The body faults on its marked line if `a` is 1, and not if it is 0.
#[track_caller]
fn check_fault(body: &str, says: &str) {
    for section in ["xdp", "xdp.frags"] {
        let Some(probe) = probe(section, body) else { return };
        probe.check_fault(0, 1, &[says]);
    }
}

#[test]
fn a_forged_dynptr_faults() {
    for forgery in [
        "((volatile __u64 *)&e)[0] = (__u64)other",
        "((volatile __u8 *)&e)[8] = 200",
        "((volatile __u8 *)&e)[b + 11] = 1",
        "__builtin_memset(&e, 0, 16)",
        "e = d",
    ] {
        let body = format!(
            "bpf_dynptr_from_mem(memory, 16, 0, &e); if (a) {forgery};
            return bpf_dynptr_write(&e, 0, &b, 8, 0); // here\n"
        );
        check_fault(&body, "not a dynptr");
    }
}

#[test]
fn a_dynptr_is_a_local_variable_that_describes_a_map_value() {
    check_fault(
        "return bpf_dynptr_from_mem(memory, 16, 0, a ? (void *)other : &e); // here\n",
        "local variable",
    );
    check_fault(
        "return bpf_dynptr_from_mem(a ? (char *)&b : memory, 8, 0, &e); // here\n",
        "not in a map value",
    );
    check_fault("return bpf_dynptr_from_mem(memory, 16 + 99 * a, 0, &e); // here\n", "outside");
}

#[test]
fn a_slice_is_bounded() {
    let slice = "p = bpf_dynptr_slice(&d, 24, &b, 4);";
    check_fault(
        &format!("{slice} return p[3 + a]; // here\n"),
        "offset 4, outside the 4-byte slice",
    );
    check_fault(&format!("{slice} return p[-a]; // here\n"), "offset -1, outside the 4-byte slice");
    check_fault(&format!("{slice} if (a) *p = 1; // here\nreturn 0;"), "read-only slice");
    check_fault("p = bpf_dynptr_slice(&d, 64 * a, 0, 4); return *p; // here\n", "null pointer");
    let data = "bpf_dynptr_from_mem(memory, 16, 0, &e); p = bpf_dynptr_data(&e, 2, 2);";
    check_fault(&format!("{data} p[1 + a] = 1; // here\nreturn 0;"), "outside the 2-byte slice");
}

#[test]
fn a_slice_goes_stale_with_the_packet_or_its_own_record() {
    let body = "p = bpf_dynptr_slice(&d, 24, &b, 4); if (a) bpf_xdp_adjust_tail(ctx, 1);
        return *p; // here\n";
    check_fault(body, "get the slice again");
    let body = "dynptr f; bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &e); bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &f);
        p = bpf_dynptr_data(&e, 0, 8);
        bpf_xdp_adjust_tail(ctx, 1); bpf_ringbuf_submit_dynptr(a ? &e : &f, 0);
        *p = 1; // here
        bpf_ringbuf_submit_dynptr(&e, 0); return 0;";
    check_fault(body, "get the slice again");
}

#[test]
fn a_record_is_given_up_once() {
    let reserve = "bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &e);";
    let clone = "dynptr f; bpf_dynptr_clone(&e, &f); bpf_ringbuf_discard_dynptr(&f, 0);";
    check_fault(
        &format!("{reserve} {clone} return a ? bpf_dynptr_size(&e) : 0; // here\n"),
        "submitted or discarded",
    );
    check_fault(
        &format!("{reserve} // here\nif (!a) bpf_ringbuf_submit_dynptr(&e, 0); return 0;"),
        "record open",
    );
    check_fault(
        "if (a) bpf_ringbuf_submit_dynptr(&d, 0); // here\nreturn 0;",
        "not from bpf_ringbuf_reserve_dynptr",
    );
}

#[test]
fn records_of_any_size() {
    let body = "long error = bpf_ringbuf_reserve_dynptr(&ring, a, b, &e);
        bpf_dynptr_write(&e, 1, &c, 2, 0); bpf_ringbuf_submit_dynptr(&e, 0); return error;";
    let Some(probe) = probe("xdp", body) else { return };
    let cases = [
        ([3, 0, 0x201], 0),
        ([0; 3], 0),
        ([4096, 0, 0], EINVAL),
        ([1 << 24, 0, 0], E2BIG),
        ([8, 1, 0], EINVAL),
    ];
    let outcomes = probe.check_since((6, 4), &cases);
    let events = outcomes.iter().flat_map(|outcome| outcome.events()).map(|event| event.data());
    assert_eq!(events.collect::<Vec<_>>(), [&[0, 1, 2][..], &[]]);
}

/// The first buffer has 3,520 bytes, and a fragment 4,096.
#[test]
fn only_a_slice_across_buffers_is_a_copy_that_must_be_written_back() {
    let body = "__u8 buffer[4]; p = bpf_dynptr_slice_rdwr(&d, a, buffer, 4); if (!p) return -1;
        p[3] = 0; if (b && p == buffer) bpf_dynptr_write(&d, a, buffer, 4, 0); return p == buffer;";
    let Some(probe) = probe("xdp.frags", body) else { return };
    let cases = [(3516, 0), (3517, 1), (3520, 0), (7612, 0), (7613, 1), (7996, 0)];
    for writes_back in [0, 1] {
        let packets = cases.map(|(offset, _)| input(&[offset, writes_back], 8000));
        for (outcome, (offset, is_copy)) in
            run_on_both(&probe.builder(), &packets).iter().zip(cases)
        {
            let is_written = outcome.data()[offset as usize + 3] == 0;
            assert_eq!(
                (words(outcome.data())[0], is_written),
                (is_copy, is_copy == 0 || writes_back == 1),
                "{offset}"
            );
        }
    }
}

#[test]
fn a_copy_within_the_packet_may_overlap_across_buffers() {
    let Some(probe) = probe("xdp.frags", "return bpf_dynptr_copy(&d, a, &d, b, 600);") else {
        return;
    };
    let cases = [(3400, 3300), (3300, 3400), (3000, 2900), (2900, 3000)];
    let packets = cases.map(|(to, from)| input(&[to, from], 5000));
    for (outcome, (to, from)) in run_on_both(&probe.builder(), &packets).iter().zip(cases) {
        assert_eq!(
            outcome.data()[to as usize..][..600],
            packets[0][from as usize..][..600],
            "{from} to {to}"
        );
    }
}

#[test]
fn a_trace_shows_where_a_slice_is_and_what_a_write_changes() {
    let body = "p = bpf_dynptr_slice(&d, 24, 0, 4); if (!p) return 0; b = *p + 1;
        bpf_dynptr_write(&d, 30, &b, 1, 0); return bpf_dynptr_adjust(&d, 0, 99);";
    let Some(probe) = probe("xdp", body) else { return };
    let trace = Tracer::new().run(&mut probe.builder().build().unwrap(), input(&[], 64)).unwrap();
    let results =
        trace.steps.iter().flat_map(|step| &step.effects).filter_map(|effect| match effect {
            Effect::Call { result, .. } => result.as_deref(),
            _ => None,
        });
    assert_eq!(results.collect::<Vec<_>>(), ["0", "data+24", "0", "-34 (ERANGE)", "0"]);
    let write =
        |step: &&xdplane::trace::Step| format!("{:?}", step.effects).contains("bpf_dynptr_write");
    assert_says(format!("{:?}", trace.steps.iter().find(write).unwrap().effects), &["Packet"]);
}

#[test]
fn a_key_from_a_dynptr_is_in_network_order() {
    for get in
        ["bpf_dynptr_read(&key, 2, &d, 36, 0)", "key = *(__u16 *)bpf_dynptr_slice(&d, 36, 0, 2)"]
    {
        let source = format!(
            r#"{KFUNCS} MAP(m, HASH, __u16, __u8, 4);
            SEC("xdp") int test(struct xdp_md *ctx) {{
                dynptr d; __u16 key = 0; bpf_dynptr_from_xdp(ctx, 0, &d); {get};
                return bpf_map_lookup_elem(&m, &key) ? XDP_DROP : XDP_PASS;
            }}"#
        );
        let Some(object) = compile(&source) else { return };
        assert_eq!(
            builder(&object).build().unwrap().map("m").unwrap().parse_key("53").unwrap(),
            [0, 53],
            "{get}"
        );
    }
}

#[test]
fn a_failed_read_leaves_its_buffer_unwritten() {
    let body = "__u64 number; bpf_dynptr_read(&number, 8, &d, 24 + 64 * a, 0);
        if (number) // here
            bpf_get_prandom_u32();
        return 0;";
    let Some(probe) = probe("xdp", body) else { return };
    probe.check_fault(0, 1, &["never written"]);
}

#[test]
fn random_calls_on_socket_buffers() {
    for seed in xdplane_testkit::seeds(0..6) {
        let section = if seed % 3 == 0 { "cgroup_skb/ingress" } else { "tc" };
        let packets = random_dynptrs::packets(seed, 1500);
        for manner in [Manner::Verifiable, Manner::Reckless] {
            let source = random_dynptrs::source(seed, section, manner);
            let Some(object) = xdplane_testkit::compile(&source, &["-mcpu=v3"]) else { return };
            let builder = builder(&object).program("test");
            let [jit, interpreted] = engines(&builder).map(|mut engine| {
                let run = |packet| {
                    (engine.run(packet).unwrap(), engine.map(".bss").unwrap().get([0; 4]).unwrap())
                };
                packets.iter().map(run).collect::<Vec<_>>()
            });
            assert!(jit == interpreted, "seed {seed}:\n{source}");
            if manner == Manner::Verifiable
                && xdplane_testkit::linux_is_at_least(7, 3)
                && kernel::available().is_some()
            {
                let pair = &mut kernel::pair(&builder);
                packets
                    .chunks(1)
                    .for_each(|packet| kernel::assert_same(&kernel::compare(pair, packet)));
            }
        }
    }
}

#[test]
fn in_tc_only_a_write_to_the_packet_makes_its_slices_stale() {
    for (target, is_stale) in [("packet", true), ("local", false)] {
        for call in
            ["write(&it, 0, memory, 1, 0)", "memset(&it, 0, 1, 0)", "copy(&it, 0, &local, 1, 1)"]
        {
            let call = call.replace("it,", &format!("{target},"));
            let source = format!(
                r#"{KFUNCS} char memory[2];
                SEC("tc") int test(struct __sk_buff *ctx) {{
                    dynptr packet, local;
                    bpf_dynptr_from_skb(ctx, 0, &packet); bpf_dynptr_from_mem(memory, 2, 0, &local);
                    __u8 *byte = bpf_dynptr_slice(&packet, 30, 0, 1);
                    if (!byte) return 0;
                    return bpf_dynptr_{call} ?: *byte;
                }}"#
            );
            let Some(object) = compile(&source) else { return };
            let builder = builder(&object).program("test");
            let outcome = run_on_both(&builder, &[input(&[], 64)]).remove(0);
            assert_eq!(outcome.fault().is_some(), is_stale, "{call}");
            let found = Check::new(builder.clone()).kernel(false).run().unwrap().diagnostics;
            assert_eq!(
                found.first().map(|it| it.code),
                is_stale.then_some("stale-pointer"),
                "{call}"
            );
            let trace = Tracer::new().run(&mut builder.build().unwrap(), input(&[], 64)).unwrap();
            let last = trace
                .steps
                .iter()
                .flat_map(|step| &step.effects)
                .rfind(|it| matches!(it, Effect::Call { .. }));
            assert_says(format!("{last:?}"), &[call.split('(').next().unwrap(), "Some(\"0\")"]);
        }
    }
}

#[test]
fn tc_reads_and_writes_the_metadata_that_xdp_leaves() {
    let source = format!(
        r#"{KFUNCS} SEC("xdp") int mark(struct xdp_md *ctx) {{
            bpf_xdp_adjust_meta(ctx, -8);
            __u8 *metadata = (void *)(long)ctx->data_meta;
            if ((void *)(metadata + 8) <= DATA) metadata[6] = 7;
            return XDP_PASS;
        }}
        SEC("tc/ingress") int read(struct __sk_buff *ctx) {{
            dynptr metadata; __u8 byte = 9;
            bpf_dynptr_from_skb_meta(ctx, 0, &metadata);
            bpf_dynptr_write(&metadata, 7, &byte, 1, 0);
            __u8 *last = bpf_dynptr_slice(&metadata, 6, 0, 2);
            if (last && bpf_dynptr_read(&byte, 1, &metadata, 8, 0))
                ctx->mark = bpf_dynptr_size(&metadata) * 100 + last[0] * 10 + last[1];
            return 0;
        }}"#
    );
    let Some(object) = compile(&source) else { return };
    assert_eq!(run_on_both(&builder(&object), &[input(&[], 64)])[0].mark(), 879);
}

#[test]
fn the_option_parser_of_linux_agrees_with_its_twin() {
    let Some(folder) = xdplane_testkit::corpus_6_12("") else { return };
    let options = [1, 1, 8, 10, 0, 0, 0, 0, 0, 0, 0, 0, 253, 6, 1, 2, 3, 4, 0, 0];
    let packet = [&[0; 66][..], &[10 << 4], &[0; 7], &options, &[0; 40]].concat();
    for name in ["test_parse_tcp_hdr_opt.o", "test_parse_tcp_hdr_opt_dynptr.o"] {
        let builder = Engine::builder(&Object::open(folder.join(name)).unwrap());
        let outcomes = run_on_both(&builder, &[&packet[..70], &packet[..]]);
        assert_eq!(
            [outcomes[0].verdict(), outcomes[1].verdict()],
            [Verdict::Drop, Verdict::Pass],
            "{name}"
        );
    }
}
