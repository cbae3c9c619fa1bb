//! Results that depend on the host's routes, sockets or connections, which a replay does not have.

use crate::packets::with_ttls;
use crate::support::{BACKENDS, Folder};

/// Each asks only for a packet with a TTL of 1.
const PROGRAMS: &str = r#"
    char LICENSE[] SEC("license") = "GPL";
    #define ASKS if (DATA + 34 > END || DATA[22] != 1) return XDP_PASS
    XDP(routes) {
        ASKS;
        struct bpf_fib_lookup query = { .family = 2, .ifindex = 1, .ipv4_dst = 0x0100000a };
        return bpf_fib_lookup(ctx, &query, sizeof(query), 0) ? XDP_DROP : XDP_TX;
    }
    XDP(sockets) {
        ASKS;
        struct bpf_sock_tuple tuple = {};
        struct bpf_sock *socket = bpf_sk_lookup_udp(ctx, &tuple, 12, -1, 0);
        if (!socket) return XDP_DROP;
        bpf_sk_release(socket);
        return XDP_TX;
    }
    extern void *bpf_xdp_ct_lookup(void *, void *, __u32, void *, __u32) __ksym;
    extern void bpf_ct_release(void *) __ksym;
    XDP(connections) {
        ASKS;
        __u32 tuple[3] = {}, options[4] = { -1, 0, 17 };
        void *connection = bpf_xdp_ct_lookup(ctx, tuple, 12, options, 16);
        if (!connection) return XDP_DROP;
        bpf_ct_release(connection);
        return XDP_TX;
    }
"#;

#[test]
fn a_question_that_nothing_answers_makes_the_result_unknown() {
    let Some(folder) = Folder::with_capture(&with_ttls([2, 1, 1])).with_program(PROGRAMS) else {
        return;
    };
    folder.write("routes.txt", "1: eth0: link/ether 02:00:00:00:00:01\nblackhole 10.0.0.0/8\n");
    folder.write("none.txt", "");
    for (program, answer) in [
        ("routes", "--routes routes.txt"),
        ("sockets", "--no-sockets"),
        ("connections", "--conntrack none.txt"),
    ] {
        let option = answer.split(' ').next().unwrap();
        for backend in BACKENDS {
            let run = format!("run test.o:{program} -r in.pcap --backend {backend}");
            let failed = folder.run(&format!("{run} --json")).exits(1).says("unknown: packet 2");
            assert_eq!(failed.says(option).json()["unknown"], 2);
            assert_eq!(folder.summary(&format!("{run} {answer}"))["verdicts"]["DROP"], 2);
            assert_eq!(folder.summary(&format!("{run} -c 1"))["unknown"], 0);
        }
        let diff = format!("diff test.o:{program} test.o:{program} -r in.pcap");
        folder.run(&diff).exits(1).prints("inconclusive").prints(option);
        folder.run(&format!("{diff} {answer}")).exits(0);

        let test = "[[test]]\nname = 't'\npacket.ipv4.ttl = 1\nexpect.verdict = 'DROP'";
        folder.write("spec.toml", format!("format = 1\nprogram = 'test.o:{program}'\n{test}"));
        folder.run("test spec.toml").exits(0);
    }
}

#[test]
fn the_connections_of_a_spec_expire_as_it_advances() {
    let Some(folder) = Folder::new().with_program(PROGRAMS) else { return };
    let tuple = "src=0.0.0.0 dst=0.0.0.0 sport=0 dport=0";
    folder.write("table.txt", format!("udp 17 30 {tuple} {tuple}\n"));
    let step = |verdict| {
        format!("{{ advance = '20s', packet.ipv4.ttl = 1, expect.verdict = '{verdict}' }}")
    };
    let top = "format = 1\nprogram = 'test.o:connections'\nconntrack = 'table.txt'";
    folder.write(
        "spec.toml",
        format!("{top}\n[[test]]\nname = 't'\nstep = [{}, {}]", step("TX"), step("DROP")),
    );
    folder.run("test spec.toml").exits(0);
    folder.write("table.txt", "udp 17 30 src=0.0.0.0\n");
    folder.run("test spec.toml").exits(2).says("table.txt: line 1");
}

#[test]
fn packets_arrive_on_the_interface_that_is_named() {
    let program = r#"XDP(mtu) {
        __u32 mtu = 0;
        bpf_check_mtu(ctx, 0, &mtu, 0, 0);
        return mtu == 9000 && ctx->ingress_ifindex == 3 ? XDP_TX : XDP_DROP;
    }
    char LICENSE[] SEC("license") = "GPL";"#;
    let Some(folder) = Folder::with_capture(&with_ttls([1])).with_program(program) else { return };
    folder.write("routes.txt", "2: wan: mtu 1500\n3: lan: mtu 9000\n");
    let run = "run test.o -r in.pcap --routes routes.txt";
    folder.run(run).exits(1).says("--ifindex");
    folder.run(&format!("{run} --ifindex 4")).exits(2).says("no interface of that number");
    for backend in BACKENDS {
        let summary = folder.summary(&format!("{run} --ifindex 3 --backend {backend}"));
        assert_eq!(summary["verdicts"]["TX"], 1);
    }
    let test = "[[test]]\nname = 't'\npacket.udp = {}\nexpect.verdict = 'TX'";
    let top = "format = 1\nprogram = 'test.o'\nroutes = 'routes.txt'\nifindex = 3";
    folder.write("spec.toml", format!("{top}\n{test}"));
    folder.run("test spec.toml").exits(0);
}
