//! `check` against the kernel, on programs into which one everyday mistake has been edited.

#![cfg(target_os = "linux")]

mod clang;
mod mistakes;
mod population;
mod slice;
mod stock_kernels;
mod tokens;
mod veristat;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use population::{Mutant, Population};
use xdplane::check::{Check, Linux};
use xdplane::{Engine, Object};

const REFUSED: usize = 2_000;

/// Maps on two threads, and keeps the order.
fn in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let share = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let other = scope.spawn(share);
        share().into_iter().chain(other.join().unwrap()).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The exit code of `xdplane check --no-kernel`, and its first complaint.
fn check(object: &Path, linux: Option<Linux>) -> (u8, String) {
    let report = Object::open(object).and_then(|object| {
        let check = Check::new(Engine::builder(&object)).kernel(false);
        linux.into_iter().fold(check, Check::linux).run()
    });
    match report {
        Ok(report) if report.is_ok() => (0, String::new()),
        Ok(report) => (1, report.diagnostics[0].to_string()),
        Err(error) => (2, error.to_string()),
    }
}

#[test]
fn check_gives_the_kernels_answer() {
    for seed in xdplane_testkit::seeds(0..1) {
        let Some(Population { members, .. }) = Population::draw(seed, REFUSED) else { return };
        stock_kernels::write_sample(&members);
        let ours = in_parallel(&members, |mutant| check(&mutant.object, None));
        // By whether Linux accepts: how many there are, and on how many we agree.
        let (mut all, mut agreed) = ([0, 0], [0, 0]);
        for (Mutant { object, story, linux }, (code, complaint)) in members.iter().zip(ours) {
            let (side, agrees) =
                (usize::from(linux.is_accepted), code == u8::from(!linux.is_accepted));
            all[side] += 1;
            agreed[side] += usize::from(agrees);
            if !agrees {
                let theirs = if linux.is_accepted { "accepts" } else { &linux.message };
                println!(
                    "{}: {story}\n  Linux: {theirs}\n  exit {code}: {complaint}",
                    object.display()
                );
            }
        }
        println!(
            "seed {seed}: exit 1 for {} of {} refused, and exit 0 for {} of {} accepted",
            agreed[0], all[0], agreed[1], all[1]
        );
        assert!(agreed[0] * 100 >= all[0] * 98 && agreed[1] * 100 >= all[1] * 99);
    }
}
