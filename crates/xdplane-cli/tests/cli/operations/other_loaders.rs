//! `map`, `events`, `status` and `snapshot` on programs that bpftool, ip, tc and xdp-filter attached.

use std::process::{Command, Stdio};

use serde_json::json;
use xdplane_testkit::net::{PATIENCE, wait_until};
use xdplane_testkit::{Cgroup, tool};

use super::{Host, from};
use crate::live::Started;
use crate::packets::{Packet, encode};
use crate::support::{Run, wait_for};

const GUARD: &str = r#"
    struct peer { __be32 address; };
    struct strikes { __u64 packets; };
    struct alert { __be32 source; __u32 strike; } unused_alert;
    MAP(suspects_by_address, HASH, struct peer, struct strikes, 8);
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } alerts SEC(".maps");
    __u64 seen;
    static __always_inline int is_banned(__be32 source) {
        struct strikes *strikes = bpf_map_lookup_elem(&suspects_by_address, &source);
        seen++;
        if (!strikes) return 0;
        struct alert alert = { source, ++strikes->packets };
        bpf_ringbuf_output(&alerts, &alert, sizeof alert, 0);
        return 1;
    }
"#;
const AT_XDP: &str = "XDP(guard_with_a_long_name) { SOURCE(source); return is_banned(source) ? XDP_DROP : XDP_PASS; }";
const AT_TC: &str = r#"SEC("tc") int guard_with_a_long_name(struct __sk_buff *ctx) {
    SOURCE(source); return is_banned(source) ? 2 : 0; }"#;

impl Host {
    /// Runs another loader, unless it is not installed. `PINS` stands for the BPF file system.
    fn load(&self, line: &str) -> Option<Run> {
        let line = line.replace("PINS", self.pins.path().to_str().unwrap());
        let (name, arguments) = line.split_once(' ').unwrap();
        let mut command = self.net.host.command(tool(name)?.get_program());
        command.env("TC_BPF_MNT", self.pins.path());
        Some(Run::of(command.args(arguments.split(' ')).current_dir(self.folder.path(""))).exits(0))
    }

