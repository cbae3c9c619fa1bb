//! Chooses among ways to do a repeated step that all give the same result, by timing each of them
//! now and then.

use std::ops::RangeInclusive;

/// One of the ways to do a step. The default is used until the first round of trials has ended.
pub trait Choice: Copy + Default + PartialEq {
    /// How many steps in a row are timed for each choice. Their median counts.
    const SAMPLES: usize;
    /// The steps between two rounds of trials. The gap doubles while the choice stays the same.
    const GAPS: RangeInclusive<u32>;

    /// The share of an earlier choice's time that this one must stay below to replace it.
    fn margin(self, _earlier: Self) -> f32 {
        1.0
    }
}

/// Call [`next`](Self::next) before each step, do it in the [`current`](Self::current) way, and
/// [`record`](Self::record) its time if it was a trial.
#[derive(Debug, Default)]
pub struct AutoTuner<C> {
    /// The way to do the step under way: the chosen one, except in a trial.
    pub current: C,
    chosen: C,
    /// Steps until the next round.
    left: u32,
    gap: u32,
    /// The choices that this round compares, and the times of its trials so far.
    choices: Vec<C>,
    times: Vec<f32>,
}

impl<C: Choice> AutoTuner<C> {
    /// Counts a step and returns true, unless a trial is due.
    #[inline]
    pub fn skip(&mut self) -> bool {
        let is_free = self.left > 0;
        self.left -= u32::from(is_free);
        is_free
    }

    /// Sets the way for the next step, and says whether it is a trial. `choices` is asked at the
    /// start of each round, and must give at least one.
    pub fn next<I: Iterator<Item = C>>(&mut self, choices: impl FnOnce() -> I) -> bool {
        if self.skip() {
            return false;
        }
        if self.times.is_empty() {
            self.choices.clear();
            self.choices.extend(choices());
        }
        self.current = self.choices[self.times.len() / C::SAMPLES];
        true
    }

    /// Ends a trial. `time` may be in any unit.
    pub fn record(&mut self, time: f32) {
        self.times.push(time);
        if self.times.len() == self.choices.len() * C::SAMPLES {
            let best = self.best();
            let gap = if best == self.chosen { 2 * self.gap } else { 0 };
            self.gap = gap.clamp(*C::GAPS.start(), *C::GAPS.end());
            (self.chosen, self.left) = (best, self.gap);
            self.times.clear();
        }
        self.current = self.chosen;
    }

    fn best(&mut self) -> C {
        let median =
            |times: &mut [f32]| *times.select_nth_unstable_by(C::SAMPLES / 2, f32::total_cmp).1;
        let medians =
            self.choices.iter().copied().zip(self.times.chunks_mut(C::SAMPLES).map(median));
        let faster = |best: (C, f32), next: (C, f32)| {
            if next.1 < next.0.margin(best.0) * best.1 { next } else { best }
        };
        medians.reduce(faster).unwrap_or_default().0
    }
}
