//! Choosing by their times between reading ahead and reading on the thread that runs the packets.
//!
//! Between cores that share no cache, handing packets over takes longer than reading them. Where
//! the threads are is up to the scheduler, or to a hypervisor, and changes.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Timed steps for each way. The median leaves out the change from one way to the other.
const SAMPLES: usize = 5;
/// Steps before the first round, in which the buffers are touched for the first time.
const WARM_UP: u32 = 8;
/// Steps from one round of trials to the next. The gap grows while the choice stands.
const GAPS: RangeInclusive<u32> = 64..=512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    Ahead,
    Here,
}

pub(super) struct ReadingTrials {
    chosen: Reading,
    /// Steps until the next round.
    left: u32,
    gap: u32,
    /// This round's times: those of the chosen way, and then those of the other.
    times: Vec<Duration>,
}

impl ReadingTrials {
    pub fn new() -> Self {
        Self { chosen: Reading::Ahead, left: WARM_UP, gap: 0, times: Vec::new() }
    }

    pub fn wanted(&self) -> Reading {
        match (self.chosen, self.times.len() < SAMPLES) {
            (chosen, true) => chosen,
            (Reading::Ahead, false) => Reading::Here,
            (Reading::Here, false) => Reading::Ahead,
        }
    }

    /// Notes a step, which may have been read ahead before that ceased to be wanted.
    pub fn record(&mut self, reading: Reading, time: Duration) {
        if self.left > 0 {
            self.left -= 1;
        } else if reading == self.wanted() {
            self.times.push(time);
        }
        if self.times.len() == 2 * SAMPLES {
            let (chosen, other) = self.times.split_at_mut(SAMPLES);
            if median(other) < median(chosen) {
                (self.chosen, self.gap) = (self.wanted(), 0);
            }
            self.gap = (4 * self.gap).clamp(*GAPS.start(), *GAPS.end());
            self.left = self.gap;
            self.times.clear();
        }
    }
}

fn median(times: &mut [Duration]) -> Duration {
    *times.select_nth_unstable(times.len() / 2).1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 steps are read ahead, where the two ways take these times.
    fn ahead(trials: &mut ReadingTrials, times: [u64; 2]) -> usize {
        let step = |step: &u32| {
            let reading = trials.wanted();
            let interruption = if step.is_multiple_of(7) { 1000 } else { 0 };
            trials.record(reading, Duration::from_micros(times[reading as usize] + interruption));
            reading == Reading::Ahead
        };
        (0..10_000).filter(step).count()
    }

    #[test]
    fn the_choice_follows_the_faster_way_despite_interruptions() {
        let trials = &mut ReadingTrials::new();
        assert!(ahead(trials, [13, 20]) > 9850);
        assert!(ahead(trials, [40, 20]) < 700);
        assert!(ahead(trials, [40, 20]) < 150);
        assert!(ahead(trials, [13, 20]) > 9300);
    }
}
