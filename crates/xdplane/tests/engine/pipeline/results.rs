//! What a tc program asks for besides its verdict, in the engine and in the kernel.

use xdplane::unstable::bench::{EngineLoop, PacketLoop};
use xdplane::{Backend, Direction, Hook, Outcome, Verdict};

use crate::common::kernel::{self, all_backends};
use crate::common::{assert_says, builder, compile};

/// The first byte chooses what it does.
const REQUESTS: &str = r#"
    SEC("tc/ingress") int ask(struct __sk_buff *ctx) {
        PACKET(__u8, bytes, 1);
        struct bpf_redir_neigh hop = { .nh_family = 2, .ipv4_nh = 0x090200c0 };
        struct bpf_tunnel_key key = { .tunnel_id = 7, .remote_ipv4 = 0xc0000201, .tunnel_ttl = 9 };
        __u32 option = 0x04030201;
        switch (bytes[0]) {
        case 0: return bpf_redirect(70000, 0);
        case 1: bpf_redirect(70001, BPF_F_INGRESS); bpf_redirect(5, 1 << 9); return 7;
        case 2: return bpf_redirect_peer(70002, 0);
        case 3: return bpf_redirect_neigh(70003, &hop, sizeof hop, 0);
        case 4: return bpf_redirect_neigh(70004, 0, 0, 0);
        case 5:
            bpf_skb_set_tunnel_key(ctx, &key, sizeof key, BPF_F_ZERO_CSUM_TX);
            return bpf_skb_set_tunnel_opt(ctx, &option, sizeof option);
        case 6:
            bpf_clone_redirect(ctx, 70006, 0);
            bpf_skb_change_tail(ctx, 33, 0);
            bpf_clone_redirect(ctx, 70007, BPF_F_INGRESS);
            return bpf_clone_redirect(ctx, 0, 0);
        default: ctx->tstamp = 1ULL << 40; return 0;
        }
    }"#;

fn describe(outcome: &Outcome) -> String {
    let mut parts = vec![outcome.code().unwrap().to_string()];
    parts.extend(outcome.redirect().map(ToString::to_string));
    parts.extend(outcome.tunnel().map(ToString::to_string));
    parts.extend(outcome.clones().iter().map(ToString::to_string));
    parts.extend((outcome.tstamp() != 0).then(|| format!("at {}", outcome.tstamp())));
    parts.join("; ")
}

#[test]
fn redirects_tunnels_clones_and_times_are_reported_alike() {
    let Some(object) = compile(REQUESTS) else { return };
    let packets = Vec::from_iter((0..8).map(|choice| [choice; 61]));
    for backend in all_backends() {
        let outcomes =
            builder(&object).backend(backend).build().unwrap().run_batch(&packets).unwrap();
        let expected = [
            "7; interface 70000",
            "7; the ingress of interface 70001",
            "7; the peer of interface 70002",
            "7; a neighbour on interface 70003, via 192.0.2.9",
            "7; a neighbour on interface 70004",
            "0; id 7 to 192.0.2.1, ttl 9, flags 2, options 01020304",
            "-22; 61 bytes to interface 70006; 33 bytes to the ingress of interface 70007",
            "0; at 1099511627776",
        ];
        assert_eq!(Vec::from_iter(outcomes.iter().map(describe)), expected, "{backend}");
        assert_eq!(outcomes[6].clones()[0].data, packets[6]);
    }
    let other = compile(&REQUESTS.replace("id = 7", "id = 8").replace("70007", "3")).unwrap();
    let comparison =
        kernel::compare(&mut [&object, &other].map(|it| builder(it).build().unwrap()), &packets);
    let fields =
        comparison.differences().iter().map(|it| (it.packet().unwrap(), &*it.changes()[0].field));
    assert_eq!(Vec::from_iter(fields), [(6, "tunnel"), (7, "clone 2")]);
}

#[test]
fn the_kernel_backend_says_where_a_test_run_is_not_a_live_host() {
    let (Some(object), Some(())) = (compile(REQUESTS), kernel::available()) else { return };
    let mut engine = builder(&object).backend(Backend::Kernel).build().unwrap();
    let with_type = |ether_type: [u8; 2], len| [&[7; 12][..], &ether_type, &vec![0; len]].concat();
    let tagged = engine.run(with_type([0x81, 0], 50)).unwrap();
    assert_says(&tagged.unknowns()[0], &["VLAN tag"]);

    let short = with_type([8, 0], 19);
    let comparison = kernel::compare(&mut kernel::pair(&builder(&object)), &[short, vec![7; 60]]);
    assert_eq!((comparison.packets(), comparison.skipped()), (1, 1));
    assert_says(comparison.not_compared().concat(), &["inside their IP header"]);

    let timed = EngineLoop::fresh(engine, &[vec![6; 60]]);
    assert_says(timed.unwrap_err(), &["bpf_clone_redirect"]);
}

#[test]
fn a_pipeline_is_timed_on_the_same_work_in_each_backend() {
    let source = r#"
        SEC("xdp") int front(struct xdp_md *ctx) { PACKET(__u8, bytes, 1); return bytes[0]; }
        SEC("tc") int grow(struct __sk_buff *ctx) { return bpf_skb_change_tail(ctx, ctx->len + 10, 0) - 1; }
        SEC("tc/egress") int out(struct __sk_buff *ctx) { return 2; }"#;
    let Some(object) = compile(source) else { return };
    let (packets, marks) =
        ([vec![1; 60], vec![2; 60], vec![2; 60]], [None, None, Some(Direction::Egress)]);
    for backend in all_backends() {
        let engine =
            builder(&object).hook("grow", Hook::TcIngress).backend(backend).build().unwrap();
        let mut timed = EngineLoop::directed(engine, &packets, &marks).unwrap();
        for _ in 0..2 {
            let results = timed.results(0..3).unwrap().into_iter();
            let results = results.map(|(code, bytes)| (Verdict::from_code(code), bytes.len()));
            assert_eq!(
                Vec::from_iter(results),
                [(Verdict::Drop, 60), (Verdict::Pass, 70), (Verdict::Drop, 60)]
            );
            assert!(
                !timed.run(0..3).unwrap().is_zero() && timed.run_harness(0..3).unwrap().is_some()
            );
        }
    }
}
