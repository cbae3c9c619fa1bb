//! Choosing among ways to run a batch that give the same result, by timing each on a few.

/// Timed batches for each way: in a row, so that the branch predictor has learnt it by the median.
const SAMPLES: usize = 11;
/// Batches from one round of trials to the next. The gap doubles while the choice stands.
const GAPS: std::ops::RangeInclusive<u32> = 64..=8192;
/// A way that fetches more must take at most this share of the time.
const MARGIN: f32 = 0.93;

/// What is fetched ahead. Each includes the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    #[default]
    Nothing,
    Packets,
    Maps,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Way {
    pub reach: Reach,
    /// Tail calls go through their tables, where they could go through compare trees.
    pub by_table: bool,
}

impl Way {
    /// Those that differ, the plainest first.
    pub(crate) fn all(has_large_maps: bool, has_trees: bool) -> impl Iterator<Item = Self> {
        let reaches = [Reach::Nothing, Reach::Packets, Reach::Maps];
        reaches.into_iter().take(2 + usize::from(has_large_maps)).flat_map(move |reach| {
            let both = [false, true].map(|by_table| Self { reach, by_table });
            both.into_iter().take(1 + usize::from(has_trees))
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Trials {
    /// The way for the batch under way: the chosen one, except in a trial.
    pub way: Way,
    chosen: Way,
    /// Batches until the next round.
    left: u32,
    gap: u32,
    /// The ways that this round compares, with their nanoseconds a packet.
    round: Vec<(Way, [f32; SAMPLES])>,
    /// How many batches it has timed.
    taken: usize,
}

impl Trials {
    /// Counts a batch off, if it needs neither prefetching nor timing.
    #[inline]
    pub(crate) fn next_is_plain(&mut self) -> bool {
        let is_plain = self.left > 0 && self.way.reach == Reach::Nothing;
        self.left -= u32::from(is_plain);
        is_plain
    }

    /// Sets the way for the next batch, and says if its time is to be [recorded](Self::record).
    pub(crate) fn next<Ways: Iterator<Item = Way>>(&mut self, ways: impl FnOnce() -> Ways) -> bool {
        if self.left > 0 {
            self.left -= 1;
            return false;
        }
        if self.taken == 0 {
            self.round.clear();
            self.round.extend(ways().map(|way| (way, [0.0; SAMPLES])));
        }
        self.way = self.round[self.taken / SAMPLES].0;
        true
    }

    pub(crate) fn record(&mut self, time: f32) {
        let ways = self.round.len();
        self.round[self.taken / SAMPLES].1[self.taken % SAMPLES] = time;
        self.taken = (self.taken + 1) % (ways * SAMPLES);
        if self.taken == 0 {
            let best = self.best();
            let gap = if best == self.chosen { 2 * self.gap } else { 0 };
            self.gap = gap.clamp(*GAPS.start(), *GAPS.end());
            (self.chosen, self.left) = (best, self.gap);
        }
        self.way = self.chosen;
    }

    fn best(&self) -> Way {
        let medians = self.round.iter().map(|&(way, mut times)| {
            times.sort_by(f32::total_cmp);
            (way, times[SAMPLES / 2])
        });
        let best = medians.reduce(|best, next| {
            let margin = if next.0.reach == best.0.reach { 1.0 } else { MARGIN };
            if next.1 < margin * best.1 { next } else { best }
        });
        best.unwrap_or_default().0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 20,000 batches go each way, where the ways take these times.
    fn shares<const WAYS: usize>(trials: &mut Trials, times: [f32; WAYS]) -> [u32; WAYS] {
        let (ways, mut shares) = (|| Way::all(WAYS.is_multiple_of(3), WAYS > 3), [0; WAYS]);
        for batch in 0..20_000 {
            let is_trial = !trials.next_is_plain() && trials.next(ways);
            let way = ways().position(|way| way == trials.way).unwrap();
            if is_trial {
                trials.record(times[way] + if batch % 11 == 0 { 1e6 } else { 0.0 });
            }
            shares[way] += 1;
        }
        shares
    }

    #[test]
    fn the_choice_follows_the_traffic_despite_interruptions() {
        let trials = &mut Trials::default();
        assert!(shares(trials, [100.0, 90.0, 30.0])[2] > 19_700);
        for (times, fastest) in [([10.0, 11.0, 15.0], 0), ([30.0, 15.0, 20.0], 1)] {
            assert!(shares(trials, times)[fastest] > 20_000 - GAPS.end() - 300);
            assert!(shares(trials, times)[fastest] > 19_900);
        }
        assert!(shares(&mut Trials::default(), [2.1, 1.7, 2.4, 2.0])[1] > 19_600);
    }

    #[test]
    fn a_slight_gain_changes_nothing() {
        assert!(shares(&mut Trials::default(), [10.0, 9.6, 9.5])[0] > 19_700);
    }
}
