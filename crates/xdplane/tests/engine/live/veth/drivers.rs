//! What real drivers need of a plane, as far as virtual interfaces can show it.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use xdplane::attach::Attachment;
use xdplane_io::host::{Link, Setting};

use super::*;
use crate::common::linux::{is_promiscuous, strips_tags};

#[test]
fn settings_change_while_an_interface_feeds_a_plane() {
    on(silent(1).far(), |net| {
        let before = net.host.ip("link show v0");
        let settings = || (is_promiscuous(net, "v0"), strips_tags(net, "v0"));
        for (choices, program, promiscuous) in [
            (v0(), "pass", false),
            (v0().promiscuous(true), "pass", true),
            (v0().pass(Pass::Interface("v1".into())), "pass", true),
            (v0(), "forward", true),
        ] {
            let plane = choices.open().unwrap();
            let _sender = plane.socket("v0", 0).send_only().bind().unwrap();
            assert_eq!(settings(), (false, true));
            attach(&plane, "v0", builtin(program));
            assert_eq!((settings(), strips_tags(net, "v1")), ((promiscuous, false), true));
            plane.detach("v0").unwrap();
            assert!(program_goes(net));
            assert_eq!((settings(), &net.host.ip("link show v0")), ((false, true), &before));
        }
    });
}

#[test]
fn the_last_socket_restores_the_settings_whoever_changed_them() {
    on(silent(2), |net| {
        let [first, second] = [0, 1].map(|queue| Socket::bind("v0", queue).unwrap());
        drop(first);
        assert!(!strips_tags(net, "v0"));

        let block = builtin("block").for_attachment().build().unwrap();
        drop(Attachment::new(&block, ["v0"], None).unwrap());
        assert!(wait_until(PATIENCE, || net.host.ip("link show v0").contains("undo-rx-vlan-stag")));
        assert!(wait_until(PATIENCE, || second.mode() == Receive::Direct));
        drop(second);
        assert!(strips_tags(net, "v0"));

        // As a process leaves it that was killed.
        assert!(Link::by_name("v0").unwrap().change(Setting::Promiscuous, 0, 1).unwrap());
        drop(Socket::bind("v0", 0).unwrap());
        assert!(!is_promiscuous(net, "v0") && !net.host.ip("link show v0").contains("altname"));
    });
}

#[test]
fn busy_polling_defers_interrupts_and_keeps_a_value_that_was_set() {
    on(silent(1), |_| {
        let link = Link::by_name("v0").unwrap();
        let settings = || {
            [Setting::DeferInterrupts, Setting::FlushTimeout].map(|it| link.setting(it).unwrap())
        };
        link.change(Setting::DeferInterrupts, 0, 7).unwrap();
        link.remove_note("undo-napi_defer_hard_irqs", 0).unwrap();
        let plane = v0().busy_poll(true).open().unwrap();
        attach(&plane, "v0", builtin("drop"));
        assert_eq!(settings(), [7, 200_000]);
        plane.close();
        assert_eq!(settings(), [7, 0]);
    });
}

#[test]
fn every_queue_of_a_device_without_channels_is_bound() {
    on(silent(4), |net| {
        net.host.ip(
            "link add name m0 link v0 address 02:00:00:00:07:07 numrxqueues 4 numtxqueues 4 type macvlan
             link set m0 up",
        );
        let plane = Plane::builder().interface("m0").ring_size(512).open().unwrap();
        attach(&plane, "m0", builtin("drop"));
        let mut packet = numbered(0);
        packet[..6].copy_from_slice(&[2, 0, 0, 0, 7, 7]);
        for queue in 0..4 {
            net.peer.sender("p0").on_queue(queue).send_all(vec![&packet; 100]);
        }
        let report = wait_for(&plane, |report| report.packets() + all_lost(report) == 400);
        assert_eq!((plane.interfaces()[0].queues(), losses(&report)), (4, vec![]));
    });
}

#[test]
fn a_workers_frames_are_locked_once() {
    // Four queues have 5 MiB of frames between them.
    let limit = getrlimit(Resource::Memlock);
    setrlimit(Resource::Memlock, Rlimit { current: Some(8 << 20), ..limit }).unwrap();
    on(silent(2).far(), |net| {
        let mut sets = capabilities(None).unwrap();
        sets.effective -= CapabilitySet::IPC_LOCK;
        set_capabilities(None, sets).unwrap();
        let choices = v0().interface("v1").workers(1).frame_size(2048).ring_size(64);
        let (plane, back) = (choices.open().unwrap(), net.far().receiver("p1"));
        attach(&plane, "v0", builtin("drop"));
        attach(&plane, "v1", builtin("bounce"));
        net.host.ip("link del v0");
        net.far().sender("p1").on_queue(1).send_all(numbers(0..50));
        assert!(back.take(50).into_iter().map(bounced).eq(numbers(0..50)));
    });
}

#[test]
fn two_ports_of_128_queues_fit() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    on(silent(128).far(), |net| {
        let plane = Plane::builder().interface("v0").interface("v1").pass(Pass::Drop);
        let (plane, far) = (plane.open().unwrap(), net.far().receiver("p1"));
        let mut engine = attach(&plane, "v0", builtin("forward"));
        engine.insert_interface("peers", V0.index, V1.index, None).unwrap();
        plane.attach("v1", &engine).unwrap();
        (0..128).for_each(|queue| net.peer.sender("p0").on_queue(queue).send(&numbered(queue)));
        let mut arrived = far.take(128);
        arrived.sort_by_key(|packet| numbers(0..128).iter().position(|sent| sent == packet));
        assert!(arrived == numbers(0..128));
    });
}
