//! Taking turns, and summing up the samples.

use std::time::{Duration, Instant};

use anyhow::Result;

/// How much work a run does.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Timed turns for each contender.
    pub rounds: usize,
    /// How long a turn lasts. Short turns let a change in the machine's speed touch all alike.
    pub turn: Duration,
}

impl Effort {
    pub const FULL: Self = Self { rounds: 51, turn: Duration::from_millis(2) };
    pub const QUICK: Self = Self { rounds: 3, turn: Duration::from_micros(200) };

    /// Fewer and longer turns, since traffic takes a while to start and to drain.
    pub fn on_a_network(self) -> Self {
        Self { rounds: self.rounds.div_ceil(5), turn: 50 * self.turn }
    }

    /// Samples each contender once a round, starting with another each time. A first round warms
    /// the caches, and is not counted.
    pub fn in_turns<C>(
        self,
        contenders: &mut [C],
        mut sample: impl FnMut(&mut C) -> Result<f64>,
    ) -> Result<Vec<Samples>> {
        let mut samples = vec![Vec::new(); contenders.len()];
        for round in 0..=self.rounds {
            for turn in 0..contenders.len() {
                let which = (round + turn) % contenders.len();
                samples[which].push(sample(&mut contenders[which])?);
            }
        }
        Ok(samples.into_iter().map(Samples::after_warming).collect())
    }

    /// Repeats `work`, which returns its number of packets, for a turn. Gives ns a packet: the
    /// median, so that a call which lost the processor does not count.
    pub fn time(self, mut work: impl FnMut() -> Result<usize>) -> Result<f64> {
        // Another contender has had the caches and the branch predictor.
        work()?;
        let (start, mut times, mut last) = (Instant::now(), Vec::new(), Duration::ZERO);
        while last < self.turn {
            let (packets, now) = (work()?, start.elapsed());
            times.push((now - last).as_nanos() as f64 / packets.max(1) as f64);
            last = now;
        }
        Ok(Samples(times).median())
    }
}

/// A figure for each round. There is at least one.
#[derive(Clone, Debug)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// A figure that was counted, not sampled.
    pub fn exactly(figure: f64) -> Self {
        Self(vec![figure])
    }

    /// All but the first round's.
    pub fn after_warming(mut samples: Vec<f64>) -> Self {
        Self(samples.split_off(1))
    }

    pub fn median(&self) -> f64 {
        self.quartiles()[1]
    }

    /// The median, between the bounds of the middle half.
    pub fn quartiles(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarter| sorted[sorted.len() * quarter / 4])
    }

    /// Combines the samples of each round, which saw the machine in the same state.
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
        let samples = Effort::QUICK.in_turns(&mut [(), ()], tick).unwrap();
        assert_eq!([&samples[0].0, &samples[1].0], [&[4.0, 5.0, 8.0], &[3.0, 6.0, 7.0]]);
        assert_eq!(samples[0].quartiles(), [4.0, 5.0, 8.0]);
        assert_eq!(samples[0].over(&samples[1]), 8.0 / 7.0);
    }
}
