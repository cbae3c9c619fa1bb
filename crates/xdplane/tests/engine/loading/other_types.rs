//! `check` on the programs that the engine never runs.

use xdplane::check::{Answer, Check, Level};

use crate::common::kernel::available;
use crate::common::{assert_says, builder, compile};

const PROGRAMS: &str = r#"
    MAP(sizeless, HASH, __u32, __u32, 0);
    SEC("xdp") int filter(struct xdp_md *ctx) { __u32 key = 0; return !bpf_map_lookup_elem(&sizeless, &key); }
    SEC("action") int careless(struct __sk_buff *ctx) { return *(char *)DATA; }
    SEC("to-host") int careful(struct __sk_buff *skb) { return bpf_skb_pull_data(skb, 14); }
    SEC("cgroup/connect4") int connecting(struct bpf_sock_addr *to) { return to->user_ip4 != 0; }
    SEC("fentry/ip_rcv") int traced(void *ctx) { return 0; }"#;

#[test]
fn every_program_that_can_be_is_put_to_the_kernel() {
    let Some(object) = compile(PROGRAMS) else { return };
    let unasked = Check::new(builder(&object)).kernel(false).run().unwrap();
    assert!(unasked.programs.iter().all(|program| program.kernel == Answer::NotAsked));
    let answers: Vec<_> = unasked.programs.iter().map(|program| program.verifier).collect();
    assert_eq!(answers, [Answer::Yes, Answer::No, Answer::Yes, Answer::NotAsked, Answer::NotAsked]);
    assert_says(unasked.notes.concat(), &["`sizeless`", "libbpf needs the size"]);

    let Some(()) = available() else { return };
    let report = Check::new(builder(&object)).run().unwrap();
    let answers: Vec<_> = report.programs.iter().map(|program| program.kernel).collect();
    assert_eq!(answers, [Answer::Yes, Answer::No, Answer::Yes, Answer::Yes, Answer::NotAsked]);
    let [found] = &report.diagnostics[..] else { panic!("{:?}", report.diagnostics) };
    assert_eq!((found.level, &*found.program), (Level::Refused, "careless"));
}
