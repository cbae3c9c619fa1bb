//! Timers in Linux, which follow its real clock.

use xdplane::diff::{Answer, Diff};
use xdplane::spec::Spec;
use xdplane::{Backend, Verdict};
use xdplane_kernel::{Loaded, Options};

use super::*;
use crate::common::{assert_says, kernel};

fn verified() -> Option<EngineBuilder> {
    kernel::available()?;
    flows_with(&["-DVERIFIED"])
}

#[test]
fn callbacks_leave_the_entries_that_they_do_in_linux() {
    let Some(flows) = verified() else { return };
    let packets =
        [DELETE, STAY, REPEAT_THRICE, CANCEL_SELF].map(|action| start(action, MS, action));
    let mut engine = flows.build().unwrap();
    engine.run_batch(&packets).unwrap();
    advance(&mut engine, 10 * MS);
    let keys = [DELETE, STAY, REPEAT_THRICE, CANCEL_SELF].map(|key| key as u32);

    let object =
        xdplane_object::Object::parse(&compile_with(SOURCE, &["-DVERIFIED"]).unwrap()).unwrap();
    let mut linux = Loaded::new(&object, 0, Options::default()).unwrap();
    packets.iter().for_each(|packet| _ = linux.batch().unwrap().run(packet, 0).unwrap());
    let map = linux.map(object.map_index("flows").unwrap()).unwrap();
    let in_linux = || keys.map(|key| map.lookup(&key.to_ne_bytes()).unwrap().map(|it| words(&it)));
    let expected = keys.map(|key| entry(&engine, key));
    let deadline = std::time::Instant::now() + Duration::from_secs(10);
    while in_linux() != expected && std::time::Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    assert_eq!(in_linux(), expected);
}

#[test]
fn the_kernel_backend_is_exact_until_a_timer_may_have_expired() {
    let Some(flows) = verified() else { return };
    let mut engine = flows.clone().backend(Backend::Kernel).build().unwrap();
    assert_eq!(engine.run(start(1, 1000, DELETE)).unwrap().unknowns(), []);
    // By the real clock, the timer has expired several times over.
    std::thread::sleep(Duration::from_millis(5));
    advance(&mut engine, 999);
    let outcome = engine.run(start(1, MS, DELETE)).unwrap();
    assert_eq!((outcome.verdict(), outcome.unknowns()), (Verdict::Pass, &[][..]));
    let mut engine = flows.clone().replacing(&engine).build().unwrap();
    advance(&mut engine, 2 * MS);
    assert_says(&engine.run(start(1, MS, DELETE)).unwrap().unknowns()[0], &["timer", "jit"]);

    let hex = hex::encode(start(1, MS, DELETE));
    let steps =
        format!("[{{ packet.hex = '{hex}' }}, {{ advance = '1s', expect.maps.flows.1.runs = 0 }}]");
    let spec =
        Spec::from_text(&format!("format = 1\n[[test]]\nname = ''\nstep = {steps}")).unwrap();
    let failures = spec.tests()[0].run(&mut flows.backend(Backend::Kernel).build().unwrap());
    assert_says(&failures.unwrap()[0], &["timers: unknown"]);
}

#[test]
fn a_comparison_with_the_kernel_is_inconclusive_once_a_timer_has_fired() {
    let Some(flows) = verified() else { return };
    for (gap, action, answer) in [
        (999, DELETE, Answer::Same),
        (1000, DELETE, Answer::Inconclusive),
        (1000, STAY, Answer::Inconclusive),
    ] {
        let packets = Vec::from_iter((0..50).map(|at| (at * gap, start(1, 1000, action))));
        let [mut left, mut right] = kernel::pair(&flows);
        let comparison = Diff::new(capture(&packets)).run(&mut left, &mut right).unwrap();
        assert_eq!(comparison.answer(), answer, "{comparison:#?}");
        assert!(
            comparison.reasons().iter().all(|it| it.starts_with("packet 2: a timer has fired"))
        );
    }
}
