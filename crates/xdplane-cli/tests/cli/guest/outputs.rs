//! virtio-net sends what is redirected to it only while it has a program.

use rustix::process::Signal;
use xdplane::attach::Interface;
use xdplane::live::Socket;
use xdplane_testkit::net::guest::Wiring;
use xdplane_testkit::net::{BpfFs, Net, P0, P1, PATIENCE, Udp, wait_until};

use super::{assert_arrive, numbered};
use crate::live::{Started, inside};
use crate::support::Folder;

#[track_caller]
fn assert_forwards(net: &Net) {
    let sent = Vec::from_iter((0..20).map(|number| numbered(Udp::between(P0, P1), number)));
    let far = net.far().receiver("p1");
    net.peer.sender("p0").send_all(&sent);
    assert_arrive(&far, &sent);
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn an_attachments_helper_gives_way_comes_back_and_goes() {
    let Some((net, bpffs)) = Net::on_cards(Wiring::Virtio).zip(BpfFs::new()) else { return };
    let (folder, before) = (Folder::new(), net.host.output("ip -d link"));
    let run =
        |it: &str| inside(&net, &folder, &format!("{it} --pin-dir {}", bpffs.path().display()));
    let owner = || run("status -i v1 --json").exits(0).json()["attachments"][0]["owner"].clone();
    run("attach forward -i v0 --devmap peers:v0=v1").exits(0);
    assert_forwards(&net);
    assert_eq!(owner(), "output");
    run("attach pass -i v1 --mode generic").exits(2).says("redirects to it natively");
    for command in ["attach forward -i v1 --devmap peers:v1=v0", "detach -i v1"] {
        run(command).exits(0);
        assert_forwards(&net);
    }
    for command in ["run pass -i v1", "run pass -i v1 --backend jit --pass drop"] {
        let other = Started::new(&net, &folder, command);
        assert_forwards(&net);
        other.stop(Signal::INT).exits(0);
        assert_forwards(&net);
    }
    let socket = net.host.run(|| Socket::bind("v1", 0)).unwrap();
    for command in ["attach pass -i v1", "detach -i v1"] {
        run(command).exits(0);
    }
    assert!(wait_until(PATIENCE, || owner() == "direct"));
    net.host.run(|| drop(socket));
    assert_forwards(&net);
    drop(Started::new(&net, &folder, "run pass -i v1").stop(Signal::KILL));
    run("status").exits(0);
    assert_forwards(&net);

    run(&format!("map -i v0 delete peers {}", index(&net, "v0"))).exits(0);
    assert!(!net.host.ip("link show v1").contains("xdp"));
    run(&format!("map -i v0 set peers {} {}", index(&net, "v0"), index(&net, "v1"))).exits(0);
    assert_forwards(&net);
    run("detach -i v0").exits(0);
    assert_eq!(net.host.output("ip -d link"), before);

    run("attach forward -i v0 -i v1").exits(0);
    assert_forwards(&net);
    run("detach -i v0 -i v1").exits(0);
    assert_eq!(net.host.output("ip -d link"), before);
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn a_runs_helper_gives_way_and_ends_with_it() {
    let Some(net) = Net::on_cards(Wiring::Virtio) else { return };
    let folder = Folder::new();
    let run = Started::new(&net, &folder, "run forward -i v0 --devmap peers:v0=v1");
    assert_forwards(&net);
    inside(&net, &folder, "run pass -i v1 --duration 1ms").exits(0);
    let has_helper = || net.host.ip("link show v1").contains("xdp");
    assert!(wait_until(PATIENCE, has_helper));
    assert_forwards(&net);
    drop(run.stop(Signal::KILL));
    assert!(wait_until(PATIENCE, || !has_helper()));
}

fn index(net: &Net, name: &str) -> u32 {
    net.host.run(|| Interface::named(name).unwrap().index())
}
