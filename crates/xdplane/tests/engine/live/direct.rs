//! Sockets, and how they share a queue with programs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use xdplane::live::Receive;
use xdplane::unstable::frames_out;
use xdplane::{ErrorKind, Verdict};

use super::*;
use crate::common::{assert_says, builtin};

#[test]
fn a_socket_gets_its_own_queue_and_the_host_the_others() {
    let (wire, plane) = in_memory(2, Plane::builder());
    let mut socket = plane.socket("mem", 1).direct_only().bind().unwrap();
    assert_eq!(socket.mode(), Receive::Direct);
    assert!(socket.receive(Duration::from_millis(1)).unwrap().is_empty());
    (0..200).for_each(|number| wire.inject(number / 100, numbered(number)));
    assert_eq!((take(&mut socket, 100), wire.take_passed()), (numbers(100..200), numbers(0..100)));
    assert_says(&plane.interfaces()[0], &["mem: 2 queues", "direct receive"]);

    wire.inject(1, numbered(1));
    drop(socket);
    wire.inject(1, numbered(2));
    let report = plane.report();
    assert_eq!(
        (report.packets(), report.direct(), losses(&report)),
        (100, 100, vec![(Loss::Unread, 1)])
    );
    assert_eq!((wire.take_passed(), frames_out(&plane)), (vec![numbered(2)], 0));
}

#[test]
fn what_is_in_the_way_of_a_bind_already_exists() {
    let Some(to_socket) = program(TO_SOCKET) else { return };
    let (wire, plane) = in_memory(2, Plane::builder());
    let first = plane.socket("mem", 0).bind().unwrap();
    let second = plane.socket("mem", 0).direct_only().bind().unwrap_err();
    attach(&plane, "mem", to_socket);
    for error in [second, plane.socket("mem", 1).direct_only().bind().unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::AlreadyExists);
        assert_says(error, &["mem: ", "already exists"]);
    }
    assert_says(plane.socket("mem", 2).bind().unwrap_err(), &["no queue 2"]);

    let mut fallen_back = plane.socket("mem", 1).bind().unwrap();
    assert_eq!([first.mode(), fallen_back.mode()], [Receive::ThroughProgram; 2]);
    wire.inject(1, numbered(1));
    assert_eq!((take(&mut fallen_back, 1), plane.report().direct()), (vec![numbered(1)], 0));
}

#[test]
fn a_program_takes_precedence_until_it_is_detached() {
    let (wire, plane) = in_memory(2, Plane::builder());
    let mut socket = plane.socket("mem", 0).direct_only().bind().unwrap();
    attach(&plane, "mem", builtin("bounce"));
    // Nobody is reading the socket, and the program runs all the same.
    (0..2).for_each(|queue| wire.inject(queue, numbered(queue)));
    wait_for(&plane, |report| report.sent() == 2);
    assert!(has_nothing(&mut socket));

    assert_eq!([plane.detach("mem").unwrap(), plane.detach("mem").unwrap()], [true, false]);
    assert_eq!(socket.mode(), Receive::Direct);
    (0..2).for_each(|queue| wire.inject(queue, numbered(10 + queue)));
    assert_eq!(
        (take(&mut socket, 1), wire.take_passed()),
        (vec![numbered(10)], vec![numbered(11)])
    );
}

#[test]
fn a_swap_while_a_batch_is_in_hand_leaves_it_whole() {
    let (wire, plane) = in_memory(1, Plane::builder());
    let mut socket = plane.socket("mem", 0).bind().unwrap();
    numbers(0..100).iter().for_each(|packet| wire.inject(0, packet));
    let batch = socket.receive(PATIENCE).unwrap();
    attach(&plane, "mem", builtin("bounce"));
    let in_hand = batch.len() as u32;
    wait_for(&plane, |report| report.packets() == 100);
    assert_eq!(batch.iter().collect::<Vec<_>>(), numbers(0..in_hand));
    assert_eq!(wire.take_sent(0), (in_hand..100).map(numbered).map(bounced).collect::<Vec<_>>());
}

