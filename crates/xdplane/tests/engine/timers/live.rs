//! Timers in the live engine.

use std::time::Instant;

use xdplane::live::{MemoryInterface, Pass, Plane, Record, Recorded};
use xdplane_testkit::net::{PATIENCE, wait_until};

use super::*;
use crate::common::BACKENDS;

#[test]
fn a_timer_fires_on_time_without_packets_and_after_a_replacement() {
    const DELAY: u64 = 30 * MS;
    let Some(flows) = flows() else { return };
    for backend in BACKENDS {
        let wire = MemoryInterface::new("mem", 1).unwrap();
        let plane =
            Plane::builder().pass(Pass::Drop).record(Record::Events).memory(&wire).open().unwrap();
        let engine = plane.load(flows.clone().backend(backend)).unwrap();
        plane.attach("mem", &engine).unwrap();
        let sent = Instant::now();
        for packet in [start(1, DELAY, DELETE), start(2, DELAY, FAULT), start(3, DELAY, REPEAT)] {
            wire.inject(0, packet);
        }
        assert!(wait_until(PATIENCE, || plane.report().timers() >= 3));
        assert!(sent.elapsed() >= Duration::from_nanos(DELAY));
        assert_eq!((entry(&engine, 1), plane.report().timer_faults()), (None, 1));
        let mut keys = Vec::new();
        plane.recorded_with_timers(|recorded| match recorded {
            Recorded::Event(event, _) => keys.push(expiry(event)[0]),
            Recorded::Packet(packet) => panic!("{packet:?}"),
        });
        assert_eq!(keys[..3], [1, 2, 3]);

        let next = plane.load(flows.clone().replacing(&engine)).unwrap();
        plane.attach("mem", &next).unwrap();
        drop(engine);
        let runs = || entry(&next, 3).unwrap()[4];
        let before = runs();
        assert!(wait_until(PATIENCE, || runs() >= before + 2));
    }
}
