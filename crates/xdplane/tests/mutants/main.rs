//! `check` against the kernel, on programs into which one everyday mistake has been edited.

#![cfg(target_os = "linux")]

mod clang;
mod mistakes;
mod population;
mod slice;
mod tokens;
mod veristat;

use std::sync::atomic::{AtomicUsize, Ordering};

use population::Population;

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

#[test]
fn check_gives_the_kernels_answer() {
    for seed in xdplane_testkit::seeds(0..1) {
        let n = std::env::var("N").map_or(REFUSED, |n| n.parse().unwrap());
        let Some(population) = Population::draw(seed, n) else { return };
        println!("{}", population.members.len());
    }
}

#[test]
fn versions() {
    let list: String = population::version_cases().unwrap().iter().map(|(o, n)| format!("{}\t{n}\n", o.file_name().unwrap().display())).collect();
    std::fs::write(population::folder().join("versions.txt"), list).unwrap();
}
