//! `xdplane test`, programs in C, and the built-in `block`.

use crate::support::{Folder, Run};

const COMPATIBLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/spec-1");
const BLOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../xdplane/programs/block.toml");

fn backends() -> &'static str {
    let kernel = Folder::new().run("run pass --generate 1 --backend kernel");
    if kernel.code == Some(0) {
        return "jit,interp,kernel";
    }
    xdplane_testkit::skip(&kernel.stderr).unwrap_or("jit,interp")
}

fn has_clang() -> Option<()> {
    xdplane_testkit::compile("", &[]).map(drop)
}

fn run_spec(body: &str, options: &str) -> (Folder, Run) {
    let folder = Folder::new();
    folder.write(
        "spec.toml",
        format!("format = 1\nprogram = 'block'\n[[test]]\nname = 'one'\n{body}"),
    );
    let run = folder.run(&format!("test spec.toml {options}"));
    (folder, run)
}

fn passes_everywhere(spec: &str, tests: usize) {
    let backends = backends();
    let run =
        Run::of(Folder::new().command(&format!("test --json --backend {backends}")).arg(spec));
    assert_eq!(run.exits(0).json()["passed"], tests * backends.split(',').count());
}

#[test]
fn a_spec_of_format_1_passes_on_every_back_end() {
    has_clang().inspect(|()| passes_everywhere(COMPATIBLE, 4));
}

#[test]
fn block_passes_its_specs_on_every_back_end() {
    passes_everywhere(BLOCK, 15);
}

#[test]
fn each_sort_of_expectation_can_fail_and_shows_the_difference() {
    let body = r#"maps.blocked = ["10.0.0.0/8"]
        packet = { ipv4.src = "10.0.0.1", udp = {}, text = "a" }
    "#;
    let cases = [
        ("verdict = 'pass'", "spec.toml:7: verdict: expected PASS, found DROP"),
        ("verdicts = { PASS = 1 }", "expected {PASS=1}, found {DROP=1}"),
        ("fault = 'past'", "fault: expected \"past\", found none"),
        ("packet.ipv4.ttl = 63", "ipv4.ttl: expected 63, found 64"),
        ("packet.tcp.dst_port = 1", "found no tcp header"),
        ("packet.text = 'b'", "text: expected \"b\", found \"a\""),
        ("packet.hex = '020000000009 020000000001 0800'", "eth.dst: expected 02:00:00:00:00:09"),
        ("packet.unchanged = false", "unchanged: expected false"),
        ("maps.reasons.BLOCKED = 2", "reasons[BLOCKED]: expected 2, found 1"),
        ("maps.buckets.'::1'.parts = 0", "found no entry"),
        ("absent.blocked = ['10.0.0.0/8']", "expected no entry, found 1"),
        ("globals.report_drops = false", "report_drops: expected false, found true"),
        ("events = []", "found 1; drops {source=10.0.0.1, reason=BLOCKED, bytes=43}"),
        ("events = [{ value.source = '10.0.0.2' }]", "source: expected 10.0.0.2, found 10.0.0.1"),
    ];
    for (expectation, message) in cases {
        let (_, run) = run_spec(&format!("{body}expect.{expectation}"), "--backend interp");
        run.exits(1).prints(message).prints("0 passed, 1 failed");
    }
}

