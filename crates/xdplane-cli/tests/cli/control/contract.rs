//! The JSON and the metrics of attachments and live runs, against the snapshots in `contract/`.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::Value;
use xdplane_testkit::{Cgroup, tool};

use super::{Host, STAMP};
use crate::contract::{Schema, compare};
use crate::live::PLACES;

/// Adds a status, without the contents that depend on the kernel.
fn add_status(schema: &mut Schema, name: &str, mut status: Value) {
    for attached in status["attachments"].as_array_mut().unwrap() {
        assert!(attached["sockets"].is_array() || attached["sockets"].is_null(), "{attached}");
        attached["sockets"].take();
        attached["notes"].as_array_mut().unwrap().clear();
    }
    schema.add(name, &status);
}

#[test]
fn attachments_and_runs_print_the_json_of_the_snapshot() {
    let mut schema = Schema::default();
    for (name, place) in
        [("pinned", None), ("kernel", Some(PLACES[0])), ("engine", Some(PLACES[1]))]
    {
        let Some(host) = Host::with(STAMP) else { return };
        let json = |arguments: &str| host.ask(&format!("{arguments} --json")).exits(0).json();
        let run = place.map(|place| host.start(&format!("run test.o -i v0 --json {place}")));
        if run.is_none() {
            add_status(&mut schema, "attach", json("attach test.o"));
        }
        add_status(&mut schema, "dry-run", json("replace test.o --dry-run"));
        add_status(&mut schema, "replace", json("replace test.o count --set version=2"));
        host.send(1);
        add_status(&mut schema, &format!("status-{name}"), json("status"));
        for operation in ["list", "dump seen", "get seen 0", "set seen 0 {packets=1}"] {
            let name = format!("map-{}", operation.split(' ').next().unwrap());
            schema.add(&name, &json(&format!("map {operation}")));
        }
        schema.add("snapshot", &json("snapshot -w prod.xdp"));
        add_status(&mut schema, "detach", json("detach"));
        if let Some(run) = run {
            schema.add(&format!("run-{name}"), &run.stop(Signal::INT).exits(0).json());
        }
    }
    let outward = r#"SEC("tcx/egress") int outward(void *skb) { return 0; }"#;
    let Some(host) = Host::with(outward) else { return };
    let attach = host.ask("attach test.o --mode clsact --json");
    add_status(&mut schema, "attach-tc", attach.exits(0).json());

    let Some(host) = Host::with(STAMP) else { return };
    let capture = host.start("capture -i v0 -w /dev/null --json");
    schema.add("capture", &capture.stop(Signal::INT).exits(0).json());
    schema.compare("live");
}

#[test]
fn an_added_rule_has_the_keys_of_the_snapshot() {
    let Some(host) = tool("tcpdump").and_then(|_| Host::with(STAMP)) else { return };
    host.ask("attach test.o").exits(0);
    let status = host.ask("add allow:udp --for 1h --json").exits(0).json();
    let mut schema = Schema::default();
    schema.add("added", &status["attachments"][0]["programs"][0]);
    schema.compare("added");
}

#[test]
fn a_cgroup_has_the_status_of_the_snapshot() {
    let (Some(host), Some(cgroup)) = (Host::with(STAMP), Cgroup::new()) else { return };
    let (path, pins) = (cgroup.path().display(), host.pins.path().display());
    let mut status = host.folder.summary(&format!("attach meter --cgroup {path} --pin-dir {pins}"));
    for direction in ["ingress", "egress"] {
        // The machine may have filters of its own above the test's cgroup.
        let effective = status["attachments"][0][direction]["effective"].as_array_mut().unwrap();
        effective.retain(|filter| filter["object"] == "meter");
    }
    let mut schema = Schema::default();
    add_status(&mut schema, "cgroup", status);
    schema.compare("cgroup");
}

#[test]
fn the_metrics_have_the_names_and_labels_of_the_snapshot() {
    let Some(host) = Host::with(STAMP) else { return };
    let run = host.start(&format!("run test.o -i v0 --set verdict=4 {}", PLACES[1]));
    host.send(1);
    let mut page = host.ask("status --metrics --metric-map seen").exits(0).text();
    run.signal(Signal::STOP);
    page += &host.ask("status --metrics").exits(2).text();

    let without_values = |line: &str| match line.split_once('}') {
        Some((series, _)) => {
            series.split('"').step_by(2).collect::<String>().replace('=', "") + "}\n"
        }
        None => format!("{line}\n"),
    };
    let lines = page.lines().filter(|line| !line.starts_with("# HELP")).map(without_values);
    compare("metrics", &BTreeSet::from_iter(lines).into_iter().collect::<String>());
}
