//! What stands in an attachment's way, or goes wrong later.

use xdplane_kernel::Steering;

use xdplane::Loss;

use super::*;

const PASS: &str = r#"SEC("xdp") int theirs(struct xdp_md *ctx) { return XDP_PASS; }"#;
const MODES: [Option<Mode>; 3] = [None, Some(Mode::Native), Some(Mode::Generic)];

fn refusal(engine: &Engine, interfaces: &[&str], mode: Option<Mode>) -> xdplane::Error {
    Attachment::new(engine, interfaces, mode).unwrap_err()
}

#[test]
fn a_mistake_attaches_to_no_interface() {
    on(quiet(), |_| {
        let engine = attachable(builtin("drop"));
        assert_says(refusal(&engine, &["v0", "v9"], None), &["no interface \"v9\"", "ip link"]);
        assert_says(refusal(&engine, &["v0", "v0"], None), &["v0 is named twice"]);
        let native = refusal(&engine, &["v0", "lo"], Some(Mode::Native));
        assert_says(native, &["lo: cannot attach in native mode", "no native XDP"]);
        assert_says(refusal(&builtin("drop").build().unwrap(), &["v0"], None), &["for_attachment"]);
        assert_eq!(occupants("v0"), 0);
    });
}

#[test]
fn no_other_program_is_displaced() {
    on(quiet(), |net| {
        let Some(object) = compile(PASS) else { return };
        let (engine, file) = (attachable(builtin("drop")), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, &object).unwrap();
        let is_refused = |fix: &str| {
            let before = Interface::named("v0").unwrap().occupants();
            for mode in MODES {
                assert_says(
                    refusal(&engine, &["v0"], mode),
                    &["already exists", "`theirs` (id", fix],
                );
            }
            assert_eq!(Interface::named("v0").unwrap().occupants(), before);
        };
        for (mode, word) in [(Mode::Native, "xdpdrv"), (Mode::Generic, "xdpgeneric")] {
            net.host.ip(&format!("link set v0 {word} obj {} sec xdp", file.path().display()));
            is_refused(&format!("`ip link set v0 {word} off`"));
            net.host.ip(&format!("link set v0 {word} off"));
            let _linked =
                Attachment::new(&attachable(builder(&object)), ["v0"], Some(mode)).unwrap();
            is_refused("`PinDir::find(v0)`");
        }
    });
}

#[test]
fn direct_receive_gives_way_and_resumes() {
    on(quiet(), |_| {
        let mut steering = Steering::attach(V0.index, None).unwrap();
        let mut attachment = Attachment::new(&attachable(builtin("drop")), ["v0"], None).unwrap();
        assert_says(attachment.check().unwrap().concat(), &["direct sockets get nothing"]);
        drop(attachment);
        assert!(steering.resume(None).unwrap());
        assert_eq!(Interface::named("v0").unwrap().occupants()[0].name(), Some("xdplane_direct"));
    });
}

#[test]
fn a_large_mtu_needs_fragments_or_generic_mode() {
    on(quiet().mtu(9000), |net| {
        let Some(plain) = program(PASS) else { return };
        let frags = attachable(program(&PASS.replace("\"xdp\"", "\"xdp.frags\"")).unwrap());
        let (plain, advice) = (attachable(plain), ["MTU is too large", "xdp.frags", "MTU of 9000"]);
        assert_says(refusal(&plain, &["v0"], Some(Mode::Native)), &advice);
        for (engine, mode) in [(&plain, Mode::Generic), (&frags, Mode::Native)] {
            let mut attachment = Attachment::new(engine, ["v0"], None).unwrap();
            assert_eq!(attachment.interfaces().next().unwrap().1, mode);
            match mode {
                Mode::Generic => assert_says(attachment.check().unwrap().concat(), &advice),
                _ => assert_says(attachment.replace(&plain).unwrap_err(), &advice),
            }
            net.peer.sender("p0").send(&Udp::default().numbered(0, 9000));
            assert_eq!(after(1, || attachment.counters()).bytes(), 9000);
        }
    });
}

