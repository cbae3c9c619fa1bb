//! Sockets that share an interface with each other and with programs.

use xdplane::attach::Interface;
use xdplane_kernel::Link;

use super::*;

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
        assert!(program_goes(net));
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
fn a_link_that_outlasts_its_plane_leaves_all_to_the_host() {
    on(silent(1), |net| {
        let (plane, host) = (v0().open().unwrap(), net.host.receiver("v0"));
        attach(&plane, "v0", builtin("drop"));
        let link = Interface::named("v0").unwrap().occupants()[0].link().unwrap();
        let held = Link::by_id(link).unwrap();
        drop(plane);
        assert_eq!(Interface::named("v0").unwrap().occupants()[0].name(), Some("xdplane_direct"));
        net.peer.sender("p0").send(&numbered(1));
        assert_eq!(host.take(1), [numbered(1)]);
        drop(held);
        assert!(program_goes(net));
    });
}

#[test]
fn what_cannot_be_bound_says_why() {
    on(silent(1), |net| {
        assert_says(Socket::bind("v9", 0).unwrap_err(), &["no interface \"v9\""]);
        assert_says(Socket::bind("v0", 1).unwrap_err(), &["v0: there is no queue 1"]);
        let plane = v0().zero_copy(true).open().unwrap();
        assert_says(plane.socket("v0", 0).bind().unwrap_err(), &["the driver has no zero-copy"]);
        assert!(program_goes(net));
        let elsewhere = net.peer.run(|| plane.socket("v0", 0).send_only().bind().unwrap_err());
        assert_says(elsewhere, &["another network namespace"]);
    });
}
