//! The same, through the kernel's AF_XDP.

use std::net::UdpSocket;
use std::time::Instant;

use xdplane::attach::Mode;
use xdplane::live::{Pass, Receive};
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

fn has_program(net: &Net) -> bool {
    net.host.ip("link show v0").contains("xdp")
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
            assert_eq!((plane.frames_out(), has_program(net)), (0, false));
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
fn sockets_of_separate_planes_share_an_interface() {
    on(silent(4), |net| {
        let host = net.host.receiver("v0");
        let mut sockets = [0, 1].map(|queue| Socket::bind("v0", queue).unwrap());
        (0..3).for_each(|queue| net.peer.sender("p0").on_queue(queue).send(&numbered(queue)));
        assert_eq!(
            sockets.each_mut().map(|socket| take(socket, 1).remove(0)),
            [0, 1].map(numbered)
        );
        assert_eq!((host.take(1), sockets[1].mode()), (vec![numbered(2)], Receive::Direct));

        let plane = v0().open().unwrap();
        let engine = plane.load(builtin("drop")).unwrap();
        for error in [Socket::bind("v0", 1).unwrap_err(), plane.attach("v0", &engine).unwrap_err()]
        {
            assert_eq!(error.kind(), ErrorKind::AlreadyExists, "{error}");
            assert_says(error, &["v0: ", "already exists"]);
        }
        let [first, mut second] = sockets;
        drop(first);
        (0..2).for_each(|queue| net.peer.sender("p0").on_queue(queue).send(&numbered(queue)));
        assert_eq!((host.take(1), take(&mut second, 1)), (vec![numbered(0)], vec![numbered(1)]));
        drop(second);
        assert!(!has_program(net));
    });
}

#[test]
fn direct_receive_gives_way_to_a_program_and_resumes() {
    on(silent(4), |net| {
        let (plane, host) = (v0().open().unwrap(), net.host.receiver("v0"));
        let mut socket = plane.socket("v0", 1).direct_only().bind().unwrap();
        let send = |number| {
            (0..2).for_each(|queue| net.peer.sender("p0").on_queue(queue).send(&numbered(number)))
        };
        for round in 1..=5 {
            attach(&plane, "v0", builtin("drop"));
            send(0);
            wait_for(&plane, |report| report.verdict(Verdict::Drop) == 2 * round);
            plane.detach("v0").unwrap();
            send(1);
            assert_eq!([take(&mut socket, 1), host.take(1)], [[numbered(1)], [numbered(1)]]);
        }
    });
}

#[test]
fn another_tools_program_is_never_displaced_and_may_feed_a_socket() {
    let (Some(feeding), Some(plain)) = (compile(TO_SOCKET), compile(AS_TOLD)) else { return };
    on(silent(1), |net| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let load = |object: &[u8], section: &str| {
            std::fs::write(&file, object).unwrap();
            net.host.ip(&format!(
                "link set v0 xdp off\nlink set v0 xdp obj {} sec {section}",
                file.path().display()
            ));
        };
        load(&plain, "xdp");
        let plane = v0().open().unwrap();
        let engine = plane.load(builtin("drop")).unwrap();
        for error in
            [plane.attach("v0", &engine).unwrap_err(), plane.socket("v0", 0).bind().unwrap_err()]
        {
            assert_says(error, &["already exists", "as_told"]);
        }
        load(&feeding, "xdp.frags");
        assert_says(
            plane.socket("v0", 0).direct_only().bind().unwrap_err(),
            &["already exists", "to_socket"],
        );
        let mut socket = plane.socket("v0", 0).bind().unwrap();
        net.peer.sender("p0").send(&numbered(1));
        assert_eq!(
            (take(&mut socket, 1), socket.mode()),
            (vec![numbered(1)], Receive::ThroughProgram)
        );

        net.host.ip("link set v0 xdp off");
        wait_for_notice(&plane, "its program has gone; now direct receive");
        net.peer.sender("p0").send(&numbered(2));
        assert_eq!((take(&mut socket, 1), socket.mode()), (vec![numbered(2)], Receive::Direct));
    });
}

#[test]
fn twenty_immediate_restarts_all_receive() {
    on(silent(4), |net| {
        for round in 0..20 {
            let plane = v0().open().unwrap();
            attach(&plane, "v0", builtin("drop"));
            net.peer.sender("p0").on_queue(round % 4).send(&numbered(round));
            wait_for(&plane, |report| report.packets() == 1);
        }
    });
}

#[test]
fn a_stalled_reader_and_a_grown_mtu_are_counted_apart() {
    on(silent(1), |net| {
        let plane = v0().frame_size(2048).open().unwrap();
        let mut socket = plane.socket("v0", 0).bind().unwrap();
        net.peer.sender("p0").send_all(numbers(0..600));
        wait_for(&plane, |report| losses(report) == [(Loss::RxRingFull, 600 - 512)]);
        assert!(take(&mut socket, 512) == numbers(0..512));

        net.host.ip("link set v0 mtu 3000");
        net.peer.ip("link set p0 mtu 3000");
        wait_for_notice(&plane, "the MTU has grown to 3000");
        net.peer.sender("p0").send_all([1793, 1792].map(|len| Udp::default().numbered(0, len)));
        assert_eq!((take(&mut socket, 1)[0].len(), plane.report().lost(Loss::TooLong)), (1792, 1));
    });
}

