//! Ports that fail: each lost packet is counted under one cause, and its frame comes back.

use xdplane::unstable::{PortFault, frames_out, set_fault};

use super::*;
use crate::common::{assert_says, builtin};

#[test]
fn each_fault_has_its_own_cause() {
    for (fault, program, cause, lost) in [
        (PortFault::Starved, "bounce", Loss::NoFrame, 200),
        (PortFault::TxStalled, "bounce", Loss::TxRingFull, 200 - 64),
        (PortFault::CompletionsWithheld, "bounce", Loss::TxRingFull, 200 - 64),
        (PortFault::TxDropping, "bounce", Loss::TxDropped, 200),
        (PortFault::LinkDown, "bounce", Loss::LinkDown, 200),
        (PortFault::HostRefusing, "pass", Loss::HostRefused, 200),
    ] {
        let (wire, plane) = in_memory(1, Plane::builder().ring_size(64));
        attach(&plane, "mem", builtin(program));
        set_fault(&wire, fault, true);
        if fault == PortFault::LinkDown {
            wait_for_notice(&plane, "mem: the link is down");
        }
        wire.flood(0, numbered(0), 200);
        wait_for(&plane, |report| all_lost(report) >= lost && wire.pending() == 0);
        set_fault(&wire, fault, false);
        let report = plane.close();
        assert_eq!(losses(&report), [(cause, lost)], "{fault:?}");
        assert_eq!(
            (report.sent(), wire.sent(), frames_out(&plane)),
            (200 - lost, 200 - lost, 0),
            "{fault:?}"
        );
    }
}

#[test]
fn a_reader_that_stays_away_loses_packets_and_no_frames() {
    let Some(to_socket) = program(TO_SOCKET) else { return };
    let (wire, plane) = in_memory(1, Plane::builder().ring_size(64));
    let mut socket = plane.socket("mem", 0).bind().unwrap();
    wire.inject(0, vec![0; 4000]);
    numbers(0..100).iter().for_each(|packet| wire.inject(0, packet));
    assert_eq!(take(&mut socket, 63), numbers(0..63));

    attach(&plane, "mem", to_socket);
    wire.flood(0, numbered(0), 1000);
    let report = wait_for(&plane, |report| report.packets() == 1063);
    let expected = [(Loss::RxRingFull, 37), (Loss::TooLong, 1), (Loss::TargetFull, 1000 - 64)];
    assert_eq!((losses(&report), take(&mut socket, 64).len()), (expected.into(), 64));
    drop(socket);
    assert_eq!(frames_out(&plane), 0);
}

#[test]
fn a_wake_up_that_is_refused_is_an_error_and_its_packets_are_lost() {
    let (wire, plane) = in_memory(1, Plane::builder());
    let socket = plane.socket("mem", 0).send_only().bind().unwrap();
    set_fault(&wire, PortFault::WakeUpRefused, true);
    let refusal =
        ["mem: queue 0: the driver refuses to be woken", "`PlaneBuilder::zero_copy(false)`"];
    assert_says(socket.send(numbers(0..10)).unwrap_err(), &refusal);
    assert_says(plane.check().unwrap_err(), &refusal);
    let report = plane.close();
    assert_eq!((report.sent(), losses(&report)), (0, vec![(Loss::TxDropped, 10)]));

    // Whether a run goes on or ends at once.
    for waits in [true, false] {
        let (wire, plane) = in_memory(1, Plane::builder());
        attach(&plane, "mem", builtin("bounce"));
        set_fault(&wire, PortFault::WakeUpRefused, true);
        wire.inject(0, numbered(0));
        assert!(!waits || wait_until(PATIENCE, || plane.check().is_err()));
        wire.inject(0, numbered(1));
        let report = plane.close();
        assert_eq!((report.sent(), losses(&report)), (0, vec![(Loss::TxDropped, 2)]));
        assert_says(plane.check().unwrap_err(), &refusal);
    }
}

#[test]
fn a_tc_program_is_refused() {
    let Some(tc) =
        program(r#"SEC("tcx/ingress") int inbound(struct __sk_buff *skb) { return 0; }"#)
    else {
        return;
    };
    let (_wire, plane) = in_memory(1, Plane::builder());
    let refusal = plane.load(tc).and_then(|engine| plane.attach("mem", &engine).map(drop));
    assert_says(
        refusal.unwrap_err(),
        &["`inbound` is a tc program", "only XDP programs on live traffic"],
    );
}
