//! XDP and tc programs together, on one set of maps.

mod context;
mod results;
mod selection;

use etherparse::PacketBuilder;
use xdplane::replay::{Input, Replay};
use xdplane::trace::{Effect, Tracer};
use xdplane::{Backend, Direction, Engine, Hook, Verdict};

use crate::common::kernel::{self, all_backends};
use crate::common::{BACKENDS, assert_says, builder, compile};

/// XDP admits a packet only from a port to which egress has sent one. Ingress counts what it gets.
const FIREWALL: &str = r#"
    MAP(open, HASH, __u16, __u32, 4096);
    __u64 arrivals;
    SEC("xdp") int admit(struct xdp_md *ctx) {
        PACKET(__u16, words, 19);
        __u16 port = words[17];
        return bpf_map_delete_elem(&open, &port) ? XDP_DROP : XDP_PASS;
    }
    SEC("tcx/egress") int remember(struct __sk_buff *ctx) {
        PACKET(__u16, words, 19);
        __u16 port = words[18];
        __u32 one = 1;
        return bpf_map_update_elem(&open, &port, &one, 0);
    }
    SEC("tc/ingress") int count(struct __sk_buff *ctx) { __sync_fetch_and_add(&arrivals, 1); return -1; }"#;

const HOST: &str = "10.0.0.1";

/// A request to a port of one of many peers, and its reply.
fn exchange(port: u16) -> [Vec<u8>; 2] {
    let (host, peer) = ([10, 0, 0, 1], [192, 0, 2, port as u8]);
    [(host, peer, 7, port), (peer, host, port, 7)].map(|(source, destination, from, to)| {
        let (mut frame, ethernet) = (Vec::new(), PacketBuilder::ethernet2([2; 6], [4; 6]));
        ethernet.ipv4(source, destination, 64).udp(from, to).write(&mut frame, &[0; 20]).unwrap();
        frame
    })
}

/// For each port: an early reply, the request, the reply, and a repeat of that.
fn conversation(ports: u16) -> Input {
    let packets = (1..=ports)
        .map(exchange)
        .flat_map(|[request, reply]| [reply.clone(), request, reply.clone(), reply]);
    kernel::input(&Vec::from_iter(packets)).local(HOST).unwrap()
}

fn replay(
    engine: &mut Engine,
    input: Input,
) -> Vec<(Option<Direction>, Option<Verdict>, Option<i32>)> {
    let mut results = Vec::new();
    let replay = Replay::new(input).on_packet(|packet| {
        results.push((packet.direction(), packet.verdict(), packet.code()));
        Ok(())
    });
    replay.run(engine).unwrap();
    results
}

#[test]
fn a_reply_is_admitted_only_after_its_request() {
    let Some(object) = compile(FIREWALL) else { return };
    let refused = (Some(Direction::Ingress), Some(Verdict::Drop), None);
    let sent = (Some(Direction::Egress), Some(Verdict::Pass), Some(0));
    let admitted = (Some(Direction::Ingress), Some(Verdict::Pass), Some(-1));
    let engines = all_backends().into_iter().map(|backend| (backend, 1)).chain([(Backend::Jit, 4)]);
    for (backend, workers) in engines {
        let mut engine = builder(&object).backend(backend).workers(workers).build().unwrap();
        assert_eq!(
            replay(&mut engine, conversation(200)),
            [refused, sent, admitted, refused].repeat(200)
        );
        assert_eq!(engine.global("arrivals").unwrap(), 200_u64.to_le_bytes());
        let stages = engine.stages().unwrap();
        let counts =
            stages.iter().map(|it| (it.name(), it.hook(), it.packets(), it.verdict(Verdict::Pass)));
        assert_eq!(
            Vec::from_iter(counts),
            [
                ("admit", Hook::Xdp, 600, 200),
                ("count", Hook::TcIngress, 200, 200),
                ("remember", Hook::TcEgress, 200, 200)
            ]
        );
    }
}