#[test]
fn new_queues_never_go_round_the_program() {
    on(silent(4), |net| {
        net.host.output("ethtool -L v0 rx 2 tx 2");
        net.peer.output("ethtool -L p0 rx 2 tx 2");
        let (plane, host) = (v0().open().unwrap(), net.host.receiver("v0"));
        attach(&plane, "v0", builtin("drop"));
        net.host.output("ethtool -L v0 rx 4 tx 4");
        net.peer.output("ethtool -L p0 rx 4 tx 4");
        net.peer.wait_for_link("p0");
        net.peer.sender("p0").on_queue(3).send_all(numbers(0..100));
        wait_for_notice(&plane, "now has 4 queues, and the program runs on all");
        net.peer.sender("p0").on_queue(3).send_all(numbers(0..100));
        let report = wait_for(&plane, |it| it.packets() + it.lost(Loss::UnboundQueue) == 200);
        assert!(report.packets() >= 100 && host.drain().is_empty(), "{report:?}");
    });
}

#[test]
fn one_worker_has_frames_for_many_new_queues() {
    on(silent(8), |net| {
        net.peer.output("ethtool -L p0 rx 1 tx 1");
        net.host.output("ethtool -L v0 rx 1 tx 1");
        let plane = v0().open().unwrap();
        attach(&plane, "v0", builtin("drop"));
        net.host.output("ethtool -L v0 rx 8 tx 8");
        net.peer.output("ethtool -L p0 rx 8 tx 8");
        net.peer.wait_for_link("p0");
        wait_for_notice(&plane, "now has 8 queues");
        net.peer.sender("p0").on_queue(7).send_all(numbers(0..10));
        wait_for(&plane, |report| report.packets() == 10);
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
            assert_eq!((report.sent(), losses(&report), plane.frames_out()), (100, vec![], 0));
        });
    }
}

#[test]
fn a_closed_plane_leaves_a_shared_programs_queue_to_the_host() {
    on(silent(4), |net| {
        let host = net.host.receiver("v0");
        let sockets = [0, 1].map(|queue| Socket::bind("v0", queue).unwrap());
        sockets[1].plane().close();
        net.peer.sender("p0").on_queue(1).send(&numbered(1));
        assert_eq!(host.take(1), [numbered(1)]);
    });
}

#[test]
fn a_program_that_was_detached_from_outside_returns_with_a_warning() {
    on(silent(1), |net| {
        let plane = v0().open().unwrap();
        attach(&plane, "v0", builtin("drop"));
        let program = xdplane_io::host::Link::by_name("v0").unwrap().xdp[0].id;
        xdplane_kernel::Link::of_program(program).unwrap()[0].detach().unwrap();
        wait_for_notice(&plane, "for a moment packets went round");
        net.peer.sender("p0").send(&numbered(0));
        wait_for(&plane, |report| report.verdict(Verdict::Drop) == 1);
    });
}

#[test]
fn a_link_that_returns_resumes_and_one_that_is_deleted_ends() {
    on(silent(1), |net| {
        let plane = v0().open().unwrap();
        let mut socket = plane.socket("v0", 0).bind().unwrap();
        attach(&plane, "v0", builtin("bounce"));
        net.host.ip("link set v0 down");
        wait_for_notice(&plane, "v0: the link is down");
        net.host.ip("link set v0 up");
        wait_for_notice(&plane, "v0: the link is up");
        net.peer.wait_for_link("p0");
        net.host.wait_for_link("v0");
        let back = net.peer.receiver("p0");
        net.peer.sender("p0").send(&numbered(1));
        assert_eq!((back.take(1), plane.check()), (vec![bounced(numbered(1))], Ok(())));

        net.host.ip("link delete v0");
        let start = Instant::now();
        assert_says(socket.receive(PATIENCE * 2).unwrap_err(), &["v0: ", "deleted"]);
        assert!(start.elapsed() < PATIENCE);
        assert_says(plane.check().unwrap_err(), &["v0: ", "deleted"]);
    });
}

#[test]
fn what_cannot_be_bound_says_why() {
    on(silent(1), |net| {
        assert_says(Socket::bind("v9", 0).unwrap_err(), &["no interface \"v9\""]);
        assert_says(Socket::bind("v0", 1).unwrap_err(), &["v0: there is no queue 1"]);
        let plane = v0().zero_copy(true).open().unwrap();
        assert_says(plane.socket("v0", 0).bind().unwrap_err(), &["the driver has no zero-copy"]);
        assert!(!has_program(net));
        let elsewhere = net.peer.run(|| plane.socket("v0", 0).send_only().bind().unwrap_err());
        assert_says(elsewhere, &["another network namespace"]);
    });
}
