//! `xdplane check`

use serde_json::json;
use xdplane_testkit::skip;

use crate::support::Folder;

const SHORT_CHECK: &str = "const volatile __u16 port = 53;
struct { __uint(type, BPF_MAP_TYPE_LRU_HASH); __uint(max_entries, 64); __type(key, __u32); __type(value, __u8); } seen SEC(\".maps\");
XDP(filter) {
\tif (DATA + 22 > END) // é \x1b[2J
\t\treturn XDP_PASS;
\t__u32 key = *(volatile __u32 *)(DATA + 26);
\treturn bpf_map_lookup_elem(&seen, &key) ? XDP_DROP : XDP_PASS;
}";

#[test]
fn a_short_check_shows_both_lines_and_is_not_called_the_kernels_word() {
    let Some(folder) = Folder::new().with_program(SHORT_CHECK) else { return };
    let run = folder.run("check test.o --linux 6.12 --set port=80").exits(1);
    let text = run
        .prints("filter xdp")
        .prints("runs not asked bpf_map_lookup_elem")
        .prints("seen lru_hash __u32 (4 bytes) __u8 (1 byte) 64")
        .prints("port .rodata __u16 (2 bytes) 80")
        .prints("error: Linux 6.12 would refuse `filter`: line 7 needs 30 bytes; the check on line 5 proves 22")
        .prints("test.c:7:2")
        .prints(r"5 | if (DATA + 22 > END) // é \u{1b}[2J")
        .prints("7 | __u32 key =")
        .prints("it faulted there on a trial packet")
        .prints("test.o: Linux 6.12 would refuse it; the engine can run it; the kernel was not asked")
        .text();
    assert!(!text.contains("kernel refuses") && !text.contains('\x1b'), "{text}");

    let report = folder.run("check test.o --no-kernel --json").exits(1).json();
    let found = &report["diagnostics"][0];
    assert_eq!(
        [&found["level"], &found["at"]["line"], &found["cause"]["line"]],
        [&json!("refused"), &json!(7), &json!(5)]
    );
    assert_eq!((&report["ok"], &report["programs"][0]["kernel"]), (&json!(false), &json!(null)));
}

#[test]
fn the_kernels_refusal_is_short_unless_the_log_is_asked_for() {
    let Some(folder) = Folder::new().with_program(SHORT_CHECK) else { return };
    if let Some(why) = folder.summary("check pass")["kernel_error"].as_str() {
        return skip(why).unwrap_or(());
    }
    let short =
        folder.run("check test.o").exits(1).prints("the kernel refuses `filter`: invalid access");
    let short = short.prints("line 7 needs 30 bytes; the check on line 5 proves 22").text();
    assert!(!short.contains("processed ") && short.matches("error").count() == 1, "{short}");
    folder.run("check test.o --verifier-log").exits(1).prints("processed ");
    folder.run("check count --backend kernel").exits(0).prints("the kernel accepts it");
}

#[test]
fn the_exit_code_is_linuxs_answer_unless_the_engine_is_asked_for() {
    let source =
        "XDP(unchecked) { return DATA[5]; }\nXDP(lack) { return bpf_get_current_task() & 1; }
        char LICENSE[] SEC(\"license\") = \"GPL\";";
    let Some(folder) = Folder::new().with_program(source) else { return };
    folder.run("check test.o:unchecked --no-kernel").exits(1).prints("line 2 needs 6 bytes");
    let lack = "the engine cannot run this: the program needs the helper bpf_get_current_task";
    let run = folder.run("check test.o:lack --no-kernel").exits(0);
    run.prints(&format!("warning: {lack}")).prints("test.c:3").prints("would accept lack");
    let run = folder.run("check test.o:lack --no-kernel --backend jit").exits(1);
    run.prints(&format!("error: {lack}"));
    folder.run("check test.o:missing").refuses("choose from: unchecked, lack");
    folder.write("junk.o", "not an object");
    folder.run("check junk.o").refuses("junk.o");
}

#[test]
fn linux_chooses_the_rules_and_the_oldest_release_is_named() {
    let source = "XDP(clock) { return bpf_ktime_get_tai_ns() & 1; }";
    let Some(folder) = Folder::new().with_program(source) else { return };
    let run = folder.run("check test.o --linux 5.15").exits(1);
    run.prints("Linux 5.15 would refuse `clock`").prints("Linux 6.1 and later accept it");
    let run = folder.run("check test.o --linux 6.1.0-18-amd64").exits(0);
    run.prints("clock accepts 3 of 1,000,000 0 bytes 6.1").prints("it needs Linux 6.1 or later");
    let report = folder.summary("check test.o --linux 6.6");
    let program = &report["programs"][0];
    assert_eq!(
        json!([
            report["linux"],
            report["oldest_linux"],
            program["verifier"],
            program["verified_instructions"]
        ]),
        json!(["6.6", "6.1", "accepts", 3])
    );
    folder.run("check test.o --linux 4.19").exits(2).says("5.15");
    folder.run("check test.o --linux latest-but-one").exits(2).says("--linux");
    folder.run("check test.o --linux 6.1 --backend kernel").refuses("leave out --linux");
}

#[test]
fn what_cannot_be_decided_fails() {
    let source = "int from_some_module(void) __ksym; XDP(calls) { return from_some_module(); }
        char LICENSE[] SEC(\"license\") = \"GPL\";";
    let Some(folder) = Folder::new().with_program(source) else { return };
    let run = folder.run("check test.o --linux 6.12").exits(1);
    run.prints("cannot decide whether Linux accepts `calls`").prints("from_some_module");
    let report = folder.run("check test.o --linux 6.12 --json").exits(1).json();
    assert_eq!(report["programs"][0]["verifier"], "undecided");
}

#[test]
fn emit_shows_the_ir_with_its_checks_and_source_lines_and_is_the_same_on_every_run() {
    let Some(folder) = Folder::new().with_program(SHORT_CHECK) else { return };
    let run = folder.run("check test.o --emit ir").exits(0);
    let run = run.prints("; program filter").prints("require").prints("; test.c:7");
    let run = run.prints("@map0.buckets").prints("write.verdict");
    assert!(!String::from_utf8_lossy(&run.stdout).contains("stack_store"));
    assert_eq!(folder.run("check test.o --emit ir").stdout, run.stdout);
}

#[test]
fn emit_shows_the_machine_code_of_every_built_in() {
    for name in ["count", "bounce", "flows", "block"] {
        let run = Folder::new().run(&format!("check {name} --emit asm")).exits(0);
        run.prints("; program").prints("block0:").prints("ret");
    }
}

#[test]
fn emit_refuses_what_it_cannot_show() {
    let folder = Folder::new();
    for more in ["--json", "--backend kernel"] {
        let run = folder.run(&format!("check count --emit ir {more}")).exits(2);
        assert!(run.stdout.is_empty() && run.stderr.contains("--emit"), "{}", run.stderr);
    }
}