#[test]
fn a_packet_meets_every_program_before_the_next_starts() {
    let source = r#"
        __u8 turn;
        struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } turns SEC(".maps");
        #define NOTE(at) PACKET(__u8, bytes, 3); bytes[at] = ++turn; bpf_ringbuf_output(&turns, &turn, 1, 0)
        SEC("xdp") int first(struct xdp_md *ctx) { NOTE(0); return XDP_PASS; }
        SEC("tc/ingress") int second(struct __sk_buff *ctx) { NOTE(1); return -1; }
        SEC("tc/ingress") int third(struct __sk_buff *ctx) { NOTE(2); return 0; }"#;
    let Some(object) = compile(source) else { return };
    for backend in all_backends() {
        let outcomes =
            builder(&object).backend(backend).build().unwrap().run_batch([[0; 60]; 3]).unwrap();
        for (outcome, turns) in outcomes.iter().zip([[1, 2, 3], [4, 5, 6], [7, 8, 9]]) {
            assert_eq!(outcome.data()[..3], turns, "{backend}");
            assert_eq!(Vec::from_iter(outcome.events().iter().map(|event| event.data()[0])), turns);
        }
    }
}

#[test]
fn only_minus_one_leads_to_the_next_program_which_sees_the_same_buffer() {
    let source = r#"
        SEC("tc") int late(struct __sk_buff *ctx) { ctx->priority = ctx->mark + ctx->cb[4]; return 2; }
        SEC("tc") int early(struct __sk_buff *ctx) {
            PACKET(signed char, bytes, 1);
            ctx->mark = 30;
            ctx->cb[4] = 4;
            return bytes[0];
        }"#;
    let Some(object) = compile(source) else { return };
    let builder = builder(&object).hook("early", Hook::TcEgress).hook("late", Hook::TcEgress);
    for backend in all_backends() {
        let mut engine = builder.clone().backend(backend).build().unwrap();
        let results = [-1_i8, 0, 3, 4, 7].map(|code| {
            let outcome = engine.run([code as u8; 60]).unwrap();
            (outcome.code().unwrap(), outcome.verdict(), outcome.priority())
        });
        let (drop, pass) = (Verdict::Drop, Verdict::Pass);
        assert_eq!(
            results,
            [(2, drop, 34), (0, pass, 0), (3, pass, 0), (4, drop, 0), (7, Verdict::Redirect, 0)]
        );
        let unseen = engine.run_in(Direction::Ingress, [0xff; 60]).unwrap();
        assert_eq!((unseen.verdict(), unseen.code(), unseen.mark()), (pass, None, 0));
    }
}

#[test]
fn tc_gets_the_packet_and_the_metadata_that_xdp_leaves() {
    let source = r#"
        SEC("xdp") int tag(struct xdp_md *ctx) {
            if (bpf_xdp_adjust_head(ctx, 4) || bpf_xdp_adjust_meta(ctx, -4)) return XDP_DROP;
            __u32 *meta = (void *)(long)ctx->data_meta;
            if ((void *)(meta + 1) > DATA) return XDP_DROP;
            *meta = 100 * ctx->ingress_ifindex + ctx->rx_queue_index;
            return XDP_PASS;
        }
        SEC("tcx/ingress") int read(struct __sk_buff *ctx) {
            __u32 *meta = (void *)(long)ctx->data_meta;
            if ((void *)(meta + 1) > DATA) return 2;
            ctx->mark = *meta;
            ctx->priority = 100 * ctx->ifindex + ctx->queue_mapping;
            return bpf_skb_change_tail(ctx, ctx->len + 1000, 0);
        }"#;
    let Some(object) = compile(source) else { return };
    for backend in BACKENDS {
        let mut engine = builder(&object).ifindex(7).queue(3).backend(backend).build().unwrap();
        for outcome in engine.run_batch([[9; 60]; 40]).unwrap() {
            assert_eq!((outcome.code(), outcome.mark(), outcome.priority()), (Some(0), 703, 704));
            assert_eq!(outcome.data(), [&[9; 56][..], &[0; 1000]].concat());
        }
    }
}