#[test]
fn a_link_may_go_down_and_get_more_queues_but_not_be_deleted() {
    on(quiet().queues(4), |net| {
        net.peer.output("ethtool -L p0 tx 1");
        net.host.output("ethtool -L v0 rx 1");
        let mut attachment = Attachment::new(&attachable(builtin("drop")), ["v0"], None).unwrap();
        net.host.ip("link set v0 down");
        assert_says(attachment.check().unwrap().concat(), &["v0 is down", "ip link set v0 up"]);
        net.host.ip("link set v0 up");
        net.host.output("ethtool -L v0 rx 4");
        net.peer.output("ethtool -L p0 tx 4");
        net.host.wait_for_link("v0");
        net.peer.wait_for_link("p0");
        assert_says(attachment.check().unwrap().concat(), &["v0 is up"]);
        let sender = net.peer.sender("p0").on_queue(3);
        // A new queue sends a little after its link is up.
        assert!(wait_until(PATIENCE, || {
            let _ = sender.try_send(&Udp::default().frame());
            attachment.counters().unwrap().verdict(Verdict::Drop) > 0
        }));
        net.host.ip("link del v0");
        assert_says(attachment.check().unwrap_err(), &["v0: the interface was deleted"]);
        assert!(attachment.detach().unwrap().packets() > 0);
    });
}

#[test]
fn what_a_veth_peer_drops_is_foretold_and_counted() {
    let redirect = r#"SEC("xdp") int test(struct xdp_md *ctx) { return bpf_redirect(999, 0); }"#;
    on(quiet().peer_gro(false), |net| {
        let Some(redirect) = program(redirect) else { return };
        let cases = [
            (builtin("bounce"), Loss::TxFailed, "XDP_TX"),
            (redirect, Loss::RedirectFailed, "XDP_REDIRECT"),
        ];
        for (builder, cause, verdict) in cases {
            let mut attachment = Attachment::new(&attachable(builder), ["v0"], None).unwrap();
            let warnings = attachment.check().unwrap().concat();
            if xdplane_testkit::linux_is_at_least(6, 3) {
                assert_says(warnings, &["peer of v0 will drop", "gro on"]);
            }
            send(net, 20);
            let lost = || attachment.counters().unwrap().losses().map(|it| it.1).sum::<u64>();
            assert!(wait_until(PATIENCE, || lost() == 20), "{cause}: {}", lost());
            assert_says(attachment.check().unwrap().concat(), &["lost packets after", verdict]);
            assert!(attachment.detach().unwrap().losses().any(|lost| lost == (cause, 20)));
        }
        net.peer.output("ethtool -K p0 gro on");
        let mut attachment = Attachment::new(&attachable(builtin("bounce")), ["v0"], None).unwrap();
        let receiver = net.peer.receiver("p0");
        send(net, 20);
        receiver.take(20);
        assert_eq!(attachment.check().unwrap(), [""; 0]);
    });
}

#[test]
fn the_other_interfaces_stay_attached_when_one_is_deleted() {
    on(quiet().far(), |net| {
        let engine = attachable(builtin("drop"));
        let mut attachment = Attachment::new(&engine, ["v1", "v0"], None).unwrap();
        net.host.ip("link del v1");
        assert_says(attachment.check().unwrap_err(), &["v1: the interface was deleted"]);
        assert_eq!(attachment.check().unwrap(), [""; 0]);
        assert_eq!(Vec::from_iter(attachment.interfaces().map(|it| it.0.name())), ["v0"]);
        send(net, 3);
        after(3, || attachment.counters());
    });
}

#[test]
fn the_hosts_address_is_found_above_an_interface_but_not_on_its_peer() {
    on(quiet(), |net| {
        let address = |name| Interface::named(name).unwrap().host_address().unwrap();
        for command in [
            "link add name a type veth peer name b",
            "addr add 10.9.0.1/24 dev b",
            "link add name br0 type bridge",
            "link set v0 master br0",
            "link add name top link br0 type macvlan",
        ] {
            net.host.ip(command);
        }
        assert_eq!([address("v0"), address("a")], [None, None]);
        assert_eq!(address("b").unwrap(), "10.9.0.1");
        net.host.ip("addr add 10.8.0.1/24 dev top");
        assert_eq!(address("v0").unwrap(), "10.8.0.1 on top");
    });
}
