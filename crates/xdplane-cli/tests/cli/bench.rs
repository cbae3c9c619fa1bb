//! `xdplane bench`. No test here judges a time.

use serde_json::Value;

use crate::support::Folder;

fn labels(section: &Value) -> Vec<&str> {
    section["rows"].as_array().unwrap().iter().map(|row| row["label"].as_str().unwrap()).collect()
}

#[test]
fn dispatch_has_a_figure_for_every_size_and_contender() {
    let report = Folder::new().run("bench dispatch --quick --json").exits(0).json();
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
