//! Each live command on each kind of interface: no packet is lost, and no setting stays changed.

use rustix::process::Signal;
use serde_json::{Value, json};
use xdplane_testkit::net::guest::Wiring;
use xdplane_testkit::net::{BpfFs, Net, P0, P1, PATIENCE, Udp, V0, wait_until};

use super::{Flood, assert_arrive, assert_same_frames, numbered};
use crate::live::{PLACES, Started, inside};
use crate::support::{Folder, Run};

macro_rules! on_every_wiring {
    ($($module:ident: $wiring:ident),*) => {$(
        mod $module {
            on_every_wiring!(@tests $wiring: attach, engine, capture, forward, send);
        }
    )*};
    (@tests $wiring:ident: $($test:ident),*) => {$(
        #[test]
        #[ignore = "scripts/test-kernels runs it"]
        fn $test() {
            super::Host::check(super::Wiring::$wiring, super::$test);
        }
    )*};
}

on_every_wiring!(virtio: Virtio, queues: VirtioQueues, bond: Bond, vlan: Vlan, e1000e: E1000e);

const BLOCK: &str = "block -i v0 --map blocked=blocked.txt";

struct Host {
    wiring: Wiring,
    net: Net,
    folder: Folder,
}

impl Host {
    fn check(wiring: Wiring, test: impl FnOnce(&Self)) {
        let Some(net) = Net::on_cards(wiring) else { return };
        let host = Self { wiring, net, folder: Folder::new() };
        host.folder.write("blocked.txt", "203.0.113.0/24\n");
        let (before, mut after) = (host.settings(), String::new());
        test(&host);
        // A link that was reset takes a moment to come back.
        let _ = wait_until(PATIENCE, || {
            after = host.settings();
            after == before
        });
        let changes = before.lines().zip(after.lines()).filter(|(old, new)| old != new);
        assert!(after == before, "changed: {:#?}", Vec::from_iter(changes.take(10)));
    }

