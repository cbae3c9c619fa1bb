//! `snapshot`, and its file as a program.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use serde_json::json;
use xdplane_testkit::Cgroup;
use xdplane_testkit::net::{Net, P0, PATIENCE, Udp, V0, wait_until};

use super::{Host, PLACES, Place, from};
use crate::packets::{Packet, encode};

/// It lets `limit` packets of each source pass.
const QUOTA: &str = r#"
    struct used { __u64 packets; };
    MAP(quotas, LRU_HASH, __be32, struct used, 4096);
    MAP(totals, PERCPU_ARRAY, __u32, __u64, 1);
    MAP(idle, HASH, __u32, __u32, 1);
    const volatile __u64 limit = 100;
    XDP(quota) {
        SOURCE(source);
        __u32 zero = 0;
        __u64 *total = bpf_map_lookup_elem(&totals, &zero);
        if (total) ++*total;
        bpf_map_update_elem(&quotas, &source, &(struct used){}, BPF_NOEXIST);
        struct used *used = bpf_map_lookup_elem(&quotas, &source);
        return used && ++used->packets <= limit ? XDP_PASS : XDP_DROP;
    }"#;

fn now(data: Vec<u8>) -> Packet {
    Packet::new(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64, data)
}

impl Host {
    /// `in.pcap`, with a packet from each source.
    fn write_capture(&self, sources: &[&str]) {
        let packets = sources.iter().map(|source| now(from(source.parse().unwrap())));
        self.folder.write("in.pcap", encode(&Vec::from_iter(packets)));
    }

