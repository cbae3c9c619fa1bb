//! The options that choose and configure the program.

use std::fs;

use crate::packets::{ttls, with_ttls};
use crate::support::{BACKENDS, Folder};

#[test]
fn a_function_is_chosen_after_the_last_colon_that_ends_a_path() {
    let source = "XDP(allow) { return XDP_PASS; }\nXDP(deny) { return XDP_DROP; }";
    let Some(folder) = Folder::new().with_program(source) else { return };
    let run = folder.run("run test.o --generate 1").says("allow, deny");
    run.refuses("several XDP programs");
    fs::create_dir(folder.path("12:30")).unwrap();
    folder.write("12:30/a:b.o", folder.read("test.o"));
    for (program, verdict) in [("test.o:deny", "DROP"), ("12:30/a:b.o:allow", "PASS")] {
        assert_eq!(folder.summary(&format!("run {program} --generate 1"))["verdicts"][verdict], 1);
    }
    folder.run("run 12:30/a:b.o --generate 1").refuses("several XDP programs");
}

#[test]
fn a_built_in_wins_over_a_file_of_its_name() {
    let Some(folder) = Folder::new().with_program("XDP(run) { return XDP_TX; }") else { return };
    folder.write("count", folder.read("test.o"));
    assert_eq!(folder.summary("run count --generate 1")["verdicts"]["DROP"], 1);
    let summary = folder.summary("run ./count --generate 1");
    assert_eq!(summary["verdicts"]["TX"], 1);
    assert_eq!(summary.get("protocols"), None);
}

#[test]
fn set_changes_globals_before_the_load() {
    let source = "const volatile __u8 least = 0;\n__u8 most = 255;
        XDP(run) { return DATA[22] >= least && DATA[22] <= most ? XDP_PASS : XDP_DROP; }";
    let Some(folder) = Folder::with_capture(&with_ttls(1..=5)).with_program(source) else { return };
    for backend in BACKENDS {
        let options = format!("--set least=2 --set most=0x4 --backend {backend}");
        folder.run(&format!("run test.o -r in.pcap -w out.pcap {options}")).exits(0);
        assert_eq!(ttls(&folder.capture("out.pcap")), [2, 3, 4]);
    }
    folder.run("run test.o -r in.pcap --set lest=2").refuses("least");
    folder.run("run test.o -r in.pcap --set least=256").refuses("256");
}

#[test]
fn map_size_sets_the_capacity() {
    let folder = Folder::new();
    let run = folder.run("run flows --generate 100 --flows 100 --mix udp --map-size flows=10");
    run.exits(0).prints("10 flows").prints("90 packets found the map full");
    folder.run("run flows --generate 1 --map-size flow=10").refuses("choose from: flows");
}

#[test]
fn the_seed_decides_the_random_numbers() {
    let source = "XDP(run) { return 1 + bpf_get_prandom_u32() % 2; }";
    let Some(folder) = Folder::with_capture(&with_ttls(1..=64)).with_program(source) else {
        return;
    };
    let passed = |seed| folder.run(&format!("run test.o -r in.pcap -w - --seed {seed}")).stdout;
    assert_eq!(passed(1), passed(1));
    assert_ne!(passed(1), passed(2));
}

#[test]
fn routes_answer_the_program_and_are_safe_from_outputs() {
    let source = "XDP(run) {
        struct bpf_fib_lookup query = { .family = 2, .ifindex = 1, .ipv4_dst = 0x0100000a };
        int answer = bpf_fib_lookup(ctx, &query, sizeof query, 0);
        return answer == BPF_FIB_LKUP_RET_BLACKHOLE ? XDP_DROP : XDP_PASS;
    }";
    let Some(folder) = Folder::new().with_program(source) else { return };
    folder.write("routes", "blackhole 10.0.0.0/8\n");
    assert_eq!(folder.run("run test.o --generate 1 --json").exits(1).json()["unknown"], 1);
    assert_eq!(folder.summary("run test.o --generate 1 --routes routes")["verdicts"]["DROP"], 1);
    folder.run("run test.o --generate 1 --routes routes -w routes").refuses("overwrite --routes");
}

#[test]
fn the_engines_notes_are_passed_on() {
    let source = "struct { __uint(type, BPF_MAP_TYPE_HASH); __type(key, int); __type(value, int); }
                  seen SEC(\".maps\");
                  XDP(run) { int key = 0; return 1 + !bpf_map_lookup_elem(&seen, &key); }";
    let Some(folder) = Folder::new().with_program(source) else { return };
    folder.run("run test.o --generate 1").exits(0).says("note: map `seen` declares no max_entries");
}
