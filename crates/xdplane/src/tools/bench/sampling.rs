//! Takes interleaved samples of several contenders, and summarizes them.

use std::time::{Duration, Instant};

use anyhow::Result;

/// How many samples a benchmark takes, and how long each lasts.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// The samples of each contender. An odd number makes one of them the median.
    pub rounds: usize,
    /// Short samples let a change in the machine's speed affect all contenders alike.
    pub duration: Duration,
}

impl Sampling {
    /// The default.
    pub const FULL: Self = Self { rounds: 51, duration: Duration::from_millis(2) };
    /// Only enough to show that everything runs.
    pub const QUICK: Self = Self { rounds: 3, duration: Duration::from_micros(200) };

    /// Whether there are too few rounds to trust.
    pub fn is_quick(self) -> bool {
        self.rounds <= Self::QUICK.rounds
    }

    /// Fewer and longer samples, since traffic on a network takes a while to start and to drain.
    pub fn for_network(self) -> Self {
        Self { rounds: self.rounds.div_ceil(5), duration: 50 * self.duration }
    }

    /// Samples each contender once a round, and starts each round with a different one. An extra
    /// first round warms the caches, and is discarded.
    pub fn interleave<C>(
        self,
        contenders: &mut [C],
        mut sample: impl FnMut(&mut C) -> Result<f64>,
    ) -> Result<Vec<Samples>> {
        let mut samples = vec![Vec::new(); contenders.len()];
        for round in 0..=self.rounds {
            for offset in 0..contenders.len() {
                let which = (round + offset) % contenders.len();
                samples[which].push(sample(&mut contenders[which])?);
            }
        }
        Ok(samples.into_iter().map(Samples::after_warm_up).collect())
    }

    /// Repeats `work`, which returns its number of packets, for one sample. Returns the median ns
    /// a packet, so that a call that was preempted does not count.
    pub fn time(self, mut work: impl FnMut() -> Result<usize>) -> Result<f64> {
        // Another contender has just used the caches and the branch predictor.
        work()?;
        let (start, mut times, mut last) = (Instant::now(), Vec::new(), Duration::ZERO);
        while last < self.duration {
            let (packets, now) = (work()?, start.elapsed());
            times.push((now - last).as_nanos() as f64 / packets.max(1) as f64);
            last = now;
        }
        Ok(Samples(times).median())
    }
}

/// The result of `work`, and how long it took.
#[inline]
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

/// One figure for each round. There is at least one.
#[derive(Clone, Debug)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// A figure that was counted, not sampled.
    pub fn exactly(figure: f64) -> Self {
        Self(vec![figure])
    }

    pub(super) fn after_warm_up(mut samples: Vec<f64>) -> Self {
        Self(samples.split_off(1))
    }

    /// The middle sample.
    pub fn median(&self) -> f64 {
        self.quartiles()[1]
    }

    /// The greatest sample.
    pub fn max(&self) -> f64 {
        self.0.iter().copied().fold(f64::MIN, f64::max)
    }

    /// The lower quartile, the median and the upper quartile.
    pub fn quartiles(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| sorted[sorted.len() * quarter / 4])
    }

    /// Combines the two samples of each round, which saw the machine in the same state.
    pub fn with(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(&own, &other)| combine(own, other)).collect())
    }

    /// The median of each round's ratio.
    pub fn over(&self, other: &Self) -> f64 {
        self.with(other, |own, other| own / other).median()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contenders_take_turns_and_the_first_round_is_dropped() {
        let mut clock = 0.0;
        let tick = |_: &mut ()| {
            clock += 1.0;
            Ok(clock)
        };
        let samples = Sampling::QUICK.interleave(&mut [(), ()], tick).unwrap();
        assert_eq!([&samples[0].0, &samples[1].0], [&[4.0, 5.0, 8.0], &[3.0, 6.0, 7.0]]);
        assert_eq!(samples[0].quartiles(), [4.0, 5.0, 8.0]);
        assert_eq!(samples[0].over(&samples[1]), 8.0 / 7.0);
    }
}
