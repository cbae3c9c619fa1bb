//! `XDP_REDIRECT` to interfaces and workers.

use xdplane::Verdict;
use xdplane::unstable::frames_out;

use super::*;
use crate::common::{BACKENDS, assert_says, builtin};

/// Redirects by the first byte of the payload, with the flags in the second.
pub const TARGETS: &str = r#"
    MAP(ports, DEVMAP, __u32, struct bpf_devmap_val, 4);
    MAP(cpus, CPUMAP, __u32, struct bpf_cpumap_val, 4);
    SEC("xdp") int choose(struct xdp_md *ctx) {
        PACKET(__u8, bytes, 44);
        if (bytes[42] >= 100) return bpf_redirect_map(&cpus, bytes[42] - 100, XDP_DROP);
        if (bytes[43]) return bpf_redirect_map(&ports, 0, bytes[43]);
        return bpf_redirect_map(&ports, bytes[42], XDP_DROP);
    }
    SEC("xdp/devmap") int stamp(struct xdp_md *ctx) {
        PACKET(__u32, words, 16);
        words[15] = ctx->egress_ifindex;
        return words[11] >> 24 == 0xdd ? XDP_DROP : XDP_PASS;
    }
    SEC("xdp/cpumap") int elsewhere(struct xdp_md *ctx) {
        PACKET(__u32, words, 16);
        words[14] = bpf_get_smp_processor_id();
        return bpf_redirect_map(&ports, 1, XDP_PASS);
    }"#;

pub fn aimed(key: u8, flags: u8) -> Vec<u8> {
    let mut packet = Udp::default().carrying(&[0; 22]);
    (packet[40], packet[41], packet[42], packet[43]) = (0, 0, key, flags);
    packet
}

pub fn with_word(mut packet: Vec<u8>, index: usize, word: u32) -> Vec<u8> {
    packet[4 * index..][..4].copy_from_slice(&word.to_le_bytes());
    packet
}

struct Switch {
    wires: [MemoryInterface; 3],
    plane: Plane,
    engine: Engine,
}

/// `a`, `b` and `c` are entries 0 to 2, and `c` has the egress program.
fn switches() -> impl Iterator<Item = Switch> {
    program(TARGETS)
        .into_iter()
        .flat_map(|program| BACKENDS.map(|it| program.clone().backend(it)))
        .map(|program| {
            let wires = ["a", "b", "c"].map(|name| MemoryInterface::new(name, 2).unwrap());
            let plane = wires.iter().fold(Plane::builder(), PlaneBuilder::memory).open().unwrap();
            let mut engine = plane.load(program).unwrap();
            for (key, (wire, function)) in (0..).zip(wires.iter().zip([None, None, Some("stamp")]))
            {
                engine.insert_interface("ports", key, wire.index(), function).unwrap();
            }
            plane.attach("a", &engine).unwrap();
            Switch { wires, plane, engine }
        })
}

#[test]
fn a_devmap_entry_sends_packets_on_after_its_program() {
    for Switch { wires: [a, b, c], plane, .. } in switches() {
        let refused = with_word(aimed(2, 0), 11, 0xdd << 24);
        [aimed(1, 0), aimed(2, 0), refused, aimed(3, 0), aimed(0, 0), aimed(99, 0)]
            .iter()
            .for_each(|it| a.inject(1, it));
        let report = plane.close();
        assert_eq!((report.verdict(Verdict::Redirect), report.verdict(Verdict::Drop)), (4, 2));
        assert_eq!(losses(&report), [(Loss::TargetProgram, 1)]);
        let expected = [aimed(0, 0), aimed(1, 0), with_word(aimed(2, 0), 15, c.index())];
        assert_eq!([a, b, c].map(|wire| wire.take_sent(1)), expected.map(|packet| vec![packet]));
        assert_eq!(frames_out(&plane), 0);
    }
}

