//! `struct __sk_buff` and its socket.

use xdplane::Backend;

use super::{
    DESTINATION, SOURCE, assert_linux_agrees, assorted, filter, filter_after, ipv4, ipv6, reported,
};
use crate::common::{assert_says, builder, compile, kernel, run_on_both};

#[test]
fn every_field_is_that_of_linux() {
    let fields = "len pkt_type mark queue_mapping protocol vlan_present vlan_tci vlan_proto priority \
        ingress_ifindex ifindex tc_index cb[0] cb[4] hash napi_id family remote_ip4 local_ip4 \
        remote_ip6[0] remote_ip6[3] local_ip6[0] local_ip6[3] remote_port local_port tstamp \
        gso_segs gso_size hwtstamp";
    let of_socket = "bound_dev_if family type protocol mark priority src_ip4 src_ip6[1] src_port \
        dst_port dst_ip4 dst_ip6[2] state rx_queue_mapping";
    let reports = |of: &str, fields: &str| -> String {
        fields.split_whitespace().map(|field| format!("report({of}->{field});")).collect()
    };
    let body = format!(
        "{} report(DATA_END - DATA);
         ctx->cb[0] = ctx->cb[4] = ctx->mark = ctx->len; ctx->priority = 5; ctx->tstamp = 9;
         struct bpf_sock *sk = ctx->sk;
         if (!sk || !(sk = bpf_sk_fullsock(sk))) return 0;
         {} return 1;",
        reports("ctx", fields),
        reports("sk", of_socket)
    );
    let Some(object) = filter("ingress", &body) else { return };
    assert_linux_agrees(&object, &assorted());
    let padded = &run_on_both(&builder(&object), &assorted())[0];
    assert_eq!((reported(padded)[0], padded.mark(), padded.priority()), (28, 28, 5));
}

/// Every size at every offset, in one object: the engine faults just where the verifier refuses.
#[test]
fn accesses_are_allowed_just_where_linux_allows_them() {
    let Some(()) = kernel::available() else { return };
    let bases = [
        ("", 196, false),
        ("", 196, true),
        ("at = ctx->sk; if (!at) return 1;", 84, false),
        ("at = ctx->sk; if (!at || !(at = bpf_sk_fullsock(at))) return 1;", 84, false),
    ];
    let mut cases = Vec::new();
    for (prepare, len, writes) in bases {
        for (offset, size) in (0..len).flat_map(|offset| [1, 2, 4, 8].map(|size| (offset, size))) {
            let place = format!("*(u{} *)(%0 + {offset})", 8 * size);
            let access =
                if writes { format!("r0 = 0; {place} = r0") } else { format!("r0 = {place}") };
            // One that is not aligned, here and there, stands for them all.
            if offset % size == 0 && (size > 1 || offset % 4 < 2) || offset == 50 {
                cases.push(format!(
                    r#"void *at = ctx; {prepare} asm volatile("{access}" :: "r"(at) : "r0");"#
                ));
            }
        }
    }
    let program = |(index, case)| {
        format!(
            "SEC(\"cgroup_skb/egress\") int f{index}(struct __sk_buff *ctx) {{ {case} return 1; }}\n"
        )
    };
    let source: String = cases.iter().enumerate().map(program).collect();
    let Some(object) = compile(&source) else { return };
    let (all, parsed) = (builder(&object), xdplane_object::Object::parse(&object).unwrap());
    let mut allowed = 0;
    for (index, case) in cases.iter().enumerate() {
        let code = parsed.link(index).unwrap();
        let code = [xdplane_object::LinkedProgram { lines: vec![], functions: vec![], ..code }];
        let linux = xdplane_kernel::Loaded::from_linked(&code, &[], Default::default()).is_ok();
        let backend = if index % 8 == 0 { Backend::Jit } else { Backend::Interpreter };
        let mut engine = all.clone().program(&code[0].name).backend(backend).build().unwrap();
        assert_eq!(engine.run(ipv4(17, &[])).unwrap().fault().is_none(), linux, "{case}");
        allowed += usize::from(linux);
    }
    assert!((200..cases.len() - 200).contains(&allowed), "{allowed} of {}", cases.len());
}

