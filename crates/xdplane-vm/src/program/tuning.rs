//! Chooses, for each worker, what to prefetch and how to reach the targets of tail calls.
//!
//! Prefetching gains several times over on cold memory, and only costs on warm. Which a worker has
//! depends on its traffic as much as on its maps' sizes, so it times both ways now and then.

use std::time::Instant;

use super::{Cpu, Program};
use crate::auto_tuner::Choice;
use crate::environment::Prefetch;
use crate::runtime::Frame;

/// A smaller batch has too few waits to overlap, and is too short to time.
const FEWEST_FRAMES: usize = 8;

impl Program {
    /// Calls `run`, which runs the frames.
    #[inline]
    pub(super) fn tuned(
        &self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        run: impl FnOnce(&mut Cpu, &mut [Frame]),
    ) {
        let is_plain = cpu.tuner.current.fetched == Fetched::Nothing && cpu.tuner.skip();
        let trial = if is_plain { None } else { self.prefetch(cpu, frames) };
        run(cpu, frames);
        if let Some(start) = trial {
            cpu.tuner.record(start.elapsed().as_nanos() as f32 / frames.len() as f32);
        }
    }

    /// Returns when it started, if the batch is a trial.
    #[inline(never)]
    fn prefetch(&self, cpu: &mut Cpu, frames: &mut [Frame]) -> Option<Instant> {
        let (environment, prefetcher) = (&*self.environment, self.loaded.lazy.prefetcher.get());
        let is_trial = match self.loaded.options.prefetch {
            Prefetch::Always => {
                cpu.tuner.current = Tuning { fetched: Fetched::Maps, by_table: true };
                false
            }
            Prefetch::WhenFaster if frames.len() >= FEWEST_FRAMES => cpu.tuner.next(|| {
                let has_trees = cpu.generation.as_ref().is_some_and(|it| it.has_trees());
                Tuning::all(prefetcher.is_some_and(|it| it.has_work(environment)), has_trees)
            }),
            _ => return None,
        };
        let (start, fetched) = (is_trial.then(Instant::now), cpu.tuner.current.fetched);
        if fetched >= Fetched::Packets {
            frames.iter().for_each(|frame| environment.arena.prefetch(frame.data));
        }
        if let Some(prefetcher) = prefetcher.filter(|_| fetched == Fetched::Maps) {
            prefetcher.run(
                &self.loaded,
                environment,
                &mut cpu.state,
                frames,
                cpu.keys.get_or_insert_default(),
            );
        }
        start
    }
}

/// What is fetched ahead. Each includes the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fetched {
    #[default]
    Nothing,
    Packets,
    Maps,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tuning {
    pub fetched: Fetched,
    /// Tail calls go through their tables, where they could go through compare trees.
    pub by_table: bool,
}

impl Tuning {
    /// Those that differ, the plainest first.
    pub(super) fn all(has_large_maps: bool, has_trees: bool) -> impl Iterator<Item = Self> {
        let levels = [Fetched::Nothing, Fetched::Packets, Fetched::Maps];
        levels.into_iter().take(2 + usize::from(has_large_maps)).flat_map(move |fetched| {
            let both = [false, true].map(|by_table| Self { fetched, by_table });
            both.into_iter().take(1 + usize::from(has_trees))
        })
    }
}

impl Choice for Tuning {
    const SAMPLES: usize = 11;
    const GAPS: std::ops::RangeInclusive<u32> = 64..=8192;

    fn margin(self, earlier: Self) -> f32 {
        if self.fetched == earlier.fetched { 1.0 } else { 0.93 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::auto_tuner::AutoTuner;

    /// How many of 20,000 batches go each way, where the ways take these times.
    fn shares<const WAYS: usize>(tuner: &mut AutoTuner<Tuning>, times: [f32; WAYS]) -> [u32; WAYS] {
        let (ways, mut shares) = (|| Tuning::all(WAYS.is_multiple_of(3), WAYS > 3), [0; WAYS]);
        for batch in 0..20_000 {
            let is_trial = tuner.next(ways);
            let way = ways().position(|way| way == tuner.current).unwrap();
            if is_trial {
                tuner.record(times[way] + if batch % 11 == 0 { 1e6 } else { 0.0 });
            }
            shares[way] += 1;
        }
        shares
    }

    #[test]
    fn the_choice_follows_the_traffic_despite_interruptions() {
        let tuner = &mut AutoTuner::default();
        assert!(shares(tuner, [100.0, 90.0, 30.0])[2] > 19_700);
        for (times, fastest) in [([10.0, 11.0, 15.0], 0), ([30.0, 15.0, 20.0], 1)] {
            assert!(shares(tuner, times)[fastest] > 20_000 - Tuning::GAPS.end() - 300);
            assert!(shares(tuner, times)[fastest] > 19_900);
        }
        assert!(shares(&mut AutoTuner::default(), [2.1, 1.7, 2.4, 2.0])[1] > 19_600);
    }

    #[test]
    fn a_slight_gain_changes_nothing() {
        assert!(shares(&mut AutoTuner::default(), [10.0, 9.6, 9.5])[0] > 19_700);
    }
}
