//! What real drivers need of an attachment, as far as virtual interfaces can show it.

use xdplane::Backend;
use xdplane_testkit::net::V1;

use super::*;
use crate::common::linux::{is_promiscuous, strips_tags};

/// Counts what `bpf_xdp_metadata_rx_hash` returns. A veth has no hash for a raw frame.
const HASHED: &str = r#"
    enum xdp_rss_hash_type { NONE };
    extern int bpf_xdp_metadata_rx_hash(const struct xdp_md *, __u32 *, enum xdp_rss_hash_type *) __ksym;
    int result;
    SEC("xdp") int hashed(struct xdp_md *ctx) {
        __u32 hash = 0;
        enum xdp_rss_hash_type type = NONE;
        result = bpf_xdp_metadata_rx_hash(ctx, &hash, &type);
        return XDP_DROP;
    }"#;

fn forward(peers: &[(u32, u32)]) -> Engine {
    let mut engine = attachable(builtin("forward"));
    for &(from, to) in peers {
        engine.insert_interface("peers", from, to, None).unwrap();
    }
    engine
}

#[test]
fn settings_change_only_for_programs_that_need_it_and_come_back() {
    on(quiet().far(), |net| {
        let (before, settings) =
            (net.host.ip("link show v0"), || (is_promiscuous(net, "v0"), strips_tags(net, "v0")));
        for (engine, expected) in [
            (attachable(builtin("block")), (false, true)),
            (attachable(builtin("bounce")), (false, false)),
            (forward(&[(V0.index, V1.index)]), (true, false)),
        ] {
            let mut attachment = Attachment::new(&engine, ["v0"], None).unwrap();
            assert_eq!(settings(), expected);
            attachment.set_promiscuous().unwrap();
            assert!(is_promiscuous(net, "v0"));
            drop(attachment);
            assert_eq!((settings(), &net.host.ip("link show v0")), ((false, true), &before));
        }
        net.host.output("ethtool -K v0 rxvlan off rx-vlan-stag-hw-parse off");
        drop(Attachment::new(&attachable(builtin("bounce")), ["v0"], None).unwrap());
        assert!(!strips_tags(net, "v0"));
    });
}

#[test]
fn a_refusal_changes_no_setting_and_has_the_drivers_words() {
    let plain = r#"SEC("xdp") int test(struct xdp_md *ctx) { return XDP_TX; }"#;
    on(quiet().mtu(9000), |net| {
        let Some(plain) = program(plain).map(attachable) else { return };
        let words = ["Linux says \"veth: Peer MTU is too large"];
        assert_says(Attachment::new(&plain, ["v0"], Some(Mode::Native)).unwrap_err(), &words);
        assert!(strips_tags(net, "v0"));
        let mut generic = Attachment::new(&plain, ["v0"], None).unwrap();
        assert_says(generic.check().unwrap().concat(), &words);
        drop(generic);

        let frags = attachable(builtin("pass"));
        let mut native = Attachment::new(&frags, ["v0"], Some(Mode::Native)).unwrap();
        native.replace(&plain).unwrap_err();
        assert!(strips_tags(net, "v0"));
    });
}

#[test]
fn no_native_redirect_goes_to_a_driver_without_xdp() {
    on(quiet().far(), |net| {
        net.host.ip("link add name m1 index 50 link v1 type macvlan\nlink set m1 up");
        let (engine, far) = (forward(&[(V0.index, 50)]), net.far().receiver("p1"));
        let refusal = Attachment::new(&engine, ["v0"], Some(Mode::Native)).unwrap_err();
        assert_says(refusal, &["m1 cannot be a native redirect's output", "`Mode::Generic`"]);
        assert_eq!((occupants("v0"), is_promiscuous(net, "v0")), (0, false));

        let mut attachment = Attachment::new(&engine, ["v0"], None).unwrap();
        assert_says(attachment.check().unwrap().concat(), &["v0: using generic mode", "m1"]);
        send(net, 5);
        far.take(5);
        drop(attachment);

        let mut attachment = Attachment::new(&forward(&[]), ["v0"], None).unwrap();
        assert_says(attachment.replace(&engine).unwrap_err(), &["m1 cannot", "`Mode::Generic`"]);
        assert_says(attachment.open_outputs([50]).unwrap_err(), &["m1 cannot", "`Mode::Generic`"]);
    });
}

#[test]
fn a_program_that_reads_metadata_is_bound_to_each_interface() {
    const NO_DATA: i32 = -61;
    let result =
        |engine: &Engine| i32::from_ne_bytes(engine.global("result").unwrap().try_into().unwrap());
    on(quiet().far(), |net| {
        let Some(hashed) = program(HASHED) else { return };
        if !linux::has_type("bpf_xdp_metadata_rx_hash") {
            let refusal = hashed.for_attachment().build().unwrap_err();
            return assert_says(refusal, &["this kernel has no `bpf_xdp_metadata_rx_hash`"]);
        }
        let mut test_run = hashed.clone().backend(Backend::Kernel).build().unwrap();
        test_run.run([0; 60]).unwrap();
        assert_eq!(result(&test_run), NO_DATA);

        let engine = attachable(hashed.clone());
        let generic = Attachment::new(&engine, ["v0"], Some(Mode::Generic)).unwrap_err();
        assert_says(generic, &["v0: generic mode will not do", "metadata", "`Mode::Native`"]);
        let loopback = Attachment::new(&engine, ["lo"], None).unwrap_err();
        assert_says(loopback, &["lo: ", "needs a driver with native XDP"]);

        let mut attachment = Attachment::new(&engine, ["v0", "v1"], None).unwrap();
        let next = hashed.replacing(&engine).build().unwrap();
        attachment.replace(&next).unwrap();
        send(net, 1);
        net.far().sender("p1").send(&Udp::default().frame());
        after(2, || attachment.counters());
        assert!([0, NO_DATA].contains(&result(&next)), "{}", result(&next));
        drop(attachment);

        let pass = attachable(builtin("pass"));
        let mut generic = Attachment::new(&pass, ["v0"], Some(Mode::Generic)).unwrap();
        assert_says(generic.replace(&next).unwrap_err(), &["generic mode will not do"]);
    });
}

#[test]
fn the_verifier_checks_what_a_test_run_does_with_metadata() {
    let source = HASHED
        .replace("return XDP_DROP", "return ((char *)(long)ctx->data)[hash ? 9 : 0]")
        .replace(
            "result = bpf_xdp_metadata_rx_hash(ctx, &hash, &type);",
            "if (bpf_xdp_metadata_rx_hash(ctx, &hash, &type)) return 0;",
        );
    let (Some(()), Some(unchecked)) = (linux::available(), program(&source)) else { return };
    if linux::has_type("bpf_xdp_metadata_rx_hash") {
        let refusal = unchecked.backend(Backend::Kernel).build().unwrap_err();
        assert_says(refusal, &["invalid access to packet"]);
    }
}
