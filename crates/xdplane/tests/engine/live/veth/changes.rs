//! Interfaces that change while they are in use.

use super::*;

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
