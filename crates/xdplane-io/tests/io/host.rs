//! Interfaces, their changes and the TAP, in namespaces of the tests' own.

use std::io::{ErrorKind, IoSlice};
use std::net::UdpSocket;

use xdplane_io::host::{Changes, Link, Tap, Watch, XdpMode, namespace_id};
use xdplane_testkit::net::{BpfFs, Net, P0, P1, PATIENCE, Udp, V0, wait_until};

fn v0(net: &Net) -> Link {
    net.host.run(|| Link::by_name("v0")).unwrap()
}

/// Attaches a program that drops everything, in the mode that `ip` calls `how`.
fn drop_all(net: &Net, how: &str) {
    let object = xdplane_testkit::checkout().join("crates/xdplane/programs/drop.o");
    net.host.ip(&format!("link set v0 {how} obj {} program drop", object.display()));
}

#[test]
fn a_link_is_described() {
    let Some(net) = Net::builder().queues(4).mtu(3000).build() else { return };
    let link = v0(&net);
    assert_eq!((link.index, link.mtu, link.mac), (V0.index, 3000, V0.mac));
    assert_eq!(net.host.run(|| link.queues().rx), 4);
    assert!(link.is_up && link.has_carrier && link.is_ethernet && link.xdp.is_empty());
    assert_eq!(link.kind.as_deref(), Some("veth"));

    net.host.output("ethtool -L v0 rx 3");
    net.host.ip("link property add dev v0 altname a-name-of-more-than-15-bytes");
    net.peer.ip("link set p0 down");
    let link = net.host.run(|| Link::by_name("a-name-of-more-than-15-bytes")).unwrap();
    assert_eq!((&*link.name, link.is_up, link.has_carrier), ("v0", true, false));
    for queues in net.host.run(|| [link.queues(), link.queues_in(None)]) {
        assert_eq!((queues.rx, queues.tx), (3, 4));
    }

    let all = net.host.run(Link::all).unwrap();
    let (first, last) = (&all[0], &all[all.len() - 1]);
    assert_eq!((&*first.name, first.is_ethernet, last), ("lo", false, &link));
    assert_eq!(net.host.run(|| first.driver_statistics()).unwrap(), []);
}

#[test]
fn a_missing_link_is_not_found() {
    let names = ["no-such-link", "", "lo\0x", &"x".repeat(100), &"x".repeat(100_000)];
    let by_index = [0, 0x7fff_fff0, u32::MAX].map(Link::by_index);
    for result in names.map(Link::by_name).into_iter().chain(by_index) {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::NotFound);
    }
}

#[test]
fn programs_and_each_queues_statistics_are_shown() {
    let Some(net) = Net::builder().queues(3).build() else { return };
    drop_all(&net, "xdpdrv");
    let link = v0(&net);
    assert_eq!(link.xdp.iter().map(|xdp| xdp.mode).collect::<Vec<_>>(), [XdpMode::Native]);
    assert!(net.host.ip("link show v0").contains(&format!("id {} ", link.xdp[0].id)));
    for queue in 0..3 {
        let frames = vec![Udp::default().frame(); 10 + queue as usize];
        net.peer.sender("p0").on_queue(queue).send_all(frames);
    }
    let drops = || {
        let all = net.host.run(|| link.driver_statistics()).unwrap();
        let of = |name: String| all.iter().find(|(other, _)| *other == name).unwrap().1;
        [0, 1, 2].map(|queue| of(format!("rx_queue_{queue}_xdp_drops")))
    };
    assert!(wait_until(PATIENCE, || drops() == [10, 11, 12]), "{:?}", drops());
    assert_eq!(v0(&net).counters.rx_packets, 33);
}

#[test]
fn namespaces_differ_and_carry_traffic() {
    let Some(net) = Net::builder().far().build() else { return };
    let ids = [&net.host, &net.peer, &net.host].map(|inside| inside.run(namespace_id).unwrap());
    assert!(ids[0] != ids[1] && ids[0] == ids[2]);
    net.host.sysctl("ipv4/ip_forward", "1");
    assert!(net.peer.ping(P1.ip));
    net.peer.transfer(net.far(), P1.ip, 1 << 20).unwrap();

    let Some(pins) = BpfFs::new() else { return };
    let path = pins.path().to_owned();
    net.host.output(&format!("mkdir {}/folder", path.display()));
    drop(pins);
    assert!(!path.exists());
}