#[test]
fn constant_swapping_loses_repeats_and_misdelivers_nothing() {
    const EACH: u32 = 3000;
    let Some(to_socket) = program(TO_SOCKET) else { return };
    let (wire, plane) = in_memory(2, Plane::builder().ring_size(4096));
    let engine = plane.load(to_socket).unwrap();
    let sockets = [0, 1].map(|queue| (queue, plane.socket("mem", queue).bind().unwrap()));
    thread::scope(|scope| {
        for (queue, mut socket) in sockets {
            let expected = numbers(queue * EACH..(queue + 1) * EACH);
            scope.spawn(move || assert!(take(&mut socket, EACH as usize) == expected));
        }
        for number in 0..EACH {
            (0..2).for_each(|queue| wire.inject(queue, numbered(queue * EACH + number)));
            match number % 60 {
                0 => plane.attach("mem", &engine).unwrap(),
                30 => assert!(plane.detach("mem").unwrap()),
                _ => {}
            }
        }
    });
    assert_eq!((losses(&plane.close()), frames_out(&plane)), (vec![], 0));
}

#[test]
fn a_socket_can_take_verdicts_from_a_filter() {
    let Some(program) = program(AS_TOLD) else { return };
    let (wire, plane) = in_memory(1, Plane::builder());
    let mut socket = plane.socket("mem", 0).taking([Verdict::Drop, Verdict::Tx]).bind().unwrap();
    attach(&plane, "mem", program);
    (0..4).for_each(|code| wire.inject(0, numbered(code)));
    assert_eq!(
        (take(&mut socket, 2), wire.take_passed()),
        (vec![numbered(1), numbered(3)], vec![numbered(2)])
    );
    assert_eq!((plane.report().verdict(Verdict::Drop), wire.sent()), (1, 0));
}

#[test]
fn a_batch_can_be_changed_thinned_and_sent_on() {
    let out = MemoryInterface::new("out", 2).unwrap();
    let (wire, plane) = in_memory(2, Plane::builder().memory(&out));
    let mut socket = plane.socket("mem", 0).bind().unwrap();
    let outputs = [0, 1].map(|queue| plane.socket("out", queue).send_only().bind().unwrap());
    for to in [None, Some(0), Some(1)] {
        numbers(0..6).iter().for_each(|packet| wire.inject(0, packet));
        let mut batch = socket.receive(PATIENCE).unwrap();
        batch.retain(|packet| packet[42] % 2 == 1);
        batch.iter_mut().for_each(|packet| packet[..12].rotate_left(6));
        match to {
            None => batch.send_back().unwrap(),
            Some(queue) => batch.forward(&outputs[queue]).unwrap(),
        }
        let sent = to.map_or_else(|| wire.take_sent(0), |queue| out.take_sent(queue as u32));
        assert_eq!(sent, [1, 3, 5].map(numbered).map(bounced));
    }
    assert!(has_nothing(&mut socket));
    assert_eq!(frames_out(&plane), 0);
}

#[test]
fn sends_share_a_queue_with_tx() {
    let (wire, plane) = in_memory(1, Plane::builder());
    attach(&plane, "mem", builtin("bounce"));
    let mut sender = plane.socket("mem", 0).send_only().bind().unwrap();
    wire.flood(0, [0; 60], 5000);
    sender.send(numbers(0..5000)).unwrap();
    wait_for(&plane, |report| report.sent() == 10_000);
    let own: Vec<_> = wire.take_sent(0).into_iter().filter(|packet| packet.len() == 64).collect();
    assert!(own == numbers(0..5000));

    assert_says(
        sender.send([vec![0; 60], vec![0; 1519]]).unwrap_err(),
        &["1519 bytes", "14 to 1518"],
    );
    assert_eq!(wire.take_sent(0), [[0; 60]]);
    assert_says(sender.receive(Duration::ZERO).unwrap_err(), &["only to send"]);
}

#[test]
fn closing_wakes_a_reader() {
    let (_wire, plane) = in_memory(1, Plane::builder());
    let (mut socket, closing) = (plane.socket("mem", 0).bind().unwrap(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_says(socket.receive(Duration::MAX).unwrap_err(), &["closed"]);
            assert!(closing.load(Ordering::SeqCst));
        });
        closing.store(true, Ordering::SeqCst);
        plane.close();
    });
}
