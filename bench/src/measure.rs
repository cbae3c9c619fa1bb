//! Taking turns, and summing up the samples.

use std::fmt;
use std::time::Instant;

use anyhow::Result;

/// The median of some samples, with the bounds of their middle half.
#[derive(Clone, Copy)]
pub struct Summary {
    pub median: f64,
    pub low: f64,
    pub high: f64,
    pub greatest: f64,
}

impl Summary {
    fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| samples[samples.len() * quarter / 4]);
        Self { median, low, high, greatest: samples[samples.len() - 1] }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, low, high, .. } = self;
        f.pad(&format!("{median:8.2}  ({low:.2} to {high:.2})"))
    }
}

/// Samples each side once a round, so that a change in the machine's speed touches all alike.
/// Each round starts with a different side. A first round warms the caches, and is not counted.
pub fn in_turns<Side>(
    sides: &mut [Side],
    rounds: usize,
    mut sample: impl FnMut(&mut Side) -> Result<f64>,
) -> Result<Vec<Summary>> {
    let mut samples = vec![Vec::new(); sides.len()];
    for round in 0..=rounds {
        for turn in 0..sides.len() {
            let side = (round + turn) % sides.len();
            samples[side].push(sample(&mut sides[side])?);
        }
    }
    Ok(samples.into_iter().map(|mut samples| Summary::of(samples.split_off(1))).collect())
}

/// The result of `work`, and the nanoseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    let result = work();
    (result, start.elapsed().as_nanos() as f64)
}