    /// Programs, flags, promiscuity, offloads, queues and tc's filters.
    fn settings(&self) -> String {
        let lower =
            if matches!(self.wiring, Wiring::Bond | Wiring::Vlan) { "virtio0" } else { "v0" };
        let script = format!(
            "ip -d link; tc qdisc; ethtool -l {lower}; for name in {lower} v0 v1; do ethtool -k $name; done"
        );
        Run::of(self.net.host.command("dash").args(["-c", &script]))
            .exits(0)
            .text()
            // Generic mode also clears a bond's wish for the LRO that its ports lack.
            .replace(" [requested on]", "")
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Run {
        inside(&self.net, &self.folder, arguments).exits(0)
    }

    fn start(&self, arguments: &str) -> Started {
        Started::new(&self.net, &self.folder, &format!("{arguments} --json"))
    }

    fn flood(&self, work: impl FnOnce(&Flood)) -> u32 {
        Flood::during(&self.net.peer.sender("p0"), &self.net.host.receiver("v0"), work)
    }

    fn answers_ping_and_tcp(&self) {
        self.net.host.ip(&format!("addr add {}/24 dev v0", V0.ip));
        self.net.peer.ip(&format!("addr add {}/24 dev p0", P0.ip));
        assert!(self.net.peer.ping(V0.ip));
        self.net.peer.transfer(&self.net.host, V0.ip, 1 << 17).unwrap();
    }
}

/// Stops a run, which must have lost nothing.
#[track_caller]
fn summary(run: Started) -> Value {
    let summary = run.stop(Signal::INT).exits(0).json();
    assert_eq!(summary["lost"], json!({}));
    summary
}

/// They are for another host, so a card lets them in only in promiscuous mode.
fn passing_by(udp: Udp) -> Vec<Vec<u8>> {
    (0..200).map(|number| numbered(udp, number)).collect()
}

fn attach(host: &Host) {
    let Some(bpffs) = BpfFs::new() else { return };
    let run = |arguments: &str| {
        host.run(&format!("{arguments} --json --pin-dir {}", bpffs.path().display())).json()
    };
    let is_generic = matches!(host.wiring, Wiring::Vlan | Wiring::E1000e);
    let mode = &run(&format!("attach {BLOCK}"))["attachments"][0]["mode"];
    assert_eq!(mode, if is_generic { "generic" } else { "native" });
    let pairs = host.flood(|_| drop(run("replace block pass -i v0")));
    let status = &run("status -i v0")["attachments"][0];
    assert_eq!([&status["verdicts"]["DROP"], &status["verdicts"]["PASS"]], [pairs; 2]);
    host.answers_ping_and_tcp();
    run("detach -i v0");
}

fn engine(host: &Host) {
    let run = host.start(&format!("run {BLOCK} --backend jit --pass host"));
    let pairs = host.flood(|_| drop(host.run("replace block pass -i v0")));
    host.answers_ping_and_tcp();
    assert_eq!(summary(run)["verdicts"]["DROP"], pairs);
}

fn capture(host: &Host) {
    assert_captures(host, &passing_by(Udp::between(P0, P1)));
}

fn assert_captures(host: &Host, sent: &[Vec<u8>]) {
    let run = host.start(&format!("capture -i v0 -w all.pcap -c {} --duration 30s", sent.len()));
    host.net.peer.sender("p0").send_all(sent);
    assert_eq!(run.end().exits(0).json()["lost"], json!({}));
    let captured = host.folder.capture("all.pcap").into_iter().map(|packet| packet.data);
    assert_same_frames(captured.collect(), sent);
}

fn forward(host: &Host) {
    let (peer, far) = ((&host.net.peer, P0), (host.net.far(), P1));
    for place in PLACES {
        let run = host.start(&format!("run forward -i v0 -i v1 {place}"));
        for ((near, from), (away, to)) in [(peer, far), (far, peer)] {
            let (sent, receiver) = (passing_by(Udp::between(from, to)), away.receiver(to.name));
            near.sender(from.name).send_all(&sent);
            assert_arrive(&receiver, &sent);
        }
        assert_eq!(summary(run)["verdicts"]["REDIRECT"], 400, "{place}");
    }
}

fn send(host: &Host) {
    let peer = host.net.peer.receiver("p0");
    host.run("run --generate 300 --mix udp --size 64-1500 -w sent.pcap -i v0");
    let sent = host.folder.capture("sent.pcap").into_iter().map(|packet| packet.data);
    assert_same_frames(peer.take(300), &Vec::from_iter(sent));
}

/// Without this the tests above could pass with all packets on one queue.
#[test]
#[ignore = "scripts/test-kernels runs it"]
fn the_last_of_four_queues_has_a_share_of_the_flows() {
    Host::check(Wiring::VirtioQueues, |host| {
        let (run, stack) =
            (host.start("capture -i v0 -w 3.pcap --queue 3"), host.net.host.receiver("v0"));
        let sent = passing_by(Udp::default());
        host.net.peer.sender("p0").send_all(&sent);
        let mut arrived = Vec::new();
        assert!(wait_until(PATIENCE, || {
            arrived.extend(stack.drain());
            let taken = &host.run("status -i v0 --json").json()["attachments"][0]["packets"];
            *taken == sent.len() - arrived.len()
        }));
        assert!((1..100).contains(&summary(run)["captured"].as_u64().unwrap()));
        arrived.extend(host.folder.capture("3.pcap").into_iter().map(|packet| packet.data));
        assert_same_frames(arrived, &sent);
    });
}

/// In native mode this makes Linux 6.1 panic. Generic mode also turns the card's hardware GRO off.
#[test]
#[ignore = "scripts/test-kernels runs it"]
fn nothing_is_sent_natively_by_a_virtio_card_without_spare_queues() {
    Host::check(Wiring::VirtioQueues, |host| {
        host.net.host.output("ethtool -L v0 combined 6");
        inside(&host.net, &host.folder, "run bounce -i v0 --mode native --exclusive")
            .refuses("ethtool -L v0 combined 2");
        forward(host);
        host.net.host.output("ethtool -L v0 combined 4");
    });
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn a_card_that_strips_vlan_tags_is_captured_with_them() {
    Host::check(Wiring::E1000e, |host| {
        let mut sent = passing_by(Udp::between(P0, P1));
        sent.iter_mut().for_each(|frame| drop(frame.splice(12..12, [0x81, 0, 0, 7])));
        assert_captures(host, &sent);
    });
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn a_vlan_on_a_card_that_strips_tags_is_reached_through_the_engine() {
    Host::check(Wiring::E1000e, |host| {
        let Net { host: near, peer, .. } = &host.net;
        for (namespace, end) in [(near, V0), (peer, P0)] {
            namespace.ip(&format!(
                "link add tagged link {} up type vlan id 7\naddr add {}/24 dev tagged",
                end.name, end.ip
            ));
        }
        let run = host.start(&format!("run {BLOCK} --backend jit --pass host"));
        Flood::during(&peer.sender("tagged"), &near.receiver("tagged"), |_| ());
        peer.transfer(near, V0.ip, 1 << 17).unwrap();
        summary(run);
        near.ip("link delete tagged");
    });
}