#[test]
fn a_watch_says_what_changed() {
    let Some(net) = Net::new() else { return };
    let mut links = net.host.run(Watch::new).unwrap();
    let mut all = net.host.run(|| Watch::of(Changes::ALL)).unwrap();
    let mut after = |commands: &str| {
        net.host.ip(commands);
        (links.drain().unwrap(), all.drain().unwrap())
    };
    let none = Changes::NONE;
    assert_eq!(after("route add 10.9.0.0/16 dev v0"), (none, Changes { routes: true, ..none }));
    let neighbour = after("neigh add 10.0.0.7 dev v0 lladdr 02:00:00:00:00:07");
    assert_eq!(neighbour, (none, Changes { neighbours: true, ..none }));
    assert!(after("addr add 10.0.0.3/24 dev v0").1.addresses);
    assert_eq!(after("link set v0 mtu 1400"), (Changes::LINKS, Changes::LINKS));
    assert_eq!(after("link show"), (none, none));
    let flood = (0..5000).map(|n| format!("route add 10.8.{}.{} dev v0\n", n / 256, n % 256));
    assert_eq!(after(&flood.collect::<String>()), (none, Changes::ALL));
    assert_eq!(after("link del v0").0, Changes::LINKS);
}

#[test]
fn a_tap_leads_into_the_interface_past_its_program() {
    for how in ["xdpdrv", "xdpgeneric"] {
        let Some(net) = Net::builder().queues(2).build() else { return };
        net.host.sysctl("ipv4/conf/all/rp_filter", "1");
        drop_all(&net, how);
        let link = v0(&net);
        let tap = net.host.run(|| Tap::open(&link, 3)).unwrap();
        let (socket, raw) = (listen(&net), net.host.receiver("v0"));
        for (queue, len) in [64, 1514, 9000, 65_536].into_iter().enumerate() {
            let frame = Udp::default().numbered(7, len);
            let (head, tail) = frame.split_at(20);
            tap.queue(queue).write(&[IoSlice::new(head), IoSlice::new(tail)]).unwrap();
            let mut payload = vec![0; len];
            let (len, from) = socket.recv_from(&mut payload).unwrap();
            assert_eq!((&payload[..len], from.ip()), (&frame[Udp::HEADERS_LEN..], P0.ip.into()));
            assert_eq!(raw.take(1), [frame]);
        }
        let bare = &Udp::default().frame()[..14];
        tap.queue(0).write(&[IoSlice::new(bare)]).unwrap();
        assert_eq!(raw.take(1), [bare]);
    }
}

fn listen(net: &Net) -> UdpSocket {
    let socket = net.host.run(|| UdpSocket::bind((V0.ip, 9))).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

#[test]
fn a_tap_is_silent_follows_the_address_and_goes_away() {
    let Some(net) = Net::new() else { return };
    net.host.sysctl("ipv6/conf/default/disable_ipv6", "0");
    net.host.sysctl("ipv6/conf/all/forwarding", "1");
    let link = v0(&net);
    let tap = net.host.run(|| Tap::open(&link, 1)).unwrap();
    let (index, queue) = (tap.index(), tap.queue(0));
    drop(tap);
    let own = || net.host.run(|| Link::by_index(index));
    assert_eq!(net.host.output(&format!("ip -6 maddr show {}", own().unwrap().name)), "");

    net.host.ip("link set v0 address 02:00:00:00:00:77");
    let mac = [2, 0, 0, 0, 0, 0x77];
    assert!(wait_until(PATIENCE, || own().unwrap().mac == mac));
    let socket = listen(&net);
    for (destination_mac, payload) in [(V0.mac, b"old"), (mac, b"new")] {
        let frame = Udp { destination_mac, ..Udp::default() }.carrying(payload);
        queue.write(&[IoSlice::new(&frame)]).unwrap();
    }
    let mut payload = [0; 3];
    socket.recv(&mut payload).unwrap();
    assert_eq!(&payload, b"new");
    let counters = own().unwrap().counters;
    assert_eq!((counters.rx_packets, counters.tx_packets, counters.tx_dropped), (2, 0, 0));

    drop(queue);
    assert!(wait_until(PATIENCE, || own().is_err()));
}
