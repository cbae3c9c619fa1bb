//! Fetching what a batch will read before it runs, where that is faster.
//!
//! Prefetching gains several times over on cold memory, and only costs on warm. Which a worker has
//! depends on its traffic as much as on its maps' sizes, so it times both ways now and then.

use std::time::Instant;

use crate::body::Body;
use crate::{Cpu, Environment, Frame};

/// A smaller batch has too few waits to overlap, and is too short to time.
const FEWEST_FRAMES: usize = 8;

/// When the JIT prefetches. No result depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prefetch {
    /// Packets, or packets and large maps, where trials show that it pays.
    #[default]
    WhenFaster,
    /// For every batch and every map, and with tail calls by table, for tests.
    Always,
    /// Not at all.
    Never,
}

impl Body {
    /// Calls `run`, which runs the frames.
    #[inline]
    pub(crate) fn prefetching(
        &self,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        run: impl FnOnce(&mut Cpu, &mut [Frame]),
    ) {
        let is_plain = cpu.trials.current.reach == Reach::Nothing && cpu.trials.skip();
        let trial = if is_plain { None } else { self.prefetch(environment, cpu, frames) };
        run(cpu, frames);
        if let Some(start) = trial {
            cpu.trials.record(start.elapsed().as_nanos() as f32 / frames.len() as f32);
        }
    }

    /// Returns when it started, if the batch is a trial.
    #[inline(never)]
    fn prefetch(
        &self,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
    ) -> Option<Instant> {
        let scout = self.scout.get();
        let is_trial = match self.options.prefetch {
            Prefetch::Always => {
                cpu.trials.current = Way { reach: Reach::Maps, by_table: true };
                false
            }
            Prefetch::WhenFaster if frames.len() >= FEWEST_FRAMES => cpu.trials.next(|| {
                let has_trees = cpu.generation.as_ref().is_some_and(|it| it.has_trees());
                Way::all(scout.is_some_and(|it| it.has_work(environment)), has_trees)
            }),
            _ => return None,
        };
        let (start, reach) = (is_trial.then(Instant::now), cpu.trials.current.reach);
        if reach >= Reach::Packets {
            frames.iter().for_each(|frame| environment.arena.prefetch(frame.data));
        }
        if let Some(scout) = scout.filter(|_| reach == Reach::Maps) {
            let mut hints = cpu.hints.take().unwrap_or_default();
            scout.run(self, environment, cpu, frames, &mut hints);
            cpu.hints = Some(hints);
        }
        start
    }
}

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

impl crate::Choice for Way {
    const SAMPLES: usize = 11;
    const GAPS: std::ops::RangeInclusive<u32> = 64..=8192;

    fn margin(self, earlier: Self) -> f32 {
        if self.reach == earlier.reach { 1.0 } else { 0.93 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AutoTuner, Choice};

    /// How many of 20,000 batches go each way, where the ways take these times.
    fn shares<const WAYS: usize>(trials: &mut AutoTuner<Way>, times: [f32; WAYS]) -> [u32; WAYS] {
        let (ways, mut shares) = (|| Way::all(WAYS.is_multiple_of(3), WAYS > 3), [0; WAYS]);
        for batch in 0..20_000 {
            let is_trial = trials.next(ways);
            let way = ways().position(|way| way == trials.current).unwrap();
            if is_trial {
                trials.record(times[way] + if batch % 11 == 0 { 1e6 } else { 0.0 });
            }
            shares[way] += 1;
        }
        shares
    }

    #[test]
    fn the_choice_follows_the_traffic_despite_interruptions() {
        let trials = &mut AutoTuner::default();
        assert!(shares(trials, [100.0, 90.0, 30.0])[2] > 19_700);
        for (times, fastest) in [([10.0, 11.0, 15.0], 0), ([30.0, 15.0, 20.0], 1)] {
            assert!(shares(trials, times)[fastest] > 20_000 - Way::GAPS.end() - 300);
            assert!(shares(trials, times)[fastest] > 19_900);
        }
        assert!(shares(&mut AutoTuner::default(), [2.1, 1.7, 2.4, 2.0])[1] > 19_600);
    }

    #[test]
    fn a_slight_gain_changes_nothing() {
        assert!(shares(&mut AutoTuner::default(), [10.0, 9.6, 9.5])[0] > 19_700);
    }
}