#[test]
fn a_mistake_in_a_spec_names_its_line_and_the_fix() {
    let cases = [
        ("pakcet.udp = {}", "spec.toml:6: unknown key `pakcet`; did you mean `packet`?"),
        ("packet.upd.dst_port = 1", "did you mean `udp`?"),
        ("packet.udp.dst_prot = 1", "did you mean `dst_port`?"),
        ("packet.udp.dst_port = 70000", "up to 16 bits"),
        ("packet = { tcp = {}, udp = {} }", "cannot be in one packet"),
        ("packet = '00'", "14 to"),
        ("packet.capture = 'gone.pcap'", "spec.toml:6: gone.pcap"),
        ("expect.verdcit = 'DROP'", "did you mean `verdict`?"),
        ("expect.verdict = 'DROP'", "needs a `packet`"),
        ("expect.maps.buckets.'::1' = { prats = 1 }\nmaps.buckets = ['::1']", "no field `prats`"),
        ("set.rat = 1", "did you mean `rate`?"),
        ("maps.blocked = [\n'1.1.1.1',\n'1.1.1']", "spec.toml:8:"),
        ("packet.udp.sport = 1", "did you mean `src_port`?"),
        ("expect.maps.reasons.1.2.3.4 = 1", "needs quotes"),
        ("backends = []", "nothing would run"),
        ("[[test]]\nname = 'hollow'\nexpect.maps = {}", "expects nothing"),
        ("advance = 5", "such as \"250ms\""),
        ("name = 'two'", "spec.toml:6: duplicate key"),
        ("[[test]]\nname = 'idle'", "expects nothing"),
    ];
    for (line, message) in cases {
        let (_, run) = run_spec(&format!("expect.globals.rate = 0\n{line}"), "--backend interp");
        run.exits(2).says(message);
    }
    let folder = Folder::new();
    folder.write("new.toml", "format = 3\nnew = true");
    folder.run("test new.toml").exits(2).says("upgrade xdplane");
}