#[test]
fn a_broadcast_gives_each_interface_its_own_copy() {
    for Switch { wires: [a, b, c], plane, .. } in switches() {
        let [to_all, to_others] = [aimed(0, 8), aimed(0, 8 | 16)];
        [&to_all, &to_others].iter().for_each(|packet| a.inject(0, packet));
        assert_eq!(plane.close().sent(), 5);
        assert_eq!(a.take_sent(0), std::slice::from_ref(&to_all));
        let both = [to_all, to_others];
        assert_eq!(b.take_sent(0), both);
        assert_eq!(c.take_sent(0), both.map(|packet| with_word(packet, 15, c.index())));
        assert_eq!(frames_out(&plane), 0);
    }
}

#[test]
fn a_cpumap_entry_moves_packets_to_another_worker() {
    for Switch { wires: [a, b, _], plane, mut engine } in switches() {
        engine.insert_cpu("cpus", 0, None).unwrap();
        engine.insert_cpu("cpus", 1, Some("elsewhere")).unwrap();
        engine.insert_cpu("cpus", 2, None).unwrap();
        (0..300).for_each(|_| a.inject(0, aimed(101, 0)));
        [aimed(100, 0), aimed(102, 0)].iter().for_each(|packet| a.inject(1, packet));
        wait_for(&plane, |report| report.sent() == 300);
        assert_eq!(losses(&plane.close()), [(Loss::NoTarget, 1)]);
        assert_eq!(b.take_sent(1), vec![with_word(aimed(101, 0), 14, 1); 300]);
        assert_eq!((a.take_passed(), frames_out(&plane)), (vec![aimed(100, 0)], 0));
    }
}

#[test]
fn entries_keep_their_programs_through_a_replacement() {
    let moved = TARGETS.replace("words[15] = ctx->egress_ifindex", "words[15] = 77");
    let Some(moved) = program(&moved) else { return };
    for Switch { wires: [a, _, c], plane, mut engine } in switches() {
        engine.insert_cpu("cpus", 1, Some("elsewhere")).unwrap();
        let new = attach(&plane, "a", moved.clone().replacing(&engine));
        drop(engine);
        a.inject(0, aimed(2, 0));
        plane.close();
        assert_eq!(c.take_sent(0), [with_word(aimed(2, 0), 15, 77)]);
        let entry = new.map("ports").unwrap().get(2_u32.to_ne_bytes()).unwrap();
        assert_eq!(entry, Some([c.index(), 0].map(u32::to_ne_bytes).concat()));
    }
}

#[test]
fn a_program_of_the_wrong_sort_is_refused() {
    let Some(Switch { mut engine, .. }) = switches().next() else { return };
    assert_says(
        engine.insert_interface("ports", 0, 1, Some("choose")).unwrap_err(),
        &["xdp/devmap"],
    );
    assert_says(engine.insert_cpu("cpus", 0, Some("stamp")).unwrap_err(), &["xdp/cpumap"]);
    assert_says(engine.insert_cpu("ports", 0, None).unwrap_err(), &["not a cpumap"]);
}

#[test]
fn packets_with_nowhere_to_go_are_counted_by_cause() {
    let small = MemoryInterface::new("small", 1).unwrap();
    small.set_mtu(100);
    let (wire, plane) = in_memory(1, Plane::builder().memory(&small));
    let mut engine = attach(&plane, "mem", builtin("forward"));
    engine.insert_interface("peers", wire.index(), small.index(), None).unwrap();
    [vec![0; 118], vec![0; 119]].iter().for_each(|packet| wire.inject(0, packet));
    wait_for(&plane, |report| report.packets() == 2);
    engine.insert_interface("peers", wire.index(), 1, None).unwrap();
    wire.inject(0, numbered(0));
    wait_for(&plane, |report| report.packets() == 3);

    let Some(aimless) = program(r#"SEC("xdp") int aimless(void *ctx) { return XDP_REDIRECT; }"#)
    else {
        return;
    };
    attach(&plane, "mem", aimless);
    wire.inject(0, numbered(0));
    assert_eq!(losses(&plane.close()), [(Loss::OverMtu, 1), (Loss::NoTarget, 2)]);
    assert_eq!(small.take_sent(0), [vec![0; 118]]);
}
