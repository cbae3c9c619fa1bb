//! The loader's options and refusals, as commands show them.

use crate::packets::with_ttls;
use crate::support::Folder;

fn folder(source: &str) -> Option<Folder> {
    Folder::with_capture(&with_ttls([64; 2])).with_program(source)
}

#[test]
fn every_command_ends_where_a_guessed_size_would_decide() {
    let source = r#"struct { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u32); } ports SEC(".maps");
        XDP(run) { __u32 port = 8080; return bpf_map_lookup_elem(&ports, &port) ? XDP_PASS : XDP_DROP; }"#;
    let Some(folder) = folder(source) else { return };
    let spec = "format = 1\nprogram = 'test.o'\n[[test]]\nname = 'a'\npacket.udp = {}\nexpect.verdict = 'DROP'\n";
    folder.write("spec.toml", spec);
    let commands = [
        "run test.o -r in.pcap",
        "run test.o -r in.pcap --workers 2",
        "diff test.o drop -r in.pcap",
        "cover test.o -r in.pcap",
        "trace test.o -r in.pcap --packet 1",
        "trace test.o -r in.pcap --packet 2",
        "test spec.toml",
    ];
    for command in commands {
        folder.run(command).exits(2).says("its real size with --map-size ports=N");
    }
    folder.run("check test.o --no-kernel").exits(0).prints("libbpf needs the size");
    folder.run("run test.o -r in.pcap --map-size ports=65536").exits(0);
}

#[test]
fn btf_names_the_kernels_types_for_a_command_and_a_spec() {
    let source = "struct invented { int member; } __attribute__((preserve_access_index));
        XDP(run) { return __builtin_preserve_type_info(*(struct invented *)0, 0) ? XDP_TX : XDP_DROP; }";
    let Some(folder) = folder(source) else { return };
    folder.write(
        "kernel",
        xdplane_testkit::compile("struct invented { int member; } it;", &[]).unwrap(),
    );
    folder.run("trace test.o -r in.pcap --packet 1 --btf kernel").exits(0).prints("verdict: TX");
    folder.run("run test.o -r in.pcap --btf in.pcap").refuses("in.pcap: it is neither raw BTF");
    folder.run("run test.o -r in.pcap --btf kernel -w kernel").refuses("would overwrite");
    let spec = "format = 1\nprogram = 'test.o'\nbtf = 'kernel'\n[[test]]\nname = 'a'\npacket.udp = {}\nexpect.verdict = 'TX'\n";
    folder.write("spec.toml", spec);
    folder.run("test spec.toml").exits(0);
}

#[test]
fn check_names_the_programs_that_it_has_not_checked() {
    let source = r#"XDP(run) { return XDP_PASS; } SEC("sockops") int egress(struct bpf_sock_ops *ops) { return 0; }"#;
    let Some(folder) = folder(source) else { return };
    folder
        .run("check test.o --no-kernel")
        .exits(0)
        .prints("can run run;")
        .prints("not checked: egress");
}

#[test]
fn a_return_without_instructions_keeps_coverage_under_100() {
    let source = "XDP(run) {\nif (DATA + 34 > END)\nreturn XDP_PASS;\nreturn DATA[22] & 3;\n}";
    let Some(folder) = folder(source) else { return };
    let report = folder.summary("cover test.o -r in.pcap");
    assert_eq!(report["lines"]["run"], report["lines"]["all"]);
    assert_eq!(report["covered"]["run"].as_u64().unwrap() + 1, report["covered"]["all"]);
    let run = folder.run("cover test.o -r in.pcap --fail-under 100").exits(1);
    run.says("branch directions").prints("Untaken branches").prints("never");
    folder
        .run("cover test.o -r in.pcap --html -")
        .exits(0)
        .prints(r#"<span class="never">never</span>"#);
}

#[test]
fn a_possible_target_of_a_tail_call_counts_as_never_run() {
    let source = r#"struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, __u32); __type(value, __u32); } jumps SEC(".maps");
        XDP(first) { bpf_tail_call(ctx, &jumps, 0); return XDP_PASS; }
        XDP(second) { return XDP_TX; }"#;
    let Some(folder) = folder(source) else { return };
    folder.run("cover test.o:first -r in.pcap --fail-under 100").exits(1);
    folder.run("cover test.o:second -r in.pcap --fail-under 100").exits(0);
}
