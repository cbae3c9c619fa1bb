//! The same, through the kernel's AF_XDP.

mod changes;
mod drivers;
mod sockets;

use std::net::UdpSocket;
use std::time::Instant;

use xdplane::attach::Mode;
use xdplane::live::{Pass, Receive};
use xdplane::unstable::frames_out;
use xdplane::{ErrorKind, Verdict};
use xdplane_testkit::net::{self, Net, P0, P1, V0, V1};

use super::redirect::{TARGETS, aimed, with_word};
use super::*;
use crate::common::{assert_says, builtin};

/// Runs a test inside the host's namespace.
fn on(net: net::Builder, test: impl FnOnce(&Net) + Send) {
    if let Some(net) = net.build() {
        net.host.run(|| test(&net));
    }
}

/// Nothing but the test's packets flows.
fn silent(queues: u32) -> net::Builder {
    Net::builder().queues(queues).addresses(false)
}

fn v0() -> PlaneBuilder {
    Plane::builder().interface("v0").ring_size(512)
}

/// Not always at once: other tests fork and list links, and so hold this one for a moment.
fn program_goes(net: &Net) -> bool {
    wait_until(PATIENCE, || !net.host.ip("link show v0").contains("xdp"))
}

#[test]
fn tx_returns_every_frame_in_every_way_of_binding() {
    for (queues, choices) in [
        (1, v0()),
        (4, v0()),
        (4, v0().workers(1).mode(Mode::Generic)),
        (1, v0().frame_size(2048).huge_pages(true)),
        (1, v0().frame_size(3000).unaligned(true)),
        (1, v0().busy_poll(true).zero_copy(false)),
    ] {
        on(silent(queues), |net| {
            let (plane, back) = (choices.clone().open().unwrap(), net.peer.receiver("p0"));
            attach(&plane, "v0", builtin("bounce"));
            // More than there are frames, so each must come round again.
            for round in 0..16 {
                let packets = numbers(round * 128..(round + 1) * 128);
                net.peer.sender("p0").on_queue(round % queues).send_all(&packets);
                assert!(back.take(128).into_iter().map(bounced).eq(packets), "{choices:?}");
            }
            let report = plane.close();
            assert_eq!(
                (report.verdict(Verdict::Tx), report.sent(), losses(&report)),
                (2048, 2048, vec![])
            );
            assert_eq!((frames_out(&plane), program_goes(net)), (0, true));
        });
    }
}

#[test]
fn ten_thousand_paced_packets_are_all_counted() {
    on(silent(1), |net| {
        let plane = Plane::builder().interface("v0").open().unwrap();
        attach(&plane, "v0", builtin("drop"));
        for round in 1..=10 {
            net.peer.sender("p0").send_all(numbers(0..1000));
            wait_for(&plane, |report| report.verdict(Verdict::Drop) == round * 1000);
        }
        assert_eq!(losses(&plane.close()), []);
    });
}

#[test]
fn arp_ping_and_tcp_reach_the_host() {
    for (queues, offloads, mode) in
        [(1, false, Mode::Native), (4, true, Mode::Native), (1, false, Mode::Generic)]
    {
        on(Net::builder().queues(queues).peer_offloads(offloads), |net| {
            let plane = v0().mode(mode).open().unwrap();
            attach(&plane, "v0", builtin("pass"));
            assert!(net.peer.ping(V0.ip));
            net.peer.transfer(&net.host, V0.ip, 1 << 20).unwrap();
            net.host.transfer(&net.peer, P0.ip, 1 << 20).unwrap();
            if offloads {
                wait_for_notice(&plane, "checksums unfinished");
            }
            assert!(plane.close().verdict(Verdict::Pass) > 700);
        });
    }
}

#[test]
fn a_wrong_checksum_stays_wrong() {
    on(Net::builder(), |net| {
        let plane = v0().open().unwrap();
        attach(&plane, "v0", builtin("pass"));
        let listener = UdpSocket::bind((V0.ip, 9)).unwrap();
        listener.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut damaged = Udp::default().carrying(b"damaged");
        damaged[44] ^= 1;
        net.peer.sender("p0").send_all([damaged, Udp::default().carrying(b"healthy")]);
        let mut text = [0; 7];
        listener.recv(&mut text).unwrap();
        assert_eq!(&text, b"healthy");
    });
}

#[test]
fn forward_and_pass_carry_tcp_between_two_links() {
    for (queues, offloads, forwards) in [(1, false, true), (4, true, true), (4, false, false)] {
        on(silent(queues).far().peer_offloads(offloads), |net| {
            net.peer.ip("addr add 10.9.0.1/24 dev p0");
            net.far().ip("addr add 10.9.0.2/24 dev p1");
            let plane = v0().interface("v1").pass(Pass::Interface("v1".into())).open().unwrap();
            let mut engine = attach(&plane, "v1", builtin("forward"));
            engine.insert_interface("peers", V0.index, V1.index, None).unwrap();
            engine.insert_interface("peers", V1.index, V0.index, None).unwrap();
            let other = if forwards { engine } else { plane.load(builtin("pass")).unwrap() };
            plane.attach("v0", &other).unwrap();
            assert!(net.peer.ping([10, 9, 0, 2].into()));
            net.peer.transfer(net.far(), [10, 9, 0, 2].into(), 1 << 20).unwrap();
        });
    }
}

