//! Timers on the library's clock.

use std::time::{Duration, SystemTime};

use xdplane::{TimerRun, Verdict};
use xdplane_abi::Errno;
use xdplane_vm::limits::MAX_IMMEDIATE_CALLBACKS;

use super::*;
use crate::common::{assert_says, engines};

#[test]
fn timers_fire_in_order_with_the_clock_at_their_expiry() {
    let Some(flows) = flows() else { return };
    for mut engine in engines(&flows) {
        advance(&mut engine, MS);
        let packets = [(1, 30), (2, 10), (3, 20), (4, 10), (3, 40)]
            .map(|(key, ms)| start(key, ms * MS, DELETE));
        engine.run_batch(packets).unwrap();
        assert_eq!(advance(&mut engine, 11 * MS - 1), []);
        let runs = advance(&mut engine, 31 * MS);
        assert_eq!(expiries(&runs), [[2, 11 * MS], [4, 11 * MS], [1, 31 * MS]]);
        assert_eq!(
            (runs[0].function(), runs[0].map(), runs[0].key()),
            ("expire", "flows", &[2, 0, 0, 0][..])
        );
        assert_eq!([1, 2, 3].map(|key| entry(&engine, key).is_some()), [false, false, true]);

        engine.workers()[0].set_time(Duration::from_secs(1));
        let outcome = engine.run(start(3, MS, DELETE)).unwrap();
        assert_eq!((outcome.verdict(), outcome.events()), (Verdict::Drop, &[][..]));
        assert_eq!(expiries(outcome.timers()), [[3, 41 * MS]]);
    }
}

#[test]
fn a_timer_without_a_delay_fires_before_the_next_packet_of_a_batch() {
    let Some(flows) = flows() else { return };
    for mut engine in engines(&flows) {
        for outcome in engine.run_batch([start(1, 0, DELETE), start(1, 0, DELETE)]).unwrap() {
            assert_eq!(outcome.verdict(), Verdict::Drop);
            assert!(matches!(outcome.timers(), [run] if run.follows_packet()));
        }
    }
}

#[test]
fn an_absolute_time_is_on_the_clock_of_the_timer() {
    const BOOT: u64 = 1000 * MS;
    let Some(flows) = flows() else { return };
    for (clock, reading) in [(0, BOOT + 7 * MS), (1, 7 * MS), (7, 7 * MS)] {
        for mut engine in engines(&flows.clone().set("clock", clock)) {
            engine.set_boot_time(SystemTime::UNIX_EPOCH + Duration::from_nanos(BOOT)).unwrap();
            advance(&mut engine, BOOT + 5 * MS);
            engine.run(packet(&[1, reading, 1, STAY])).unwrap();
            let past = engine.run(packet(&[2, 1, 1, STAY])).unwrap();
            assert_eq!(expiries(past.timers()), [[2, 5 * MS]]);
            assert_eq!(expiries(&advance(&mut engine, BOOT + 9 * MS)), [[1, 7 * MS]]);
        }
    }
}

#[test]
fn a_callback_can_start_its_timer_again_but_cannot_cancel_it() {
    let Some(flows) = flows() else { return };
    for mut engine in engines(&flows) {
        engine.run_batch([start(1, 4 * MS, REPEAT), start(2, 5 * MS, CANCEL_SELF)]).unwrap();
        let expected = [[1, 4 * MS], [2, 5 * MS], [1, 8 * MS], [1, 12 * MS]];
        assert_eq!(expiries(&advance(&mut engine, 15 * MS)), expected);
        assert_eq!(entry(&engine, 2).unwrap()[5], Errno::EDEADLK.negated());
        let at_once = engine.run(start(3, 0, REPEAT_THRICE)).unwrap();
        assert_eq!(
            (expiries(at_once.timers()), at_once.unknowns()),
            (vec![[3, 15 * MS]; 3], &[][..])
        );
    }
}

#[test]
fn a_timer_that_never_lets_the_clock_move_makes_results_unknown() {
    let Some(flows) = flows() else { return };
    for mut engine in engines(&flows.set("is_quiet", 1)) {
        let outcome = engine.run(start(1, 0, REPEAT)).unwrap();
        assert_says(&outcome.unknowns()[0], &["test.c:", "bpf_timer_start", "without a delay"]);
        let runs = u64::from(MAX_IMMEDIATE_CALLBACKS) + 1;
        assert_eq!(entry(&engine, 1).unwrap()[4], runs);
        assert_eq!(advance(&mut engine, u64::MAX).len(), 1);
    }
}

#[test]
fn the_fault_of_a_callback_is_its_own() {
    let Some(flows) = flows() else { return };
    for mut engine in engines(&flows) {
        engine.run_batch([start(1, MS, FAULT), start(2, MS, STAY)]).unwrap();
        engine.workers()[0].set_time(Duration::from_secs(1));
        let outcome = engine.run(start(1, MS, STAY)).unwrap();
        assert_eq!((outcome.verdict(), outcome.fault()), (Verdict::Pass, None));
        let faults = Vec::from_iter(outcome.timers().iter().map(TimerRun::fault));
        let [Some(fault), None] = faults[..] else { panic!("{faults:?}") };
        assert_says(fault, &["in a timer's callback", "outside the 48-byte map value"]);
        assert_says(fault.line_text().unwrap(), &["[flow->runs]"]);
    }
}

#[test]
fn workers_on_threads_of_their_own_share_entries_safely() {
    const EACH: u64 = 3000;
    let Some(flows) = flows_with(&["-DKIND=BPF_MAP_TYPE_LRU_HASH"]) else { return };
    for mut engine in engines(&flows.workers(2).map_size("flows", 8)) {
        std::thread::scope(|scope| {
            for (index, worker) in (0..).zip(engine.workers()) {
                scope.spawn(move || {
                    let mut random = fastrand::Rng::with_seed(index);
                    for time in 0..EACH {
                        worker.set_time(Duration::from_millis(time));
                        let action = random.choice([DELETE, REPEAT_THRICE, CANCEL_SELF]).unwrap();
                        let packet = start(random.u64(..12), random.u64(..9) * MS, action);
                        for run in worker.run(packet).unwrap().timers() {
                            assert_eq!(run.fault(), None);
                            let seen = words(run.events()[0].data());
                            assert_eq!([seen[0], seen[2]], [run.key()[0].into(), index]);
                        }
                    }
                });
            }
        });
    }
}

#[test]
fn a_group_of_sockets_refuses_a_filter_with_timers() {
    let source = SOURCE.replace(
        r#"SEC("xdp") int test(struct xdp_md"#,
        r#"SEC("cgroup_skb/ingress") int test(struct __sk_buff"#,
    );
    let Some(object) = compile_with(&source, &[]) else { return };
    let refusal = xdplane::groups::Filter::new(builder(&object).build().unwrap()).err().unwrap();
    assert_says(refusal, &["`test` has timers"]);
}
