//! A kernel function that Debian has in a module.

use std::process::Command;

use xdplane_testkit::net::guest;

use crate::support::{Folder, Run};

/// Passes a packet if conntrack answers that it has no such connection.
const ASKS_CONNTRACK: &str = "
    struct nf_conn;
    struct bpf_ct_opts { int netns_id, error; __u8 l4proto, dir, reserved[2]; };
    extern struct nf_conn *bpf_xdp_ct_lookup(struct xdp_md *, struct bpf_sock_tuple *, __u32,
                                             struct bpf_ct_opts *, __u32) __ksym;
    extern void bpf_ct_release(struct nf_conn *) __ksym;
    char LICENSE[] SEC(\"license\") = \"GPL\";
    XDP(asks) {
        struct bpf_sock_tuple tuple = {};
        struct bpf_ct_opts opts = { .netns_id = -1, .l4proto = 17 };
        struct nf_conn *found = bpf_xdp_ct_lookup(ctx, &tuple, sizeof(tuple.ipv4), &opts, sizeof(opts));
        if (found) bpf_ct_release(found);
        return opts.error == -2 ? XDP_PASS : XDP_DROP;
    }";

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn conntrack_answers_from_its_module() {
    let Some(()) = guest::inside() else { return };
    let Some(folder) = Folder::new().with_program(ASKS_CONNTRACK) else { return };
    Run::of(Command::new("modprobe").arg("nf_conntrack")).exits(0);
    let summary = folder.summary("run test.o --generate 3 --backend kernel");
    assert_eq!(summary["verdicts"]["PASS"], 3);
}
