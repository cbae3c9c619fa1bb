//! What each verdict does with a live packet.

use xdplane::live::{Pass, Record};
use xdplane::unstable::frames_out;
use xdplane::{Backend, ErrorKind, Verdict};

use super::*;
use crate::common::{BACKENDS, assert_says, builtin, marked_line};

#[test]
fn each_verdict_sends_its_packets_their_own_way_in_order() {
    let Some(program) = program(AS_TOLD) else { return };
    for (backend, queues) in BACKENDS.into_iter().zip([4, 1]) {
        let (wire, plane) = in_memory(queues, Plane::builder());
        attach(&plane, "mem", program.clone().backend(backend));
        let packets: Vec<_> =
            (0..600).map(|n| numbered(n << 8 | [0, 1, 2, 3, 3, 9][n as usize % 6])).collect();
        let told =
            |code| packets.iter().filter(|packet| packet[42] == code).cloned().collect::<Vec<_>>();
        packets.iter().for_each(|packet| wire.inject(queues - 1, packet));

        let report = plane.close();
        let verdicts = [Verdict::Aborted, Verdict::Drop, Verdict::Pass, Verdict::Tx];
        assert_eq!(verdicts.map(|verdict| report.verdict(verdict)), [200, 100, 100, 200]);
        assert_eq!((report.packets(), report.bytes(), report.sent()), (600, 600 * 64, 200));
        assert_eq!((report.first_unknown_code(), losses(&report)), (Some((6, 9)), vec![]));
        assert_eq!((wire.take_passed(), wire.take_sent(queues - 1)), (told(2), told(3)));
        assert_eq!(frames_out(&plane), 0);
    }
}

#[test]
fn passed_packets_can_be_dropped_or_leave_by_another_interface() {
    let out = MemoryInterface::new("out", 1).unwrap();
    for (pass, expected) in [(Pass::Drop, vec![]), (Pass::Interface("out".into()), numbers(0..10))]
    {
        let (wire, plane) = in_memory(4, Plane::builder().memory(&out).pass(pass));
        attach(&plane, "mem", builtin("pass"));
        // The last worker has no queue of its own on `out`.
        numbers(0..10).iter().for_each(|packet| wire.inject(3, packet));
        assert_eq!(plane.close().verdict(Verdict::Pass), 10);
        assert_eq!((wire.take_passed(), out.take_sent(0)), (vec![], expected));
    }
}

#[test]
fn a_program_sees_its_interface_queue_and_worker_and_can_resize_the_packet() {
    let source = r#"SEC("xdp") int wrap(struct xdp_md *ctx) {
        if (bpf_xdp_adjust_head(ctx, -16) || bpf_xdp_adjust_tail(ctx, 6)) return XDP_DROP;
        int too_far = bpf_xdp_adjust_tail(ctx, 1800) != 0;
        PACKET(__u32, words, 4);
        words[0] = ctx->ingress_ifindex, words[1] = ctx->rx_queue_index;
        words[2] = bpf_get_smp_processor_id(), words[3] = too_far;
        return XDP_TX;
    }"#;
    let Some(program) = program(source) else { return };
    for backend in BACKENDS {
        let (wire, plane) = in_memory(4, Plane::builder().workers(2).frame_size(2048));
        attach(&plane, "mem", program.clone().backend(backend));
        wire.inject(3, numbered(7));
        plane.close();
        let header = [wire.index(), 3, 1, 1].map(u32::to_le_bytes).concat();
        assert_eq!(wire.take_sent(3), [[header, numbered(7), vec![0; 6]].concat()]);
    }
}

#[test]
fn faults_events_and_packets_are_reported() {
    let source = r#"SEC("xdp") int careless(struct xdp_md *ctx) {
        __u8 *bytes = DATA;
        bpf_printk("%d bytes", (int)(DATA_END - DATA));
        return bytes[70] ? XDP_DROP : XDP_DROP + bytes[71]; // here
    }"#;
    let Some(program) = program(source) else { return };
    let (wire, plane) = in_memory(1, Plane::builder().record(Record::Packets));
    attach(&plane, "mem", program);
    [vec![1; 80], vec![1; 60], vec![1; 61]].iter().for_each(|packet| wire.inject(0, packet));

    let report = plane.close();
    let [site] = report.fault_sites() else { panic!("{report:?}") };
    assert_eq!(
        (site.fault().line(), site.packet(), site.count()),
        (Some(marked_line(source)), 2, 2)
    );
    let mut seen = Vec::new();
    let missed = plane.recorded(|packet| {
        let text = String::from_utf8(packet.events().next().unwrap().data().into()).unwrap();
        seen.push((packet.number(), packet.data().len(), packet.fault().is_some(), text));
    });
    let line = |number, len, faulted| (number, len, faulted, format!("{len} bytes"));
    assert_eq!((missed, seen), (0, vec![line(1, 80, false), line(2, 60, true), line(3, 61, true)]));
}

#[test]
fn a_limit_is_exact_over_all_queues() {
    let (wire, plane) = in_memory(4, Plane::builder().limit(1000));
    attach(&plane, "mem", builtin("drop"));
    (0..4).for_each(|queue| wire.flood(queue, numbered(0), 700));
    wait_for(&plane, |report| report.packets() == 1000);
    assert_eq!(plane.close().packets(), 1000);
}

#[test]
fn one_engine_serves_many_interfaces_and_only_its_own_plane() {
    let other = MemoryInterface::new("other", 2).unwrap();
    let (wire, plane) = in_memory(1, Plane::builder().memory(&other));
    let engine = attach(&plane, "mem", builtin("count"));
    plane.attach("other", &engine).unwrap();
    wire.inject(0, numbered(0));
    other.inject(1, numbered(1));
    wait_for(&plane, |report| report.packets() == 2);
    assert_eq!(engine.map("protocols").unwrap().sum(17_u32.to_ne_bytes()).unwrap(), Some(2));
    assert!(plane.interfaces().iter().all(|interface| interface.report().packets() == 1));

    let stranger = builtin("drop").build().unwrap();
    assert_says(plane.attach("mem", &stranger).unwrap_err(), &["Plane::load"]);
    assert_eq!(plane.attach("absent", &engine).unwrap_err().kind(), ErrorKind::NotFound);
    assert_says(plane.load(builtin("drop").backend(Backend::Kernel)).unwrap_err(), &["jit"]);
}

#[test]
fn mistaken_choices_are_refused_with_the_fix() {
    let wire = MemoryInterface::new("mem", 1).unwrap();
    let base = || Plane::builder().memory(&wire);
    wire.set_mtu(9000);
    for (choices, says) in [
        (Plane::builder(), "at least one interface"),
        (base().memory(&wire), "given twice"),
        (base().frame_size(1024), "2,048 to 4,096"),
        (base().frame_size(3000), "`PlaneBuilder::unaligned`"),
        (base().ring_size(1000), "power of two"),
        (base().workers(0), "1 to 1024 workers"),
        (base().cpus([100_000]), "may not use CPU 100000"),
        (base().multi_buffer(false), "MTU of 9000 is too large"),
    ] {
        assert_says(choices.open().unwrap_err(), &[says]);
    }
}