#[test]
fn a_forbidden_access_says_what_is_allowed() {
    for (body, part) in [
        ("ctx->len = 1;", "can write only mark, priority, cb and tstamp"),
        ("report(ctx->data_meta);", "offset 140 of __sk_buff"),
        ("report(ctx->sk->protocol);", "bpf_sk_fullsock"),
        ("if (DATA + 1 <= DATA_END) *(char *)DATA = 1;", "a cgroup_skb program can only read"),
        ("bpf_skb_load_bytes(ctx, 0, DATA, 1);", "a cgroup_skb program can only read"),
        ("report(((char *)DATA)[24]);", "past the end of the 24-byte packet"),
        ("report(((char *)DATA)[-1]);", "before the start"),
    ] {
        let Some(object) = filter("ingress", &format!("{body} return 1;")) else { return };
        let outcome = &run_on_both(&builder(&object), &[ipv4(17, &[])])[0];
        assert_says(outcome.fault().expect(body), &["test.c:4", part]);
        assert_eq!(outcome.data(), ipv4(17, &[]));
    }
}

#[test]
fn the_socket_is_the_one_that_the_packet_implies() {
    let body = "struct bpf_sock *sk = bpf_sk_fullsock(ctx->sk);
        report(ctx->local_ip4); report(ctx->local_ip6[0]); report(ctx->local_port);
        report(__builtin_bswap32(ctx->remote_port)); report(sk->protocol); report(sk->state);
        return 1;";
    let [source, destination] = [SOURCE, DESTINATION].map(|at| u32::from_le_bytes(at).into());
    let syn = ipv4(6, &[0, 0, 0, 0, 0, 0, 0, 0, 0x50, 2]);
    let packets = [ipv4(17, &[]), ipv6(17, &[]), syn];
    let received = [
        [destination, 0, 53, 1000, 17, 1],
        [0, 0x0202_0202, 53, 1000, 17, 1],
        [destination, 0, 53, 0, 6, 10],
    ];
    let sent = [
        [source, 0, 1000, 53, 17, 1],
        [0, 0x0101_0101, 1000, 53, 17, 1],
        [source, 0, 1000, 53, 6, 2],
    ];
    for (direction, expected) in [("ingress", received), ("egress", sent)] {
        let Some(object) = filter(direction, body) else { return };
        let outcomes = run_on_both(&builder(&object), &packets);
        assert_eq!(outcomes.iter().map(reported).collect::<Vec<_>>(), expected, "{direction}");
    }
}

#[test]
fn a_tail_call_keeps_the_context() {
    let second = r#"SEC("cgroup_skb/egress") int second(struct __sk_buff *ctx) {
            ctx->mark = ctx->cb[1] + ctx->len; return 3;
        }
        struct {
            __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __uint(key_size, 4);
            __array(values, int (void *));
        } jumps SEC(".maps") = { .values = { (void *)second } };"#;
    let body = "ctx->cb[1] += 100; bpf_tail_call(ctx, &jumps, 0); return 0;";
    let Some(object) = filter_after(second, "egress", body) else { return };
    for outcome in run_on_both(&builder(&object), &[ipv4(17, &[]), ipv4(6, &[])]) {
        assert_eq!((outcome.mark(), outcome.congestion()), (124, true));
    }
    assert_linux_agrees(&object, &assorted());
}

/// More than there are images, with frames in between that no filter sees.
fn long_batch() -> Vec<Vec<u8>> {
    let (mut random, mut kinds) = (fastrand::Rng::with_seed(3), assorted());
    kinds.retain(|packet| packet.len() < 1000);
    let packet = |index| match index < 150 && random.u8(..8) == 0 {
        true => vec![9; 60],
        false => kinds[random.usize(..kinds.len())].clone(),
    };
    (0..300).map(packet).collect()
}

