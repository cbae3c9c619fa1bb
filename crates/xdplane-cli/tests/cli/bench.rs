//! `xdplane bench`. No test here judges a time.

use serde_json::Value;

use crate::contract::Schema;
use crate::support::Folder;

fn labels(section: &Value) -> Vec<&str> {
    section["rows"].as_array().unwrap().iter().map(|row| row["label"].as_str().unwrap()).collect()
}

#[test]
fn dispatch_has_a_figure_for_every_size_and_contender() {
    let mut report = Folder::new().run("bench dispatch --quick --json").exits(0).json();
    assert!(report["machine"]["cores"].as_u64() > Some(0), "{report}");
    assert_eq!(report["debug_build"], cfg!(debug_assertions));
    for section in &report["sections"].as_array().unwrap()[..2] {
        assert_eq!(labels(section), ["1", "2", "4", "5", "16", "64", "256"]);
        let figures = section["rows"][6]["figures"].as_object().unwrap();
        assert_eq!(figures.len(), if cfg!(target_arch = "x86_64") { 5 } else { 1 });
        for figure in figures.values() {
            let [low, median, high] = ["low", "median", "high"].map(|name| figure[name].as_f64());
            assert!(Some(0.0) < low && low <= median && median <= high, "{figure}");
        }
    }

    // Only the section on chains, and none of these values, is the same on every machine.
    report["sections"] = vec![report["sections"][2].take()].into();
    report["machine"]["mitigations"].as_object_mut().unwrap().clear();
    report["machine"].get_mut("kernel_jit").unwrap().take();
    ["warnings", "skipped"].into_iter().for_each(|key| report[key].as_array_mut().unwrap().clear());
    let mut schema = Schema::default();
    schema.add("bench", &report);
    schema.compare("bench");
}

#[test]
fn an_unknown_table_is_answered_with_those_there_are() {
    Folder::new().run("bench nonsense").exits(2).says("dispatch");
}

#[cfg(target_os = "linux")]
#[test]
fn groups_has_rates_wherever_the_filters_are() {
    let report = Folder::new().run("bench groups --quick --json").exits(0).json();
    let section = &report["sections"][0];
    assert_eq!(
        labels(section)[..3],
        ["none anywhere", "in another group", "in 1,000 other groups"]
    );
    for row in section["rows"].as_array().unwrap() {
        let rates = ["send", "receive"].map(|name| row["figures"][name]["median"].as_f64());
        assert!(rates.iter().all(|&rate| rate > Some(0.0)), "{row}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn every_contender_on_veth_handles_packets() {
    let Some(_) = xdplane_testkit::net::Namespace::new().and(xdplane_testkit::tool("nft")) else {
        return;
    };
    let report = Folder::new().run("bench receive tx drop --quick --json").exits(0).json();
    assert_eq!(report["skipped"], serde_json::json!([]));
    let sections = report["sections"].as_array().unwrap();
    let rows: Vec<_> = sections.iter().map(|section| labels(section).len()).collect();
    assert_eq!(rows, [3, 4, 4, 2, 4, 4]);
    for row in sections.iter().flat_map(|section| section["rows"].as_array().unwrap()) {
        let mut figures = row["figures"].as_object().unwrap().values();
        assert!(figures.all(|figure| figure["median"].as_f64() > Some(0.0)), "{row}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn what_needs_an_absent_tool_is_skipped_aloud() {
    let Some(_) = xdplane_testkit::net::Namespace::new() else { return };
    let mut command = Folder::new().command("bench drop --quick");
    let run = crate::support::Run::of(command.current_dir("/").env("PATH", "/nowhere")).exits(0);
    let run = run.says("skipped nftables").says("install nftables").prints("XDP generic");
    assert!(!run.text().contains("nftables"));
}

fn warnings(report: &Value) -> String {
    report["warnings"].to_string()
}

#[test]
fn a_program_is_timed_beside_the_kernel_or_the_reason_is_given() {
    let report = Folder::new().run("bench count --quick --json").exits(0).json();
    let section = &report["sections"][0];
    assert_eq!(section["title"], "count on 4,096 packets");
    match report["skipped"][0]["why"].as_str() {
        None => assert_eq!(labels(section), ["jit", "kernel"]),
        Some(why) => {
            let is_explained = why.contains("root") || why.contains("ENOSYS");
            assert!(labels(section) == ["jit"] && is_explained, "{why}");
        }
    }
    let figure = |name: &str| section["rows"][0]["figures"][name]["median"].as_f64().unwrap();
    assert!((figure("ns") * figure("Mpps") - 1000.0).abs() < 1e-6, "{section}");
    assert!(section["notes"].to_string().contains("DROP 100"), "{section}");
    assert_eq!(warnings(&report).contains("debug build"), cfg!(debug_assertions));
    assert!(report["machine"]["mitigations"].is_object(), "{report}");
}

#[test]
fn a_chain_is_timed_on_the_packets_of_a_capture() {
    let folder = Folder::new();
    folder.run("run pass --generate 30 -w in.pcap").exits(0);
    let run = folder.run("bench flows bounce -r in.pcap -c 20 --quick").exits(0);
    run.prints("flows bounce on 20 packets").prints("TX 100");
    folder.run("bench drop -r in.pcap --quick").exits(0).prints("drop on 30 packets");
}

#[test]
fn what_would_mislead_is_warned_of() {
    let Some(folder) = Folder::new().with_program("XDP(careless) { return DATA[2000]; }") else {
        return;
    };
    let arguments = "bench test.o --backend interp --generate 7 --quick --json";
    let report = folder.run(arguments).exits(0).says("no fair baseline").json();
    assert!(warnings(&report).contains("7 packets ended as ABORTED"), "{report}");
    assert_eq!(labels(&report["sections"][0]), ["interp"]);
    assert_eq!(report["skipped"][0]["what"], "the kernel");
}

#[test]
fn arguments_that_do_not_go_together_are_refused() {
    let folder = Folder::new();
    folder.run("bench dispatch count").refuses("not both");
    folder.run("bench dispatch --generate 5").refuses("PROG");
    folder.run("bench --set a=1").refuses("PROG");
    folder.run("bench count --workers 2").refuses("one worker");
    folder.run("bench count --generate 0").refuses("no packet");
}

#[test]
fn a_perf_map_names_the_programs_only_if_it_is_asked_for() {
    let source = r#"
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1);
                 __type(key, int); __type(value, int); } next SEC(".maps");
        XDP(first) { bpf_tail_call(ctx, &next, 0); return XDP_PASS; }
        XDP(second) { return XDP_DROP; }"#;
    let Some(folder) = Folder::new().with_program(source) else { return };
    let names = |arguments, value| {
        let mut command = folder.command(arguments);
        command.env("XDPLANE_PERF_MAP", value).env_remove("PERF_BUILDID_DIR");
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        assert!(child.wait().unwrap().success());
        let path = format!("/tmp/perf-{}.map", child.id());
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let _ = std::fs::remove_file(path);
        text.lines().map(|line| line.split(' ').nth(2).unwrap().into()).collect::<Vec<String>>()
    };
    assert_eq!(names("run count --generate 1", "1"), ["xdp:count"]);
    assert_eq!(names("run count --generate 1", "0"), [""; 0]);
    let both = names("bench test.o:first --tail-call next:0=second --quick", "0");
    assert!(both.contains(&"xdp:first".into()) && both.contains(&"xdp:second".into()), "{both:?}");
}
