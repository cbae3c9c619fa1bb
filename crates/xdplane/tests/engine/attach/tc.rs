//! tc programs and whole pipelines, through tcx and through clsact.

use std::time::Duration;

use xdplane::Hook::{self, TcEgress, TcIngress, Xdp};
use xdplane::attach::{HookProgram, PinDir, Pinned};
use xdplane_testkit::net::{BpfFs, P0};

use super::events::take;
use super::*;

/// Bytes 42, 43 and 44 of a packet are the codes for `first`, `second` and `outward`.
const PIPELINE: &str = r#"
    __u64 seen;
    static __always_inline int obey(struct __sk_buff *skb, int at) {
        signed char code = 0;
        bpf_skb_load_bytes(skb, at, &code, 1);
        __sync_fetch_and_add(&seen, 1);
        return code == 7 ? bpf_redirect(skb->ifindex, 0) : code;
    }
    SEC("xdp") int first(struct xdp_md *ctx) {
        PACKET(__u8, bytes, 43);
        __sync_fetch_and_add(&seen, 1);
        bpf_printk("first");
        return bytes[42];
    }
    SEC("tcx/ingress") int second(struct __sk_buff *skb) { return obey(skb, 43); }
    SEC("tcx/egress") int outward(struct __sk_buff *skb) {
        bpf_printk("out");
        return obey(skb, 44);
    }"#;

const PASS: i8 = 2;
const SHOT: i8 = 2;

/// The modes that this kernel has, the default first.
fn tc_modes() -> Vec<Mode> {
    let has_tcx = xdplane_kernel::TcxProgram::all(1, false).unwrap().is_some();
    [Mode::Tcx, Mode::Clsact][usize::from(!has_tcx)..].into()
}

fn frame(codes: [i8; 3]) -> Vec<u8> {
    let mut frame = Udp::default().frame();
    frame[42..45].copy_from_slice(&codes.map(|code| code as u8));
    frame
}

fn send_in(net: &Net, codes: [i8; 3]) {
    net.peer.sender("p0").send(&frame(codes));
}

/// Returns whether the egress hook let it out.
fn send_out(net: &Net, codes: [i8; 3]) -> bool {
    net.host.sender("v0").try_send(&frame(codes)).is_ok()
}

fn places(programs: &[HookProgram]) -> Vec<(Hook, Mode)> {
    programs.iter().map(|program| (program.hook(), program.mode())).collect()
}

#[track_caller]
fn assert_bare(name: &str) {
    let interface = Interface::named(name).unwrap();
    assert_eq!((interface.occupants(), interface.tc_programs()), (vec![], vec![]));
    assert!(!interface.has_clsact());
    assert_eq!(xdplane_io::host::Link::by_name(name).unwrap().notes("undo-clsact").count(), 0);
}

fn by_verdict(count: impl Fn(Verdict) -> u64) -> [u64; 3] {
    [Verdict::Pass, Verdict::Drop, Verdict::Redirect].map(count)
}

#[test]
fn a_pipeline_counts_each_packet_once_in_the_best_mode_and_in_clsact() {
    on(quiet(), |net| {
        let Some(builder) = program(PIPELINE) else { return };
        for (asked, mode) in [(None, tc_modes()[0]), (Some(Mode::Clsact), Mode::Clsact)] {
            let engine = attachable(builder.clone());
            let attachment = Attachment::new(&engine, ["v0"], asked).unwrap();
            let hooks = attachment.hooks(&Interface::named("v0").unwrap()).unwrap();
            assert_eq!(places(&hooks), [(Xdp, Mode::Native), (TcIngress, mode), (TcEgress, mode)]);
            let peer = net.peer.receiver("p0");
            // The last is redirected, and so meets the egress hook too.
            for codes in [[1, 0, 0], [PASS, 0, 0], [PASS, -1, 0], [PASS, SHOT, 0], [PASS, 7, 0]] {
                send_in(net, codes);
            }
            assert_eq!(peer.take(1), [frame([PASS, 7, 0])]);
            // TC_ACT_STOLEN and TC_ACT_TRAP drop a packet, and TC_ACT_PIPE does not.
            let codes = [0, -1, 3, SHOT, 4, 8];
            assert_eq!(
                codes.map(|code| send_out(net, [0, 0, code])),
                [true, true, true, false, false, false]
            );
            assert_eq!(peer.take(3), [0, -1, 3].map(|code| frame([0, 0, code])));

            let totals = after(12, || attachment.counters());
            assert_eq!((by_verdict(|it| totals.verdict(it)), totals.bytes()), ([6, 5, 1], 12 * 64));
            let stages =
                totals.stages().iter().map(|it| (it.hook(), by_verdict(|v| it.verdict(v))));
            let expected = [(Xdp, [4, 1, 0]), (TcIngress, [2, 1, 1]), (TcEgress, [4, 3, 0])];
            assert_eq!(Vec::from_iter(stages), expected);
            assert_eq!(engine.global("seen").unwrap(), 16_u64.to_ne_bytes());
            drop(attachment);
            assert_bare("v0");
        }
    });
}

