//! `--metrics`

use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use xdplane_testkit::net::PATIENCE;

use super::{Host, STAMP};
use crate::live::{PLACES, Started, becomes_clean, inside};
use crate::support::wait_for;

/// The namespace is the test's own, so the port is free.
const ADDRESS: &str = "127.0.0.1:9464";

fn connect(host: &Host) -> TcpStream {
    let stream = host.net.host.run(|| TcpStream::connect(ADDRESS)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn fetch(host: &Host, request: &str) -> String {
    let (mut stream, mut reply) = (connect(host), String::new());
    write!(stream, "{request}\r\nHost: localhost\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[track_caller]
fn has(page: &str, line: &str) {
    assert_eq!(page.lines().filter(|other| *other == line).count(), 1, "{line} in {page}");
}

#[test]
fn a_run_serves_its_counters_past_stalled_clients() {
    for place in PLACES {
        let Some(host) = Host::with(STAMP) else { return };
        let run =
            host.start(&format!("run test.o count -i v0 --set verdict=2 --metrics 9464 {place}"));
        let listening = host.net.host.output("ss -Hltn");
        assert!(listening.contains(ADDRESS) && listening.lines().count() == 1, "{listening}");
        let _stalled: Vec<_> = (0..100).map(|_| connect(&host)).collect();
        host.send(3);
        host.ask("replace test.o count --set verdict=4").exits(0);
        host.send(2);

        let page = fetch(&host, "GET /metrics HTTP/1.1");
        has(&page, "HTTP/1.1 200 OK");
        has(&page, "# TYPE xdplane_packets_total counter");
        has(&page, r#"xdplane_packets_total{interface="v0",verdict="DROP"} 3"#);
        has(
            &page,
            r#"xdplane_program_packets_total{interface="v0",program="stamp",verdict="PASS"} 3"#,
        );
        has(&page, r#"xdplane_replacements_total{interface="v0"} 1"#);
        let cause = if place.is_empty() { "redirect_failed" } else { "no_target" };
        has(&page, &format!(r#"xdplane_lost_packets_total{{interface="v0",cause="{cause}"}} 2"#));
        assert!(fetch(&host, "GET / HTTP/1.1").starts_with("HTTP/1.1 404"));
        assert!(fetch(&host, "POST /metrics HTTP/1.1").starts_with("HTTP/1.1 405"));
        assert!(fetch(&host, "nonsense").starts_with("HTTP/1.1 400"));
        assert!(fetch(&host, "HEAD /metrics HTTP/1.1").ends_with("\r\n\r\n"));
        run.stop(Signal::TERM).exits(0);
    }
}

#[test]
fn status_exports_a_pinned_attachment() {
    let Some(host) = Host::with(STAMP) else { return };
    host.ask("attach test.o").exits(0);
    host.send(2);
    let line = r#"xdplane_packets_total{interface="v0",verdict="DROP"} 2"#;
    has(&host.ask("status --metrics").exits(0).text(), line);

    let mut child = host.net.host.run(|| host.command("status --metrics 9464").spawn().unwrap());
    let said = wait_for(&mut child.stderr, "metrics: http://127.0.0.1:9464/metrics");
    let server = Started(Some(child), said);
    has(&fetch(&host, "GET /metrics HTTP/1.0"), line);
    host.ask("detach").exits(0);
    assert!(!fetch(&host, "GET /metrics HTTP/1.0").contains("xdplane_"));
    inside(&host.net, &host.folder, "run drop -i v0 --metrics 9464").refuses("cannot listen");
    assert!(becomes_clean(&host.net));
    server.stop(Signal::TERM).exits(0);
}

#[test]
fn labels_are_escaped() {
    let Some(host) = Host::with(STAMP) else { return };
    host.net.host.ip("link set v0 down");
    host.net.host.output(r#"ip link set v0 name a"b\c"#);
    let _run = host.start(r#"run drop -i a"b\c --metrics 9464"#);
    has(&fetch(&host, "GET /metrics HTTP/1.1"), r#"xdplane_bytes_total{interface="a\"b\\c"} 0"#);
}

#[test]
fn maps_have_their_occupancy_and_chosen_ones_their_values_up_to_a_limit() {
    let source = format!(
        r#"{STAMP}
        struct service {{ __be32 address; __be16 port, zone; }};
        struct load {{ __u64 packets, bytes; }};
        struct {{ __uint(type, BPF_MAP_TYPE_HASH); __type(key, struct service);
                  __type(value, struct load); __uint(max_entries, 9); }} loads SEC(".maps");"#
    );
    let chosen = "--metric-map seen --metric-map loads --metric-limit 2";
    for place in PLACES {
        let Some(host) = Host::with(&source) else { return };
        let _run = host.start(&format!("run test.o -i v0 --metrics 9464 {chosen} {place}"));
        host.send(3);
        host.ask("map set loads {address=10.0.0.1,port=80} {packets=1,bytes=60}").exits(0);
        let served = fetch(&host, "GET /metrics HTTP/1.1");
        for page in [served, host.ask(&format!("status --metrics {chosen}")).exits(0).text()] {
            has(&page, r#"xdplane_map_entries{interface="v0",map="loads"} 1"#);
            has(&page, r#"xdplane_map_max_entries{interface="v0",map="loads"} 9"#);
            has(&page, r#"xdplane_map_value{interface="v0",map="seen",key="0",field="packets"} 3"#);
            let labels = r#"map="loads",address="10.0.0.1",port="80",zone="0",field="bytes""#;
            has(&page, &format!(r#"xdplane_map_value{{interface="v0",{labels}}} 60"#));
        }
        host.ask("map set loads {port=81} {}").exits(0);
        host.ask("map set loads {port=82} {}").exits(0);
        let page = fetch(&host, "GET /metrics HTTP/1.1");
        has(&page, r#"xdplane_map_entries{interface="v0",map="loads"} 3"#);
        assert!(
            page.contains(r#"xdplane_map_omitted_entries{interface="v0",map="loads"} "#),
            "{page}"
        );
        assert!(!host.ask("status --metrics").exits(0).text().contains("xdplane_map_value"));
        host.ask("status --metrics --metric-map absent").refuses("absent");
    }
}