#[test]
fn a_spec_passes_however_an_editor_saved_it() {
    let (folder, text) = (Folder::new(), std::fs::read_to_string(BLOCK).unwrap());
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    folder.write("a.toml", &windows);
    folder.write("b.toml", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    folder.write("c.toml", text.replace('\n', "\r"));
    folder.run("test . --only tags --backend interp").exits(0).prints("3 passed, 0 failed");
}

#[test]
fn junit_has_every_ending_and_keeps_text_as_text() {
    let body = "expect.globals.rate = 0
        [[test]]\nname = \"<a> & \\\"b\\\" \\u0001\"\nexpect.globals.rate = 1
        [[test]]\nname = 'broken'\nexpect.globals.gone = 1
        [[test]]\nname = 'elsewhere'\nbackends = ['kernel']\nexpect.globals.rate = 0";
    let (folder, run) = run_spec(body, "--junit out.xml");
    run.exits(2).prints("1 passed, 1 failed, 1 error, 1 skipped");
    let xml = String::from_utf8(folder.read("out.xml")).unwrap();
    let parts = [
        r#"<testsuite name="spec.toml" tests="4" failures="1" errors="1" skipped="1""#,
        r#"name="&lt;a&gt; &amp; &quot;b&quot; \u{1} [jit]""#,
        r#"<failure message="spec.toml:8: rate: expected 1, found 0">"#,
    ];
    assert!(parts.iter().all(|part| xml.contains(part)), "{xml}");
    folder.write("list.txt", "10.0.0.1");
    folder.run("test spec.toml --junit list.txt").refuses("not XML");
}

#[test]
fn a_fault_fails_a_test_unless_it_is_expected() {
    let Some(()) = has_clang() else { return };
    let careless = format!("--program {COMPATIBLE}/reflect.c:careless");
    let (_, run) = run_spec("packet.udp = {}\nexpect.verdict = 'ABORTED'", &careless);
    run.exits(1).prints("fault: expected none, found").prints("reflect.c:");
    run_spec("packet.udp = {}\nexpect.fault = 'reflect.c'", &careless).1.exits(0);
}

#[test]
fn c_is_compiled_and_clangs_errors_come_through() {
    let Some(()) = has_clang() else { return };
    let folder = Folder::new();
    folder.write(
        "tx.c",
        "#include <linux/bpf.h>\n__attribute__((section(\"xdp\"))) int f() { return V; }",
    );
    let refused = folder.run("run tx.c --generate 1").says("tx.c:2:50: error: use of undeclared");
    refused.refuses("tx.c: clang could not compile it");
    let with =
        |name, value| Run::of(folder.command("run tx.c:f --generate 2 --json").env(name, value));
    assert_eq!(with("XDPLANE_CFLAGS", "-DV=XDP_TX").exits(0).json()["verdicts"]["TX"], 2);
    with("PATH", "/nowhere").refuses("needs clang");

    // A `clang` that may not be run must not hide the next name.
    folder.write("clang", "");
    folder.write("clang-40", "");
    with("PATH", ".").refuses("needs clang");
}

#[test]
fn block_takes_a_list_and_explains_its_drops() {
    let folder = Folder::new();
    folder.write("list.txt", "Networks\n10.0.0.0/31 ; SBL1\n2001:db8::/32\n");
    let run = format!("run block -r {COMPATIBLE}/three.pcap --map blocked=list.txt");
    let summary = folder.summary(&format!("{run} --events events --dump-maps maps"));
    assert_eq!([&summary["reasons"]["BLOCKED"], &summary["reasons"]["UNLISTED"]], [1, 2]);
    assert_eq!(folder.json_lines("events")[0]["fields"]["source"], "10.0.0.1");
    assert!(String::from_utf8(folder.read("maps")).unwrap().contains(r#""key":"10.0.0.0/31""#));
    folder.run(&run).exits(0).prints("BLOCKED 1").says("list.txt:1");
    folder.run(&format!("{run} -w list.txt")).refuses("--map");
    folder.write("list.txt", "10.0.0.0/8\n10.0.0/8");
    folder.run(&run).refuses("list.txt:2:");
}

#[test]
fn a_program_that_linux_would_refuse_fails_its_tests() {
    let Some(()) = has_clang() else { return };
    let folder = Folder::new();
    let unchecked = "return *(char *)(long)*ctx;";
    folder.write(
        "f.c",
        format!("__attribute__((section(\"xdp\"))) int f(unsigned *ctx) {{ {unchecked} }}"),
    );
    let run = |rest: &str| {
        let test = "[[test]]\nname = 'one'\npacket.udp = {}\nexpect.verdict = 'PASS'";
        folder.write("spec.toml", format!("format = 2\nprogram = 'f.c'\n{test}\n{rest}"));
        folder.run("test spec.toml --only one")
    };
    run("")
        .exits(1)
        .prints("spec.toml:2: f.c:1:")
        .prints("would refuse `f`")
        .prints("verify = false");
    run("verify = false").exits(0);
    run("[[test]]\nname = 'two'\npacket.udp = {}\nexpect.fault = 'f.c'").exits(0);
}

#[test]
fn a_spec_chooses_whose_rules_apply() {
    let Some(()) = has_clang() else { return };
    let folder = Folder::new();
    let length = "((long (*)(void *))188)(ctx)";
    folder.write(
        "new.c",
        format!("__attribute__((section(\"xdp\"))) int f(void *ctx) {{ return {length} > 0; }}"),
    );
    let spec = |linux| {
        let test = "[[test]]\nname = 'one'\npacket.udp = {}\nexpect.verdict = 'DROP'";
        folder
            .write("spec.toml", format!("format = 2\nprogram = 'new.c'\nlinux = {linux}\n{test}"));
    };
    spec("'5.15'");
    folder.run("test spec.toml").exits(1).prints("Linux 5.15").prints("bpf_xdp_get_buff_len");
    folder.run("test spec.toml --linux 6.1").exits(0);
    spec("6.10");
    folder.run("test spec.toml").exits(0);
    spec("'new'");
    folder.run("test spec.toml").exits(2).says("spec.toml:3:");
}

#[test]
fn trace_explains_the_first_test_that_fails() {
    let body = "packet.udp = {}\nexpect.verdict = 'PASS'
        [[test]]\nname = 'two'\nmaps.blocked = ['192.0.2.0/24']\npacket.udp = {}\nexpect.verdict = 'PASS'";
    let (folder, _) = run_spec(body, "");
    let failed = "verdict: DROP failed: spec.toml:11: verdict: expected PASS, found DROP";
    folder
        .run("trace spec.toml")
        .exits(1)
        .prints("test: two packet 1")
        .prints("block.c:")
        .prints(failed);
    assert_eq!(folder.run("trace spec.toml --json").json()["test"]["name"], "two");
    folder.run("trace spec.toml --only one").exits(0).prints("verdict: PASS");
    folder.run("trace spec.toml --only three").refuses("no test has");
    folder.run("trace spec.toml --set rate=1").refuses("--set cannot be used with a spec");
    folder.run("trace block --generate 1").refuses("--packet N or --verdict");
    folder.run("trace block --packet 1").refuses("-r FILE");
}