#[test]
fn programs_on_one_hook_run_until_one_decides_even_through_tail_calls() {
    let source = r#"
        SEC("tc") int target(struct __sk_buff *skb) {
            signed char code = 0;
            bpf_skb_load_bytes(skb, 42, &code, 1);
            return code;
        }
        struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, __u32);
                 __array(values, int (void *)); } jumps SEC(".maps") = { .values = { (void *)&target } };
        SEC("tc") int caller(struct __sk_buff *skb) { bpf_tail_call(skb, &jumps, 0); return 2; }
        // It leaves no stack for a caller, and so runs apart.
        SEC("tc") int deep(struct __sk_buff *skb) {
            volatile signed char bytes[500] = {};
            bpf_skb_load_bytes(skb, 43, (void *)bytes, 1);
            return bytes[0];
        }"#;
    on(quiet(), |net| {
        let Some(builder) = program(source) else { return };
        for mode in tc_modes() {
            let engine =
                attachable(builder.clone().hook("caller", TcEgress).hook("deep", TcEgress));
            let attachment = Attachment::new(&engine, ["v0"], Some(mode)).unwrap();
            let cases = [[0, SHOT, 0], [SHOT, 0, 0], [-1, SHOT, 0], [-1, 0, 0], [-1, -1, 0]];
            assert_eq!(cases.map(|codes| send_out(net, codes)), [true, false, false, true, true]);
            let totals = attachment.detach().unwrap();
            let stages =
                totals.stages().iter().map(|it| (it.name(), by_verdict(|v| it.verdict(v))));
            assert_eq!(Vec::from_iter(stages), [("caller", [4, 1, 0]), ("deep", [2, 1, 0])]);
            assert_eq!(by_verdict(|it| totals.verdict(it)), [3, 2, 0]);
            assert_bare("v0");
        }
    });
}

#[test]
fn other_tools_programs_and_qdiscs_are_shown_and_left_alone() {
    const RULE: &str = "tc filter add dev v0 egress pref 5 u32 match u32 0 0";
    on(quiet(), |net| {
        let Some(builder) = program(PIPELINE) else { return };
        let (engine, v0) =
            (attachable(builder.clone().program("outward")), || Interface::named("v0").unwrap());
        let _xdp = Attachment::new(&attachable(builtin("pass")), ["v0"], None).unwrap();
        let attach = |mode| Attachment::new(&engine, ["v0"], Some(mode));

        // A qdisc that was there stays, even without filters.
        net.host.output("tc qdisc add dev v0 clsact");
        drop(attach(Mode::Clsact).unwrap());
        assert!(v0().has_clsact());
        net.host.output(RULE);
        let theirs = v0().tc_programs();
        assert_eq!(
            (theirs.len(), theirs[0].classifier(), theirs[0].priority()),
            (1, Some("u32"), Some(5))
        );
        for mode in tc_modes() {
            let order = if mode == Mode::Tcx { "run before" } else { "run after" };
            let notices = attach(mode).unwrap().check().unwrap();
            assert_says(notices.concat(), &[&format!("{order} a u32 filter (priority 5)")]);
            assert_eq!(v0().tc_programs(), theirs);
        }
        net.host.output("tc qdisc del dev v0 clsact");

        // One that xdplane added stays for as long as anything uses it.
        let [one, other] = [(); 2].map(|()| attach(Mode::Clsact).unwrap());
        drop(one);
        assert_eq!((v0().tc_programs().len(), send_out(net, [0, 0, SHOT])), (1, false));
        net.host.output(RULE);
        drop(other);
        assert_eq!(v0().tc_programs(), theirs);
        net.host.output("tc qdisc del dev v0 clsact");

        let mut attachment = attach(Mode::Clsact).unwrap();
        net.host.output("tc qdisc del dev v0 clsact");
        assert_says(attachment.check().unwrap_err(), &["another process has detached"]);

        net.host.output("tc qdisc add dev v0 ingress");
        assert_says(attach(Mode::Clsact).unwrap_err(), &["v0: it has an ingress qdisc"]);
        let inward = attachable(builder.program("second"));
        let attachment = Attachment::new(&inward, ["v0"], Some(Mode::Clsact)).unwrap();
        send_in(net, [0, SHOT, 0]);
        assert_eq!(after(1, || attachment.counters()).verdict(Verdict::Drop), 1);
        assert_eq!(places(&v0().tc_programs()), [(TcIngress, Mode::Clsact)]);
        drop(attachment);
        assert_says(net.host.output("tc qdisc show dev v0"), &["qdisc ingress"]);
    });
}