    /// `xdplane`, with no interface added.
    fn plain(&self, arguments: &str) -> Command {
        let mut command = self.net.host.command(crate::support::BINARY);
        let arguments = format!("{arguments} --pin-dir PINS")
            .replace("PINS", self.pins.path().to_str().unwrap());
        command.args(arguments.split(' ')).current_dir(self.folder.path(""));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn send_from(&self, source: &str) {
        self.net.peer.sender("p0").send(&from(source.parse().unwrap()));
    }
}

#[test]
fn a_program_is_found_by_its_interface_its_pin_or_its_id() {
    let by_bpftool =
        ["bpftool prog load guard.o PINS/guard", "bpftool net attach xdp pinned PINS/guard dev v0"];
    let by_tc =
        ["tc qdisc add dev v0 clsact", "tc filter add dev v0 ingress bpf da obj guard.o sec tc"];
    for (entry, lines, target) in [
        (AT_XDP, &by_bpftool[..], "--pinned PINS/guard"),
        (AT_XDP, &by_bpftool[..], "--id ID"),
        (AT_XDP, &["ip link set v0 xdp obj guard.o sec xdp"], "-i v0"),
        (AT_XDP, &["ip link set v0 xdpgeneric obj guard.o sec xdp"], "-i v0"),
        (AT_TC, &by_tc[..], "-i v0"),
    ] {
        let source = format!("{GUARD}{entry}");
        let Some(host) = Host::new().and_then(|it| it.with(&[("guard.o", &source)])) else {
            return;
        };
        let Some(_) = lines.iter().map(|line| host.load(line)).collect::<Option<Vec<_>>>() else {
            return;
        };
        let status = host.status();
        let target = target.replace("ID", &status["id"].to_string());
        let command = |arguments: &str| host.plain(&format!("{arguments} {target}"));
        let ok = |arguments: &str| Run::of(&mut command(arguments)).exits(0);
        ok("status").prints("guard_with_a_long_name").prints("suspects_by_address");
        ok("map list").prints("suspects_by_address");
        ok("map set suspects_by_address {address=10.1.1.1} {packets=4}");

        let mut events =
            command("events -c 1 --duration 30s --event-type alerts=alert").spawn().unwrap();
        let line = wait_for(&mut events.stderr, "ready: ");
        ["10.1.1.2", "10.1.1.1"].iter().for_each(|source| host.send_from(source));
        Started(Some(events), line).end().exits(0).prints(r#"{"source":"10.1.1.1","strike":5}"#);
        ok("map dump suspects_by_address").prints("{address=10.1.1.1} {packets=5}");
        ok("map dump .bss").prints("seen=2");
        ok("status --metrics --metric-map suspects_by_address")
            .prints(r#"map="suspects_by_address",address="10.1.1.1",field="packets"} 5"#);

        let report = ok("snapshot guard.o -w prod.xdp --json").json();
        assert_eq!(
            (&report["has_code"], &report["programs"]),
            (&json!(true), &json!(["guard_with_a_long_name"]))
        );
        host.folder.write("in.pcap", encode(&[Packet::new(0, from([10, 1, 1, 1].into()))]));
        let replay = host.folder.run("run prod.xdp -r in.pcap --dump-maps -");
        replay.exits(0).prints(r#"{"packets":6}"#).prints(r#""seen":3}"#);
    }
}

#[test]
fn a_snapshot_keeps_the_hook_that_the_section_does_not_name() {
    let source = format!("{GUARD}{AT_TC}");
    let Some(host) = Host::new().and_then(|it| it.with(&[("guard.o", &source)])) else { return };
    let Some(_) = host.load("tc qdisc add dev v0 clsact") else { return };
    host.load("tc filter add dev v0 egress bpf da obj guard.o sec tc");
    host.ok("snapshot guard.o -w prod.xdp");
    let summary = host.folder.summary("run prod.xdp --generate 1 --mix udp --local 0.0.0.0/0");
    assert_eq!(summary["verdicts"]["PASS"], 1, "on ingress it would skip an outgoing packet");
}

#[test]
fn maps_whose_names_start_alike_are_never_mixed_up_or_lost() {
    let source = r#"
        MAP(blocked_prefixes_v4, HASH, __u32, __u8, 8);
        MAP(blocked_prefixes_v6, HASH, __u64, __u8, 8);
        MAP(packets_by_port_in, HASH, __u32, __u32, 8);
        MAP(packets_by_port_out, HASH, __u32, __u32, 8);
        #define HAS(map) bpf_map_lookup_elem(&map, &(__u64){})
        XDP(guard) {
            if (HAS(blocked_prefixes_v6) || HAS(packets_by_port_in) || HAS(packets_by_port_out))
                return XDP_TX;
            return HAS(blocked_prefixes_v4) ? XDP_DROP : XDP_PASS;
        }"#;
    let Some(host) = Host::new().and_then(|it| it.with(&[("guard.o", source)])) else { return };
    let Some(_) = host.load("ip link set v0 xdp obj guard.o sec xdp") else { return };
    host.ok("map list").prints("blocked_prefixes_v6").prints("packets_by_port#");
    host.ok("map set blocked_prefixes_v4 0 1");
    host.ask("snapshot guard.o -w prod.xdp").refuses("`packets_by_port_in` cannot be carried");
    host.ok("snapshot -w prod.xdp");
    let run = "run guard.o --load-maps prod.xdp --generate 1 --fresh-map packets_by_port_in";
    host.folder.run(run).refuses("--fresh-map packets_by_port_out");
    let summary = host.folder.summary(&format!("{run} --fresh-map packets_by_port_out"));
    assert_eq!(summary["verdicts"]["DROP"], 1);
}

#[test]
fn a_cgroups_program_is_found() {
    let source = r#"MAP(sent, HASH, __u32, __u64, 3);
        SEC("cgroup_skb/egress") int allow(void *skb) { return !bpf_map_lookup_elem(&sent, &(__u32){}); }"#;
    let host = Host::new().and_then(|it| it.with(&[("allow.o", source)]));
    let (Some(host), Some(cgroup)) = (host, Cgroup::new()) else { return };
    let Some(_) = host.load("bpftool prog load allow.o PINS/allow") else { return };
    let path = cgroup.path().display();
    let ok = |arguments: &str| {
        let pins = host.pins.path().display();
        host.folder.run(&format!("{arguments} --cgroup {path} --pin-dir {pins}")).exits(0)
    };
    host.load(&format!("bpftool cgroup attach {path} egress pinned PINS/allow"));
    ok("map set sent 1 5");
    ok("status --metrics --metric-map sent").prints(r#"map="sent",key="1"} 5"#);
    ok("snapshot allow.o -w prod.xdp");
    host.folder.run("run prod.xdp --generate 1 --dump-maps -").exits(0).prints(r#""value":5"#);
}

#[test]
fn xdp_filters_rules_are_read_and_changed() {
    let (Some(host), Some(_)) = (Host::new(), tool("xdp-filter")) else { return };
    // It pins at the usual place, so it gets a mount namespace with the test's file system there.
    let script = "mount --bind $0 /sys/fs/bpf && xdp-filter load -f ipv4 v0 && xdp-filter ip -m src 10.1.1.1";
    let mut unshare = host.net.host.command("unshare");
    Run::of(
        unshare.args(["-m", "--propagation", "private", "sh", "-c", script]).arg(host.pins.path()),
    )
    .exits(0);
    host.ok("status").prints("xdpfilt_alw_ip").prints("filter_ipv4");
    let key = u32::from_ne_bytes([10, 1, 1, 1]);
    let dropped = || host.ok("map get xdp_stats_map 1").text();
    host.ok(&format!("map get filter_ipv4 {key}"));
    host.send_from("10.1.1.1");
    assert!(wait_until(PATIENCE, || dropped().contains("packets=1,")), "{}", dropped());
    host.ok(&format!("map delete filter_ipv4 {key}"));
    host.send_from("10.1.1.1");
    assert!(wait_until(PATIENCE, || host
        .ok("map get xdp_stats_map 2")
        .text()
        .contains("packets=1,")));
    host.ok("snapshot -w prod.xdp").says("not the code").prints("xdpfilt_alw_ip");
}

#[test]
fn a_pin_or_an_id_of_xdplanes_own_leads_to_the_whole_attachment() {
    let Some(host) = Host::new() else { return };
    host.ok("attach pass count");
    let status = host.status();
    let pins = status["pins"].as_str().unwrap();
    for target in [
        format!("--id {}", status["id"]),
        format!("--pinned {pins}/link"),
        format!("--pinned {pins}"),
    ] {
        let report = Run::of(&mut host.plain(&format!("snapshot -w prod.xdp --json {target}")))
            .exits(0)
            .json();
        assert_eq!(
            (&report["has_code"], &report["programs"]),
            (&json!(true), &json!(["pass", "count"]))
        );
    }
    Run::of(&mut host.plain("map list --id 4294967295")).refuses("4294967295");
    Run::of(&mut host.plain("map list --pinned PINS/absent")).refuses("absent");
    Run::of(&mut host.plain("status --id 1 -i v0")).exits(2);
}