/// The interpreter is given the whole context, and the JIT only what the analysis has seen in use.
#[test]
fn a_field_is_there_however_it_is_reached() {
    let fields = "len pkt_type protocol ingress_ifindex ifindex family remote_ip4 local_ip6[3] \
        remote_port local_port cb[2]++ mark++ priority++ tstamp++";
    let of_socket = "family protocol src_ip4 dst_ip6[0] dst_port state rx_queue_mapping";
    let reads = fields.split_whitespace().map(|field| format!("ctx->{field}"));
    let reads = reads.chain(of_socket.split(' ').map(|field| format!("socket(ctx)->{field}")));
    let others = [
        "bpf_get_socket_cookie(ctx)",
        "ctx->mark = ctx->len",
        "*(__u32 *)((void *)ctx + (ctx->len & 2 ? hidden[0] : hidden[1]))",
    ];
    let reads: Vec<_> = reads.chain(others.map(String::from)).collect();
    let program = |(index, read)| {
        format!(
            r#"SEC("cgroup_skb/ingress") int f{index}(struct __sk_buff *ctx) {{
                report({read});
                return 1;
            }}"#
        )
    };
    let source = format!(
        r#"struct {{ __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); }} out SEC(".maps");
        MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
        volatile long hidden[2] = {{ 16, 136 }};
        #define report(number) ({{ __u64 it = (number); bpf_ringbuf_output(&out, &it, 8, 0); }})
        #define socket(ctx) ({{ struct bpf_sock *sk = ctx->sk; if (!sk) return 0; bpf_sk_fullsock(sk); }})
        SEC("cgroup_skb/ingress") int jump(struct __sk_buff *ctx) {{
            bpf_tail_call(ctx, &jumps, 0);
            return 0;
        }}
        {}"#,
        reads.iter().enumerate().map(program).collect::<String>()
    );
    let (Some(object), packets) = (compile(&source), long_batch()) else { return };
    for (index, read) in reads.iter().enumerate() {
        let name = format!("f{index}");
        let direct = run_on_both(&builder(&object).program(&name), &packets);
        assert_eq!(direct.iter().find_map(xdplane::Outcome::fault), None, "{read}");
        let mut engine = builder(&object).program("jump").build().unwrap();
        engine.insert_program("jumps", 0, &name).unwrap();
        assert!(engine.run_batch(&packets).unwrap() == direct, "{read}, after a tail call");
    }
}

#[test]
fn each_fault_of_a_batch_belongs_to_its_own_packet() {
    let body = "__u8 step = 0;
        bpf_skb_load_bytes(ctx, 24, &step, 1);
        ctx->mark = step;
        if (step == 1) return ((__u8 *)DATA)[999];
        if (step == 2) bpf_ringbuf_reserve(&out, 8, 0);
        report(step);
        return step == 3 ? 7 : 1;";
    let Some(object) = filter("ingress", body) else { return };
    let mut random = fastrand::Rng::with_seed(4);
    let steps: Vec<_> = (0..200).map(|_| random.u8(..6)).collect();
    let packet = |&step| if step == 5 { vec![9; 60] } else { ipv4(17, &[step]) };
    let packets: Vec<_> = steps.iter().map(packet).collect();
    for (&step, outcome) in steps.iter().zip(run_on_both(&builder(&object), &packets)) {
        match step {
            1..=3 => {
                let says = ["offset 999", "record open", "returned 7"][usize::from(step) - 1];
                assert_says(outcome.fault().unwrap(), &[says]);
            }
            _ => assert_eq!((outcome.fault(), outcome.mark()), (None, u32::from(step % 5))),
        }
        assert_eq!(reported(&outcome), Vec::from_iter((step % 4 != 1).then_some(u64::from(step))));
    }
}