#[test]
fn a_change_that_fails_on_one_hook_leaves_all_as_they_were() {
    on(quiet().far(), |net| {
        let Some((builder, bpffs)) = program(PIPELINE).zip(BpfFs::new()) else { return };
        let frags = program(&PIPELINE.replace("\"xdp\"", "\"xdp.frags\"")).unwrap();
        net.host.ip("link set v1 mtu 9000");
        net.far().ip("link set p1 mtu 9000");
        let (pins, both) = (PinDir::create(bpffs.path()).unwrap(), ["v0", "v1"]);
        let folders = || std::fs::read_dir(bpffs.path().join("xdplane")).unwrap().count();
        let whole = attachable(builder.clone());
        assert_says(pins.attach_all(&whole, both, Some(Mode::Native)).unwrap_err(), &["MTU"]);
        assert_says(Attachment::new(&whole, both, Some(Mode::Native)).unwrap_err(), &["MTU"]);
        both.into_iter().for_each(assert_bare);
        assert_eq!(folders(), 0);

        for mode in tc_modes() {
            // The replacement adds tc-ingress, and then fails at the second interface's driver.
            let first = attachable(frags.clone().program("first").hook("outward", TcEgress));
            let old = pins.attach_all(&first, both, Some(mode)).unwrap().remove(0);
            let state = |name| {
                let pinned = pins.find(name).unwrap().unwrap();
                (pinned.hooks().to_vec(), pinned.interface().tc_programs(), folders())
            };
            let before = both.map(state);
            let engine = builder.clone().replacing_pinned(&old).build().unwrap();
            assert_says(pins.replace(&old, &engine).unwrap_err(), &["v1", "MTU"]);
            assert_eq!(both.map(state), before);
            assert!(pins.detach("v0").unwrap() && pins.detach("v1").unwrap());
            both.into_iter().for_each(assert_bare);
        }
    });
}

#[test]
fn replacements_add_and_remove_hooks_and_keep_maps_counters_and_events() {
    on(quiet(), |net| {
        let Some((builder, bpffs)) = program(PIPELINE).zip(BpfFs::new()) else { return };
        let only = |function| builder.clone().program(function);
        let open = || PinDir::create(bpffs.path()).unwrap();
        for mode in tc_modes() {
            let first = attachable(only("first"));
            let mut pinned = open().attach(&first, "v0", Some(mode)).unwrap();
            let mut events = pinned.events().unwrap();
            let (xdp, ingress, egress) = ((Xdp, Mode::Native), (TcIngress, mode), (TcEgress, mode));
            let steps = [
                (
                    builder.clone(),
                    vec![xdp, ingress, egress],
                    "hooks added: tc-ingress, tc-egress",
                    2,
                ),
                (only("outward"), vec![egress], "hooks removed: xdp, tc-ingress", 1),
                (only("first"), vec![xdp], "hooks removed: tc-egress", 1),
            ];
            let (mut packets, mut runs) = (0, 0);
            for (next, hooks, change, directions) in steps {
                let engine = next.replacing_pinned(&pinned).build().unwrap();
                assert_says(engine.changes().join("\n"), &[change]);
                pinned = open().replace(&pinned, &engine).unwrap();
                assert_eq!(places(pinned.hooks()), hooks);
                assert_eq!(
                    pinned.interface().has_clsact(),
                    hooks.contains(&(TcEgress, Mode::Clsact))
                );
                // This makes the reader follow the replacement.
                assert_eq!(events.next(Duration::ZERO).unwrap(), []);
                let mut second = pinned.events().unwrap();

                send_in(net, [PASS, 0, 0]);
                assert_eq!(send_out(net, [0, 0, SHOT]), !hooks.contains(&egress));
                (packets, runs) = (packets + directions, runs + hooks.len() as u64);
                after(packets, || pinned.counters());
                assert_eq!(engine.global("seen").unwrap(), runs.to_ne_bytes());
                let count = directions as usize;
                assert_eq!(take(&mut events, count), take(&mut second, count));
            }
            assert!(open().detach("v0").unwrap());
            assert_eq!(events.next(Duration::ZERO).unwrap_err().kind(), ErrorKind::NotFound);
            assert_bare("v0");

            let mut transient = Attachment::new(&first, ["v0"], Some(mode)).unwrap();
            transient.replace(&only("outward").replacing(&first).build().unwrap()).unwrap();
            assert_eq!((occupants("v0"), send_out(net, [0, 0, SHOT])), (0, false));
            drop(transient);
            assert_bare("v0");
        }
    });
}