#[test]
fn redirects_reach_an_interface_that_only_a_devmap_names() {
    let Some(program) = program(TARGETS) else { return };
    on(silent(4).far(), |net| {
        let plane = v0().open().unwrap();
        let mut engine = plane.load(program).unwrap();
        engine.insert_interface("ports", 0, V0.index, None).unwrap();
        engine.insert_interface("ports", 1, V1.index, Some("stamp")).unwrap();
        engine.insert_cpu("cpus", 3, Some("elsewhere")).unwrap();
        plane.attach("v0", &engine).unwrap();
        let (back, far) = (net.peer.receiver("p0"), net.far().receiver("p1"));
        let stamped = |packet| vec![with_word(packet, 15, V1.index)];
        for (packet, arrives) in [
            (aimed(1, 0), aimed(1, 0)),
            (aimed(103, 0), with_word(aimed(103, 0), 14, 3)),
            (aimed(0, 8), aimed(0, 8)),
        ] {
            net.peer.sender("p0").on_queue(1).send(&packet);
            assert_eq!(far.take(1), stamped(arrives));
        }
        assert_eq!(back.take(1), [aimed(0, 8)]);
    });
}

#[test]
fn jumbo_frames_are_bounced_passed_and_received() {
    on(Net::builder().mtu(9000), |net| {
        let (plane, back) = (v0().open().unwrap(), net.peer.receiver("p0"));
        let packets = [9014, 64, 4000].map(|len| Udp::default().numbered(5, len));
        let mut socket = plane.socket("v0", 0).bind().unwrap();
        net.peer.sender("p0").send_all(&packets);
        assert!(take(&mut socket, 3) == packets);
        drop(socket);

        attach(&plane, "v0", builtin("bounce"));
        net.peer.sender("p0").send_all(&packets);
        assert!(back.take(3) == packets.map(bounced));
        attach(&plane, "v0", builtin("flows"));
        net.peer.transfer(&net.host, V0.ip, 1 << 20).unwrap();
    });
}

#[test]
fn clocks_routes_and_mtus_are_the_hosts() {
    let source = r#"SEC("xdp") int ask(struct xdp_md *ctx) {
        struct bpf_fib_lookup fib = { .family = 2, .ifindex = ctx->ingress_ifindex, .ipv4_dst = 0x0201000a };
        __u32 mtu = 0;
        long routed = bpf_fib_lookup(ctx, &fib, sizeof(fib), 0);
        bpf_check_mtu(ctx, 0, &mtu, 0, 0);
        PACKET(__u64, words, 8);
        words[2] = bpf_ktime_get_ns(), words[3] = bpf_ktime_get_tai_ns(), words[4] = mtu;
        words[5] = routed, words[6] = *(__u32 *)fib.dmac;
        return bpf_redirect(fib.ifindex, 0);
    }"#;
    let Some(program) = program(source) else { return };
    on(Net::builder().far().mtu(1400), |net| {
        net.host.sysctl("ipv4/ip_forward", "1");
        assert!(net.host.ping(P1.ip));
        let (plane, far) = (v0().interface("v1").open().unwrap(), net.far().receiver("p1"));
        attach(&plane, "v0", program);
        let clock =
            |id| Duration::try_from(rustix::time::clock_gettime(id)).unwrap().as_nanos() as u64;
        let before = clock(rustix::time::ClockId::Monotonic);
        net.peer.sender("p0").send(&numbered(0));
        let answer =
            std::iter::repeat_with(|| far.take(1).remove(0)).find(|it| it.len() == 64).unwrap();
        let words = crate::common::words(&answer);
        assert!((before..=clock(rustix::time::ClockId::Monotonic)).contains(&words[2]));
        assert!(words[3].abs_diff(clock(rustix::time::ClockId::Realtime)) < 100_000_000_000);
        assert_eq!(
            words[4..7],
            [1400, 0, u32::from_le_bytes(*P1.mac.first_chunk().unwrap()).into()]
        );
    });
}

#[test]
fn a_queue_that_only_receives_sends_by_another() {
    for workers in [1, 4] {
        on(silent(4), |net| {
            net.host.output("ethtool -L v0 tx 1");
            net.peer.wait_for_link("p0");
            let (plane, back) = (v0().workers(workers).open().unwrap(), net.peer.receiver("p0"));
            attach(&plane, "v0", builtin("bounce"));
            net.peer.sender("p0").on_queue(3).send_all(numbers(0..100));
            assert!(back.take(100).into_iter().map(bounced).eq(numbers(0..100)));
            let socket = plane.socket("v0", 3).send_only().bind().unwrap();
            assert_says(socket.send([numbered(0)]).unwrap_err(), &["only receives"]);
            let report = plane.close();
            assert_eq!((report.sent(), losses(&report), frames_out(&plane)), (100, vec![], 0));
        });
    }
}
