//! Fetching what a batch will read before it runs, where that is faster.
//!
//! Prefetching gains several times over on cold memory, and only costs on warm. Which a worker has
//! depends on its traffic as much as on its maps' sizes, so it times both ways now and then.

use std::time::Instant;

use crate::body::Body;
use crate::trials::{Reach, Way};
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
        let is_plain = cpu.trials.next_is_plain();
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
                cpu.trials.way = Way { reach: Reach::Maps, by_table: true };
                false
            }
            Prefetch::WhenFaster if frames.len() >= FEWEST_FRAMES => cpu.trials.next(|| {
                let has_trees = cpu.generation.as_ref().is_some_and(|it| it.has_trees());
                Way::all(scout.is_some_and(|it| it.has_work(environment)), has_trees)
            }),
            _ => return None,
        };
        let (start, reach) = (is_trial.then(Instant::now), cpu.trials.way.reach);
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