#[test]
fn a_fault_belongs_to_its_packet_and_its_program() {
    let source = r#"
        SEC("xdp") int outer(struct xdp_md *ctx) { return XDP_PASS; }
        SEC("tc/ingress") int inner(struct __sk_buff *ctx) { return ((__u8 *)DATA)[70]; }"#;
    let Some(object) = compile(source) else { return };
    for backend in BACKENDS {
        let chain = builder(&object).then(crate::common::builtin("pass"));
        let mut engine = chain.backend(backend).build().unwrap();
        let outcomes = engine.run_batch([&[0; 80][..], &[0; 60], &[0; 80]]).unwrap();
        let results =
            outcomes.iter().map(|it| (it.code(), it.fault().and_then(|fault| fault.line())));
        assert_eq!(Vec::from_iter(results), [(Some(0), None), (None, Some(3)), (Some(0), None)]);
        let stages = engine.stages().unwrap();
        let counts = stages.iter().map(|it| (it.packets(), it.verdict(Verdict::Aborted)));
        assert_eq!(Vec::from_iter(counts), [(3, 0), (3, 0), (3, 1)]);
    }
}

#[test]
fn a_comparison_follows_each_packet_through_its_programs() {
    let Some(object) = compile(FIREWALL) else { return };
    let other = compile(&FIREWALL.replace("return -1", "return 0")).unwrap();
    let [mut left, mut right] = [&object, &other].map(|object| builder(object).build().unwrap());
    let comparison = xdplane::diff::Diff::new(conversation(5)).run(&mut left, &mut right).unwrap();
    assert_eq!(comparison.differing_packets(), 5);
    assert_eq!(comparison.differences()[0].changes()[0].to_string(), "code: -1 -> 0");

    let Some(()) = kernel::available() else { return };
    let [mut left, mut right] = kernel::pair(&builder(&object));
    let comparison = xdplane::diff::Diff::new(conversation(5)).run(&mut left, &mut right).unwrap();
    kernel::assert_same(&comparison);
    assert_eq!(comparison.verdict(Verdict::Pass), 10);
}

#[test]
fn a_trace_shows_what_each_program_returns() {
    let Some(object) = compile(FIREWALL) else { return };
    let (mut engine, [request, reply]) = (builder(&object).build().unwrap(), exchange(53));
    let mut endings = |direction, packet| {
        let trace = Tracer::new().run_in(&mut engine, direction, packet).unwrap();
        let effects = trace.steps.into_iter().flat_map(|step| step.effects);
        Vec::from_iter(effects.filter(|it| matches!(it, Effect::Verdict(_) | Effect::Code(_))))
    };
    assert_eq!(endings(Direction::Egress, request), [Effect::Code(0)]);
    assert_eq!(
        endings(Direction::Ingress, reply),
        [Effect::Verdict(Verdict::Pass), Effect::Code(-1)]
    );
}

#[test]
fn a_local_address_is_an_ip_address_a_prefix_or_a_mac_address() {
    let Some(object) = compile(FIREWALL) else { return };
    let [request, reply] = exchange(53);
    let tagged = [&request[..12], &[0x81, 0, 0, 5], &request[12..]].concat();
    let arp = [&request[..12], &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1], &[2; 6], &[10, 0, 0, 1], &[0; 28]]
        .concat();
    let other_mac = [&reply[..6], &[2, 0xab, 0, 0, 0, 1], &reply[12..]].concat();
    let packets = [request, tagged, arp, reply, other_mac];
    for (source, outgoing) in [
        ("10.0.0.1", [true, true, true, false, false]),
        ("10.0.0.77/8", [true, true, true, false, false]),
        ("02:AB:00:00:00:01", [false, false, false, false, true]),
        ("::/0", [false; 5]),
    ] {
        let results = replay(
            &mut builder(&object).build().unwrap(),
            kernel::input(&packets).local(source).unwrap(),
        );
        assert_eq!(
            Vec::from_iter(results.iter().map(|it| it.0 == Some(Direction::Egress))),
            outgoing,
            "{source}"
        );
    }
    for wrong in ["", "eth0", "10.0.0.0/33", "02:00:00:00:00", "2:0:0:0:0:1"] {
        assert_says(kernel::input(&packets).local(wrong).err().unwrap(), &["is not an IP address"]);
    }
}
