//! `packaging/xdplane@.service` under the guest's own systemd.

use std::fs;
use std::process::Command;

use xdplane_testkit::checkout;
use xdplane_testkit::net::guest::Card;
use xdplane_testkit::net::{Namespace, PATIENCE, Udp, V0, wait_until};

use super::{BLOCKED, Flood, assert_arrive};
use crate::support::{BINARY, Run};

const UNIT: &str = "xdplane@virtio0.service";
const DROP_INS: &str = "/etc/systemd/system/xdplane@virtio0.service.d";

/// The guest itself, set up as docs/guides/deployment.md says.
struct Host {
    guest: Namespace,
    peer: Namespace,
    _cards: [Card; 2],
}

impl Host {
    fn new(options: &str, drop_in: Option<&str>) -> Option<Self> {
        let (guest, peer) = (Namespace::of_guest()?, Namespace::new()?);
        let _cards = [Card::take("virtio0", &guest), Card::take("virtio0-peer", &peer)];
        guest.ip(&format!(
            "link set virtio0 address {} up\naddr add {}/24 dev virtio0",
            V0.mac_text(),
            V0.ip
        ));
        peer.ip("link set virtio0-peer up");
        peer.wait_for_link("virtio0-peer");

        let packaging = checkout().join("packaging");
        let _ = fs::remove_dir_all(DROP_INS);
        for folder in ["/etc/xdplane", DROP_INS] {
            fs::create_dir_all(folder).unwrap();
        }
        if !fs::exists("/usr/local/bin/xdplane").unwrap() {
            fs::copy(BINARY, "/usr/local/bin/xdplane").unwrap();
        }
        fs::copy(packaging.join("xdplane@.service"), "/etc/systemd/system/xdplane@.service")
            .unwrap();
        if let Some(name) = drop_in {
            fs::copy(packaging.join(name), format!("{DROP_INS}/{name}")).unwrap();
        }
        let list = "--map blocked=/etc/xdplane/blocked.txt";
        let settings = format!("PROGRAMS=block\nOPTIONS={list} {options}\nRELOAD_OPTIONS={list}\n");
        fs::write("/etc/xdplane/virtio0.conf", settings).unwrap();
        list_also("");
        Run::of(Command::new("systemctl").arg("daemon-reload")).exits(0);
        Some(Self { guest, peer, _cards })
    }

    fn flood(&self, work: impl FnOnce(&Flood)) -> u32 {
        Flood::during(&self.peer.sender("virtio0-peer"), &self.guest.receiver("virtio0"), work)
    }

    /// Shows that it was the filter that kept the flood out.
    fn is_open(&self) {
        let frames = [Udp { source: BLOCKED.into(), ..Udp::default() }.frame()];
        let receiver = self.guest.receiver("virtio0");
        self.peer.sender("virtio0-peer").send_all(&frames);
        assert_arrive(&receiver, &frames);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = Command::new("systemctl").args(["stop", UNIT]).output();
        if std::thread::panicking() {
            eprintln!("{}", Run::of(Command::new("journalctl").args(["-n50", "-u", UNIT])).text());
        }
    }
}

fn list_also(prefix: &str) {
    fs::write("/etc/xdplane/blocked.txt", format!("203.0.113.0/24\n{prefix}\n")).unwrap();
}

#[track_caller]
fn systemctl(arguments: &str) -> String {
    Run::of(Command::new("systemctl").args(arguments.split(' ')).arg(UNIT)).exits(0).text()
}

fn xdplane(arguments: &str) -> Run {
    Run::of(Command::new(BINARY).args(arguments.split(' ')))
}

fn reload_takes_up(prefix: &str) {
    list_also(prefix);
    systemctl("reload");
    xdplane("map -i virtio0 dump blocked").exits(0).prints(prefix);
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn no_blocked_packet_arrives_while_the_unit_reloads_restarts_or_is_killed() {
    let Some(host) = Host::new("--metrics 9464", None) else { return };
    systemctl("start");
    let pairs = host.flood(|flood| {
        reload_takes_up("198.51.100.0/24");
        flood.goes_on();
        systemctl("restart");
        flood.goes_on();
        systemctl("kill --signal=KILL");
        flood.goes_on();
        assert!(wait_until(2 * PATIENCE, || {
            let state = systemctl("show --property=NRestarts,ActiveState");
            state.contains("NRestarts=1\n") && state.contains("ActiveState=active\n")
        }));
        reload_takes_up("192.0.2.0/24");
    });
    let status = xdplane("status -i virtio0 --json").exits(0).json();
    assert_eq!(status["attachments"][0]["verdicts"]["DROP"], pairs);
    systemctl("stop");
    host.flood(|_| ());
    xdplane("detach -i virtio0").exits(0);
    host.is_open();
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn the_unit_runs_and_reloads_the_engine_with_its_drop_in() {
    let Some(host) = Host::new("--backend jit --pass host", Some("engine.conf")) else { return };
    systemctl("start");
    host.flood(|_| reload_takes_up("198.51.100.0/24"));
    systemctl("stop");
    assert_eq!(systemctl("show --property=Result"), "Result=success\n");
    host.is_open();
}
