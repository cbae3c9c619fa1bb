//! Where a REDIRECT leads, in `--packets`, `trace` and `diff`.

use serde_json::json;

use crate::frames::has_kernel;
use crate::packets::with_ttls;
use crate::support::Folder;

const PROGRAMS: &str = r#"
    #define TARGETS(name, kind) struct { __uint(type, BPF_MAP_TYPE_##kind); __uint(max_entries, 2); \
        __type(key, __u32); __type(value, __u32); } name SEC(".maps")
    TARGETS(ports, DEVMAP);
    TARGETS(spare, DEVMAP);
    TARGETS(cpus, CPUMAP);
    XDP(two) { return bpf_redirect(2, 0); }
    XDP(three) { return bpf_redirect(3, 0); }
    XDP(first) { return bpf_redirect_map(&ports, 0, 0); }
    XDP(all) { return bpf_redirect_map(&ports, 0, BPF_F_BROADCAST); }
    XDP(others) { return bpf_redirect_map(&ports, 0, BPF_F_BROADCAST | BPF_F_EXCLUDE_INGRESS); }
    XDP(cpu) { return bpf_redirect_map(&cpus, 0, 0); }
    XDP(nowhere) { return XDP_REDIRECT; }
    XDP(second_thoughts) { bpf_redirect(2, 0); bpf_redirect_map(&spare, 0, 0); return XDP_REDIRECT; }
    XDP(marks) { bpf_xdp_adjust_meta(ctx, -4); return bpf_redirect(2, 0); }
"#;

fn folder() -> Option<Folder> {
    Folder::with_capture(&with_ttls([1])).with_program(PROGRAMS)
}

#[test]
fn a_packets_line_names_the_target_in_every_back_end() {
    let Some(folder) = folder() else { return };
    let maps = "-r in.pcap --devmap ports:0=1 --cpumap cpus:0";
    for (program, target) in [
        ("two", json!({"ifindex": 2})),
        ("first", json!({"ifindex": 1})),
        ("all", json!({"broadcast": [1]})),
        ("others", json!({"broadcast": []})),
        ("cpu", json!({"cpu": 0})),
        ("nowhere", json!({})),
        ("second_thoughts", json!({})),
    ] {
        let kernel = has_kernel().then_some("kernel");
        for backend in ["jit", "interp", "jit --workers 2"].into_iter().chain(kernel) {
            let run = format!("run test.o:{program} {maps} --packets - --backend {backend}");
            assert_eq!(folder.run(&run).exits(0).json()["redirect"], target, "{run}");
        }
        if kernel.is_some() {
            folder.run(&format!("diff test.o:{program} {maps}")).exits(0);
        }
    }
    folder.run("trace test.o:three -r in.pcap --packet 1").exits(0).prints("redirect: interface 3");
}

#[test]
fn diff_compares_where_packets_go() {
    let Some(folder) = folder() else { return };
    let diff = |left: &str, right: &str| {
        let maps = "--devmap ports:0=2 --devmap ports:1=1";
        folder.run(&format!("diff test.o:{left} test.o:{right} -r in.pcap {maps}"))
    };
    diff("two", "three").exits(1).prints("redirect: interface 2 -> interface 3 different");
    diff("all", "others").exits(1).prints("interfaces [1, 2] -> interfaces [2]");
    diff("two", "nowhere").exits(1).prints("interface 2 -> nowhere");
    diff("two", "marks").exits(1).prints("metadata: none -> 00000000");
    diff("two", "first").exits(0).prints("same");
}
