//! Links and steering, on the loopback interface of a namespace of the test's own.

use std::net::UdpSocket;
use std::process::Command;

use xdplane_kernel::{Errno, Link, LinkTarget, Mode, Origin, Steering, XdpLink};
use xdplane_testkit::net::{Namespace, PATIENCE, wait_until};

use crate::support::{Fixture, PASS, assert_says, kernel};

const LOOPBACK: u32 = 1;

fn in_namespace(test: impl FnOnce() + Send) {
    if let Some(namespace) = kernel().and_then(|()| Namespace::new()) {
        namespace.run(test);
    }
}

fn attached() -> Option<u32> {
    let output = Command::new("ip").args(["-j", "link", "show", "lo"]).output().unwrap();
    let links: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    links[0]["xdp"]["prog"]["id"].as_u64().map(|id| id as u32)
}

#[test]
fn a_link_falls_back_is_updated_and_displaces_nothing() {
    in_namespace(|| {
        let Some((old, new)) = Fixture::new(PASS).zip(Fixture::new(PASS)) else { return };
        let (old, new) = (old.loaded.entry(), new.loaded.entry());
        let native = XdpLink::create(&old, LOOPBACK, Some(Mode::Native));
        assert_says(native.unwrap_err(), "the driver has no native XDP");
        let xdp = XdpLink::create(&old, LOOPBACK, None).unwrap();
        assert_eq!(xdp.mode, Mode::Generic);
        assert_says(xdp.fallback().unwrap(), "no native XDP");
        let second = XdpLink::create(&new, LOOPBACK, None).unwrap_err();
        assert!(matches!(second.errno(), Some(Errno::EBUSY | Errno::EEXIST)), "{second}");

        xdp.link.update(&new).unwrap();
        let (info, program) = (xdp.link.info().unwrap(), new.info().unwrap());
        assert_eq!((program.name.as_str(), attached()), ("run", Some(program.id)));
        assert_eq!((info.program, info.target), (program.id, LinkTarget::Interface(LOOPBACK)));
        Link::by_id(info.id).unwrap().detach().unwrap();
        assert_eq!((xdp.link.info().unwrap().target, attached()), (LinkTarget::Gone, None));
    });
}

#[test]
fn closed_steering_drops_and_counts_what_open_steering_passes() {
    in_namespace(|| {
        let mut steering = Steering::attach(LOOPBACK, None).unwrap();
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(socket.local_addr().unwrap()).unwrap();
        steering.set_closed(true).unwrap();
        socket.send(b"closed").unwrap();
        assert!(wait_until(PATIENCE, || steering.unclaimed() > 0));
        steering.set_closed(false).unwrap();
        socket.send(b"open").unwrap();
        let mut received = [0; 16];
        let len = socket.recv(&mut received).unwrap();
        assert_eq!((&received[..len], steering.unclaimed()), (&b"open"[..], 1));
    });
}

#[test]
fn joined_steering_outlives_its_maker_and_comes_back_after_a_program() {
    in_namespace(|| {
        let first = Steering::attach(LOOPBACK, None).unwrap();
        let direct = attached().unwrap();
        let mut second = Steering::join(direct).unwrap();
        drop(first);
        assert_eq!((second.origin(), attached()), (&Origin::Direct, Some(direct)));

        let Some(fixture) = Fixture::new(PASS) else { return };
        assert!(Steering::suspend(direct).unwrap());
        let program = XdpLink::create(&fixture.loaded.entry(), LOOPBACK, None).unwrap();
        assert!(!second.resume(attached()).unwrap());
        assert!(!Steering::suspend(attached().unwrap()).unwrap());
        assert_says(Steering::join(attached().unwrap()).unwrap_err(), "has no xskmap");
        program.link.detach().unwrap();
        assert!(second.resume(attached()).unwrap());
        assert_eq!(Steering::join(attached().unwrap()).unwrap().origin(), &Origin::Direct);
    });
}

#[test]
fn a_redirected_frame_meets_the_program_of_its_entry() {
    let source = r#"
        MAP(cpus, CPUMAP, __u32, struct bpf_cpumap_val, 1);
        MAP(ports, DEVMAP, __u32, __u32, 1);
        __u32 met;
        SEC("xdp/cpumap") int moved(struct xdp_md *ctx) { met = 1; return XDP_DROP; }
        SEC("xdp") int run(struct xdp_md *ctx) { return bpf_redirect_map(&cpus, 0, 0); }"#;
    in_namespace(|| {
        let Some(mut fixture) = Fixture::new(source) else { return };
        let mut set = |map, program| {
            let (map, program) = (fixture.index(map), fixture.object.program_index(program));
            fixture.loaded.set_target(map, &[0; 4], 64, program)
        };
        assert_says(set("ports", "moved").unwrap_err(), "struct bpf_devmap_val");
        assert_says(set("cpus", "run").unwrap_err(), "SEC(\"xdp/cpumap\")");
        set("cpus", "moved").unwrap();
        let _xdp = XdpLink::create(&fixture.loaded.entry(), LOOPBACK, None).unwrap();
        UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"moved", "127.0.0.1:9").unwrap();
        let met = || fixture.map(".bss").lookup(&[0; 4]).unwrap().unwrap() != [0; 4];
        assert!(wait_until(PATIENCE, met));
    });
}
