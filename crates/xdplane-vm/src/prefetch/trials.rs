//! Choosing how far to prefetch, by trying each way on a few batches.

/// Timed batches for each way. The ways take turns, and their medians are compared.
const SAMPLES: usize = 7;
/// Batches from one round of trials to the next. The gap doubles while the choice stands.
const GAPS: std::ops::RangeInclusive<u32> = 64..=8192;
/// A way that does more must take at most this share of the time.
const MARGIN: f32 = 0.93;

/// What is fetched ahead. Each includes the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    #[default]
    Nothing,
    Packets,
    Maps,
}

const REACHES: [Reach; 3] = [Reach::Nothing, Reach::Packets, Reach::Maps];

#[derive(Debug, Default)]
pub(super) struct Trials {
    chosen: Reach,
    /// Batches until the next round.
    left: u32,
    gap: u32,
    /// How many ways this round compares, and how many batches it has timed.
    ways: usize,
    taken: usize,
    /// Nanoseconds a packet.
    times: [[f32; SAMPLES]; REACHES.len()],
}

impl Trials {
    /// Counts a batch off, if it needs neither prefetching nor timing.
    #[inline]
    pub(super) fn next_is_plain(&mut self) -> bool {
        let is_plain = self.left > 0 && self.chosen == Reach::Nothing;
        self.left -= u32::from(is_plain);
        is_plain
    }

    /// The way for the next batch, and whether its time is to be [recorded](Self::record).
    pub(super) fn next(&mut self, has_large_maps: impl FnOnce() -> bool) -> (Reach, bool) {
        if self.left > 0 {
            self.left -= 1;
            return (self.chosen, false);
        }
        if self.taken == 0 {
            self.ways = REACHES.len() - usize::from(!has_large_maps());
        }
        (REACHES[self.taken % self.ways], true)
    }

    pub(super) fn record(&mut self, time: f32) {
        self.times[self.taken % self.ways][self.taken / self.ways] = time;
        self.taken = (self.taken + 1) % (self.ways * SAMPLES);
        if self.taken == 0 {
            let best = self.best();
            let gap = if best == self.chosen { 2 * self.gap } else { 0 };
            self.gap = gap.clamp(*GAPS.start(), *GAPS.end());
            (self.chosen, self.left) = (best, self.gap);
        }
    }

    fn best(&self) -> Reach {
        let median = |mut times: [f32; SAMPLES]| {
            times.sort_by(f32::total_cmp);
            times[SAMPLES / 2]
        };
        let ways = REACHES.into_iter().zip(self.times.map(median)).take(self.ways);
        let best = ways.reduce(|best, next| if next.1 < MARGIN * best.1 { next } else { best });
        best.map_or(Reach::Nothing, |(reach, _)| reach)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 20,000 batches go each way, where the ways take these times.
    fn shares(trials: &mut Trials, times: [f32; 3], has_large_maps: bool) -> [u32; 3] {
        let mut shares = [0; 3];
        for batch in 0..20_000 {
            let (reach, is_trial) = match trials.next_is_plain() {
                true => (Reach::Nothing, false),
                false => trials.next(|| has_large_maps),
            };
            if is_trial {
                let interruption = if batch % 11 == 0 { 1e6 } else { 0.0 };
                trials.record(times[reach as usize] + interruption);
            }
            shares[reach as usize] += 1;
        }
        shares
    }

    #[test]
    fn the_choice_follows_the_traffic_despite_interruptions() {
        let trials = &mut Trials::default();
        assert!(shares(trials, [100.0, 90.0, 30.0], true)[2] > 19_800);
        for (times, fastest) in [([10.0, 11.0, 15.0], 0), ([30.0, 15.0, 20.0], 1)] {
            assert!(shares(trials, times, true)[fastest] > 20_000 - GAPS.end() - 200);
            assert!(shares(trials, times, true)[fastest] > 19_900);
        }
    }

    #[test]
    fn a_slight_gain_or_a_small_map_changes_nothing() {
        assert!(shares(&mut Trials::default(), [10.0, 9.6, 9.5], true)[0] > 19_800);
        assert_eq!(shares(&mut Trials::default(), [10.0, 11.0, 1.0], false)[2], 0);
    }
}