    /// The verdicts for `in.pcap`, away from the host's interfaces.
    fn replay(&self, programs: &str) -> Vec<String> {
        self.folder.run(&format!("run {programs} -r in.pcap --packets log.json")).exits(0);
        let lines = self.folder.json_lines("log.json");
        lines.iter().map(|line| line["verdict"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn the_tutorials_firewall_gives_the_live_verdicts_for_the_capture_that_followed() {
    let tutorial = include_str!("../../../../../docs/start/firewall.md");
    let source = tutorial.split("<<'END'\n").nth(1).unwrap().split("END\n").next().unwrap();
    let (Some(host), Some(object)) = (Host::new(), xdplane_testkit::compile(source, &[])) else {
        return;
    };
    host.folder.write("firewall.o", object);
    host.ok("attach firewall.o --set timeout=600");
    let (out, back) = (host.net.host.sender("v0"), host.net.peer.sender("p0"));
    let request =
        |port| Udp { source_port: port, destination_port: 53, ..Udp::between(V0, P0) }.frame();
    let reply = |port| Udp { source_port: 53, destination_port: port, ..Udp::default() }.frame();
    out.send_all((1000..1020).step_by(2).map(request));
    host.ok("snapshot -w prod.xdp").says("pending timers cannot be saved");

    // Replies on old flows, on flows that are opened only now, and on none.
    let (mut capture, mut live) = (Vec::new(), Vec::new());
    let admitted =
        |verdict: &str| host.status()["programs"][0]["verdicts"][verdict].as_u64().unwrap();
    let (mut passed, mut dropped) = (0, 0);
    for port in 1012..1024 {
        if port % 3 == 0 {
            capture.push(now(request(port)));
            out.send(&request(port));
            live.push("PASS");
        }
        capture.push(now(reply(port)));
        back.send(&reply(port));
        let before = (passed, dropped);
        assert!(wait_until(PATIENCE, || {
            (passed, dropped) = (admitted("PASS"), admitted("DROP"));
            (passed, dropped) != before
        }));
        live.push(if passed > before.0 { "PASS" } else { "DROP" });
    }
    assert_eq!((passed, dropped), (7, 5));
    host.folder.write("in.pcap", encode(&capture));
    host.ok("detach");
    for backend in ["jit", "interp"] {
        assert_eq!(host.replay(&format!("prod.xdp --backend {backend}")), live);
    }
    assert_ne!(host.replay(&format!("firewall.o --local {}", V0.mac_text())), live);
}

#[test]
fn a_snapshot_stands_for_the_programs_in_every_command() {
    for place in PLACES {
        let (looser, renamed) =
            (QUOTA.replace("<= limit", "<= limit + 1"), QUOTA.replace("packets", "frames"));
        let objects = [("quota.o", QUOTA), ("looser.o", &looser), ("renamed.o", &renamed)];
        let Some(mut host) = Host::new().and_then(|host| host.with(&objects)) else { return };
        host.attach(place, "quota.o pass --set limit=3");
        host.ok("add drop:ip[15]==9 --for 1h");
        assert_eq!(host.passes("10.1.1.1", 2), 2);
        let report = host.ok("snapshot -w prod.xdp --json").json();
        assert_eq!((&report["changed"], &report["gaps"]), (&json!([]), &json!([])), "{place:?}");
        assert_eq!(
            host.folder.path("prod.xdp").metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
        host.ask("replace prod.xdp").refuses("snapshot");
        host.ok("detach");
        host.run = None;

        host.write_capture(&["10.1.1.1", "10.1.1.1", "10.1.1.2", "10.1.1.9"]);
        assert_eq!(host.replay("prod.xdp"), ["PASS", "DROP", "PASS", "DROP"]);
        assert_eq!(host.replay("prod.xdp --set limit=2"), ["DROP", "DROP", "PASS", "DROP"]);
        assert_eq!(host.replay("prod.xdp --fresh-map quotas"), ["PASS", "PASS", "PASS", "DROP"]);
        assert_eq!(host.replay("looser.o --load-maps prod.xdp"), ["PASS", "PASS", "PASS", "DROP"]);
        let offline = |arguments: &str| host.folder.run(arguments);
        offline("run prod.xdp -r in.pcap --dump-maps -").exits(0).prints(r#"{"key":0,"value":5}"#);
        offline("trace prod.xdp -r in.pcap --packet 2").exits(0).prints("quotas").prints("DROP");
        offline("diff prod.xdp quota.o -r in.pcap").exits(0);
        offline("diff prod.xdp looser.o -r in.pcap").exits(1).prints("DROP");
        offline("diff prod.xdp pass -r in.pcap").exits(1).prints("`quotas` is only in prod.xdp");
        offline("diff prod.xdp renamed.o -r in.pcap").refuses("`value.packets` is gone");
        let step = |verdict| {
            let packet = r#"packet = { ipv4 = { src = "10.1.1.1" }, udp = {} }"#;
            format!("[[test.step]]\n{packet}\nexpect.verdict = \"{verdict}\"\n")
        };
        let test = |name| format!("[[test]]\nname = \"{name}\"\n{}{}", step("PASS"), step("DROP"));
        host.folder.write(
            "spec.toml",
            format!("format = 1\nprogram = \"prod.xdp\"\n{}{}", test("a"), test("b")),
        );
        offline("test spec.toml").exits(0).prints("2 passed");

        host.attach(place, "prod.xdp");
        assert_eq!([host.passes("10.1.1.1", 2), host.passes("10.1.1.9", 1)], [1, 0]);
        host.ok("map get totals 0").prints("4");
    }
}

#[test]
fn the_maps_that_changed_meanwhile_are_named() {
    let Some(host) = Host::new().and_then(|host| host.with(&[("quota.o", QUOTA)])) else { return };
    host.ok("attach quota.o");
    let (is_done, sender) = (AtomicBool::new(false), host.net.peer.sender("p0"));
    let changed = || host.ok("snapshot -w prod.xdp --json").json()["changed"].clone();
    let is_named = std::thread::scope(|scope| {
        scope.spawn(|| {
            let start = std::time::Instant::now();
            while !is_done.load(Ordering::Relaxed) && start.elapsed() < PATIENCE {
                let _ = sender.try_send(&Udp::default().frame());
            }
        });
        let is_named = wait_until(PATIENCE, || changed() == json!(["quotas", "totals"]));
        is_done.store(true, Ordering::Relaxed);
        is_named
    });
    assert!(is_named);
    host.ok("snapshot -w prod.xdp").prints("no map changed while it was taken");
}

#[test]
fn a_replay_has_the_hosts_routes_interface_and_clock() {
    let source = r#"
        char LICENSE[] SEC("license") = "GPL";
        __u64 last;
        XDP(route) {
            SOURCE(source);
            __u64 since = bpf_ktime_get_ns() - last;
            struct bpf_fib_lookup query = { .family = 2, .ifindex = ctx->ingress_ifindex, .ipv4_dst = source };
            long result = bpf_fib_lookup(ctx, &query, sizeof query, 0);
            if (!last) last = since; else if (since > 600000000000) return XDP_ABORTED;
            return result == 0 && query.ifindex == ctx->ingress_ifindex && query.dmac[5] == 7 ? XDP_PASS : XDP_DROP;
        }"#;
    let Some(host) =
        Host::on(Net::builder().addresses(false)).and_then(|it| it.with(&[("route.o", source)]))
    else {
        return;
    };
    host.net.host.sysctl("ipv4/ip_forward", "1");
    host.net.host.ip(
        "address add 10.0.0.1/24 dev v0\nneighbour add 10.0.0.7 lladdr 02:00:00:00:00:07 dev v0\n\
         route add 10.1.0.0/16 via 10.0.0.7\nroute add blackhole 10.1.2.0/24\n\
         route add 10.3.0.0/16 via 10.0.0.7 table 5\nrule add to 10.3.1.0/24 table 5",
    );
    host.ok("attach route.o");
    let sources = ["10.1.1.1", "10.1.2.1", "10.2.0.1", "10.3.1.1", "10.3.2.1"];
    assert_eq!(sources.map(|source| host.passes(source, 1)), [1, 0, 0, 1, 0]);
    host.ok("snapshot -w prod.xdp");
    host.write_capture(&sources);
    assert_eq!(host.replay("prod.xdp"), ["PASS", "DROP", "DROP", "PASS", "DROP"]);
    // A capture from before the snapshot does not turn the clock back.
    host.folder.write("in.pcap", encode(&[Packet::new(5, from([10, 1, 1, 1].into()))]));
    assert_eq!(host.replay("prod.xdp"), ["PASS"]);
}

#[test]
fn an_attachment_of_an_earlier_release_needs_its_objects_named() {
    let Some(mut host) = Host::new().and_then(|host| host.with(&[("quota.o", QUOTA)])) else {
        return;
    };
    let forget_objects = |host: &Host| {
        let status = host.status();
        let pins = status["pins"].as_str().unwrap();
        std::fs::remove_file(format!("{pins}/{}/objects", status["id"])).unwrap();
    };
    host.attach(Place::Pinned, "quota.o --set limit=3");
    host.passes("10.1.1.1", 2);
    forget_objects(&host);
    host.write_capture(&["10.1.1.1"; 2]);
    host.ok("snapshot -w prod.xdp").says("not the code");
    host.folder.run("run prod.xdp -r in.pcap").refuses("--load-maps");
    assert_eq!(host.replay("quota.o --load-maps prod.xdp"), ["PASS", "DROP"]);
    host.ask("snapshot pass -w prod.xdp").refuses("none of the objects has its program `quota`");
    host.ok("snapshot quota.o -w prod.xdp");
    assert_eq!(host.replay("prod.xdp"), ["PASS", "DROP"]);

    host.ok("replace drop");
    forget_objects(&host);
    host.ok("snapshot -w prod.xdp");
    assert_eq!(host.replay("prod.xdp"), ["DROP"; 2]);
}

#[test]
fn a_snapshot_that_fails_leaves_the_file_as_it_was() {
    let Some(host) = Host::new() else { return };
    host.ok("attach count");
    host.folder.write("notes.txt", "mine");
    host.ask("snapshot -w notes.txt").refuses("not a snapshot");
    assert!(host.ok("snapshot -w -").stdout.starts_with(b"XDPSNAP\n"));
    host.ok("snapshot -w prod.xdp");
    let before = (host.folder.read("prod.xdp"), host.folder.names());
    crate::support::Run::of(
        &mut host.wrapped("env --ignore-signal=XFSZ prlimit --fsize=100", "snapshot -w prod.xdp"),
    )
    .refuses("prod.xdp");
    host.ok("detach");
    host.ask("snapshot -w prod.xdp").refuses("v0");
    assert!((host.folder.read("prod.xdp"), host.folder.names()) == before);
}

#[test]
fn a_program_on_a_cgroup_is_saved() {
    let (Some(host), Some(cgroup)) = (Host::new(), Cgroup::new()) else { return };
    let target =
        format!("--cgroup {} --pin-dir {}", cgroup.path().display(), host.pins.path().display());
    host.folder.run(&format!("attach meter {target}")).exits(0);
    host.folder.run(&format!("snapshot {target} --direction ingress -w prod.xdp")).exits(0);
    host.folder.run(&format!("detach {target}")).exits(0);
    host.write_capture(&["10.1.1.1"]);
    assert_eq!(host.replay("prod.xdp"), ["PASS"]);
}
