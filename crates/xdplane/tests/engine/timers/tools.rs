//! Timers in traces, coverage, checks, specs and comparisons.

use xdplane::check::Check;
use xdplane::cover::Coverage;
use xdplane::diff::{Answer, Diff};
use xdplane::spec::Spec;
use xdplane::trace::{Choice, Tracer};

use super::*;
use crate::common::{assert_says, engines};

#[test]
fn a_trace_has_the_callbacks_since_the_packet_before() {
    let Some(flows) = flows() else { return };
    let packets = [
        (0, start(1, MS, DELETE)),
        (0, start(2, 7 * MS, FAULT)),
        (3 * MS, start(3, 0, STAY)),
        (9 * MS, start(4, MS, STAY)),
    ];
    let find = |choice| {
        Tracer::new().find(&mut flows.clone().build().unwrap(), capture(&packets), choice).unwrap()
    };
    let (_, trace) = find(Choice::Packet(3));
    let [before, after] = &trace.timers[..] else { panic!("{:#?}", trace.timers) };
    assert_eq!((&*before.key, before.before_packet), ("1", Duration::from_millis(2)));
    assert_eq!([before, after].map(|it| it.run.follows_packet()), [false, true]);
    assert!(before.steps.iter().all(|step| (&*step.function, step.depth) == ("expire", 0)));
    let effects = before.steps.iter().flat_map(|step| &step.effects).map(|it| format!("{it}\n"));
    assert_says(
        String::from_iter(effects),
        &["flows[1].runs: 0 -> 1", "bpf_map_delete_elem(flows, 1) -> 0"],
    );
    assert!(trace.steps.iter().all(|step| step.function == "test"));
    assert_eq!(find(Choice::Fault).0, 4);
}

#[test]
fn coverage_counts_the_lines_of_callbacks() {
    let Some(flows) = flows() else { return };
    let (mut engine, mut coverage) = (flows.build().unwrap(), Coverage::new());
    coverage.watch(&mut engine).unwrap();
    engine.run(start(1, MS, REPEAT)).unwrap();
    advance(&mut engine, 3 * MS);
    coverage.collect(&mut engine);
    let lines = Vec::from_iter(coverage.files(&[]).into_iter().flat_map(|file| file.lines));
    let runs = |text| lines.iter().find(|line| line.text.contains(text)).unwrap().runs;
    assert_eq!(
        ["flow->runs++", "bpf_map_delete_elem", "bpf_timer_init"].map(runs),
        [3, 0, 1].map(Some)
    );
}

#[test]
fn check_looks_into_callbacks() {
    let Some((sound, faulty)) = flows_with(&["-DVERIFIED"]).zip(flows()) else { return };
    let found = |builder| Check::new(builder).kernel(false).run().unwrap().diagnostics;
    assert_eq!(format!("{:?}", found(sound)), "[]");
    assert_says(format!("{:?}", found(faulty)), &["[flow->runs]"]);
}

#[test]
fn a_spec_fires_timers_as_it_advances() {
    let Some(flows) = flows() else { return };
    let hex = |key, action| hex::encode(start(key, 30_000 * MS, action));
    let text = format!(
        "format = 1
        [[test]]
        name = 'expiry'
        step = [
            {{ packet.hex = '{0}', expect.verdict = 'DROP' }},
            {{ advance = '29s', packet.hex = '{0}', expect = {{ verdict = 'PASS', events = [] }} }},
            {{ advance = '30s', expect = {{ absent.flows = [1], events = [{{ map = 'expiries' }}] }} }},
            {{ packet.hex = '{1}' }},
            {{ advance = '1m', expect.fault = 'callback' }},
            {{ packet.hex = '{1}' }},
            {{ advance = '1m' }},
        ]",
        hex(1, DELETE),
        hex(2, FAULT)
    );
    let spec = Spec::from_text(&text).unwrap();
    for mut engine in engines(&flows) {
        let failures = spec.tests()[0].run(&mut engine).unwrap();
        assert_eq!(Vec::from_iter(failures.iter().map(|it| it.line())), [11], "{failures:?}");
        assert_says(&failures[0], &["fault: expected none", "in a timer's callback"]);
    }
}

#[test]
fn two_programs_differ_if_their_callbacks_do() {
    let Some(flows) = flows() else { return };
    let packets = [(0, start(1, MS, DELETE)), (2 * MS, start(2, MS, DELETE))];
    for (version, answer) in [(0, Answer::Same), (1, Answer::Different)] {
        let [mut left, mut right] =
            [0, version].map(|it| flows.clone().set("version", it).build().unwrap());
        let comparison = Diff::new(capture(&packets)).run(&mut left, &mut right).unwrap();
        assert_eq!(comparison.answer(), answer);
        assert!(
            comparison.differences().iter().all(|it| it.changes()[0].field == "timer's event 1")
        );
    }
}
