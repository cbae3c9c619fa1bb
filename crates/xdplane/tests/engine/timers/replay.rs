//! Timers on the clock of a capture.

use std::collections::BTreeMap;

use xdplane::Verdict;
use xdplane::replay::{EventFormat, Replay};

use super::*;
use crate::common::{assert_says, engines};

/// The verdicts, and the expiries before each packet, if each entry goes once it has been idle for its delay.
fn model(packets: &[(u64, Vec<u8>)]) -> Vec<(Verdict, Vec<[u64; 2]>)> {
    let mut timers = BTreeMap::new();
    let run = |(serial, (time, packet)): (usize, &(u64, Vec<u8>))| {
        let expired = timers.extract_if(.., |_, (expiry, _): &mut (u64, usize)| *expiry <= *time);
        let mut expired = Vec::from_iter(expired);
        expired.sort_by_key(|&(_, order)| order);
        let [key, delay, ..] = words(packet)[..] else { unreachable!() };
        let was_there = timers.insert(key, (time + delay, serial)).is_some();
        let expired = expired.into_iter().map(|(key, (expiry, _))| [key, expiry]).collect();
        (if was_there { Verdict::Pass } else { Verdict::Drop }, expired)
    };
    packets.iter().enumerate().map(run).collect()
}

#[test]
fn each_timer_fires_before_exactly_the_right_packet() {
    let Some(flows) = flows() else { return };
    // With a constant timeout, the packets within it share a batch.
    for (timeout, workers) in [(0, 1), (20 * MS, 1), (0, 3), (20 * MS, 3)] {
        let (mut random, mut time) = (fastrand::Rng::with_seed(timeout), 1_700_000_000_000 * MS);
        let packets = Vec::from_iter((0..1500).map(|_| {
            time += random.u64(..3) * MS;
            let delay = if timeout > 0 { timeout } else { random.u64(1..40) * MS };
            (time, start(random.u64(..24), delay, DELETE))
        }));
        for mut engine in engines(&flows.clone().set("timeout", timeout).workers(workers)) {
            let (mut seen, mut cpus) = (Vec::new(), BTreeMap::new());
            let replay = Replay::new(capture(&packets)).on_packet(|packet| {
                let events = Vec::from_iter(packet.timers().flat_map(TimerRun::events));
                seen.push((
                    packet.verdict().unwrap(),
                    events.iter().copied().map(expiry).collect(),
                ));
                for event in events.iter().map(|it| words(it.data())) {
                    cpus.entry([event[0], event[2]]).or_insert(());
                }
                Ok(())
            });
            let report = replay.run(&mut engine).unwrap();
            let expected = model(&packets);
            assert_eq!(seen, expected);
            let fired: u64 = expected.iter().map(|(_, expired)| expired.len() as u64).sum();
            assert_eq!([report.timers(), report.events()], [fired; 2]);
            // With a constant timeout a key is a flow, and its callback runs on that flow's worker.
            assert!(timeout == 0 || cpus.len() == 24, "{cpus:?}");
        }
    }
}

#[test]
fn the_report_and_the_event_lines_have_what_callbacks_did() {
    let Some(flows) = flows() else { return };
    let packets = [(MS, start(1, MS, FAULT)), (5 * MS, start(2, 0, STAY))];
    for mut engine in engines(&flows) {
        let (format, mut lines) = (EventFormat::new(&engine), Vec::new());
        let replay = Replay::new(capture(&packets)).on_packet(|it| format.write(it, &mut lines));
        let report = replay.run(&mut engine).unwrap();
        assert_eq!([report.timers(), report.faults(), report.timer_faults()], [2, 1, 1]);
        assert_eq!([report.verdict(Verdict::Drop), report.fault_sites()[0].packet()], [2, 2]);
        let lines = String::from_utf8(lines).unwrap();
        let [first, second] = Vec::from_iter(lines.lines())[..] else { panic!("{lines}") };
        assert_says(
            first,
            &[r#"{"format":1,"time":"0.002000000","kind":"ringbuf","map":"expiries""#],
        );
        assert_says(second, &[r#""time":"0.005000000""#]);
    }
}

#[test]
fn a_timer_that_starts_itself_without_a_delay_does_not_hang_a_replay() {
    let Some(flows) = flows() else { return };
    let packets = Vec::from_iter(
        (0..300)
            .map(|at| (at * 1000 * MS, start(at.min(1), 0, if at == 0 { REPEAT } else { STAY }))),
    );
    let report = Replay::new(capture(&packets)).run(&mut flows.set("is_quiet", 1).build().unwrap());
    let report = report.unwrap();
    assert_eq!([report.packets(), report.unknown()], [300, 300]);
    assert!(report.timers() < 11_000);
}