#[test]
fn another_namespace_leaves_the_pins_alone_and_a_deleted_interface_frees_them() {
    let Some((bpffs, (one, two))) = BpfFs::new().zip(quiet().build().zip(quiet().build())) else {
        return;
    };
    let Some(builder) = linux::available().and_then(|()| program(PIPELINE)) else { return };
    let open = || PinDir::create(bpffs.path()).unwrap();
    let folders = || std::fs::read_dir(bpffs.path().join("xdplane")).unwrap().count();
    for (net, mode) in [&one, &two].into_iter().zip([None, Some(Mode::Clsact)]) {
        net.host.run(|| {
            assert!(open().find("v0").unwrap().is_none());
            open().attach(&attachable(builder.clone()), "v0", mode).unwrap();
        });
    }
    for (net, left) in [(&one, 3), (&two, 0)] {
        net.host.run(|| {
            assert_eq!(open().find("v0").unwrap().unwrap().hooks().len(), 3);
            assert!(!send_out(net, [0, 0, SHOT]));
            net.host.ip("link del v0");
            drop(open());
        });
        assert_eq!(folders(), left);
    }
}

fn record_path(pinned: &Pinned) -> std::path::PathBuf {
    pinned.path().join(format!("{}/record", pinned.id()))
}

fn record(pinned: &Pinned) -> serde_json::Value {
    let map = xdplane_kernel::Map::open_pinned(&record_path(pinned)).unwrap();
    serde_json::from_slice(&map.read_blob().unwrap()).unwrap()
}

/// `record-2.json` was stored for this program. Neither may ever change.
const OF_FORMAT_2: &str = r#"
    __u64 seen;
    SEC("xdp") int inward(struct xdp_md *ctx) { seen++; return XDP_DROP; }
    SEC("tc") int outward(struct __sk_buff *skb) { seen++; return 0; }"#;

#[test]
fn only_an_attachment_with_hooks_is_stored_in_format_2_and_one_that_was_is_replaced() {
    on(quiet(), |net| {
        let Some((builder, bpffs)) = program(OF_FORMAT_2).zip(BpfFs::new()) else { return };
        let pins = PinDir::create(bpffs.path()).unwrap();
        let plain =
            pins.attach(&attachable(builder.clone().program("inward")), "v0", None).unwrap();
        assert_eq!(record(&plain)["format"], 1);
        let hooked = builder.clone().hook("outward", TcEgress).replacing_pinned(&plain);
        let made = pins.replace(&plain, &hooked.build().unwrap()).unwrap();
        assert_eq!(record(&made)["format"], 2);
        std::fs::remove_file(record_path(&made)).unwrap();
        let stored = xdplane_kernel::Map::from_blob("record", include_bytes!("record-2.json"));
        stored.unwrap().pin(&record_path(&made)).unwrap();

        let old = pins.find("v0").unwrap().unwrap();
        send(net, 1);
        net.host.sender("v0").send(&Udp::between(V0, P0).frame());
        let stages = after(2, || old.counters()).stages().to_vec();
        let stages = stages.iter().map(|stage| (stage.name(), stage.hook(), stage.packets()));
        assert_eq!(Vec::from_iter(stages), [("inward", Xdp, 1), ("outward", TcEgress, 1)]);

        let engine = builder.clone().replacing_pinned(&old).build().unwrap();
        assert_says(engine.changes().concat(), &["carried over", "outward, tc-egress"]);
        let new = pins.replace(&old, &engine).unwrap();
        assert_eq!(
            (new.hooks().len(), engine.global("seen").unwrap()),
            (2, 2_u64.to_ne_bytes().into())
        );
        let engine = builder.reset("outward").replacing_pinned(&new).build().unwrap();
        assert_eq!(record(&pins.replace(&new, &engine).unwrap())["format"], 1);
    });
}
